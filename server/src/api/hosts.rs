//! What can be done to one host, and read of it or of them all.

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use lariat_model::{
    HostName,
    api::{Entry, FactsView, Page, ProvisionReply, ProvisionRequest, Rendering},
    explain::Explanation,
    fleet::Overview,
    lifecycle::Build,
};

use super::paging::Paging;
use crate::{
    App, Error, Result,
    access::Operator,
    explain, facts,
    http::{Body, Parsed, Path},
    inventory, overview, provision, roles, timeline,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/provision", post(provision))
        .route("/hosts/{name}/cancel", post(cancel))
        .route("/hosts/{name}/forget", post(forget))
        .route("/overview", get(overview))
        .route("/hosts/{name}/explain", get(explain))
        .route("/hosts/{name}/facts", get(facts))
        .route("/hosts/{name}/events", get(events))
        .route("/hosts/{name}/render/{what}", get(render))
}

async fn provision(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Body(request): Body<ProvisionRequest>,
) -> Result<(StatusCode, Json<ProvisionReply>)> {
    Ok((StatusCode::ACCEPTED, Json(provision::start(&app, &operator, &name, request).await?)))
}

async fn cancel(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<Json<Build>> {
    provision::cancel(&app, &operator, &name).await.map(Json)
}

async fn forget(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<StatusCode> {
    inventory::forget_hardware(&app, &operator, &name).await.map(|()| StatusCode::NO_CONTENT)
}

async fn facts(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<Json<FactsView>> {
    facts::of(&app, &operator, &name).await.map(Json)
}

async fn events(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    paging: Paging,
) -> Result<Json<Page<Entry>>> {
    let after = match paging.cursor.as_str() {
        "" => 0,
        cursor => cursor.parse().map_err(|_| {
            Error::Invalid("`cursor` is a page's `next`, or an event's `id`".into())
        })?,
    };
    let rest = timeline::after(&app, &operator, &name, after, paging.limit + 1).await?;
    Ok(Json(paging.page(rest, |entry| entry.id.to_string())))
}

async fn render(
    State(app): State<App>,
    operator: Operator,
    Path((name, what)): Path<(String, String)>,
) -> Result<impl IntoResponse> {
    let what = what.parse()?;
    let kind = match what {
        Rendering::Ipxe | Rendering::Install | Rendering::Answer => "text/plain; charset=utf-8",
        Rendering::Ignition | Rendering::Config | Rendering::Live => "application/json",
    };
    Ok(([(header::CONTENT_TYPE, kind)], roles::show(&app, &operator, &name.parse()?, what).await?))
}

async fn explain(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
) -> Result<Json<Explanation>> {
    explain::of(&app, &operator, &name).await.map(Json)
}

async fn overview(State(app): State<App>, operator: Operator) -> Result<Json<Overview>> {
    overview::of(&app, &operator).await.map(Json)
}
