//! When a live system is told to set its BMC up.

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    bmc_setup::{Keys, Settings},
    lifecycle::{Build, Grant, Step},
};

use super::{account_of, wanted};
use crate::{
    App, Result,
    store::{
        Catalog, Credential, HostId, HostRow,
        bmc_accounts::{Attempt, BmcAccount, Phase},
    },
};

/// An agent that knows the order asks for no other until it is done. So one that does ask has
/// lost the reply, or is too old to know it.
const ORDERED_FOR: SignedDuration = SignedDuration::from_secs(15);
/// Of a step's time, what the slowest set-up takes and the install's own checks need after it.
const TIME_TO_BEGIN: SignedDuration = SignedDuration::from_mins(7);
/// Likewise, for putting the old settings back.
const TIME_TO_END: SignedDuration = SignedDuration::from_mins(3);

/// Whether this live system, whose attempt stands, is to set the BMC up before anything else. The
/// first yes is noted in the background, so that an agent which ignores it is not asked for long.
pub(crate) fn is_due(
    app: &App,
    catalog: &Catalog,
    host: &HostRow,
    credential: &Credential,
) -> bool {
    let (now, Some(build)) = (app.now(), host.open_build()) else { return false };
    let account = account_of(host);
    if attempt_by(&account, credential).is_some_and(Attempt::is_under_way) {
        // It was restarted, and may have settings to put back.
        return build.progress.deadline.duration_since(now) > TIME_TO_END;
    }
    let Some((settings, keys)) = outstanding(catalog, host, credential) else { return false };
    if !has_time(&build.progress, now) {
        return false;
    }
    match attempt_by(&account, credential).filter(|attempt| is_for(attempt, &settings, &keys)) {
        Some(ordered) => now.duration_since(ordered.since) < ORDERED_FOR,
        None => {
            let attempt = new_attempt(app, credential, settings, &keys);
            tokio::spawn(note_order(app.clone(), host.id, account.attempt, attempt));
            true
        }
    }
}

pub(crate) fn has_time(build: &Build, now: Timestamp) -> bool {
    matches!(
        (build.grant, build.step),
        (Grant::Discover, Step::Waiting) | (Grant::Install, Step::Checks)
    ) && build.deadline.duration_since(now) > TIME_TO_BEGIN
}

/// What the BMC still lacks, unless this live system has had its try at that.
pub(crate) fn outstanding(
    catalog: &Catalog,
    host: &HostRow,
    credential: &Credential,
) -> Option<(Settings, Keys)> {
    let ((settings, keys), account) = (wanted(catalog, &host.declared)?, account_of(host));
    let has_tried = attempt_by(&account, credential)
        .is_some_and(|attempt| attempt.phase == Phase::Ended && is_for(attempt, &settings, &keys));
    let is_wanted = account.requested || account.made.as_ref() != Some(&settings);
    (is_wanted && !has_tried).then_some((settings, keys))
}

pub(crate) fn attempt_by<'a>(
    account: &'a BmcAccount,
    credential: &Credential,
) -> Option<&'a Attempt> {
    account.attempt.as_ref().filter(|attempt| attempt.credential == credential.id)
}

fn is_for(attempt: &Attempt, settings: &Settings, keys: &Keys) -> bool {
    attempt.settings == *settings && attempt.take_over == keys.take_over
}

pub(crate) fn new_attempt(
    app: &App,
    credential: &Credential,
    settings: Settings,
    keys: &Keys,
) -> Attempt {
    Attempt {
        credential: credential.id,
        settings,
        take_over: keys.take_over,
        phase: Phase::Ordered,
        since: app.now(),
        failure: None,
    }
}

/// If this fails, the next check-in tries again.
async fn note_order(
    app: App,
    host: HostId,
    before: Option<Attempt>,
    attempt: Attempt,
) -> Result<()> {
    let mut tx = app.store.write().await?;
    let account = tx.lock_host(host).await?.as_ref().map(account_of);
    if let Some(account) = account.filter(|account| account.attempt == before) {
        tx.set_bmc_account(host, &BmcAccount { attempt: Some(attempt), ..account }).await?;
    }
    Ok(tx.commit().await?)
}
