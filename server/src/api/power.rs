//! Power and the boot device.

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use lariat_model::{
    HostName,
    api::{BootRequest, Page, PowerReply, PowerRequest, Problem},
    power::BulkPowerRequest,
};
use serde_json::json;

use crate::{
    App, Result,
    access::Operator,
    http::{Body, Parsed},
    power,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/power", post(switch_many))
        .route("/hosts/{name}/power", post(switch))
        .route("/hosts/{name}/boot", post(boot))
}

/// If any host failed, the list is part of a problem document (RFC 9457, section 3.2).
async fn switch_many(
    State(app): State<App>,
    operator: Operator,
    Body(request): Body<BulkPowerRequest, { 128 << 10 }>,
) -> Result<Response> {
    let results = power::switch_each(&app, &operator, request).await?;
    let errors = || results.iter().filter_map(|(_, result)| result.as_ref().err());
    let (failed, is_clash) = (errors().count(), errors().all(|it| it.status().is_client_error()));
    let items: Vec<_> = results.into_iter().map(power::outcome).collect();
    if failed == 0 {
        return Ok(Json(Page { items, next: None }).into_response());
    }
    let status = if is_clash { StatusCode::CONFLICT } else { StatusCode::BAD_GATEWAY };
    let mut problem = json!(Problem {
        title: status.canonical_reason().unwrap_or_default().into(),
        status: status.as_u16(),
        detail: format!("{failed} of {} hosts failed: each one's `error` says why", items.len()),
    });
    problem["items"] = json!(items);
    Ok((status, [(header::CONTENT_TYPE, "application/problem+json")], Json(problem))
        .into_response())
}

async fn switch(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<PowerRequest>,
) -> Result<Json<PowerReply>> {
    Ok(Json(PowerReply { power: power::switch_as(&app, &operator, &name, request).await? }))
}

async fn boot(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<BootRequest>,
) -> Result<StatusCode> {
    power::set_boot(&app, &operator, &name, request).await.map(|()| StatusCode::NO_CONTENT)
}
