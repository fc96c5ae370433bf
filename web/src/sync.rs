//! The buttons of Git sync, which is shown above the rollouts.

use axum::{Router, response::Response, routing::post};
use lariat_model::sync::{Decision, short};
use lariat_server::{App, sync};
use serde::Deserialize;

use crate::visitor::Posted;

const PAGE: &str = "/rollouts";

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/sync/check", post(check))
        .route("/sync/approve", post(approve))
        .route("/sync/reject", post(reject))
}

#[derive(Deserialize)]
struct Check {
    #[serde(default)]
    heal: bool,
}

#[derive(Deserialize)]
struct Seen {
    commit: String,
}

async fn check(Posted(visitor, Check { heal }): Posted<Check>) -> Response {
    let asked = sync::look_now(&visitor.app, visitor.operator(), heal).await;
    visitor.report(PAGE, asked.map(|_| "Asked for a look at the repository.".into()))
}

async fn approve(Posted(visitor, Seen { commit }): Posted<Seen>) -> Response {
    let message = format!("Approved commit {}.", short(&commit));
    let done = sync::approve(&visitor.app, visitor.operator(), Decision { commit }).await;
    visitor.report(PAGE, done.map(|_| message))
}

async fn reject(Posted(visitor, Seen { commit }): Posted<Seen>) -> Response {
    let message = format!("Rejected commit {}. It is not tried again.", short(&commit));
    let done = sync::reject(&visitor.app, visitor.operator(), Decision { commit }).await;
    visitor.report(PAGE, done.map(|_| message))
}
