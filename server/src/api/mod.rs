//! `/v1`, the API that the command line and scripts use.

mod access;
pub(crate) mod agent;
mod artifacts;
mod bmc_setup;
mod clients;
mod console;
mod dhcp;
mod discovery;
mod doctor;
mod health;
mod hosts;
mod images;
mod import;
mod inventory;
pub(crate) mod openapi;
mod paging;
mod power;
mod roles;
mod rollouts;
mod servers;
mod service;
mod sync;
mod upkeep;
mod webhooks;

use std::sync::OnceLock;

use axum::{
    Router,
    body::Bytes,
    extract::FromRequestParts,
    http::{StatusCode, header, request::Parts},
    routing::get,
};

use crate::{
    App, Error, Result,
    access::{Operator, by_token},
    http::{once, problem},
};

static DOCUMENT: OnceLock<Bytes> = OnceLock::new();

pub(crate) fn routes() -> Router<App> {
    let v1 = Router::new()
        .merge(inventory::routes())
        .merge(hosts::routes())
        .merge(bmc_setup::routes())
        .merge(console::routes())
        .merge(discovery::routes())
        .merge(health::routes())
        .merge(power::routes())
        .merge(roles::routes())
        .merge(rollouts::routes())
        .merge(servers::routes())
        .merge(service::routes())
        .merge(sync::routes())
        .merge(upkeep::routes())
        .merge(clients::routes())
        .merge(dhcp::routes())
        .merge(doctor::routes())
        .merge(images::routes())
        .merge(artifacts::routes())
        .merge(import::routes())
        .merge(webhooks::routes())
        .merge(access::routes())
        // Code generators fetch it, and have no token.
        .route("/openapi.json", get(async || once(&DOCUMENT, openapi::document)))
        .fallback(async || Error::NotFound("there is no such route".into()))
        .method_not_allowed_fallback(async || {
            problem(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method".into())
        });
    Router::new().nest("/v1", v1)
}

/// Cookies do not count here, so no other site can make a browser call the API.
impl FromRequestParts<App> for Operator {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let missing = || Error::Unauthenticated("send `Authorization: Bearer TOKEN`".into());
        by_token(app, authorization(parts, "Bearer").ok_or_else(missing)?).await
    }
}

pub(crate) fn authorization<'a>(parts: &'a Parts, scheme: &str) -> Option<&'a str> {
    let (sent, credentials) =
        parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    sent.eq_ignore_ascii_case(scheme).then_some(credentials)
}
