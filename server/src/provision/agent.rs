//! What an agent asks and reports, from the live system and from the installed one.

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    agent::{CheckIn, Facts, Install, Leave, Order, Orders, Progress, Report, Stage},
    event::Event,
    identity::{self, Identity},
    inventory::Firmware,
    lifecycle::{Grant, HostState, Input, Outcome, Refusal, Step},
    text,
};

use super::{
    LOG_LINES, advance,
    credentials::{Agent, Caller, Intent, identify},
    failure, objection, updates, wipe,
};
use crate::{
    App, Error, Result, bmc_account,
    config::Renderer,
    facts,
    roles::{self, FirstBoot},
    servers,
    store::{BuildRow, FactSource, HostRow, Record, Tx, Write},
    timeline::{self, Actor},
};

/// Anyone who can plug a machine in can send these.
const LARGEST_UNADOPTED: usize = 256 << 10;
const LIVE_INTERVAL_SECONDS: u64 = 5;
/// Longer than a BMC takes to be set up, during which the agent asks for nothing.
const LISTENING_FOR: SignedDuration = SignedDuration::from_mins(3);
const PRODUCTION_INTERVAL_SECONDS: u64 = 60;

pub(crate) async fn check_in(
    app: &App,
    caller: Caller,
    CheckIn { stage, executable, knows_roles }: CheckIn,
) -> Result<Orders> {
    let mut tx = app.store.read().await?;
    let agent = identify(app, &mut tx, caller, Intent::Read).await?;
    let (order, next_check_in_seconds) = match stage {
        Stage::Bootstrap => (live_order(app, &mut tx, &agent).await?, LIVE_INTERVAL_SECONDS),
        Stage::Production if agent.credential.on_disk => {
            (Ok(Order::Wait), PRODUCTION_INTERVAL_SECONDS)
        }
        Stage::Production => {
            return Err(Error::Conflict("this certificate was never installed on a disk".into()));
        }
    };
    drop(tx);
    let order = match order.and_then(|order| unless_beyond_the_agent(order, knows_roles)) {
        Ok(order) => order,
        Err(failure) => fail(app, caller, &failure).await.map(|()| Order::Wait)?,
    };
    let update = match executable.filter(|_| stage == Stage::Production) {
        Some(running) => updates::offer(app, &agent.host, running).await?,
        None => None,
    };

    let now = app.now();
    // A machine that is told to power off is in no stage from now on.
    if !matches!(order, Order::PowerOff) {
        let seen = Write::CheckIn { host: agent.host.id, stage, from: caller.address, at: now };
        app.journal.commit(seen).await?;
    }
    let is_first = |build: &BuildRow| {
        let input = Input::CheckedInFromDisk(agent.credential.attempt);
        build.progress.advance(&input, now).is_ok_and(|next| next != build.progress)
    };
    if stage == Stage::Production && agent.build().is_some_and(is_first) {
        record_first_check_in(app, caller).await?;
    }
    if stage == Stage::Production && agent.host.open_build().is_some_and(is_waiting) {
        end_wait(app, caller).await?;
    }
    let is_outlived = |build: &BuildRow| build.progress.outlived(now).is_some();
    if stage == Stage::Production && agent.host.build.as_ref().is_some_and(is_outlived) {
        wipe::note_survivor(app, caller).await?;
    }
    // Its build may have been cancelled or failed, but the machine runs.
    if stage == Stage::Production && !agent.host.ever_installed {
        let mut tx = app.store.write().await?;
        tx.remember_installed(&agent.host.declared.spec.macs).await?;
        tx.commit().await?;
    }
    Ok(Orders {
        order,
        server_time: now,
        servers: servers::for_agent(app, Some(caller.address)),
        next_check_in_seconds,
        renew: agent.credential.on_disk && caller.certificate.is_due_for_renewal(now),
        configures: true,
        update,
    })
}

/// An earlier release's agent would pass over what it does not know, and report success.
fn unless_beyond_the_agent(order: Order, knows_roles: bool) -> Result<Order, Input> {
    match &order {
        Order::Install(it)
            if !(knows_roles || it.commands.is_empty() && it.own_labels.is_empty()) =>
        {
            let cause = "its live system has an agent that is too old for its bootstrap roles";
            Err(failure(cause.to_owned(), "provision again, with this release's agent"))
        }
        _ => Ok(order),
    }
}

async fn fail(app: &App, caller: Caller, failure: &Input) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let mut build = agent.granted(app.now())?.clone();
    advance(app, &mut tx, Actor::Server, &agent.host, &mut build, failure).await?;
    Ok(tx.commit().await?)
}

fn is_waiting(build: &BuildRow) -> bool {
    build.progress.step == Step::Waiting
}

/// A machine that runs from its disk has left its rescue.
async fn end_wait(app: &App, caller: Caller) -> Result<()> {
    let mut tx = app.store.write().await?;
    let host = identify(app, &mut tx, caller, Intent::Write).await?.host;
    if let Some(mut build) = host.open_build().filter(|build| is_waiting(build)).cloned() {
        advance(app, &mut tx, Actor::Agent, &host, &mut build, &Input::Left).await?;
    }
    Ok(tx.commit().await?)
}

/// It also closes a build whose report never came.
async fn record_first_check_in(app: &App, caller: Caller) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let input = Input::CheckedInFromDisk(agent.credential.attempt);
    if advance(app, &mut tx, Actor::Agent, &agent.host, &mut agent.latest_build()?.clone(), &input)
        .await?
    {
        let event = Event::FirstCheckIn { from: caller.address };
        timeline::record(app, &mut tx, Actor::Agent, agent.host.id, event).await?;
    }
    Ok(tx.commit().await?)
}

/// Or else how its build must fail.
async fn live_order(app: &App, tx: &mut Tx, agent: &Agent) -> Result<Result<Order, Input>> {
    let Agent { host, credential } = agent;
    let Some(build) = agent.build() else {
        let awaits_a_boot =
            |build: &BuildRow| build.terms.restarts_live && build.progress.step == Step::Boot;
        let must_boot = !credential.on_disk && host.open_build().is_some_and(awaits_a_boot);
        return Ok(Ok(if must_boot { Order::Reboot } else { Order::Wait }));
    };
    let progress = &build.progress;
    if let Err(refusal) = progress.grants(credential.attempt, app.now()) {
        return Ok(Ok(match (refusal, progress.grant) {
            (Refusal::Closed(Outcome::Built), _) if credential.on_disk => Order::Reboot,
            (Refusal::Closed(Outcome::Cancelled), _) if progress.writer.is_none() => Order::Reboot,
            // It should never have come here, and has a system of its own to boot.
            (Refusal::Closed(Outcome::Failed), Grant::Discover) if !progress.timed_out => {
                Order::Reboot
            }
            (Refusal::Closed(Outcome::Done), Grant::Wipe) => match host.state() {
                HostState::Built => Order::Reboot,
                _ => Order::PowerOff,
            },
            // After a failure the live system stays up, for someone to log in to.
            _ => Order::Wait,
        }));
    }
    let catalog = tx.catalog().await?;
    Ok(Ok(match progress.grant {
        Grant::Rescue => Order::Wait,
        Grant::Wipe => Order::Wipe(Box::new(wipe::order(host, build))),
        Grant::Discover if progress.step == Step::Checks => Order::Survey,
        Grant::Discover if host.discovered.is_some() => Order::Wait,
        Grant::Discover | Grant::Install
            if progress.step != Step::Install
                && bmc_account::order::is_due(app, &catalog, host, credential) =>
        {
            Order::SetUpBmc
        }
        Grant::Discover => Order::Wait,
        Grant::Install => {
            let roles = match bootstrap_roles(app, tx, host, build).await? {
                Ok(roles) => roles,
                Err(failure) => return Ok(Err(failure)),
            };
            let effective = catalog.effective(&host.declared.spec);
            let renderer = Renderer::new(app, &catalog, host, Some(credential.mac));
            let ignition = roles.ignition(renderer.first_boot_config()?);
            Order::Install(Box::new(Install {
                identity: expected_identity(host),
                selector: effective.disk,
                recorded_disk: host.record.disk.clone(),
                erase: build.terms.erase,
                begun_disk: build.terms.begun_disk.clone(),
                console: effective.console,
                kernel_args: renderer.kernel_args(),
                own_labels: lariat_render::own_labels(&ignition),
                ignition,
                installer: renderer.installer(),
                commands: roles.commands(),
            }))
        }
    }))
}

/// The roles and the machine's facts may have changed since the operator confirmed the build.
async fn bootstrap_roles(
    app: &App,
    tx: &mut Tx,
    host: &HostRow,
    build: &BuildRow,
) -> Result<Result<FirstBoot, Input>> {
    let complaints = roles::preflight(app, tx, host).await?;
    if !complaints.is_empty() {
        let remedy = "mend that or take the role away, then provision again";
        return Ok(Err(failure(complaints.join("\n"), remedy)));
    }
    let roles = match roles::first_boot(app, tx, host).await? {
        Ok(roles) => roles,
        Err((error, _)) => {
            return Ok(Err(failure(error, "correct the role, then provision again")));
        }
    };
    let mut unconfirmed = roles.other_disks().to_vec();
    unconfirmed.retain(|disk| !build.terms.other_disks.contains(disk));
    if unconfirmed.is_empty() {
        return Ok(Ok(roles));
    }
    let cause = format!(
        "its bootstrap roles may now write {}, which was not confirmed",
        text::list(unconfirmed)
    );
    Ok(Err(failure(cause, "provision again with --erase")))
}

/// Whether a live system's agent has been asking for orders, and so will hear the next.
pub(crate) fn is_listening(host: &HostRow, now: Timestamp) -> bool {
    host.stage == Some(Stage::Bootstrap)
        && host.last_seen.is_some_and(|seen| now.duration_since(seen) < LISTENING_FOR)
}

pub(crate) fn expected_identity(host: &HostRow) -> Identity {
    let Record { serial, uuid, .. } = host.record.clone();
    Identity { macs: host.declared.spec.macs.clone(), serial, uuid }
}

/// Gives the transaction back, unless the machine that is asking may not have leave to write.
pub(super) async fn fail_on_objection(
    app: &App,
    mut tx: Tx,
    host: &HostRow,
    build: &BuildRow,
    machine: &Identity,
) -> Result<Tx> {
    let objection = objection(host, build).or_else(|| {
        let mismatch = expected_identity(host).admits(machine).err()?;
        Some(failure(text::line(&mismatch.to_string(), 1_000), mismatch.remedy()))
    });
    let Some(objection) = objection else { return Ok(tx) };
    let mut build = build.clone();
    advance(app, &mut tx, Actor::Server, host, &mut build, &objection).await?;
    tx.commit().await?;
    Err(Error::Conflict(build.progress.failure.map(|failure| failure.cause).unwrap_or_default()))
}

/// The last check before a disk is written. From here on the old system is dead.
pub(crate) async fn leave(
    app: &App,
    caller: Caller,
    Leave { identity, disk }: Leave,
) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let (Agent { host, credential }, mut build) = (&agent, agent.latest_build()?.clone());
    build.progress.grants(credential.attempt, app.now())?;
    let mut tx = fail_on_objection(app, tx, host, &build, &identity).await?;

    let disk = disk.cleaned();
    let is_repeat = build.progress.writer == Some(credential.attempt);
    if build.terms.begun_disk.replace(disk.clone()).is_some_and(|begun| is_repeat && begun != disk)
    {
        return Err(Error::Conflict("this attempt has leave for another disk".into()));
    }
    if advance(app, &mut tx, Actor::Agent, host, &mut build, &Input::AskedLeave(credential.attempt))
        .await?
    {
        let kept = |value: Option<&str>| value.map(|value| text::line(value, 255));
        let record = Record {
            serial: kept(identity.serial.as_deref().and_then(identity::real_serial))
                .or(host.record.serial.clone()),
            uuid: kept(identity.uuid.as_deref()).or(host.record.uuid.clone()),
            bmc_guid: build.terms.bmc_guid.clone().or(host.record.bmc_guid.clone()),
            disk: Some(disk.clone()),
        };
        tx.set_record(host.id, &record).await?;
        tx.put_credential_on_disk(credential).await?;
        timeline::record(app, &mut tx, Actor::Server, host.id, Event::LeaveGranted { disk })
            .await?;
    }
    Ok(tx.commit().await?)
}

pub(crate) async fn report(app: &App, caller: Caller, report: Report) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let (attempt, mut build) = (agent.credential.attempt, agent.latest_build()?.clone());
    if matches!(report, Report::Failed { of_the_disks: true, .. }) && build.progress.is_open() {
        timeline::record(app, &mut tx, Actor::Agent, agent.host.id, Event::DisksRefused).await?;
    }
    let input = match report {
        Report::Installed => Input::Installed(attempt),
        Report::Failed { .. } if build.progress.outcome == Some(Outcome::Failed) => return Ok(()),
        Report::Failed { cause, remedy, log, .. } => Input::Failed {
            attempt: Some(attempt),
            // The first line says what happened; the others list disks.
            cause: text::tail(
                &cause.lines().take(LOG_LINES).collect::<Vec<_>>().join("\n"),
                LOG_LINES,
            ),
            remedy: text::line(&remedy, 500),
            log: log.map(|log| text::tail(&log, LOG_LINES)),
        },
    };
    advance(app, &mut tx, Actor::Agent, &agent.host, &mut build, &input).await?;
    Ok(tx.commit().await?)
}

pub(crate) async fn progress(
    app: &App,
    caller: Caller,
    Progress { message }: Progress,
) -> Result<()> {
    let agent = identify(app, &mut app.store.read().await?, caller, Intent::Read).await?;
    check_standing(app, &agent)?;
    timeline::note(
        app,
        Actor::Agent,
        agent.host.id,
        Event::AgentProgress { note: text::line(&message, 300) },
    );
    Ok(())
}

pub(crate) async fn upload_facts(app: &App, caller: Caller, Facts { facts }: Facts) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    check_standing(app, &agent)?;
    if agent.host.discovered.is_some()
        && serde_json::json!(facts).to_string().len() > LARGEST_UNADOPTED
    {
        let why =
            format!("`facts` may have {LARGEST_UNADOPTED} bytes until the machine is adopted");
        return Err(Error::TooLarge(why));
    }
    let word = |key: &str| facts.get(key).and_then(|value| value.as_str());
    let stage = word("lifecycle_stage").and_then(|stage| stage.parse::<Stage>().ok());
    if let Some(firmware) = word("firmware").and_then(|firmware| firmware.parse::<Firmware>().ok())
    {
        tx.set_firmware(agent.host.id, firmware).await?;
    }
    let hardware = facts.get("os").and_then(|os| os.get("hardware")?.as_str());
    if let Some(architecture) = hardware.and_then(|word| word.parse().ok()) {
        tx.set_architecture(agent.host.id, architecture).await?;
    }
    facts::save(app, &mut tx, Actor::Agent, agent.host.id, FactSource::Agent, facts, stage).await?;
    Ok(tx.commit().await?)
}

/// A live system whose attempt is over may ask for orders, and say nothing more about the host.
fn check_standing(app: &App, agent: &Agent) -> Result<()> {
    if agent.credential.on_disk {
        return Ok(());
    }
    agent.granted(app.now()).map(drop)
}
