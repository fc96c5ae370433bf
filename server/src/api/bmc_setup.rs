//! A BMC's set-up and its password.

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use lariat_model::{
    HostName,
    bmc_setup::{Assignment, BmcReply, Ending, Found, Proof, RotateRequest, routes},
};

use crate::{
    App, Result,
    access::Operator,
    bmc_setup::{self, agent},
    http::{Body, Parsed},
    provision::credentials::Caller,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/bmc/setup", post(request))
        .route("/hosts/{name}/bmc/rotate", post(rotate))
        .route("/hosts/{name}/bmc/forget", post(forget))
}

pub(super) fn agent_routes() -> Router<App> {
    Router::new()
        .route(routes::BEGIN, post(begin))
        .route(routes::PROVE, post(prove))
        .route(routes::END, post(end))
}

async fn request(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<(StatusCode, Json<BmcReply>)> {
    let message = bmc_setup::request(&app, &operator, &name).await?;
    Ok((StatusCode::ACCEPTED, Json(BmcReply { message })))
}

async fn rotate(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<RotateRequest>,
) -> Result<Json<BmcReply>> {
    Ok(Json(BmcReply { message: bmc_setup::rotate(&app, &operator, &name, request).await? }))
}

async fn forget(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<Json<BmcReply>> {
    Ok(Json(BmcReply { message: bmc_setup::forget(&app, &operator, &name).await? }))
}

async fn begin(
    State(app): State<App>,
    caller: Caller,
    Body(found): Body<Found>,
) -> Result<Json<Option<Assignment>>> {
    agent::begin(&app, caller, found).await.map(Json)
}

async fn prove(State(app): State<App>, caller: Caller) -> Result<Json<Proof>> {
    agent::prove(&app, caller).await.map(Json)
}

async fn end(
    State(app): State<App>,
    caller: Caller,
    Body(ending): Body<Ending>,
) -> Result<StatusCode> {
    agent::end(&app, caller, ending).await.map(|()| StatusCode::NO_CONTENT)
}
