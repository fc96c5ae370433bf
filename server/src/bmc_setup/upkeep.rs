//! What is done for BMC accounts without being asked.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{account::IN_FLIGHT, account_of, agent};
use crate::{
    App, Result,
    store::{HostId, HostRow, bmc_accounts::Phase},
    timeline::Actor,
};

const LOOK_EVERY: Duration = Duration::from_secs(60);
/// More than an agent takes to find its BMC and read it.
const BEGINS_WITHIN: SignedDuration = SignedDuration::from_mins(2);

/// Runs for as long as the server does.
pub(crate) async fn run(app: App) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        // The database's trouble has been logged, and the next look tries again.
        _ = look(&app).await;
    }
}

pub(crate) async fn look(app: &App) -> Result<()> {
    let hosts = app.store.read().await?.hosts().await?;
    for host in hosts.iter().filter(|host| overdue(host, app.now()).is_some()) {
        give_up(app, host.id).await?;
    }
    Ok(())
}

/// The cause and the remedy, if an agent has left a set-up hanging.
fn overdue(host: &HostRow, now: Timestamp) -> Option<(&'static str, &'static str)> {
    let attempt = host.bmc_account.as_ref()?.attempt.as_ref()?;
    let waited = now.duration_since(attempt.since);
    match attempt.phase {
        _ if attempt.failure.is_some() => None,
        Phase::Ordered if waited >= BEGINS_WITHIN => Some((
            "the agent did not take up the order",
            "if it comes from `agents` in the data folder, replace it with this version",
        )),
        Phase::Begun { .. } if waited >= IN_FLIGHT => Some((
            "the agent did not report, so the BMC may have either the old or the new settings",
            "look at the machine's console",
        )),
        _ => None,
    }
}

async fn give_up(app: &App, host: HostId) -> Result<()> {
    let mut tx = app.store.write().await?;
    if let Some(host) = tx.lock_host(host).await?
        && let Some((cause, remedy)) = overdue(&host, app.now())
    {
        let failure = (cause.into(), remedy.into());
        agent::fail(app, &mut tx, Actor::Server, &host, &mut account_of(&host), failure).await?;
    }
    Ok(tx.commit().await?)
}
