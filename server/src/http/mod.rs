//! The two web ports, and what all routes on them share.

mod connection;
pub(crate) mod files;
mod gate;
mod json;
mod listener;
mod pace;
mod problem;
mod room;
mod socket;

use std::{net::IpAddr, sync::OnceLock};

use axum::{
    Extension, Router,
    body::Bytes,
    extract::{Request, State},
    http::header,
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
pub(crate) use gate::{Gate, Limits};
pub(crate) use json::{Body, Unparsed, from_json, read_json};
pub(crate) use listener::serve;
pub(crate) use problem::{Parsed, Path, problem};
pub use room::make_room;
use serde::Serialize;

use crate::{App, Error, api, boot, foreman, metrics, pki::ClientCertificate, unattended};

/// The other end of a request's connection.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub tls: bool,
    pub(crate) certificate: Option<ClientCertificate>,
}

/// What the HTTP port carries, and what the HTTPS port does.
pub(crate) fn routers(app: &App, pages: Router) -> (Router, Router) {
    let shared = metrics::routes(app).merge(unattended::routes(app));
    let operators = api::routes().merge(foreman::routes()).with_state(app.clone()).merge(pages);

    let local = operators.clone().layer(middleware::from_fn_with_state(app.clone(), loopback_only));
    let plain = local.merge(boot::routes(app)).merge(shared.clone());
    let secure = operators.merge(api::agent::routes().with_state(app.clone())).merge(shared);
    (plain, secure)
}

/// A large document that anyone may ask for, and that all replies share.
pub(crate) fn once<T: Serialize>(kept: &OnceLock<Bytes>, make: impl FnOnce() -> T) -> Response {
    let json = kept.get_or_init(|| serde_json::json!(make()).to_string().into());
    ([(header::CONTENT_TYPE, "application/json")], json.clone()).into_response()
}

/// Tokens and cookies must not cross a network in the clear.
async fn loopback_only(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    if peer.address.is_loopback() {
        return next.run(request).await;
    }
    let https = app
        .site
        .servers_for(Some(peer.address))
        .first()
        .map(ToString::to_string)
        .unwrap_or_default();
    Error::Forbidden(format!(
        "over plain HTTP the pages and the API answer only on loopback: use https://{https}"
    ))
    .into_response()
}
