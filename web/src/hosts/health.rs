//! The Health page, which asks the BMC each time it is loaded, and its panel on the host page,
//! which never does.

use std::cmp::Reverse;

use askama::Template;
use axum::{
    Router,
    response::Response,
    routing::{get, post},
};
use jiff::Timestamp;
use lariat_model::{
    HostName,
    api::HostView,
    health::{
        AcknowledgeRequest, ClearRequest, Condition, EventLog, Identify, Light, MOST_ENTRIES,
        MissingPart, Sensor, USUAL_ENTRIES, entries,
    },
};
use lariat_server::{App, health, inventory};
use serde::Deserialize;

use crate::{
    format::{Message, Moment},
    page::{Named, Params, Result},
    visitor::{NoFields, Posted, Visitor},
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/health", get(page))
        .route("/hosts/{name}/identify", post(identify))
        .route("/hosts/{name}/event-log/clear", post(clear_event_log))
        .route("/hosts/{name}/reset-bmc", post(reset_bmc))
        .route("/hosts/{name}/missing-parts/acknowledge", post(acknowledge))
}

fn path(name: &HostName) -> String {
    format!("{}/health", super::path(name))
}

/// What `hosts/health.html` shows on the host page.
pub(super) struct Panel {
    pub(super) missing: Vec<MissingPart>,
}

impl Panel {
    pub(super) async fn load(visitor: &Visitor, host: &HostView) -> Result<Self> {
        let missing = health::missing_parts(&visitor.app, visitor.operator(), &host.name).await?;
        Ok(Self { missing })
    }

    pub(super) fn latest_loss(&self) -> Option<Timestamp> {
        self.missing.iter().map(|missing| missing.since).max()
    }
}

#[derive(Template)]
#[template(path = "hosts/health_page.html")]
struct HealthPage<'a> {
    visitor: &'a Visitor,
    host: HostView,
    health: Panel,
    read_at: Timestamp,
    answers: Result<Answers, String>,
}

/// Each, or why not.
struct Answers {
    /// The worst first.
    sensors: Result<Vec<Sensor>, String>,
    log: Result<EventLog, String>,
}

#[derive(Deserialize)]
struct Extent {
    #[serde(default)]
    all: bool,
}

async fn page(
    visitor: Visitor,
    Named(name): Named<HostName>,
    Params(Extent { all }): Params<Extent>,
) -> Result<Response> {
    let (app, operator) = (&visitor.app, visitor.operator());
    let host = inventory::host(app, operator, &name).await?;
    let limit = if all { MOST_ENTRIES } else { USUAL_ENTRIES };
    let answers = match health::sensors_and_event_log(app, operator, &name, limit).await {
        Ok((mut sensors, log)) => {
            if let Ok(sensors) = &mut sensors {
                sensors.sort_by_key(|sensor| Reverse(sensor.condition));
            }
            let sensors = sensors.map_err(|error| error.to_string());
            Ok(Answers { sensors, log: log.map_err(|error| error.to_string()) })
        }
        Err(error) => Err(error.to_string()),
    };
    let health = Panel::load(&visitor, &host).await?;
    Ok(visitor.show(&HealthPage { visitor: &visitor, host, health, read_at: app.now(), answers }))
}

/// The class that gives a badge its colour.
fn tone(condition: &Condition) -> &'static str {
    match condition {
        Condition::Unavailable => "plain",
        Condition::Ok => "success",
        Condition::Warning => "warning",
        Condition::Critical => "danger",
    }
}

/// `2 critical, 7 ok`
fn tally(sensors: &[Sensor]) -> String {
    let runs = sensors.chunk_by(|a, b| a.condition == b.condition);
    lariat_model::text::list(runs.map(|run| format!("{} {}", run.len(), run[0].condition)))
}

#[derive(Deserialize)]
struct Switch {
    light: Light,
    #[serde(default)]
    from_health: bool,
}

async fn identify(
    Named(name): Named<HostName>,
    Posted(visitor, Switch { light, from_health }): Posted<Switch>,
) -> Response {
    let request = Identify { light, seconds: None };
    let set = health::identify(&visitor.app, visitor.operator(), &name, request).await;
    let back = if from_health { path(&name) } else { super::path(&name) };
    visitor.report(&back, set.map(|set| format!("The identify light of {name} is {set}.")))
}

#[derive(Deserialize)]
struct Clear {
    mark: String,
}

async fn clear_event_log(
    Named(name): Named<HostName>,
    Posted(visitor, Clear { mark }): Posted<Clear>,
) -> Response {
    let request = ClearRequest { mark: Some(mark), unread: false };
    let reply = health::clear_event_log(&visitor.app, visitor.operator(), &name, request).await;
    let message =
        reply.map(|reply| format!("Cleared {} from the event log.", entries(reply.cleared)));
    visitor.report(&path(&name), message)
}

/// It leads to the host page, since the Health page would wait for the BMC in vain.
async fn reset_bmc(
    Named(name): Named<HostName>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let reply = health::reset_bmc(&visitor.app, visitor.operator(), &name).await;
    let message = reply.map(|reply| format!("Sent the reset: {}.", reply.describe(&name)));
    visitor.report(&super::path(&name), message)
}

#[derive(Deserialize)]
struct Acknowledge {
    up_to: Timestamp,
}

async fn acknowledge(
    Named(name): Named<HostName>,
    Posted(visitor, Acknowledge { up_to }): Posted<Acknowledge>,
) -> Response {
    let request = AcknowledgeRequest { up_to: Some(up_to) };
    let gone = health::acknowledge(&visitor.app, visitor.operator(), &name, request).await;
    let message = gone.map(|gone| match &gone[..] {
        [] => "Nothing was left to acknowledge.".into(),
        [one] => format!("Acknowledged that {} is gone.", one.part),
        all => format!("Acknowledged that {} parts are gone.", all.len()),
    });
    visitor.report(&super::path(&name), message)
}
