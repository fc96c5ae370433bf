//! Follows a change of a role until its hosts have it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use lariat_model::{
    api::Spread,
    report::{ConfigState, Recap},
    rollout::{RolloutView, State},
    text,
};

use crate::{client::Client, output::Output, progress::Patience};

/// For hosts that are in no rollout, which has a deadline of its own.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// As many of the longest names as a search has room for.
const MOST_SEARCHED: usize = 25;

struct Awaited {
    news: String,
    is_rolling: bool,
}

/// Fails as soon as a rollout or a host needs an operator.
pub(super) async fn follow(client: &Client, out: Output, begun: &Spread, wait: bool) -> Result<()> {
    out.done(&begun.message)?;
    if !wait {
        return Ok(());
    }
    let (mut told, mut moved_at, mut patience) = (String::new(), Instant::now(), Patience::new());
    loop {
        if let Some((rollouts, hosts)) = patience.bear(look(client, begun).await)? {
            let Some(Awaited { news, is_rolling }) = awaited(rollouts, hosts)? else {
                return Ok(());
            };
            if news != told {
                out.done(&news)?;
            }
            if news != told || is_rolling {
                (told, moved_at) = (news, Instant::now());
            }
            ensure!(
                moved_at.elapsed() < LONGEST_WAIT,
                "still {told}, which may be off: see `lariat recap`. They take it when they are back"
            );
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

pub(super) fn outcome(begun: &Spread, has_waited: bool) -> String {
    let hosts = text::count(begun.hosts.len(), "running host");
    match begun.rollouts.as_slice() {
        _ if has_waited => format!("It has reached {hosts}."),
        [] => format!("It goes to {hosts}: see `lariat recap`."),
        ids => format!("It goes to {hosts}: see `lariat rollout show` for {}.", text::list(ids)),
    }
}

/// How its rollouts and its hosts stand.
async fn look(client: &Client, begun: &Spread) -> Result<(Vec<RolloutView>, Vec<Recap>)> {
    let mut rollouts = Vec::new();
    for id in &begun.rollouts {
        rollouts.push(client.get(&format!("rollouts/{id}")).await?);
    }
    let search = match begun.hosts.len() {
        ..=MOST_SEARCHED => {
            format!("name ^ ({})", text::list(begun.hosts.iter().map(|it| format!("\"{it}\""))))
        }
        _ => String::new(),
    };
    let mut hosts: Vec<Recap> = client.list("recap", &search, "").await?;
    hosts.retain(|host| begun.hosts.contains(&host.name));
    Ok((rollouts, hosts))
}

/// None once all have it.
fn awaited(rollouts: Vec<RolloutView>, mut left: Vec<Recap>) -> Result<Option<Awaited>> {
    let mut is_rolling = false;
    for RolloutView { id, rollout, .. } in rollouts {
        match rollout.state {
            State::Done | State::Superseded => {}
            state if state == State::Running || rollout.paused_until.is_some() => is_rolling = true,
            state => {
                let note = rollout.note.map(|note| format!(" ({note})")).unwrap_or_default();
                bail!("rollout {id} is {state}{note}: see `lariat rollout show {id}`");
            }
        }
    }
    left.retain(|host| {
        let is_well = matches!(host.config.state, ConfigState::Current | ConfigState::Drifted);
        !(is_well && host.config.applied == host.config.wanted)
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
