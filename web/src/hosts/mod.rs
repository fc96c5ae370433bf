//! The host list, the host page, and the forms that act on a host.

pub(crate) mod actions;
pub(crate) mod bmc;
pub(crate) mod console;
pub(crate) mod detail;
pub(crate) mod edit;
mod form;
pub(crate) mod health;
pub(crate) mod list;
mod progress;
pub(crate) mod service;

use lariat_model::HostName;

fn path(name: &HostName) -> String {
    format!("/hosts/{name}")
}
