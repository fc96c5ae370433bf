//! Adoption, and the one route that only a discovered machine's agent calls.

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use lariat_model::{
    agent::{Survey, routes},
    discovery::{AdoptReply, AdoptRequest},
};

use crate::{App, Result, access::Operator, discovery, http::Body, provision::credentials::Caller};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/adopt", post(adopt))
}

pub(super) fn agent_routes() -> Router<App> {
    Router::new().route(routes::SURVEY, post(survey))
}

async fn adopt(
    State(app): State<App>,
    operator: Operator,
    Body(request): Body<AdoptRequest>,
) -> Result<Json<AdoptReply>> {
    discovery::adopt(&app, &operator, &request).await.map(Json)
}

async fn survey(
    State(app): State<App>,
    caller: Caller,
    Body(survey): Body<Survey, { 256 << 10 }>,
) -> Result<StatusCode> {
    discovery::survey(&app, caller, survey).await.map(|()| StatusCode::NO_CONTENT)
}
