//! Pulls, and uploads of local image files.

use axum::{
    Router,
    body::Body,
    extract::State,
    http::StatusCode,
    routing::{head, post},
};
use lariat_model::{Digest, Name};

use crate::{App, Result, access::Operator, http::Parsed, images};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/images/{name}/pull", post(pull))
        .route("/blobs/{digest}", head(has_file).put(upload))
}

async fn pull(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
) -> Result<StatusCode> {
    images::pull(&app, &operator, &name).await.map(|()| StatusCode::ACCEPTED)
}

async fn has_file(
    State(app): State<App>,
    operator: Operator,
    Parsed(digest): Parsed<Digest>,
) -> StatusCode {
    if images::has_file(&app, &operator, digest).await {
        StatusCode::OK
    } else {
        StatusCode::NOT_FOUND
    }
}

async fn upload(
    State(app): State<App>,
    operator: Operator,
    Parsed(digest): Parsed<Digest>,
    body: Body,
) -> Result<StatusCode> {
    images::upload(&app, &operator, digest, body.into_data_stream())
        .await
        .map(|()| StatusCode::CREATED)
}
