//! What an installed agent asks about its roles. Each answer is for the host that its certificate
//! speaks for: no request names one.

use std::time::Duration;

use jiff::Timestamp;
use lariat_model::{
    HostName,
    event::Event,
    report::{ConfigEvent, Outcome, Reporter, Run, Status},
    revision::{Assignment, Revision, Sign, Signed, Watch},
    text,
};

use crate::{
    App, Error, Result,
    access::Operator,
    pki::{self, AgentKey},
    provision::credentials::{Caller, Intent, identify},
    reports, roles,
    store::{HostConfig, HostRow, LastRun, RunNotes, Tx},
    timeline::{self, Actor},
};

/// Less than the minute after which agents, and most proxies, give a request up.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

pub(crate) async fn installed(
    app: &App,
    tx: &mut Tx,
    caller: Caller,
    intent: Intent,
) -> Result<HostRow> {
    let agent = identify(app, tx, caller, intent).await?;
    match agent.credential.on_disk {
        true => Ok(agent.host),
        false => Err(Error::Conflict("this certificate was never installed on a disk".into())),
    }
}

pub(crate) async fn watch(app: &App, caller: Caller, Watch { known }: Watch) -> Result<Assignment> {
    let look = async || {
        let host = installed(app, &mut app.store.read().await?, caller, Intent::Read).await?;
        let HostConfig { target, asked, departure, .. } = host.config;
        let target = target.filter(|_| !host.config.is_left_alone());
        Result::<_>::Ok((host.id, Assignment { target, asked, departure }))
    };
    // Boxed, or each agent that waits would hold the room for a query.
    let look = || Box::pin(look());
    let (host, first) = look().await?;
    if known != Some(first) {
        return Ok(first);
    }
    let news = app.upkeep.news_of(host);
    // News that came before there was anyone to tell.
    if look().await?.1 == first && tokio::time::timeout(LONGEST_WAIT, news).await.is_err() {
        return Ok(first);
    }
    Ok(look().await?.1)
}

pub(crate) async fn revision(app: &App, caller: Caller) -> Result<Revision> {
    let mut tx = app.store.read().await?;
    let host = installed(app, &mut tx, caller, Intent::Read).await?;
    roles::target(app, &mut tx, &host).await
}

pub(crate) async fn sign(app: &App, caller: Caller, Sign { subject, csr }: Sign) -> Result<Signed> {
    let mut tx = app.store.read().await?;
    let host = installed(app, &mut tx, caller, Intent::Read).await?;
    let target = roles::target(app, &mut tx, &host).await?;
    let (ca, common_name) = (subject.ca.clone(), text::line(&subject.common_name, 255));
    let note = |event| timeline::note(app, Actor::Agent, host.id, Event::Config(event));
    if !target.parts.iter().flat_map(|part| &part.certificates).any(|it| it.subject == subject) {
        note(ConfigEvent::RoleCertificateRefused { ca, common_name });
        return Err(Error::Conflict("none of this host's roles declares that certificate".into()));
    }
    let authority = roles::signer(app, &mut tx, &ca).await?;
    let life = jiff::SignedDuration::from_hours(24 * i64::from(subject.days));
    let certificate = authority.sign_subject(&AgentKey::from_csr(&csr)?, &subject, app.now(), life);
    let certificate = certificate.map_err(pki::unsigned)?;
    note(ConfigEvent::RoleCertificateSigned { ca, common_name });
    Ok(Signed { certificate, ca_certificate: authority.pem().into() })
}

/// It dates from when it `arrived`. A quorum takes a later one for a sign that a host is back.
pub(crate) async fn report(app: &App, caller: Caller, run: Run, arrived: Timestamp) -> Result<()> {
    let mut tx = app.store.read().await?;
    installed(app, &mut tx, caller, Intent::Read).await?;
    let run = reports::cleaned(app, &mut tx, run).await?;
    drop(tx);

    let mut tx = app.store.write().await?;
    let host = installed(app, &mut tx, caller, Intent::Write).await?;
    let last = LastRun { revision: run.revision, applied: run.applied, outcome: run.outcome };
    if host.config.last_run != Some(last) {
        tx.set_last_run(host.id, Some(last)).await?;
    }
    let notes = notes(&host.config, &run);
    if host.config.notes != notes {
        tx.set_run_notes(host.id, &notes).await?;
    }
    let is_new = tx.add_report(host.id, Reporter::Agent, &run, arrived).await?;
    tx.commit().await?;
    for event in news(host.config.last_run, &run).into_iter().filter(|_| is_new) {
        timeline::note(app, Actor::Agent, host.id, Event::Config(event));
    }
    Ok(())
}

fn notes(config: &HostConfig, run: &Run) -> RunNotes {
    let mut notes =
        RunNotes { waits_for: run.waits_for(), departure: run.departure, ..RunNotes::default() };
    for role in config.running_roles() {
        let is_unproven = run.unproven.contains(role);
        // A run on another revision says nothing of a role that only the target has.
        let is_served = config.notes.served.contains(role)
            || !is_unproven && run.applied.is_some() && run.applied == config.target;
        notes.unproven.extend(is_unproven.then(|| role.clone()));
        notes.healthy.extend(run.healthy.contains(role).then(|| role.clone()));
        notes.served.extend(is_served.then(|| role.clone()));
    }
    let is_apart = config.is_left_alone() && run.applied != config.target;
    notes.restored = config.notes.restored.filter(|_| is_apart);
    notes
}

/// What of a run belongs on the timeline.
fn news(before: Option<LastRun>, run: &Run) -> Vec<ConfigEvent> {
    let mut events = Vec::new();
    let was_rolled_back =
        before.is_some_and(|it| (it.outcome, it.revision) == (run.outcome, run.revision));
    match run.revision {
        Some(revision) if run.outcome == Outcome::RolledBack && !was_rolled_back => {
            let cause = run.items.iter().find(|item| item.status == Status::Failed);
            let cause =
                cause.map(|it| format!("{}: {}", it.resource, it.message)).unwrap_or_default();
            events.push(ConfigEvent::ConfigRolledBack { revision, cause: text::line(&cause, 300) });
        }
        Some(revision)
            if run.applied == run.revision && before.and_then(|it| it.applied) != run.applied =>
        {
            events.push(ConfigEvent::ConfigApplied { revision });
        }
        _ => {}
    }
    for (status, healed) in [(Status::Changed, true), (Status::Skipped, false)] {
        let drifted = run.items.iter().filter(|item| item.drift && item.status == status);
        let resources: Vec<_> = drifted.take(5).map(|item| item.resource.clone()).collect();
        events.extend(
            (!resources.is_empty()).then_some(ConfigEvent::DriftFound { resources, healed }),
        );
    }
    events
}

/// Has the agent run now, and try again a revision that it rolled back.
pub async fn ask_for_run(app: &App, operator: &Operator, name: &HostName) -> Result<String> {
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let host = operator.lock_host(&mut tx, name).await?;
    if host.config.last_run.is_none() {
        let why =
            "has no agent that keeps it configured: provision it, or run `lariat host enroll`";
        return Err(Error::Conflict(format!("{name} {why}")));
    }
    tx.ask_for_run(host.id).await?;
    let event = Event::Config(ConfigEvent::RunRequested);
    timeline::record(app, &mut tx, Actor::Operator(operator), host.id, event).await?;
    tx.commit().await?;
    Ok(format!("Asked the agent of {name} for a run."))
}
