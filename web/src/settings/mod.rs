//! The site's settings, and the visitor's own account.

mod account;
mod audit;
mod form;
mod git;
mod oidc;
mod site;
mod users;
mod webhooks;

use askama::Template;
use axum::{
    Router,
    response::{IntoResponse, Response},
};
use lariat_server::{App, Result};

use crate::{format::Message, visitor::Visitor};

const TABS: [(&str, &str); 6] = [
    (site::PAGE, "Site"),
    (users::PAGE, "Users"),
    (oidc::PAGE, "OpenID Connect"),
    (git::PAGE, "Git"),
    (webhooks::PAGE, "Webhooks"),
    (audit::PAGE, "Audit log"),
];

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .merge(account::routes())
        .merge(audit::routes())
        .merge(git::routes())
        .merge(oidc::routes())
        .merge(site::routes())
        .merge(users::routes())
        .merge(webhooks::routes())
}

/// Each tab's path and label, and whether it is the current one.
fn tabs(current: &str) -> [(&'static str, &'static str, bool); 6] {
    TABS.map(|(path, label)| (path, label, path == current))
}

#[derive(Template)]
#[template(path = "settings/refused.html")]
struct RefusedPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    why: String,
}

/// The page, or why there is none, with the navigation still around it.
fn or_told(visitor: &Visitor, tab: &'static str, page: Result<Response>) -> Response {
    page.unwrap_or_else(|error| {
        let page = RefusedPage { visitor, tab, why: error.to_string() };
        (error.status(), visitor.show(&page)).into_response()
    })
}
