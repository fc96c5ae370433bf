//! The agents' routes, on the HTTPS port alone. [`lariat_model::agent`] describes them.

use axum::{
    Extension, Json, Router,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
    routing::post,
};
use lariat_model::agent::{
    Certificate, CheckIn, Enroll, Leave, Orders, Progress, Renew, Report, routes,
};

use crate::{
    App, Error, Peer, Result, facts,
    http::{Body, Unparsed},
    provision::{
        agent,
        credentials::{self, Caller},
    },
};

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route(routes::ENROLL, post(enroll))
        .route(routes::RENEW, post(renew))
        .route(routes::FACTS, post(upload_facts))
        .route(routes::CHECK_IN, post(check_in))
        .route(routes::PROGRESS, post(progress))
        .route(routes::LEAVE, post(leave))
        .route(routes::REPORT, post(report))
        .merge(super::artifacts::agent_routes())
        .merge(super::bmc_setup::agent_routes())
        .merge(super::discovery::agent_routes())
        .merge(super::servers::fellow_routes())
        .merge(super::service::agent_routes())
        .merge(super::upkeep::agent_routes())
}

impl FromRequestParts<App> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        match parts.extensions.get::<Peer>() {
            Some(&Peer { address, certificate: Some(certificate), .. }) => {
                Ok(Self { certificate, address })
            }
            _ => Err(Error::Unauthenticated(
                "this route is for agents, with their client certificate".into(),
            )),
        }
    }
}

async fn enroll(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    Body(request): Body<Enroll>,
) -> Result<Json<Certificate>> {
    credentials::enroll(&app, peer.address, &request).await.map(Json)
}

async fn renew(
    State(app): State<App>,
    caller: Caller,
    Body(request): Body<Renew>,
) -> Result<Json<Certificate>> {
    credentials::renew(&app, caller, &request).await.map(Json)
}

async fn upload_facts(
    State(app): State<App>,
    caller: Caller,
    facts: Unparsed<{ facts::LARGEST }>,
) -> Result<StatusCode> {
    // A build waits for those of a live system.
    let facts = match credentials::is_on_disk(&app, caller).await? {
        true => facts.in_turn().await?,
        false => facts.at_once().await?,
    };
    agent::upload_facts(&app, caller, facts).await.map(|()| StatusCode::NO_CONTENT)
}

async fn check_in(
    State(app): State<App>,
    caller: Caller,
    Body(request): Body<CheckIn>,
) -> Result<Json<Orders>> {
    agent::check_in(&app, caller, request).await.map(Json)
}

async fn progress(
    State(app): State<App>,
    caller: Caller,
    Body(note): Body<Progress>,
) -> Result<StatusCode> {
    agent::progress(&app, caller, note).await.map(|()| StatusCode::NO_CONTENT)
}

async fn leave(
    State(app): State<App>,
    caller: Caller,
    Body(request): Body<Leave>,
) -> Result<StatusCode> {
    agent::leave(&app, caller, request).await.map(|()| StatusCode::NO_CONTENT)
}

async fn report(
    State(app): State<App>,
    caller: Caller,
    Body(report): Body<Report, { 1 << 20 }>,
) -> Result<StatusCode> {
    agent::report(&app, caller, report).await.map(|()| StatusCode::NO_CONTENT)
}
