//! The DHCP leases that have not ended.

use askama::Template;
use axum::{Router, response::Response, routing::get};
use lariat_model::lease::{LeaseKind, LeaseView};
use lariat_server::{App, leases};

use crate::{
    format::{Message, Moment},
    page::{self, Params, Result},
    pager::{Pager, Search},
    visitor::Visitor,
};

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/leases", get(page)).route("/fragments/leases", get(fragment))
}

#[derive(Template)]
#[template(path = "leases_page.html")]
struct LeasesPage<'a> {
    visitor: &'a Visitor,
    list: List,
}

/// The part of the page that keeps itself up to date.
#[derive(Template)]
#[template(path = "leases.html")]
struct List {
    pager: Pager,
    rows: Vec<LeaseView>,
}

async fn page(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    let list = List::load(&visitor, &search).await?;
    Ok(visitor.show(&LeasesPage { visitor: &visitor, list }))
}

async fn fragment(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    Ok(page::render(&List::load(&visitor, &search).await?))
}

impl List {
    async fn load(visitor: &Visitor, search: &Search) -> Result<Self> {
        let mut matches = leases::list(&visitor.app, visitor.operator(), None, &search.q).await?;
        matches.sort_by_key(|view| view.lease.kind != LeaseKind::Declined);
        let (pager, rows) = Pager::of("/leases", search, matches);
        Ok(Self { pager, rows })
    }
}
