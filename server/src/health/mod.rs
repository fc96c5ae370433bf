//! Hardware health: what the BMC knows, which is read when asked for and never stored, and the
//! parts that the agent no longer finds.

mod repositories;
mod views;
mod visit;

use jiff::Timestamp;
use lariat_ipmi::health::{self as ipmi, Clearing};
use lariat_model::{
    HostName,
    access::Level,
    event::Event,
    health::{
        AcknowledgeRequest, ClearReply, ClearRequest, EventLog, HealthEvent, Identify, Light,
        MOST_ENTRIES, MissingPart, ResetReply, Sensor,
    },
};

use self::visit::{Visit, change, visit};
use crate::{
    App, Error, Result,
    access::Operator,
    timeline::{self, Actor},
};

pub(crate) async fn sensors(
    app: &App,
    operator: &Operator,
    name: &HostName,
) -> Result<Vec<Sensor>> {
    visit(app, operator, name, |mut bmc| async move {
        let sensors = read_sensors(&mut bmc).await;
        bmc.leave(sensors).await
    })
    .await
}

/// The newest `limit` entries.
pub(crate) async fn event_log(
    app: &App,
    operator: &Operator,
    name: &HostName,
    limit: u16,
) -> Result<EventLog> {
    check_limit(limit)?;
    visit(app, operator, name, move |mut bmc| async move {
        let log = read_event_log(&mut bmc, limit).await;
        bmc.leave(log).await
    })
    .await
}

/// Both in one session. A BMC may give one and not the other.
pub async fn sensors_and_event_log(
    app: &App,
    operator: &Operator,
    name: &HostName,
    limit: u16,
) -> Result<(Result<Vec<Sensor>>, Result<EventLog>)> {
    check_limit(limit)?;
    visit(app, operator, name, move |mut bmc| async move {
        let both = (read_sensors(&mut bmc).await, read_event_log(&mut bmc, limit).await);
        bmc.leave(Ok(both)).await
    })
    .await
}

fn check_limit(limit: u16) -> Result<()> {
    match limit {
        1..=MOST_ENTRIES => Ok(()),
        _ => Err(bad_limit()),
    }
}

pub(crate) fn bad_limit() -> Error {
    Error::Invalid(format!("`limit` is a number from 1 to {MOST_ENTRIES}, given once"))
}

async fn read_sensors(bmc: &mut Visit) -> Result<Vec<Sensor>> {
    let repository = repositories::of(bmc).await?;
    Ok(bmc.session.sensors(&repository).await?.into_iter().map(views::sensor).collect())
}

async fn read_event_log(bmc: &mut Visit, limit: u16) -> Result<EventLog> {
    // Without the sensors' names, entries still have their types and numbers.
    let names = repositories::of(bmc).await.unwrap_or_default();
    Ok(views::event_log(bmc.session.event_log(&names, limit).await?))
}

pub async fn clear_event_log(
    app: &App,
    operator: &Operator,
    name: &HostName,
    ClearRequest { mark, unread }: ClearRequest,
) -> Result<ClearReply> {
    if mark.is_some() == unread {
        return Err(Error::Invalid(
            "give either the `mark` of the whole event log as you read it, or `unread: true` to \
             clear it whatever it holds"
                .into(),
        ));
    }
    let changed = format!(
        "the event log of {name} has changed since it was read, so it was not cleared: read it \
         again, or if it never rests run `lariat host event-log {name} --clear --unread`"
    );
    change(app, operator, name, move |mut bmc| async move {
        let clearing = async {
            bmc.check_guid().await?;
            match bmc.session.clear_event_log(mark.as_deref()).await? {
                Clearing::Changed => Err(Error::Conflict(changed)),
                Clearing::Cleared(count) => {
                    bmc.record(HealthEvent::EventLogCleared { count, unread }).await?;
                    Ok(ClearReply { cleared: count })
                }
            }
        };
        let cleared = clearing.await;
        bmc.leave(cleared).await
    })
    .await
}

/// Gives the light as it was set, which may be for a time where it was asked to stay on.
pub async fn identify(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: Identify,
) -> Result<Identify> {
    let wanted = match (request.light, request.seconds.map(u8::try_from)) {
        (Light::Off, None) => ipmi::Light::Off,
        (Light::On, None) => ipmi::Light::On,
        (Light::On, Some(Ok(seconds @ 1..))) => ipmi::Light::Seconds(seconds),
        (_, Some(_)) => {
            return Err(Error::Invalid(
                "`seconds` is from 1 to 255, for a light that is `on`: leave it out, and the \
                 light stays as it is set"
                    .into(),
            ));
        }
    };
    change(app, operator, name, move |mut bmc| async move {
        let setting = async {
            bmc.check_guid().await?;
            let set = views::light(bmc.session.identify(wanted).await?);
            let Identify { light, seconds } = set;
            bmc.record(HealthEvent::IdentifyLightSet { light, seconds }).await.map(|()| set)
        };
        let set = setting.await;
        bmc.leave(set).await
    })
    .await
}

/// Restarts the BMC, and not the machine.
pub async fn reset_bmc(app: &App, operator: &Operator, name: &HostName) -> Result<ResetReply> {
    change(app, operator, name, |mut bmc| async move {
        let preparing = async {
            bmc.check_guid().await?;
            // On disk before it is sent, since no reply may ever say that it ran.
            bmc.record(HealthEvent::BmcResetRequested).await
        };
        match preparing.await {
            Ok(()) => Ok(ResetReply { acknowledged: bmc.session.reset_bmc().await? }),
            Err(error) => bmc.leave(Err(error)).await,
        }
    })
    .await
}

pub async fn missing_parts(
    app: &App,
    operator: &Operator,
    name: &HostName,
) -> Result<Vec<MissingPart>> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    Ok(tx.watch(host.id).await?.unwrap_or_default().missing())
}

/// Takes the missing parts to be gone for good, and gives them.
pub async fn acknowledge(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: AcknowledgeRequest,
) -> Result<Vec<MissingPart>> {
    let mut tx = app.store.write().await?;
    let host = operator.lock_host(&mut tx, name).await?;
    let mut watch = tx.watch(host.id).await?.unwrap_or_default();
    let gone = watch.acknowledge(request.up_to.unwrap_or(Timestamp::MAX));
    if !gone.is_empty() {
        tx.save_watch(host.id, &watch).await?;
        let parts = gone.iter().map(|gone| gone.part.clone()).collect();
        let event = Event::Health(HealthEvent::MissingPartsAcknowledged { parts });
        timeline::record(app, &mut tx, Actor::Operator(operator), host.id, event).await?;
    }
    tx.commit().await?;
    Ok(gone)
}
