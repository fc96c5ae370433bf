//! The host list, the host page, and the forms that act on a host.

pub(crate) mod actions;
pub(crate) mod bmc;
pub(crate) mod bulk;
pub(crate) mod console;
pub(crate) mod detail;
pub(crate) mod edit;
mod form;
pub(crate) mod health;
pub(crate) mod list;
pub(crate) mod service;
pub(crate) mod tallies;

use lariat_model::HostName;

fn path(name: &HostName) -> String {
    format!("/hosts/{name}")
}
