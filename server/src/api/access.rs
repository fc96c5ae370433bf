//! Users, tokens, OpenID Connect and the audit log.

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::{delete, get, post},
};
use lariat_model::{
    access::{Audited, NewToken, Oidc, TokenRequest, TokenView, UserName, UserView},
    api::{Page, SignInLink},
};
use serde_json::{Map, Value};

use super::{inventory::expected, paging::Paging};
use crate::{
    App, Result,
    access::{self, Operator, oidc, tokens, users},
    http::{Body, Parsed, Path, from_json},
    inventory::Expected,
    timeline,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/me", get(async |operator: Operator| Json(operator.me())))
        .route("/sign-in-links", post(sign_in_link))
        .route("/users", get(list_users))
        .route("/users/{name}", get(show_user).put(put_user).delete(delete_user))
        .route("/tokens", get(list_tokens).post(create_token))
        .route("/tokens/{id}", delete(revoke_token))
        .route("/oidc", get(show_oidc).put(put_oidc).delete(stop_oidc))
        .route("/audit", get(audit))
}

async fn sign_in_link(
    State(app): State<App>,
    operator: Operator,
) -> Result<(StatusCode, Json<SignInLink>)> {
    Ok((StatusCode::CREATED, Json(access::new_link(&app, &operator).await?)))
}

async fn list_users(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<UserView>>> {
    Ok(Json(paging.by_name(users::list(&app, &operator).await?, |it| it.name.to_string())))
}

async fn show_user(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<UserName>,
) -> Result<Json<UserView>> {
    users::show(&app, &operator, &name).await.map(Json)
}

async fn put_user(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<UserName>,
    headers: HeaderMap,
    Body(mut fields): Body<Map<String, Value>>,
) -> Result<(StatusCode, Json<UserView>)> {
    fields.retain(|key, _| !UserView::FIELDS.contains(&key.as_str()));
    let only_new = matches!(expected(&headers), Some(Expected::Absent));
    let is_new =
        users::save(&app, &operator, &name, from_json(Value::Object(fields))?, only_new).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, show_user(State(app), operator, Parsed(name)).await?))
}

async fn delete_user(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<UserName>,
) -> Result<StatusCode> {
    users::delete(&app, &operator, &name).await.map(|()| StatusCode::NO_CONTENT)
}

async fn list_tokens(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<TokenView>>> {
    Ok(Json(paging.by_name(tokens::list(&app, &operator).await?, |it| it.name.clone())))
}

async fn create_token(
    State(app): State<App>,
    operator: Operator,
    Body(request): Body<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    Ok((StatusCode::CREATED, Json(tokens::create(&app, &operator, request).await?)))
}

async fn revoke_token(
    State(app): State<App>,
    operator: Operator,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    tokens::revoke(&app, &operator, id).await.map(|_| StatusCode::NO_CONTENT)
}

async fn show_oidc(State(app): State<App>, operator: Operator) -> Result<Json<Oidc>> {
    oidc::settings(&app, &operator).await?.map(Json).ok_or_else(oidc::not_set)
}

async fn put_oidc(
    State(app): State<App>,
    operator: Operator,
    Body(settings): Body<Oidc>,
) -> Result<Json<Oidc>> {
    oidc::configure(&app, &operator, settings).await.map(Json)
}

async fn stop_oidc(State(app): State<App>, operator: Operator) -> Result<StatusCode> {
    oidc::stop(&app, &operator).await.map(|()| StatusCode::NO_CONTENT)
}

async fn audit(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<Audited>>> {
    let rest =
        timeline::audit(&app, &operator, &paging.q, paging.before()?, paging.limit + 1).await?;
    Ok(Json(paging.page(rest, |it| it.entry.id.to_string())))
}
