//! discovery.

use axum::Router;

use crate::App;

pub(super) fn routes() -> Router<App> {
    Router::new()
}

pub(super) fn agent_routes() -> Router<App> {
    Router::new()
}
