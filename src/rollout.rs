//! `lariat rollout`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lariat_model::{
    api::HostView,
    quorum::Quorum,
    rollout::{
        self, Amount, Options, Pause, Purpose, RolloutView, Span, StartRequest, State, Step,
        Strategy, Turn,
    },
    sync::short,
    text,
};

use crate::{
    client::Client,
    output::{Output, ago, confirm, fields},
    progress::Patience,
};

const MOST_LISTED: usize = 30;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List rollouts, the latest first
    List,
    /// Show a rollout's steps and hosts
    Show {
        id: i64,
        /// Follow it until it ends, fails or waits for a person
        #[arg(long)]
        wait: bool,
    },
    /// Reinstall the hosts that match, a few at a time: 'group = workers'
    Reinstall {
        #[arg(required = true)]
        query: Vec<String>,
        /// Allow overwriting disks that are in use
        #[arg(long)]
        erase: bool,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Give the hosts that an aborted rollout left behind their latest config, in steps
    Config {
        query: Vec<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Begin no more hosts until it is resumed
    Pause { id: i64 },
    /// End a pause, or try again after a failure
    Resume {
        id: i64,
        /// Go on without the hosts that stopped it
        #[arg(long)]
        skip: bool,
        /// Leave out the steps and pauses that remain
        #[arg(long)]
        all: bool,
        /// Go on even if a role loses its majority
        #[arg(long)]
        override_quorum: bool,
    },
    /// Stop it, and put back the config that its hosts had
    Abort {
        id: i64,
        /// Go back even if a role loses its majority
        #[arg(long)]
        override_quorum: bool,
    },
    /// Show each role that has a quorum, and which of its members are up
    Quorums,
}

/// What is left out is as the hosts' own `rollout` has it.
#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Shares and pauses, such as 5%,manual,20%,10m,100%
    #[arg(long, value_delimiter = ',')]
    steps: Vec<Step>,
    /// After each step: a time such as 10m, or `manual`
    #[arg(long)]
    pause: Option<Pause>,
    /// How many hosts may be down at once, or a share [default: for a reinstall, 1]
    #[arg(long, value_name = "HOSTS")]
    max_down: Option<Amount>,
    /// How long a host has to report that it is well [default: 30m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Go on even if a role loses its majority
    #[arg(long)]
    override_quorum: bool,
    /// Follow it until it ends, fails or waits for a person
    #[arg(long)]
    wait: bool,
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    let none = Options::default();
    let (id, command, options) = match command {
        Command::List => return list(client, out).await,
        Command::Quorums => return quorums(client, out).await,
        Command::Show { id, wait } => return show(client, out, id, wait).await,
        Command::Config { query, flags } => {
            let mut hosts: Vec<HostView> = client.list("hosts", &query.join(" "), "").await?;
            hosts.retain(|host| host.status.config.wanted != host.status.config.target);
            ensure!(!hosts.is_empty(), "no such host is behind its latest config");
            return start(client, out, (Purpose::Config, false), &hosts, flags).await;
        }
        Command::Reinstall { query, erase, yes, flags } => {
            let hosts = to_reinstall(client, &query.join(" "), erase, yes).await?;
            return start(client, out, (Purpose::Reinstall, erase), &hosts, flags).await;
        }
        Command::Pause { id } => (id, rollout::Command::Pause, none),
        Command::Resume { id, skip, all, override_quorum } => {
            (id, rollout::Command::Resume, Options { skip, all, override_quorum })
        }
        Command::Abort { id, override_quorum } => {
            (id, rollout::Command::Abort, Options { override_quorum, ..none })
        }
    };
    let view: RolloutView = client.post(&format!("rollouts/{id}/{command}"), &options).await?;
    out.data(&view, || Ok(headline(&view)))
}

async fn to_reinstall(
    client: &Client,
    query: &str,
    erase: bool,
    yes: bool,
) -> Result<Vec<HostView>> {
    ensure!(!query.trim().is_empty(), "say which hosts, as in 'group = workers'");
    let hosts: Vec<HostView> = client.list("hosts", query, "").await?;
    ensure!(!hosts.is_empty(), "no host matches: `lariat host list` shows them");
    let mut question = String::new();
    for host in &hosts {
        if let Some(why) = host.obstacle(erase) {
            bail!("{} {why}", host.name);
        }
        let image = text::list(&host.status.effective.image);
        question += &format!("  {}: image {image} on {}\n", host.name, host.status.disk_to_write());
    }
    if !yes {
        let terms = if erase { "ERASING what is on it" } else { "if it is blank" };
        confirm(&format!(
            "This restarts each machine in turn and installs on this disk, {terms}:\n{question}"
        ))?;
    }
    Ok(hosts)
}

async fn start(
    client: &Client,
    out: Output,
    (kind, erase): (Purpose, bool),
    hosts: &[HostView],
    flags: Flags,
) -> Result<()> {
    let Flags { steps, pause, max_down, timeout, override_quorum, wait } = flags;
    let request = StartRequest {
        kind,
        hosts: hosts.iter().map(|host| host.name.clone()).collect(),
        strategy: Strategy { steps, pause, max_down, timeout },
        erase,
        targets: hosts.iter().map(|host| (host.name.clone(), host.status.target.clone())).collect(),
        override_quorum,
    };
    let view: RolloutView = client.post("rollouts", &request).await?;
    show(client, out, view.id, wait).await
}

async fn show(client: &Client, out: Output, id: i64, wait: bool) -> Result<()> {
    let route = format!("rollouts/{id}");
    let (mut view, mut told, mut patience) =
        (client.get::<RolloutView>(&route).await?, String::new(), Patience::new());
    let is_moving = |view: &RolloutView| {
        matches!(view.rollout.state, State::Running | State::Aborting)
            || view.rollout.paused_until.is_some()
    };
    while wait && is_moving(&view) {
        if told != headline(&view) {
            told = headline(&view);
            out.done(&told)?;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        view = patience.bear(client.get(&route).await)?.unwrap_or(view);
    }
    out.data(&view, || Ok(describe(&view)))?;
    let state = view.rollout.state;
    ensure!(!wait || matches!(state, State::Done | State::Paused), "rollout {id} is {state}");
    Ok(())
}

fn headline(view: &RolloutView) -> String {
    let note = view.rollout.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
    format!(
        "rollout {} is {}, {}: {}{note}",
        view.id,
        view.rollout.state,
        view.step(),
        view.tally()
    )
}

fn describe(view: &RolloutView) -> String {
    let (id, rollout) = (view.id, &view.rollout);
    let state = match (rollout.state, rollout.paused_until) {
        (State::Paused, Some(until)) => format!("paused until {}", until.strftime("%F %TZ")),
        (state @ (State::Paused | State::Failed), _) => {
            format!("{state}: `lariat rollout resume {id}`, or `abort`")
        }
        (state, _) => state.to_string(),
    };
    let stages = view.stages.iter().map(|stage| match stage.pause {
        Some(pause) => format!("{}, pause {pause}", text::count(stage.hosts, "host")),
        None => text::count(stage.hosts, "host"),
    });
    let mut hosts: Vec<_> = view.hosts.iter().collect();
    hosts.sort_by_key(|host| host.progress.state);
    let lines = hosts.iter().take(MOST_LISTED).map(|host| {
        let is_retried = matches!(host.progress.state, Turn::Changing | Turn::Preparing);
        let error = host.progress.error.as_ref().filter(|_| !is_retried);
        format!(
            "{:<9} {}{}",
            host.progress.state,
            host.name,
            error.map(|it| format!(": {it}")).unwrap_or_default()
        )
    });
    let commit =
        rollout.commit.as_ref().map(|it| format!(", for commit {}", short(it))).unwrap_or_default();
    fields(&[
        (
            "rollout",
            Some(format!(
                "{id}, {}, by {}{commit}, {}",
                rollout.kind,
                rollout.by,
                ago(Some(rollout.started_at))
            )),
        ),
        ("state", Some(state)),
        ("why", rollout.note.clone()),
        ("steps", Some(stages.collect::<Vec<_>>().join(" -> "))),
        ("progress", Some(format!("{}: {}", view.step(), view.tally()))),
        ("hosts", Some(lines.collect::<Vec<_>>().join("\n"))),
    ])
}

async fn list(client: &Client, out: Output) -> Result<()> {
    let all = client.list("rollouts", "", "").await?;
    out.table(&all, ["ID", "KIND", "STATE", "HOSTS", "BY", "BEGAN"], |view: RolloutView| {
        let rollout = &view.rollout;
        let by = rollout.commit.as_deref().map_or(rollout.by.as_str(), short).into();
        [
            view.id.to_string(),
            rollout.kind.to_string(),
            rollout.state.to_string(),
            view.tally(),
            by,
            ago(Some(rollout.started_at)),
        ]
    })
}

async fn quorums(client: &Client, out: Output) -> Result<()> {
    let all = client.list("quorums", "", "").await?;
    out.table(&all, ["ROLE", "UP", "NEEDED", "MEMBERS"], |quorum: Quorum| {
        let members = quorum.members.iter().map(|it| format!("{} ({})", it.name, it.standing));
        [
            quorum.role.to_string(),
            quorum.up().to_string(),
            quorum.needed().to_string(),
            text::list(members),
        ]
    })
}
