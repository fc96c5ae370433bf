//! The host page's buttons. Each goes back to that page with what happened, or why not.

use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use lariat_model::{
    HostName,
    api::{PowerAction, ProvisionRequest},
    inventory::Kind,
};
use lariat_server::{
    App,
    inventory::{self, Edit},
    power, provision,
};
use serde::Deserialize;

use super::path;
use crate::{
    page::Named,
    visitor::{NoFields, Posted},
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/provision", post(provision))
        .route("/hosts/{name}/cancel", post(cancel))
        .route("/hosts/{name}/power", post(power))
        .route("/hosts/{name}/delete", post(delete))
}

#[derive(Deserialize)]
struct Provision {
    #[serde(default)]
    erase: bool,
    target: Option<String>,
}

async fn provision(
    Named(name): Named<HostName>,
    Posted(visitor, Provision { erase, target }): Posted<Provision>,
) -> Response {
    let reply = provision::start(
        &visitor.app,
        visitor.operator(),
        &name,
        ProvisionRequest { erase, target, override_quorum: false },
    )
    .await;
    visitor.report(&path(&name), reply.map(|reply| reply.message))
}

async fn cancel(
    Named(name): Named<HostName>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let build = provision::cancel(&visitor.app, visitor.operator(), &name).await;
    let message =
        build.map(|build| format!("Cancelled the build of {name}: {}.", build.after_cancelling()));
    visitor.report(&path(&name), message)
}

#[derive(Deserialize)]
struct Switch {
    action: PowerAction,
    /// The page's script asked, and will see the result with its next update.
    #[serde(default)]
    background: bool,
}

async fn power(
    Named(name): Named<HostName>,
    Posted(visitor, Switch { action, background }): Posted<Switch>,
) -> Response {
    let power = power::switch(&visitor.app, visitor.operator(), &name, action).await;
    if background {
        return StatusCode::NO_CONTENT.into_response();
    }
    let message = power.map(|power| match action {
        PowerAction::Soft => format!("Asked {name} to shut down. Its power is {power}."),
        PowerAction::Cycle => format!("Cycled {name}. Its power is {power}."),
        PowerAction::On | PowerAction::Off | PowerAction::Status => {
            format!("The power of {name} is {power}.")
        }
    });
    visitor.report(&path(&name), message)
}

async fn delete(
    Named(name): Named<HostName>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let edit = Edit { delete: Some((Kind::Host, name.to_string())), ..Edit::default() };
    match inventory::edit(&visitor.app, visitor.operator(), edit).await {
        Ok(_) => visitor.report("/hosts", Ok(format!("Deleted {name}."))),
        Err(error) => visitor.report(&path(&name), Err(error)),
    }
}
