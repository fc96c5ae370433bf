//! Follows a change of a role until its hosts have it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use lariat_model::{
    api::Spread,
    report::{ConfigState, Recap},
    rollout::{RolloutView, State},
    text,
};

use crate::{client::Client, output::Output};

/// For hosts that are in no rollout, which has a deadline of its own.
const PATIENCE: Duration = Duration::from_secs(600);

struct Awaited {
    news: String,
    is_rolling: bool,
}

/// Fails as soon as a rollout or a host needs an operator.
pub(super) async fn follow(client: &Client, out: Output, begun: &Spread, wait: bool) -> Result<()> {
    out.done(&begun.message)?;
    let (mut told, mut moved_at) = (String::new(), Instant::now());
    while wait && let Some(Awaited { news, is_rolling }) = awaited(client, begun).await? {
        if news != told {
            out.done(&news)?;
        }
        if news != told || is_rolling {
            (told, moved_at) = (news, Instant::now());
        }
        ensure!(
            moved_at.elapsed() < PATIENCE,
            "still {told}, which may be off: see `lariat recap`. They take it when they are back"
        );
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

pub(super) fn outcome(begun: &Spread, has_waited: bool) -> String {
    let hosts = text::count(begun.hosts.len(), "running host");
    match begun.rollouts.as_slice() {
        _ if has_waited => format!("It has reached {hosts}."),
        [] => format!("It goes to {hosts}: see `lariat recap`."),
        ids => format!("It goes to {hosts}: see `lariat rollout show` for {}.", text::list(ids)),
    }
}

/// None once all have it.
async fn awaited(client: &Client, begun: &Spread) -> Result<Option<Awaited>> {
    let mut is_rolling = false;
    for id in &begun.rollouts {
        let RolloutView { rollout, .. } = client.get(&format!("rollouts/{id}")).await?;
        match rollout.state {
            State::Done | State::Superseded => {}
            state if state == State::Running || rollout.paused_until.is_some() => is_rolling = true,
            state => {
                let note = rollout.note.map(|note| format!(" ({note})")).unwrap_or_default();
                bail!("rollout {id} is {state}{note}: see `lariat rollout show {id}`");
            }
        }
    }
    let mut left: Vec<Recap> = client.list("recap", "", "").await?;
    left.retain(|host| {
        let is_well = matches!(host.config.state, ConfigState::Current | ConfigState::Drifted);
        begun.hosts.contains(&host.name) && !(is_well && host.config.applied == host.config.wanted)
    });
    // A host that waits for its turn may be failing for the very reason that the change mends.
    for Recap { name, config, .. } in left.iter().filter(|_| !is_rolling) {
        if let ConfigState::Error | ConfigState::RolledBack | ConfigState::Failed = config.state {
            bail!("{name} is `{}`: see `lariat host reports {name}`", config.state);
        }
    }
    let names = text::list(left.iter().take(5).map(|host| &host.name));
    let news = match left.len() {
        0 if !is_rolling => return Ok(None),
        0 => "waiting for the rollout to end".into(),
        count => format!("waiting for {}: {names}", text::count(count, "host")),
    };
    Ok(Some(Awaited { news, is_rolling }))
}
