//! `lariat sync`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use lariat_files::read_secret;
use lariat_model::{
    Secret,
    sync::{Commit, Decision, Settings, State, SyncView, short},
};
use reqwest::Method;

use crate::{
    client::Client,
    output::{Output, ago, fields},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Follow a repository, or change some of the settings
    Set(Box<Flags>),
    /// Show the commit, whether the server is in sync with it, and the last error
    Status,
    /// Look at the repository now. After a restore, this resumes the sync
    Now {
        /// Also undo what was changed by hand, as self-heal would
        #[arg(long)]
        heal: bool,
    },
    /// Let a commit that removes many hosts be applied
    Approve { commit: String },
    /// Never apply this commit
    Reject { commit: String },
    /// Stop following the repository. The inventory stays as it is
    Stop,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// https://…, ssh://…, user@host:path, or a folder on the server
    #[arg(long)]
    url: Option<String>,
    /// [default: main]
    #[arg(long)]
    branch: Option<String>,
    /// A file or a folder in it; each is laid over those before [default: its top folder]
    #[arg(long)]
    path: Vec<String>,
    /// Delete what the repository no longer declares
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    prune: Option<bool>,
    /// Undo what is changed by hand, without waiting for a commit
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    self_heal: Option<bool>,
    /// A commit that removes more hosts waits for `sync approve` [default: 5]
    #[arg(long, value_name = "HOSTS")]
    max_removals: Option<usize>,
    /// To go with the token [default: git]
    #[arg(long)]
    username: Option<String>,
    /// A file with a token or password for HTTPS. An empty file removes it, as for the three below
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A private key for SSH, with no passphrase
    #[arg(long, value_name = "FILE")]
    ssh_key_file: Option<PathBuf>,
    /// The Git server's SSH host keys, as ssh-keyscan prints them
    #[arg(long, value_name = "FILE")]
    known_hosts_file: Option<PathBuf>,
    /// The secret with which the Git server signs its webhook
    #[arg(long, value_name = "FILE")]
    webhook_secret_file: Option<PathBuf>,
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    let post = |route: &str| client.request(Method::POST, &format!("sync/{route}"));
    let request = match command {
        Command::Status => return show(out, &client.get("sync").await?),
        Command::Stop => {
            client.call(Method::DELETE, "sync").await?;
            return out.done("stopped following Git; the inventory stays as it is");
        }
        Command::Reject { commit } => {
            return show(out, &client.json(post("reject").json(&Decision { commit })).await?);
        }
        Command::Set(flags) => {
            client.request(Method::PUT, "sync").json(&settings(client, *flags).await?)
        }
        Command::Now { heal } => post(if heal { "heal" } else { "check" }),
        Command::Approve { commit } => post("approve").json(&Decision { commit }),
    };
    let mut view: SyncView = client.json(request).await?;
    while view.looking {
        tokio::time::sleep(Duration::from_millis(250)).await;
        view = client.get("sync").await?;
    }
    show(out, &view)?;
    if view.status.state == State::Failed {
        bail!("the sync failed, and the inventory is as it was");
    }
    Ok(())
}

async fn settings(client: &Client, flags: Flags) -> Result<Settings> {
    let old = match client.find(client.request(Method::GET, "sync")).await? {
        Some(found) => found.json::<SyncView>().await?.settings,
        None => Settings { url: flags.url.clone().context("give --url")?, ..Settings::default() },
    };
    let text = |file: Option<PathBuf>| file.as_deref().map(read_secret).transpose();
    let secret = |file, old| {
        anyhow::Ok(
            text(file)?.map_or(old, |text| (!text.is_empty()).then(|| Secret::Plain(text.into()))),
        )
    };
    Ok(Settings {
        url: flags.url.unwrap_or(old.url),
        branch: flags.branch.unwrap_or(old.branch),
        paths: if flags.path.is_empty() { old.paths } else { flags.path },
        prune: flags.prune.unwrap_or(old.prune),
        self_heal: flags.self_heal.unwrap_or(old.self_heal),
        max_removals: flags.max_removals.unwrap_or(old.max_removals),
        username: flags.username.or(old.username),
        token: secret(flags.token_file, old.token)?,
        ssh_key: secret(flags.ssh_key_file, old.ssh_key)?,
        known_hosts: text(flags.known_hosts_file)?.or(old.known_hosts).filter(|it| !it.is_empty()),
        webhook_secret: secret(flags.webhook_secret_file, old.webhook_secret)?,
    })
}

fn show(out: Output, view: &SyncView) -> Result<()> {
    let SyncView { settings, status, .. } = view;
    let commit = |commit: &Commit| format!("{} {}", short(&commit.id), commit.subject);
    let head = status.commit.as_ref().map_or("", |commit| short(&commit.id));
    let advice = match status.state {
        State::NeedsApproval => format!(": `lariat sync approve {head}`, or `reject`"),
        State::Aborted => ": this commit is not tried again, so push another".into(),
        State::OutOfSync => ": see --self-heal and --prune, or `lariat sync now --heal`".into(),
        State::Paused => ": a backup was restored; `lariat sync now` resumes it".into(),
        State::Pending | State::InSync | State::Failed => String::new(),
    };
    let on = |is_on| if is_on { "on" } else { "off" };
    let differences: Vec<_> = status.differences.iter().map(ToString::to_string).collect();
    out.data(view, || {
        Ok(fields(&[
            (
                "repository",
                Some(format!(
                    "{}, branch {}, {}",
                    settings.url,
                    settings.branch,
                    settings.paths.join(" + ")
                )),
            ),
            (
                "options",
                Some(format!("prune {}, self-heal {}", on(settings.prune), on(settings.self_heal))),
            ),
            ("state", Some(status.state.as_str().replace('_', " ") + &advice)),
            ("commit", status.commit.as_ref().map(commit)),
            (
                "applied",
                status
                    .applied
                    .as_ref()
                    .map(|it| format!("{}, {}", commit(it), ago(status.applied_at))),
            ),
            ("checked", Some(ago(status.checked_at))),
            ("not done", Some(differences.join("\n"))),
            (
                "last error",
                status.error.as_ref().map(|error| format!("{}: {error}", ago(status.error_at))),
            ),
        ]))
    })
}
