//! The fleet's recap, and each host's reports.

use askama::Template;
use axum::{
    Router,
    response::Response,
    routing::{get, post},
};
use lariat_model::{
    HostName,
    api::HostView,
    report::{ConfigState, Counts, Recap, Report, short},
};
use lariat_server::{App, Error, inventory, reports, upkeep};
use serde::Deserialize;

use crate::{
    format::{Count, Message, Moment},
    page::{self, Named, Params, Result},
    pager::{Pager, Search},
    visitor::{NoFields, Posted, Visitor},
};

const REPORTS_A_PAGE: u16 = 20;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/reports", get(recap))
        .route("/fragments/reports", get(recap_fragment))
        .route("/hosts/{name}/reports", get(of_host))
        .route("/hosts/{name}/configure", post(configure))
}

#[derive(Template)]
#[template(path = "reports/recap_page.html")]
struct RecapPage<'a> {
    visitor: &'a Visitor,
    list: List,
}

/// The part of the page that keeps itself up to date.
#[derive(Template)]
#[template(path = "reports/recap.html")]
struct List {
    pager: Pager,
    rows: Vec<Recap>,
    /// Of the whole fleet.
    states: Vec<(ConfigState, usize)>,
    /// What is wrong with the search.
    error: Option<String>,
}

async fn recap(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    let list = List::load(&visitor, &search).await?;
    Ok(visitor.show(&RecapPage { visitor: &visitor, list }))
}

async fn recap_fragment(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    Ok(page::render(&List::load(&visitor, &search).await?))
}

impl List {
    async fn load(visitor: &Visitor, search: &Search) -> Result<Self> {
        let find = |search| reports::recap(&visitor.app, visitor.operator(), search);
        let all = find("").await?;
        let states = Recap::states(&all).into_iter().collect();
        let found = if search.q.trim().is_empty() { Ok(all) } else { find(&search.q).await };
        let (mut matches, error) = match found {
            Err(Error::Invalid(why)) => (Vec::new(), Some(why)),
            found => (found?, None),
        };
        matches.sort_by_key(Recap::urgency);
        let (pager, rows) = Pager::of("/reports", search, matches);
        Ok(Self { pager, rows, states, error })
    }
}

fn in_state(state: &ConfigState) -> String {
    format!("config = {state}")
}

fn link_to(search: &str) -> String {
    page::link("/reports", &[("q", search)])
}

#[derive(Template)]
#[template(path = "reports/host_page.html")]
struct HostPage<'a> {
    visitor: &'a Visitor,
    host: HostView,
    reports: Vec<Report>,
    /// The id before which the next page begins.
    older: Option<i64>,
}

#[derive(Deserialize)]
struct Older {
    before: Option<i64>,
}

async fn of_host(
    visitor: Visitor,
    Named(name): Named<HostName>,
    Params(Older { before }): Params<Older>,
) -> Result<Response> {
    let (app, operator) = (&visitor.app, visitor.operator());
    let host = inventory::host(app, operator, &name).await?;
    let mut reports =
        reports::of(app, operator, &name, before.unwrap_or(i64::MAX), REPORTS_A_PAGE + 1).await?;
    let has_more = reports.len() > REPORTS_A_PAGE.into();
    reports.truncate(REPORTS_A_PAGE.into());
    let older = reports.last().filter(|_| has_more).map(|report| report.id);
    Ok(visitor.show(&HostPage { visitor: &visitor, host, reports, older }))
}

async fn configure(
    Named(name): Named<HostName>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let asked = upkeep::ask_for_run(&visitor.app, visitor.operator(), &name).await;
    visitor.report(&format!("/hosts/{name}"), asked)
}

/// Each count with its word, which is also its class.
pub(crate) fn counted(counts: &Counts) -> [(u32, &'static str); 4] {
    [
        (counts.ok, "ok"),
        (counts.changed, "changed"),
        (counts.failed, "failed"),
        (counts.skipped, "skipped"),
    ]
}

fn diff_class(line: &str) -> &'static str {
    match line.bytes().next() {
        _ if line == "--- found" || line == "+++ wanted" => "muted",
        Some(b'+') => "added",
        Some(b'-') => "removed",
        Some(b'@' | b'\\') => "muted",
        _ => "",
    }
}
