//! Pulls of artifacts, and their bytes for agents.

use axum::{Router, extract::State, http::StatusCode, response::Response, routing::post};
use lariat_model::{
    Name,
    revision::{Fetch, routes},
};
use tokio::sync::Semaphore;

use crate::{
    App, Error, Result,
    access::Operator,
    artifacts,
    http::{Body, Parsed, files},
    provision::credentials::{Caller, Intent},
    upkeep,
};

/// A change may send every agent for the same file. The others ask again within seconds.
static DOWNLOADS: Semaphore = Semaphore::const_new(32);

pub(super) fn routes() -> Router<App> {
    Router::new().route("/artifacts/{name}/pull", post(pull))
}

pub(super) fn agent_routes() -> Router<App> {
    Router::new().route(routes::ARTIFACT, post(fetch))
}

async fn pull(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
) -> Result<StatusCode> {
    artifacts::pull(&app, &operator, &name).await.map(|()| StatusCode::ACCEPTED)
}

async fn fetch(
    State(app): State<App>,
    caller: Caller,
    Body(Fetch { digest }): Body<Fetch>,
) -> Result<Response> {
    let mut tx = app.store.read().await?;
    let host = upkeep::installed(&app, &mut tx, caller, Intent::Read).await?;
    let path = artifacts::file_for(&app, tx, &host, digest).await?;
    let busy = |_| Error::Unavailable("the server is busy sending artifacts to other hosts".into());
    let turn = DOWNLOADS.try_acquire().map_err(busy)?;
    Ok(files::blob_in_turn(path, turn).await)
}
