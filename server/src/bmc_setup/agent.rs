//! The server's side of a set-up that has been ordered: begun, proven, ended.

use lariat_ipmi::Timing;
use lariat_model::{
    Secret,
    bmc_setup::{Assignment, BmcSetupEvent, Ending, Found, Keys, Proof, Settings},
    identity::uuids_differ,
    inventory::BmcUrl,
    lifecycle::{Grant, Step},
    text,
};

use super::{save, seal};
use crate::{
    App, Error, Result,
    bmc_account::{
        account_of,
        order::{attempt_by, new_attempt, outstanding},
        wanted,
    },
    power::{guid, login},
    provision::{
        agent::expected_identity,
        credentials::{Agent, Caller, Intent, identify},
    },
    store::{
        HostRow, Record, Tx,
        bmc_accounts::{Attempt, BmcAccount, Phase},
    },
    timeline::Actor,
    vault,
};

/// A new user may take a moment to count, but most BMCs that lock an account do so at the third.
const MOST_REJECTIONS: u8 = 2;

/// A cause and a remedy.
type Failure = (String, String);

/// Locks the host of a live system whose attempt stands. It has been heard from, as by a check-in.
async fn granted(app: &App, tx: &mut Tx, caller: Caller) -> Result<Agent> {
    let agent = identify(app, tx, caller, Intent::Write).await?;
    let build = &agent.granted(app.now())?.progress;
    if !matches!(build.grant, Grant::Discover | Grant::Install) || build.step == Step::Install {
        return Err(Error::Conflict(
            "a BMC is set up only in a discovery, or before an install".into(),
        ));
    }
    tx.set_seen(agent.host.id, None, Some(caller.address), app.now()).await?;
    Ok(agent)
}

pub(crate) async fn begin(app: &App, caller: Caller, found: Found) -> Result<Option<Assignment>> {
    let mut tx = app.store.write().await?;
    let Agent { host, credential } = granted(app, &mut tx, caller).await?;
    let asked = outstanding(&tx.catalog().await?, &host, &credential);
    tx.commit().await?;
    let (Some((settings, keys)), Some(url)) = (asked, host.declared.bmc_url) else {
        return Ok(None);
    };

    let mut objection = objection(&host, &settings, &keys, &found);
    if objection.is_none() && !found.addresses.contains(&settings.address) {
        objection = rival_at(app, url).await?;
    }

    let mut tx = app.store.write().await?;
    let Agent { host, credential } = granted(app, &mut tx, caller).await?;
    if outstanding(&tx.catalog().await?, &host, &credential)
        != Some((settings.clone(), keys.clone()))
    {
        return Ok(None);
    }
    // Even if the set-up goes no further: from now on, a BMC with another GUID is not switched.
    if host.record.bmc_guid.is_none() && expected_identity(&host).admits(&found.identity).is_ok() {
        let bmc_guid = found.guid.as_deref().map(|guid| text::line(guid, 36));
        tx.set_record(host.id, &Record { bmc_guid, ..host.record.clone() }).await?;
    }
    let mut account = account_of(&host);
    let mut attempt = new_attempt(app, &credential, settings.clone(), &keys);
    if let Some(failure) = objection {
        account.attempt = Some(Attempt { phase: Phase::Ended, ..attempt });
        return Err(refuse(app, tx, &host, account, failure).await);
    }
    // An agent that begins again has changed nothing.
    if let Some(earlier) = attempt_by(&account, &credential).cloned() {
        withdraw_password(&mut account, &earlier);
    }
    let password = vault::random_bmc_password();
    let sealed = seal(app, &password);
    account.expect(&settings.username, sealed.clone());
    account.users.entry(settings.username.clone()).or_default().is_ours = true;
    let guid = found.guid.map(|guid| text::line(&guid, 36));
    attempt.phase = Phase::Begun { password: sealed, guid, rejections: 0 };
    account.attempt = Some(attempt);
    let event = BmcSetupEvent::BmcSetupBegun { settings: settings.clone() };
    save(app, &mut tx, Actor::Agent, &host, &account, event).await?;
    tx.commit().await?;
    Ok(Some(Assignment { settings, password: Secret::Plain(password) }))
}

/// Why this machine's BMC must be left alone, if it must.
fn objection(host: &HostRow, settings: &Settings, keys: &Keys, found: &Found) -> Option<Failure> {
    if let Err(mismatch) = expected_identity(host).admits(&found.identity) {
        return Some((text::line(&mismatch.to_string(), 1_000), mismatch.remedy().into()));
    }
    let username = &settings.username;
    let is_ours = account_of(host).users.get(username).is_some_and(|user| user.is_ours);
    veto(host, found.guid.as_deref()).or_else(|| {
        (found.usernames.contains(username) && !is_ours && !keys.take_over).then(|| {
            (
                format!("it has a user {username} that was not made for this host, and whose password could not be put back"),
                "choose another `bmc_setup.username`, or set `bmc_setup.take_over`".into(),
            )
        })
    })
}

fn veto(host: &HostRow, found: Option<&str>) -> Option<Failure> {
    let found = found?;
    guid::veto(&host.record, found).map(|recorded| {
        (
            format!("its GUID is {}, and the host's BMC had {recorded}", text::line(found, 36)),
            format!("after a board swap run `lariat host forget {}`", host.declared.name),
        )
    })
}

/// For an address that this machine's BMC does not have.
async fn rival_at(app: &App, url: BmcUrl) -> Result<Option<Failure>> {
    let asking = async { Ok(lariat_ipmi::setup::answers(url.ipmi(), Timing::default()).await) };
    Ok(match app.bmcs.in_turn(&app.store, url, asking).await? {
        Ok(false) => None,
        Ok(true) => Some((
            format!("another BMC already answers at {}", url.ip()),
            "move that one, or give this host another address".into(),
        )),
        Err(error) => Some((
            format!("the server could not log in there ({error})"),
            "give the server a route to the IPMI subnet".into(),
        )),
    })
}

/// Tries one login with the new password.
pub(crate) async fn prove(app: &App, caller: Caller) -> Result<Proof> {
    let mut tx = app.store.write().await?;
    let Agent { host, credential } = granted(app, &mut tx, caller).await?;
    let still_wanted = wanted(&tx.catalog().await?, &host.declared).map(|(settings, _)| settings);
    tx.commit().await?;
    let over = || Error::Conflict("this set-up is over, or its settings have changed".into());
    let attempt = attempt_by(&account_of(&host), &credential).cloned().ok_or_else(over)?;
    let (password, inside, rejections) = match attempt.phase.clone() {
        Phase::Proven { .. } => return Ok(Proof::Proven),
        Phase::Begun { password, guid, rejections }
            if attempt.failure.is_none() && still_wanted.as_ref() == Some(&attempt.settings) =>
        {
            (password, guid, rejections)
        }
        _ => return Err(over()),
    };
    let (url, username) = (host.declared.bmc_url.ok_or_else(over)?, &attempt.settings.username);
    let trying = login::try_password(app, &host, url, username, &password.sealed);
    let tried = app.bmcs.in_turn(&app.store, url, trying).await?;

    let mut tx = app.store.write().await?;
    let Agent { host, .. } = granted(app, &mut tx, caller).await?;
    let mut account = account_of(&host);
    if account.attempt.as_ref() != Some(&attempt) {
        return Ok(Proof::NotYet {
            cause: "another try was under way".into(),
            ask_again_seconds: 1,
        });
    }
    let in_phase = |phase| Some(Attempt { phase, ..attempt.clone() });
    let outside = match tried {
        Ok(guid) => guid,
        Err(error) if error.is_transient() => {
            tx.commit().await?;
            return Ok(Proof::NotYet { cause: error.to_string(), ask_again_seconds: 3 });
        }
        Err(error) if rejections + 1 < MOST_REJECTIONS => {
            account.attempt =
                in_phase(Phase::Begun { password, guid: inside, rejections: rejections + 1 });
            tx.set_bmc_account(host.id, &account).await?;
            tx.commit().await?;
            return Ok(Proof::NotYet { cause: error.to_string(), ask_again_seconds: 20 });
        }
        Err(error) => {
            let cause = format!("the new login was refused ({error})");
            let remedy =
                "check that no other BMC has that address, and this one's IPMI over LAN settings";
            return Err(refuse(app, tx, &host, account, (cause, remedy.into())).await);
        }
    };
    // Where either side has no GUID, the password is the proof: no other BMC was given it.
    let mismatch = inside.as_deref().zip(outside.as_deref()).filter(|(a, b)| uuids_differ(a, b));
    let mismatch = mismatch.map(|(inside, outside)| {
        (
            format!(
                "the BMC at {} has the GUID {outside}, and this machine's has {inside}",
                url.ip()
            ),
            "check that no other BMC has that address".into(),
        )
    });
    if let Some(failure) = mismatch.or_else(|| veto(&host, outside.as_deref())) {
        return Err(refuse(app, tx, &host, account, failure).await);
    }

    let before = account.made.replace(attempt.settings.clone());
    account.confirm(&host.declared, username, &password.sealed, app.now());
    (account.attempt, account.requested) = (in_phase(Phase::Proven { before }), false);
    let bmc_guid = outside.or(host.record.bmc_guid.clone());
    tx.set_record(host.id, &Record { bmc_guid, ..host.record.clone() }).await?;
    let event = BmcSetupEvent::BmcSetupProven { settings: attempt.settings.clone() };
    save(app, &mut tx, Actor::Server, &host, &account, event).await?;
    tx.commit().await?;
    Ok(Proof::Proven)
}

/// It is heard even when the grant has ended, since it says what the BMC now has.
pub(crate) async fn end(app: &App, caller: Caller, ending: Ending) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let Agent { host, credential } = &agent;
    let mut account = account_of(host);
    let attempt = match attempt_by(&account, credential) {
        Some(attempt) => Some(attempt.clone()),
        // It was quicker to fail than the order was to be noted.
        None if agent.granted(app.now()).is_ok() => {
            outstanding(&tx.catalog().await?, host, credential)
                .map(|(settings, keys)| new_attempt(app, credential, settings, &keys))
        }
        None => None,
    };
    let Some(attempt) = attempt.filter(|attempt| attempt.phase != Phase::Ended) else {
        return Ok(());
    };
    account.attempt = Some(Attempt { phase: Phase::Ended, ..attempt.clone() });
    if let Ending::Failed { cause, remedy, password_may_stand } = ending {
        if let Phase::Proven { before } = &attempt.phase {
            account.made.clone_from(before);
        }
        if !password_may_stand {
            withdraw_password(&mut account, &attempt);
        }
        // Where the server found the fault, it has said so already, and better.
        if attempt.failure.is_none() || password_may_stand {
            let (cause, remedy) = (text::line(&cause, 1_000), text::line(&remedy, 500));
            let remedy = attempt.failure.map_or(remedy, |(_, known)| known);
            fail(app, &mut tx, Actor::Agent, host, &mut account, (cause, remedy)).await?;
        }
    }
    tx.set_bmc_account(host.id, &account).await?;
    Ok(tx.commit().await?)
}

fn withdraw_password(account: &mut BmcAccount, attempt: &Attempt) {
    if let Phase::Begun { password, .. } = &attempt.phase
        && let Some(user) = account.users.get_mut(&attempt.settings.username)
    {
        user.pending.retain(|pending| pending != password);
    }
}

/// Saves the account with its attempt marked as failed.
pub(super) async fn fail(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: &HostRow,
    account: &mut BmcAccount,
    (cause, remedy): Failure,
) -> Result<()> {
    if let Some(attempt) = &mut account.attempt {
        attempt.failure = Some((cause.clone(), remedy.clone()));
    }
    save(app, tx, actor, host, account, BmcSetupEvent::BmcSetupFailed { cause, remedy }).await
}

/// Commits the failure, and gives what to tell the agent.
async fn refuse(
    app: &App,
    mut tx: Tx,
    host: &HostRow,
    mut account: BmcAccount,
    failure: Failure,
) -> Error {
    let refusal = Error::Conflict(failure.0.clone());
    let committing = async {
        fail(app, &mut tx, Actor::Server, host, &mut account, failure).await?;
        Result::<()>::Ok(tx.commit().await?)
    };
    committing.await.err().unwrap_or(refusal)
}
