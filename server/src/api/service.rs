//! Rescue, wipe, a board swap and retirement, and what agents say during them.

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use lariat_model::{
    HostName,
    api::ProvisionReply,
    service::{
        NetworkFiles, NetworkRequest, ReplaceReply, ReplaceRequest, RescueRequest, RetireReply,
        RetireRequest, WipeLeave, WipeReport, WipeRequest, routes,
    },
};

use crate::{
    App, Result,
    access::Operator,
    http::{Body, Parsed},
    provision::{self, credentials::Caller},
    service,
};

/// Enough for 256 disks with the longest of names.
const LARGEST_DISK_LIST: usize = 1 << 20;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/rescue", post(rescue))
        .route("/hosts/{name}/wipe", post(wipe))
        .route("/hosts/{name}/replace", post(replace))
        .route("/hosts/{name}/retire", post(retire))
}

pub(super) fn agent_routes() -> Router<App> {
    Router::new()
        .route(routes::WIPE_LEAVE, post(wipe_leave))
        .route(routes::WIPE_REPORT, post(wipe_report))
        .route(routes::NETWORK, post(network_files))
}

async fn rescue(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<RescueRequest>,
) -> Result<(StatusCode, Json<ProvisionReply>)> {
    Ok((StatusCode::ACCEPTED, Json(service::rescue(&app, &operator, &name, request).await?)))
}

async fn wipe(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<WipeRequest>,
) -> Result<(StatusCode, Json<ProvisionReply>)> {
    Ok((StatusCode::ACCEPTED, Json(service::wipe(&app, &operator, &name, request).await?)))
}

async fn replace(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<ReplaceRequest>,
) -> Result<Json<ReplaceReply>> {
    service::replace(&app, &operator, &name, request).await.map(Json)
}

async fn retire(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<RetireRequest>,
) -> Result<Json<RetireReply>> {
    service::retire(&app, &operator, &name, request).await.map(Json)
}

async fn wipe_leave(
    State(app): State<App>,
    caller: Caller,
    Body(leave): Body<WipeLeave, LARGEST_DISK_LIST>,
) -> Result<StatusCode> {
    provision::wipe::leave(&app, caller, leave).await.map(|()| StatusCode::NO_CONTENT)
}

async fn wipe_report(
    State(app): State<App>,
    caller: Caller,
    Body(report): Body<WipeReport, LARGEST_DISK_LIST>,
) -> Result<StatusCode> {
    provision::wipe::report(&app, caller, report).await.map(|()| StatusCode::NO_CONTENT)
}

async fn network_files(
    State(app): State<App>,
    caller: Caller,
    Body(request): Body<NetworkRequest>,
) -> Result<Json<NetworkFiles>> {
    service::network_files(&app, caller, request).await.map(Json)
}
