//! The audit log: who did what, newest first.

use askama::Template;
use axum::{Router, response::Response, routing::get};
use lariat_model::access::Audited;
use lariat_server::{App, timeline};
use serde::Deserialize;

use super::or_told;
use crate::{
    format::{Message, Moment},
    page::{Params, link},
    visitor::Visitor,
};

pub(super) const PAGE: &str = "/settings/audit";
const PAGE_SIZE: u16 = 50;

pub(super) fn routes() -> Router<App> {
    Router::new().route(PAGE, get(page))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Search {
    q: String,
    /// An entry's number, so that new entries do not shift the pages.
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "settings/audit.html")]
struct AuditPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    search: &'a str,
    rows: Vec<Audited>,
    newest: Option<String>,
    older: Option<String>,
}

async fn page(visitor: Visitor, Params(Search { q, before }): Params<Search>) -> Response {
    let (search, start) = (q.trim(), before.unwrap_or(i64::MAX));
    let rows =
        timeline::audit(&visitor.app, visitor.operator(), search, start, PAGE_SIZE + 1).await;
    let shown = rows.map(|mut rows| {
        let has_more = rows.len() > usize::from(PAGE_SIZE);
        rows.truncate(PAGE_SIZE.into());
        let last = rows.last().filter(|_| has_more).map(|last| last.entry.id.to_string());
        let older = last.map(|last| link(PAGE, &[("q", search), ("before", &last)]));
        let newest = before.map(|_| link(PAGE, &[("q", search)]));
        visitor.show(&AuditPage { visitor: &visitor, tab: PAGE, search, rows, newest, older })
    });
    or_told(&visitor, PAGE, shown)
}
