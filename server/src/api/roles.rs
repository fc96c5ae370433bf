//! What is done to a role as a whole, to its secrets and to its CAs.

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};
use lariat_model::{
    Name,
    api::{Authority, LoginReply, LoginRequest, Page, ReplaceAuthority, Spread},
};

use super::paging::Paging;
use crate::{
    App, Result,
    access::Operator,
    http::{Body, Parsed},
    roles::{self, Refresh},
};

type Begun = Result<(StatusCode, Json<Spread>)>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/roles/{name}/restart", post(restart))
        .route("/roles/{name}/renew", post(renew))
        .route("/roles/{name}/login", post(login))
        .route("/secrets/{name}/rotate", post(rotate))
        .route("/authorities", get(authorities))
        .route("/authorities/{name}/replace", post(replace))
}

async fn restart(State(app): State<App>, operator: Operator, Parsed(name): Parsed<Name>) -> Begun {
    roles::refresh(&app, &operator, &name, Refresh::Restart).await.map(accepted)
}

async fn renew(State(app): State<App>, operator: Operator, Parsed(name): Parsed<Name>) -> Begun {
    roles::refresh(&app, &operator, &name, Refresh::Renew).await.map(accepted)
}

async fn replace(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    Body(request): Body<ReplaceAuthority>,
) -> Begun {
    roles::replace_authority(&app, &operator, &name, request).await.map(accepted)
}

fn accepted(spread: Spread) -> (StatusCode, Json<Spread>) {
    (StatusCode::ACCEPTED, Json(spread))
}

async fn login(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    Body(request): Body<LoginRequest>,
) -> Result<(StatusCode, Json<LoginReply>)> {
    Ok((StatusCode::CREATED, Json(roles::login(&app, &operator, &name, request).await?)))
}

async fn rotate(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
) -> Result<StatusCode> {
    roles::rotate_secret(&app, &operator, &name).await.map(|()| StatusCode::NO_CONTENT)
}

async fn authorities(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<Authority>>> {
    Ok(Json(paging.by_name(roles::authorities(&app, &operator).await?, |it| it.name.to_string())))
}
