//! The steps of a build that are the server's own to take: the image and the power.
//!
//! Each begins by reading where the build stands, so any server can take it up after a crash.

use std::time::Duration;

use jiff::SignedDuration;
use lariat_model::{
    api::{BootDevice, BootRequest, Power, PowerAction},
    event::Event,
    inventory::BmcUrl,
    lifecycle::{Build, Grant, Input, Step},
};

use super::{advance, architecture, failure, objection};
use crate::{
    App, Error, Result, images,
    power::{self, Line, stagger},
    store::{BuildRow, HostRow, Terms},
    timeline::{self, Actor},
};

/// For a BMC that has never answered, whose address is more likely wrong.
const MOST_BMC_TRIES: u32 = 3;
/// One that has may be restarting, and is tried until the step has only this long left. The build
/// then fails with the BMC's own error, and not just for its deadline.
const TIME_FOR_A_TRY: SignedDuration = SignedDuration::from_mins(1);
/// From its first failure. A postponed deadline may be hours off, and others wait for the place.
const TIME_FOR_ALL_TRIES: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_PAUSE_SECONDS: u64 = 20;

pub(crate) async fn take_step(app: &App, build: &BuildRow) -> Result<()> {
    let (done, remedy) = match build.progress.step {
        Step::Image => (prepare(app, build).await, "pull or apply the image again"),
        _ => (power_up(app, build).await, "check with `lariat host power NAME status`"),
    };
    match done {
        // The server's own trouble is no reason to fail a build. It is tried again.
        Ok(()) | Err(Error::Unavailable(_)) => done,
        Err(error) => {
            let remedy = format!("{remedy}, then {}", build.progress.grant.again());
            commit(app, build, failure(error, &remedy), |_| {}, None).await.map(drop)
        }
    }
}

/// Settles what the machine will boot, and checks it before any power is switched.
async fn prepare(app: &App, build: &BuildRow) -> Result<()> {
    let Terms { image_name, image, architecture, .. } = &build.terms;
    let agent = match architecture::agent(app, image, *architecture).await {
        Ok(agent) => agent,
        Err(cause) => {
            let failed = failure(cause, &architecture::remedy_for_agent(*architecture));
            return commit(app, build, failed, |_| {}, None).await.map(drop);
        }
    };
    let release = images::ensure(app, image_name, image, *architecture).await?;
    let spare = architecture::spare(app, &build.terms).await?;
    let event = Event::ImageReady { version: Some(release.version()) };
    let settle = |terms: &mut Terms| {
        (terms.release, terms.agent, terms.spare) = (Some(release), agent, Some(spare));
    };
    let Build { grant, has_bmc, .. } = build.progress;
    let needs_a_hand = !has_bmc && grant != Grant::Discover && !build.terms.restarts_live;
    if commit(app, build, Input::ImageReady, settle, Some(event)).await? && needs_a_hand {
        timeline::note(app, Actor::Server, build.host_id, Event::WaitingForPowerButton);
    }
    Ok(())
}

async fn power_up(app: &App, build: &BuildRow) -> Result<()> {
    let (mut failures, mut has_turn, mut has_answered) = (0, false, false);
    let mut gives_up_at = None;
    loop {
        let Some((host, _)) = waiting_for_power(app, build).await? else { return Ok(()) };
        let (bmc, _) = power::login(app, &host)?;
        has_answered |= host.power != Power::Unknown || host.bmc_suite.is_some();
        let deadline = host.open_build().unwrap_or(build).progress.deadline;
        let work = async {
            // Another server may have done it while this one waited for the BMC.
            let Some((host, step)) = waiting_for_power(app, build).await? else { return Ok(true) };
            let mut line = Line::open(app, Actor::Server, &host).await?;
            let done = async {
                // One that has been powered off has had its turn.
                has_turn =
                    has_turn || step == Step::PowerOn || line.may_begin(PowerAction::Cycle).await?;
                if has_turn {
                    boot_from_network(app, build, step, &mut line).await?;
                }
                Ok(has_turn)
            };
            let done = done.await;
            line.close(done).await
        };
        match app.bmcs.in_turn(&app.store, bmc, work).await {
            Ok(true) => return Ok(()),
            Ok(false) if wait_for_turn(app, build, bmc).await? => has_turn = true,
            // If it is still waiting for power, the worker starts it again.
            Ok(false) => return Ok(()),
            Err(error @ Error::Bmc { transient: true, silent, .. }) => {
                has_answered |= !silent;
                let end = deadline.min(*gives_up_at.get_or_insert(app.now() + TIME_FOR_ALL_TRIES));
                let has_time = has_answered && app.now() + TIME_FOR_A_TRY < end;
                if failures + 1 >= MOST_BMC_TRIES && !has_time {
                    return Err(error);
                }
                let pause = LONGEST_PAUSE_SECONDS.min(failures.into());
                tokio::time::sleep(Duration::from_secs(pause)).await;
                failures += 1;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Gives false if the build has ended, or another server is at its BMC: every server queues every
/// build, and only one of them may spend a turn on it.
async fn wait_for_turn(app: &App, build: &BuildRow, bmc: BmcUrl) -> Result<bool> {
    let is_needed = || async {
        Ok(waiting_for_power(app, build).await?.is_some()
            && !app.store.read().await?.is_claimed(&bmc.to_string()).await?)
    };
    let lane = &app.power.stagger.builds;
    stagger::wait_for_turn(app, Actor::Server, build.host_id, lane, is_needed).await
}

async fn waiting_for_power(app: &App, build: &BuildRow) -> Result<Option<(HostRow, Step)>> {
    let host = app.store.read().await?.host(build.host_id).await?;
    let Some(host) = host else { return Ok(None) };
    if let Some(objection) = objection(&host, build) {
        return commit(app, build, objection, |_| {}, None).await.map(|_| None);
    }
    let step = host.open_build().filter(|open| open.id == build.id).map(|open| open.progress.step);
    Ok(step.filter(|step| matches!(step, Step::PowerOff | Step::PowerOn)).map(|step| (host, step)))
}

/// Off, then on, where the BMC's own cycle would do neither on some machines. The turn between
/// the two is committed, so a machine that has been powered on is never powered off again.
async fn boot_from_network(
    app: &App,
    build: &BuildRow,
    step: Step,
    line: &mut Line<'_>,
) -> Result<()> {
    let guid = line.guid().await?;
    let mut power = line.switch(PowerAction::Status).await?;
    // Logging in takes seconds, in which the operator may have thought better of it, or the build
    // have become overdue.
    let input = if step == Step::PowerOff { Input::PoweredOff } else { Input::PoweredOn };
    let is_wanted = |(host, _): (HostRow, Step)| {
        host.open_build().is_some_and(|open| open.progress.advance(&input, app.now()).is_ok())
    };
    if !waiting_for_power(app, build).await?.is_some_and(is_wanted) {
        return Ok(());
    }
    if step == Step::PowerOff {
        if power == Power::On {
            power = line.switch(PowerAction::Off).await?;
        }
        if !commit(app, build, Input::PoweredOff, |terms| terms.bmc_guid = guid, None).await? {
            return Ok(());
        }
    }
    if power == Power::Off {
        // Just before the power, as some BMCs forget it after a minute.
        line.set_boot(&BootRequest { device: BootDevice::Network, persistent: false }).await?;
        line.switch(PowerAction::On).await?;
    }
    commit(app, build, Input::PoweredOn, |_| {}, None).await.map(drop)
}

/// Gives false if the build has moved on without us: cancelled, replaced, or already further.
async fn commit(
    app: &App,
    seen: &BuildRow,
    input: Input,
    settle: impl FnOnce(&mut Terms),
    event: Option<Event>,
) -> Result<bool> {
    let mut tx = app.store.write().await?;
    let settles_files = input == Input::ImageReady;
    if settles_files {
        // Pruning must either come first or see what this build has settled on.
        tx.lock_inventory().await?;
    }
    let Some(host) = tx.lock_host(seen.host_id).await? else { return Ok(false) };
    let Some(mut build) = host.open_build().filter(|open| open.id == seen.id).cloned() else {
        return Ok(false);
    };
    // A machine that has booted did get its power, whatever the BMC said afterwards. And another
    // server may have had the image that this one could not get.
    let last_step = if seen.progress.step == Step::Image { Step::Image } else { Step::PowerOn };
    let is_moot = matches!(input, Input::Failed { .. }) && build.progress.step > last_step;
    if is_moot || build.progress.advance(&input, app.now()).is_err() {
        return Ok(false);
    }
    settle(&mut build.terms);
    if settles_files && !build.terms.blobs().into_iter().all(|digest| app.blobs.has(digest)) {
        return Err(Error::Unavailable(
            "a file of the build was pruned while it was checked".into(),
        ));
    }
    advance(app, &mut tx, Actor::Server, &host, &mut build, &input).await?;
    if let Some(event) = event {
        timeline::record(app, &mut tx, Actor::Server, host.id, event).await?;
    }
    tx.commit().await?;
    Ok(true)
}
