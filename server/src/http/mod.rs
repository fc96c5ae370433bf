//! The two web ports, and what all routes on them share.

pub(crate) mod files;
mod listener;
mod problem;

use std::{net::IpAddr, time::Duration};

use axum::{
    Extension, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
pub(crate) use listener::serve;
pub(crate) use problem::{Body, Parsed, Path, from_json, problem, read_json};
use tower_http::timeout::RequestBodyTimeoutLayer;

use crate::{App, Error, Result, api, boot, foreman, pki::ClientCertificate, unattended};

/// How long a sender may stall in the middle of a body.
const BODY_STALL: Duration = Duration::from_secs(30);

/// The other end of a request's connection.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub tls: bool,
    pub(crate) certificate: Option<ClientCertificate>,
}

/// What the HTTP port carries, and what the HTTPS port does.
pub(crate) fn routers(app: &App, pages: Router) -> (Router, Router) {
    let health = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
    let shared = health.with_state(app.clone()).merge(unattended::routes(app));
    let operators = api::routes().merge(foreman::routes()).with_state(app.clone()).merge(pages);

    let local = operators.clone().layer(middleware::from_fn_with_state(app.clone(), loopback_only));
    let plain = local.merge(boot::routes(app)).merge(shared.clone());
    let secure = operators.merge(api::agent::routes().with_state(app.clone())).merge(shared);
    let limit = RequestBodyTimeoutLayer::new(BODY_STALL);
    (plain.layer(limit.clone()), secure.layer(limit))
}

async fn ready(State(app): State<App>) -> Result<&'static str> {
    app.store.read().await?.directory_revision().await?;
    Ok("ok\n")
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
