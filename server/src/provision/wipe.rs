//! A wipe's order, its leave and its report.

use lariat_model::{
    event::Event,
    inventory::{Disk, Family},
    lifecycle::{Grant, HostState, Input, Refusal},
    service::{DiskResult, ServiceEvent, WipeLeave, WipeOrder, WipeReport, WipeTerms},
    text,
};

use super::{
    LOG_LINES, advance,
    agent::{expected_identity, fail_on_objection},
    credentials::{Agent, Caller, Intent, identify},
    move_to,
};
use crate::{
    App, Error, Result,
    store::{BuildRow, HostRow},
    timeline::{self, Actor},
};

pub(super) fn order(host: &HostRow, build: &BuildRow) -> WipeOrder {
    let WipeTerms { disks, method, begun, .. } = build.terms.wipe.clone().unwrap_or_default();
    WipeOrder { identity: expected_identity(host), disks, method, begun: !begun.is_empty() }
}

fn terms(build: &BuildRow) -> Result<WipeTerms> {
    let terms = build.terms.wipe.clone().filter(|_| build.progress.grant == Grant::Wipe);
    Ok(terms.ok_or(Refusal::OtherGrant(build.progress.grant))?)
}

/// The last check before the disks are written. If one may be the installed system's, that system
/// is dead from here on.
pub(crate) async fn leave(app: &App, caller: Caller, leave: WipeLeave) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let (Agent { host, credential }, mut build) = (&agent, agent.granted(app.now())?.clone());
    let terms = terms(&build)?;
    let mut tx = fail_on_objection(app, tx, host, &build, &leave.identity).await?;

    let disks: Vec<Disk> = leave.disks.iter().cloned().map(Disk::cleaned).collect();
    let is_the_list = disks.len() == terms.disks.len()
        && disks.iter().zip(&terms.disks).all(|(disk, name)| disk.is_named(name));
    if !is_the_list {
        let confirmed = text::list(&terms.disks);
        return Err(Error::Conflict(format!("the wipe is of {confirmed}, and of no other disk")));
    }
    if build.progress.writer == Some(credential.attempt) && disks != terms.begun {
        return Err(Error::Conflict("this attempt has leave for other disks".into()));
    }

    let ends_system = terms.ends_system || !spares_system(host, &leave);
    build.terms.wipe = Some(WipeTerms { begun: disks.clone(), ends_system, ..terms });
    if ends_system {
        build.progress.state_before = HostState::Ready;
    } else if host.built_from.is_some() {
        // It may be `failed` for no more than an earlier wipe of these disks.
        build.progress.state_before = HostState::Built;
    }
    let input = Input::AskedLeaveToWipe(credential.attempt);
    if advance(app, &mut tx, Actor::Agent, host, &mut build, &input).await? {
        if ends_system {
            // So that it needs `erase` even when nothing else says that it ever ran.
            if host.ever_installed || host.record.disk.is_some() {
                tx.remember_installed(&host.declared.spec.macs).await?;
            }
            tx.revoke_installed_system(host.id).await?;
            tx.forget_installed_system(host.id).await?;
        }
        let event = Event::Service(ServiceEvent::WipeLeaveGranted { disks, ends_system });
        timeline::record(app, &mut tx, Actor::Server, host.id, event).await?;
    }
    Ok(tx.commit().await?)
}

/// A custom installer chose its own disk, whatever an earlier install recorded.
fn spares_system(host: &HostRow, leave: &WipeLeave) -> bool {
    let is_custom = host.built_from.as_ref().is_some_and(|image| image.family == Family::Custom);
    !is_custom && host.record.disk.as_ref().is_some_and(|disk| leave.spares(disk))
}

pub(crate) async fn report(
    app: &App,
    caller: Caller,
    WipeReport { results }: WipeReport,
) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let (Agent { host, credential }, mut build) = (&agent, agent.latest_build()?.clone());
    let terms = terms(&build)?;
    let WipeTerms { method, begun, ends_system, reported, .. } = terms.clone();
    if build.progress.writer != Some(credential.attempt) {
        return Err(Error::Conflict("this attempt has had no leave to write".into()));
    }
    if results.len() != begun.len() {
        let why = format!("`results` must have one item for each of the {} disks", begun.len());
        return Err(Error::Invalid(why));
    }

    if reported {
        return Ok(());
    }

    let mut failed = Vec::new();
    let events = begun.into_iter().zip(results).map(|(disk, result)| match result {
        DiskResult::Wiped { checked } => ServiceEvent::DiskWiped { disk, method, checked },
        DiskResult::Failed { error } => {
            let error = text::line(&error, 300);
            failed.push(format!("\n  {disk}: {error}"));
            ServiceEvent::DiskNotWiped { disk, method, error }
        }
    });
    let events: Vec<_> = events.collect();
    let input = match failed.len() {
        0 => Input::Wiped(credential.attempt),
        count => Input::Failed {
            attempt: Some(credential.attempt),
            cause: format!(
                "{count} of {} disks may still hold data{}",
                events.len(),
                failed[..count.min(LOG_LINES)].concat()
            ),
            remedy: "check the cables and wipe those again; destroy a disk that fails twice".into(),
            log: None,
        },
    };
    for event in events {
        timeline::record(app, &mut tx, Actor::Agent, host.id, Event::Service(event)).await?;
    }
    build.terms.wipe = Some(WipeTerms { reported: true, ..terms });
    // A wipe that was cancelled stays so, but what became of each disk is worth knowing.
    let next = build.progress.advance(&input, app.now()).unwrap_or(build.progress.clone());
    move_to(app, &mut tx, Actor::Agent, host, &mut build, next).await?;
    if ends_system && failed.is_empty() {
        tx.forget_stage(host.id).await?;
    }
    Ok(tx.commit().await?)
}

/// For a check-in from an installed system whose certificate a wipe has left alone.
pub(super) async fn note_survivor(app: &App, caller: Caller) -> Result<()> {
    let mut tx = app.store.write().await?;
    let host = identify(app, &mut tx, caller, Intent::Write).await?.host;
    if let Some(mut build) = host.build.clone()
        && let Some(next) = build.progress.outlived(app.now())
    {
        move_to(app, &mut tx, Actor::Agent, &host, &mut build, next).await?;
    }
    Ok(tx.commit().await?)
}
