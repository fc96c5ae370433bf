//! Installed agents: what operators ask of them, and what they ask of the server.

use axum::{
    Extension, Json, Router,
    extract::State,
    http::StatusCode,
    response::Response,
    routing::{get, post},
};
use lariat_model::{
    HostName, agent,
    api::{EnrollReply, Page, Told},
    report::{Recap, Report},
    revision::{self, Assignment, Revision, Sign, Signed, Watch},
};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::paging::Paging;
use crate::{
    App, Error, Peer, Result,
    access::Operator,
    http::{Body, Parsed, Unparsed, files},
    provision::{credentials::Caller, enrollment, updates},
    reports, upkeep,
};

/// After an upgrade every agent wants the new one. The others ask again at their next check-in.
static DOWNLOADS: Semaphore = Semaphore::const_new(16);

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/reports", get(host_reports))
        .route("/hosts/{name}/configure", post(configure))
        .route("/hosts/{name}/enroll", post(enroll))
        .route("/recap", get(recap))
}

pub(super) fn agent_routes() -> Router<App> {
    Router::new()
        .route(revision::routes::WATCH, post(watch))
        .route(revision::routes::REVISION, post(target))
        .route(revision::routes::SIGN, post(sign))
        .route(revision::routes::RUN, post(run))
        .route(agent::routes::JOIN, post(join))
        .route(agent::routes::EXECUTABLE, post(executable))
}

async fn host_reports(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    paging: Paging,
) -> Result<Json<Page<Report>>> {
    let before = paging.before()?;
    let rest = reports::of(&app, &operator, &name, before, paging.limit + 1).await?;
    Ok(Json(paging.page(rest, |report| report.id.to_string())))
}

async fn configure(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<(StatusCode, Json<Told>)> {
    let message = upkeep::ask_for_run(&app, &operator, &name).await?;
    Ok((StatusCode::ACCEPTED, Json(Told { message })))
}

async fn enroll(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<(StatusCode, Json<EnrollReply>)> {
    Ok((StatusCode::CREATED, Json(enrollment::open(&app, &operator, &name).await?)))
}

async fn recap(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<Recap>>> {
    let all = reports::recap(&app, &operator, &paging.q).await?;
    Ok(Json(paging.by_name(all, |recap| recap.name.to_string())))
}

async fn watch(
    State(app): State<App>,
    caller: Caller,
    Body(request): Body<Watch>,
) -> Result<Json<Assignment>> {
    upkeep::watch(&app, caller, request).await.map(Json)
}

async fn target(State(app): State<App>, caller: Caller, _: Body<Value>) -> Result<Json<Revision>> {
    upkeep::revision(&app, caller).await.map(Json)
}

async fn sign(
    State(app): State<App>,
    caller: Caller,
    Body(request): Body<Sign>,
) -> Result<Json<Signed>> {
    upkeep::sign(&app, caller, request).await.map(Json)
}

async fn run(
    State(app): State<App>,
    caller: Caller,
    run: Unparsed<{ 4 << 20 }>,
) -> Result<StatusCode> {
    let arrived = app.now();
    upkeep::report(&app, caller, run.in_turn().await?, arrived)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

async fn join(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    Body(request): Body<agent::Join>,
) -> Result<Json<agent::Certificate>> {
    enrollment::join(&app, peer.address, request).await.map(Json)
}

async fn executable(
    State(app): State<App>,
    caller: Caller,
    Body(wanted): Body<agent::Executable>,
) -> Result<Response> {
    let path = updates::download(&app, caller, wanted).await?;
    let turn = DOWNLOADS
        .try_acquire()
        .map_err(|_| Error::Unavailable("other agents are updating".into()))?;
    Ok(files::blob_in_turn(path, turn).await)
}
