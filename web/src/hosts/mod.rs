//! The host list, the host page, and the forms that act on a host.

mod actions;
mod bmc;
mod bulk;
mod console;
mod detail;
mod edit;
mod form;
mod health;
mod list;
mod service;
pub(crate) mod tallies;

use axum::Router;
use lariat_model::HostName;
use lariat_server::App;

/// Any word may be a host's name, so nothing else lives directly under /hosts/.
pub(crate) fn routes() -> Router<App> {
    Router::new()
        .merge(actions::routes())
        .merge(bmc::routes())
        .merge(bulk::routes())
        .merge(console::routes())
        .merge(detail::routes())
        .merge(edit::routes())
        .merge(health::routes())
        .merge(list::routes())
        .merge(service::routes())
}

fn path(name: &HostName) -> String {
    format!("/hosts/{name}")
}
