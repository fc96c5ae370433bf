//! Pulls, uploads of local image files, and the versions that they leave.

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::StatusCode,
    routing::{get, head, post},
};
use lariat_model::{
    Digest, Name,
    api::{ImageVersion, Page, PruneRequest, Pruned},
};

use super::paging::Paging;
use crate::{
    App, Result,
    access::Operator,
    http::{self, Parsed},
    images,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/images/{name}/pull", post(pull))
        .route("/image-versions", get(versions))
        .route("/image-versions/prune", post(prune))
        .route("/blobs/{digest}", head(has_file).put(upload))
}

async fn pull(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
) -> Result<StatusCode> {
    images::pull(&app, &operator, &name).await.map(|()| StatusCode::ACCEPTED)
}

async fn versions(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<ImageVersion>>> {
    let key = |held: &ImageVersion| {
        let source = held.source.as_deref().unwrap_or_default();
        format!("{} {source} {} {}", held.family, held.version, held.architecture)
    };
    let mut all = images::versions(&app, &operator).await?;
    all.sort_by_cached_key(key);
    Ok(Json(paging.page(all.into_iter().skip_while(|held| key(held) <= paging.cursor), key)))
}

async fn prune(
    State(app): State<App>,
    operator: Operator,
    http::Body(request): http::Body<PruneRequest>,
) -> Result<Json<Pruned>> {
    images::prune(&app, &operator, request).await.map(Json)
}

async fn has_file(
    State(app): State<App>,
    operator: Operator,
    Parsed(digest): Parsed<Digest>,
) -> Result<StatusCode> {
    let is_there = images::has_file(&app, &operator, digest).await?;
    Ok(if is_there { StatusCode::OK } else { StatusCode::NOT_FOUND })
}

async fn upload(
    State(app): State<App>,
    operator: Operator,
    Parsed(digest): Parsed<Digest>,
    body: Body,
) -> Result<StatusCode> {
    images::receive(&app, &operator, Some(digest), body.into_data_stream())
        .await
        .map(|_| StatusCode::CREATED)
}
