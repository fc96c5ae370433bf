//! Webhooks, their deliveries, and the test ping.

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    Name,
    api::Page,
    webhook::{Delivery, WebhookStatus, WebhookView},
};
use serde_json::{Map, Value};

use super::{inventory::expected, paging::Paging};
use crate::{
    App, Result,
    access::Operator,
    http::{Body, Parsed, from_json},
    webhooks,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/webhooks", get(list))
        .route("/webhooks/{name}", get(show).put(put).delete(remove))
        .route("/webhooks/{name}/deliveries", get(deliveries))
        .route("/webhooks/{name}/ping", post(ping))
}

async fn list(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<WebhookView>>> {
    Ok(Json(paging.by_name(webhooks::list(&app, &operator).await?, |view| view.name.to_string())))
}

async fn show(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
) -> Result<Response> {
    let (view, etag) = webhooks::show(&app, &operator, &name).await?;
    Ok(([(header::ETAG, etag)], Json(view)).into_response())
}

async fn put(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    headers: HeaderMap,
    Body(mut fields): Body<Map<String, Value>>,
) -> Result<(StatusCode, Response)> {
    fields.retain(|key, _| !WebhookStatus::FIELDS.contains(&key.as_str()));
    let webhook = from_json(Value::Object(fields))?;
    let is_new = webhooks::save(&app, &operator, &name, webhook, expected(&headers)).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, show(State(app), operator, Parsed(name)).await?))
}

async fn remove(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    headers: HeaderMap,
) -> Result<StatusCode> {
    webhooks::delete(&app, &operator, &name, expected(&headers))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

async fn deliveries(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    paging: Paging,
) -> Result<Json<Page<Delivery>>> {
    let before = paging.before()?;
    let rest = webhooks::deliveries(&app, &operator, &name, before, i64::from(paging.limit) + 1);
    let Page { items, next } = paging.page(rest.await?, |(number, _)| number.to_string());
    Ok(Json(Page { items: items.into_iter().map(|(_, delivery)| delivery).collect(), next }))
}

async fn ping(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
) -> Result<Json<Delivery>> {
    webhooks::ping(&app, &operator, &name).await.map(Json)
}
