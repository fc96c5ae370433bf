//! The steps of a build that are the server's own to take: the image, the power, the deadline.
//!
//! Each begins by reading where the build stands, so any server can take it up after a crash.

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

/// A BMC that is restarting answers again within this many tries.
const MOST_BMC_TRIES: u32 = 3;
/// What the step is given from the time that its turn comes, less up to a minute.
const TIME_TO_POWER_OFF: SignedDuration = SignedDuration::from_mins(5);

/// Fails the builds that are overdue, and gives those that wait for the server.
pub(crate) async fn pending_builds(app: &App) -> Result<Vec<BuildRow>> {
    let (open, mut pending) = (app.store.read().await?.open_builds().await?, Vec::new());
    let (queued, others): (Vec<_>, _) = open.into_iter().partition(|build| {
        build.progress.step == Step::PowerOff && app.power.stagger.builds.has(build.host_id)
    });
    postpone(app, queued).await?;
    for build in others {
        if app.now() > build.progress.deadline {
            commit(app, &build, Input::Tick, |_| {}, None).await?;
        } else if matches!(build.progress.step, Step::Image | Step::PowerOff | Step::PowerOn) {
            pending.push(build);
        }
    }
    Ok(pending)
}

/// To wait for a turn is not the BMC's failure, so that time does not count. The deadline is moved
/// in the database, where other servers and a successor see it.
async fn postpone(app: &App, mut queued: Vec<BuildRow>) -> Result<()> {
    let deadline = app.now() + TIME_TO_POWER_OFF;
    queued.retain(|build| build.progress.deadline < deadline - SignedDuration::from_mins(1));
    if queued.is_empty() {
        return Ok(());
    }
    queued.sort_by_key(|build| build.host_id);
    let mut tx = app.store.write().await?;
    for seen in queued {
        let open = tx.lock_host(seen.host_id).await?.and_then(|host| host.open_build().cloned());
        if let Some(mut build) = open.filter(|open| open.progress.step == Step::PowerOff) {
            build.progress.deadline = deadline;
            tx.save_build(&build).await?;
        }
    }
    Ok(tx.commit().await?)
}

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
    let (mut failures, mut has_turn) = (0, false);
    loop {
        let Some((host, _)) = waiting_for_power(app, build).await? else { return Ok(()) };
        let (bmc, _) = power::login(app, &host)?;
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
            Err(Error::Bmc { transient: true, .. }) if failures + 1 < MOST_BMC_TRIES => {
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
    if step == Step::PowerOff {
        // Logging in takes seconds, in which the operator may have thought better of it.
        if waiting_for_power(app, build).await?.is_none() {
            return Ok(());
        }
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
    // A machine that has booted did get its power, whatever the BMC said afterwards.
    let is_moot = matches!(input, Input::Failed { .. }) && build.progress.step > Step::PowerOn;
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
