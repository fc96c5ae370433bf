//! What is done for BMC accounts without being asked.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::{agent, rotation};
use crate::{
    App, Result,
    bmc_account::{IN_FLIGHT, account_of, wanted},
    store::{
        Catalog, HostId, HostRow,
        bmc_accounts::{BmcAccount, Phase},
    },
    timeline::Actor,
    vault,
};

const LOOK_EVERY: Duration = Duration::from_secs(60);
/// More than an agent takes to find its BMC and read it.
const BEGINS_WITHIN: SignedDuration = SignedDuration::from_mins(2);
/// After a rotation that failed. A BMC may count each try towards a lock-out.
const REST: SignedDuration = SignedDuration::from_hours(24);
const ROTATIONS_AT_ONCE: usize = 16;

/// Runs for as long as the server does.
pub(crate) async fn run(app: App) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        // The database's trouble has been logged, and the next look tries again.
        _ = look(&app).await;
    }
}

pub(crate) async fn look(app: &App) -> Result<()> {
    let mut tx = app.store.read().await?;
    let (catalog, now) = (tx.catalog().await?, app.now());
    let is_due = |host: &HostRow| overdue(host, now).is_some() || is_too_old(&catalog, host, now);
    let hosts = tx.pick_hosts(|host| Some(host).filter(is_due)).await?;
    drop(tx);
    for host in hosts.iter().filter(|host| overdue(host, app.now()).is_some()) {
        give_up(app, host.id).await?;
    }
    let aged = hosts.iter().filter(|host| is_too_old(&catalog, host, app.now()));
    let aged: Vec<HostId> = aged.map(|host| host.id).collect();
    let rotate = |host| async move { _ = rotate_by_age(app, host).await };
    stream::iter(aged).for_each_concurrent(ROTATIONS_AT_ONCE, rotate).await;
    Ok(())
}

/// Only the password of a user that Lariat made grows old: a declared one is people's too.
fn is_too_old(catalog: &Catalog, host: &HostRow, now: Timestamp) -> bool {
    let Some(account) = host.bmc_account.as_ref().filter(|account| account.is_proven()) else {
        return false;
    };
    let days = wanted(catalog, &host.declared).and_then(|(_, keys)| keys.rotate_days);
    let changed_at = account.status(catalog, &host.declared).changed_at;
    host.open_build().is_none()
        && account.rests_until.is_none_or(|until| until <= now)
        && days.zip(changed_at).is_some_and(|(days, changed_at)| {
            now.duration_since(changed_at) >= SignedDuration::from_hours(24 * i64::from(days))
        })
}

async fn rotate_by_age(app: &App, id: HostId) -> Result<()> {
    // The rest begins first, which keeps other servers away, and this one after a crash.
    let mut tx = app.store.write().await?;
    let catalog = tx.catalog().await?;
    let Some(host) = tx.lock_host(id).await?.filter(|it| is_too_old(&catalog, it, app.now()))
    else {
        return Ok(());
    };
    let account = BmcAccount { rests_until: Some(app.now() + REST), ..account_of(&host) };
    tx.set_bmc_account(id, &account).await?;
    tx.commit().await?;

    let password = vault::random_bmc_password();
    let Err(error) = rotation::run(app, Actor::Server, &host, &password).await else {
        return Ok(());
    };
    let mut tx = app.store.write().await?;
    if let Some(account) = tx.lock_host(id).await?.and_then(|host| host.bmc_account) {
        let account = BmcAccount { rotation_error: Some(error.to_string()), ..account };
        tx.set_bmc_account(id, &account).await?;
    }
    Ok(tx.commit().await?)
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
