//! The agent replaces itself with the server's, and goes back if the new one cannot check in.
//!
//! The new one must first check in as a child of the old. Once it is installed it must do so again,
//! or it puts the old one back.

use std::{
    fs::{self, File, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Digest,
    agent::{Executable, routes},
    hash,
    report::short,
    text,
};
use serde::{Deserialize, Serialize};

use crate::{client::Client, family::Family, keeper, program, state::State};

/// What `lariat agent --probe` prints.
pub(crate) const CHECKED_IN: &str = "checked in";
/// How long a new agent has for its first check-in.
pub(crate) const TRIAL: Duration = Duration::from_secs(300);
const MOST_STARTS: u32 = 3;
/// The server may have been at fault.
const RETRY_AFTER: SignedDuration = SignedDuration::from_hours(6);
const RECORD: &str = "/var/lib/lariat/update.json";

/// Both the new agent and the old one read it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// It is installed, and has been started this many times without checking in.
    trial: Option<(Digest, u32)>,
    refused: Option<(Digest, Timestamp)>,
    /// For the timeline, once there is a server to tell.
    news: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Updater {
    state: State,
    path: PathBuf,
    pub running: Executable,
}

impl Updater {
    /// None unless this process runs from where agents are installed.
    pub(crate) fn find(state: &State) -> Option<Self> {
        let path = std::env::current_exe().ok()?;
        let mut homes =
            Family::ALL.iter().filter_map(|it| state.path(it.executable()).canonicalize().ok());
        homes.find(|home| *home == path)?;
        let digest = File::open("/proc/self/exe").and_then(hash::of_reader).ok()?;
        let running = Executable { architecture: std::env::consts::ARCH.parse().ok()?, digest };
        Some(Self { state: state.clone(), path, running })
    }

    fn record(&self) -> Record {
        self.state.read_json(RECORD).ok().flatten().unwrap_or_default()
    }

    fn previous(&self) -> PathBuf {
        self.path.with_file_name(".lariat.previous")
    }

    /// Whether this agent is on trial. One that keeps being restarted goes back here.
    pub(crate) async fn count_start(&self) -> Result<bool> {
        let mut record = self.record();
        let Some((_, starts)) = record.trial.as_mut().filter(|it| it.0 == self.running.digest)
        else {
            return Ok(false);
        };
        *starts += 1;
        if *starts > MOST_STARTS {
            self.fall_back().await?;
        }
        self.state.write_json(RECORD, &record).map(|()| true)
    }

    /// It returns only if that cannot be done.
    pub(crate) async fn fall_back(&self) -> Result<()> {
        let (_lock, digest) = (keeper::lock(&self.state).await?, self.running.digest);
        let news = Some(format!(
            "Agent {} did not check in, so the one before it is back",
            short(&digest)
        ));
        self.state.write_json(
            RECORD,
            &Record { trial: None, refused: Some((digest, Timestamp::now())), news },
        )?;
        fs::rename(self.previous(), &self.path).context("cannot put the previous agent back")?;
        self.become_installed()
    }

    /// For each check-in that was answered. It does not return if the agent is replaced.
    pub(crate) async fn after_check_in(
        &self,
        client: &Client,
        offered: Option<Executable>,
    ) -> Result<()> {
        let mut record = self.record();
        if record.trial.take().is_some_and(|(digest, _)| digest == self.running.digest) {
            record.news = Some(format!(
                "Updated the agent to {}, {}",
                env!("CARGO_PKG_VERSION"),
                short(&self.running.digest)
            ));
        }
        if let Some(news) = record.news.take() {
            self.state.write_json(RECORD, &record)?;
            _ = fs::remove_file(self.previous());
            client.note(&news).await;
        }
        let is_refused = |new: &Executable| {
            record.refused.is_some_and(|(digest, at)| {
                digest == new.digest && Timestamp::now().duration_since(at).abs() < RETRY_AFTER
            })
        };
        let Some(new) = offered.filter(|new| !is_refused(new)) else { return Ok(()) };

        let staged = self.path.with_file_name(".lariat.new");
        let done = self.replace_with(client, new, &staged).await;
        _ = fs::remove_file(staged);
        done.context("cannot update the agent")
    }

    async fn replace_with(&self, client: &Client, new: Executable, staged: &Path) -> Result<()> {
        let mut file = File::create(staged)?;
        client.download(routes::EXECUTABLE, &new, &mut file).await?;
        file.set_permissions(Permissions::from_mode(0o755))?;
        file.sync_all()?;
        drop(file);
        ensure!(
            hash::of_reader(File::open(staged)?)? == new.digest,
            "the download is not what was announced"
        );

        // No run may be cut short.
        let _lock = keeper::lock(&self.state).await?;
        let mut probe = program::command(&staged.to_string_lossy());
        let said = program::output_of(
            probe.args(["agent", "--probe", "--root"]).arg(self.state.path("/")),
        )
        .await;
        if !said.as_ref().is_ok_and(|said| said.trim() == CHECKED_IN) {
            let why = said.map_or_else(|error| format!("{error:#}"), |_| "it is no agent".into());
            let refused = Some((new.digest, Timestamp::now()));
            self.state.write_json(RECORD, &Record { refused, ..Record::default() })?;
            let note = format!(
                "Kept the agent, as {} cannot check in: {}",
                short(&new.digest),
                text::line(&why, 200)
            );
            client.note(&note).await;
            return Ok(());
        }
        _ = fs::remove_file(self.previous());
        fs::hard_link(&self.path, self.previous())?;
        self.state
            .write_json(RECORD, &Record { trial: Some((new.digest, 0)), ..Record::default() })?;
        fs::rename(staged, &self.path)?;
        self.become_installed()
    }

    fn become_installed(&self) -> Result<()> {
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()?;
        tracing::info!("starting {}", self.path.display());
        Err(std::process::Command::new(&self.path).args(std::env::args_os().skip(1)).exec().into())
    }
}
