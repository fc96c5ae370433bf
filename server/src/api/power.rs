//! Power and the boot device.

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use lariat_model::{
    HostName,
    api::{BootRequest, PowerReply, PowerRequest},
};

use crate::{
    App, Result,
    access::Operator,
    http::{Body, Parsed},
    power,
};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/hosts/{name}/power", post(switch)).route("/hosts/{name}/boot", post(boot))
}

async fn switch(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<PowerRequest>,
) -> Result<Json<PowerReply>> {
    Ok(Json(PowerReply { power: power::switch(&app, &operator, &name, request.action).await? }))
}

async fn boot(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<BootRequest>,
) -> Result<StatusCode> {
    power::set_boot(&app, &operator, &name, request).await.map(|()| StatusCode::NO_CONTENT)
}
