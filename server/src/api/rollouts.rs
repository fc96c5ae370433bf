//! Rollouts, and the quorums that bound them.

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};
use lariat_model::{
    api::Page,
    quorum::{Outage, Quorum},
    rollout::{Options, RolloutView, StartRequest},
};

use super::paging::Paging;
use crate::{
    App, Error, Result,
    access::Operator,
    http::{Body, Path},
    quorum, rollouts,
};

/// Room for 50,000 hosts.
const LARGEST_LIST: usize = 8 << 20;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/rollouts", get(list).post(start))
        .route("/rollouts/{id}", get(show))
        .route("/rollouts/{id}/{command}", post(steer))
        .route("/quorums", get(quorums))
        .route("/quorums/check", post(check))
}

fn number(text: &str) -> Result<i64> {
    text.parse().map_err(|_| Error::Invalid("a rollout's id is a number".into()))
}

async fn list(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<RolloutView>>> {
    let before = paging.before()?;
    let rest = rollouts::before(&app, &operator, before, paging.limit + 1).await?;
    Ok(Json(paging.page(rest, |view| view.id.to_string())))
}

async fn start(
    State(app): State<App>,
    operator: Operator,
    Body(request): Body<StartRequest, LARGEST_LIST>,
) -> Result<(StatusCode, Json<RolloutView>)> {
    Ok((StatusCode::ACCEPTED, Json(rollouts::start(&app, &operator, request).await?)))
}

async fn show(
    State(app): State<App>,
    operator: Operator,
    Path(id): Path<String>,
) -> Result<Json<RolloutView>> {
    rollouts::one(&app, &operator, number(&id)?).await.map(Json)
}

async fn steer(
    State(app): State<App>,
    operator: Operator,
    Path((id, command)): Path<(String, String)>,
    Body(options): Body<Options>,
) -> Result<Json<RolloutView>> {
    rollouts::steer(&app, &operator, number(&id)?, command.parse()?, options).await.map(Json)
}

async fn quorums(State(app): State<App>, operator: Operator) -> Result<Json<Page<Quorum>>> {
    Ok(Json(Page { items: quorum::all(&app, &operator).await?, next: None }))
}

async fn check(
    State(app): State<App>,
    operator: Operator,
    Body(Outage { hosts }): Body<Outage, LARGEST_LIST>,
) -> Result<StatusCode> {
    quorum::check(&app, &operator, &hosts).await.map(|()| StatusCode::NO_CONTENT)
}
