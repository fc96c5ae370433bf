//! A host's sensors, event log, identify light and missing parts, and resetting its BMC.

use axum::{
    Json, Router,
    extract::{Query, State, rejection::QueryRejection},
    routing::{get, post},
};
use lariat_model::{
    HostName,
    api::Page,
    health::{
        AcknowledgeRequest, ClearReply, ClearRequest, EventLog, Identify, MissingPart, ResetReply,
        Sensor, USUAL_ENTRIES,
    },
};
use serde::Deserialize;

use crate::{
    App, Result,
    access::Operator,
    health,
    http::{Body, Parsed},
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/sensors", get(sensors))
        .route("/hosts/{name}/event-log", get(event_log))
        .route("/hosts/{name}/event-log/clear", post(clear_event_log))
        .route("/hosts/{name}/identify", post(identify))
        .route("/hosts/{name}/reset-bmc", post(reset_bmc))
        .route("/hosts/{name}/missing-parts", get(missing_parts))
        .route("/hosts/{name}/missing-parts/acknowledge", post(acknowledge))
}

/// These lists are short, and are of one moment.
fn one_page<T>(items: Vec<T>) -> Json<Page<T>> {
    Json(Page { items, next: None })
}

async fn sensors(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<Json<Page<Sensor>>> {
    health::sensors(&app, &operator, &name).await.map(one_page)
}

#[derive(Deserialize)]
struct Newest {
    limit: Option<u16>,
}

async fn event_log(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    newest: Result<Query<Newest>, QueryRejection>,
) -> Result<Json<EventLog>> {
    let limit = newest.map_err(|_| health::bad_limit())?.limit.unwrap_or(USUAL_ENTRIES);
    health::event_log(&app, &operator, &name, limit).await.map(Json)
}

async fn clear_event_log(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<ClearRequest>,
) -> Result<Json<ClearReply>> {
    health::clear_event_log(&app, &operator, &name, request).await.map(Json)
}

async fn identify(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<Identify>,
) -> Result<Json<Identify>> {
    health::identify(&app, &operator, &name, request).await.map(Json)
}

async fn reset_bmc(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<Json<ResetReply>> {
    health::reset_bmc(&app, &operator, &name).await.map(Json)
}

async fn missing_parts(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<Json<Page<MissingPart>>> {
    health::missing_parts(&app, &operator, &name).await.map(one_page)
}

async fn acknowledge(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<AcknowledgeRequest>,
) -> Result<Json<Page<MissingPart>>> {
    health::acknowledge(&app, &operator, &name, request).await.map(one_page)
}
