//! Certificates for Puppet's and Ansible's scripts.

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};
use lariat_model::{
    Name,
    api::{ClientRequest, ClientView, Page},
    revision::Signed,
};

use super::paging::Paging;
use crate::{
    App, Result,
    access::Operator,
    clients,
    http::{Body, Parsed},
};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/clients", get(list)).route("/clients/{name}", post(issue).delete(revoke))
}

async fn list(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<ClientView>>> {
    Ok(Json(paging.by_name(clients::list(&app, &operator).await?, |it| it.name.to_string())))
}

async fn issue(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    Body(request): Body<ClientRequest>,
) -> Result<(StatusCode, Json<Signed>)> {
    Ok((StatusCode::CREATED, Json(clients::issue(&app, &operator, &name, &request).await?)))
}

async fn revoke(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
) -> Result<StatusCode> {
    clients::revoke(&app, &operator, &name).await.map(|()| StatusCode::NO_CONTENT)
}
