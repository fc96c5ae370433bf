//! The host list: counts by state, a search, and one page of rows with trouble first.

use std::net::IpAddr;

use askama::Template;
use axum::response::Response;
use lariat_model::{
    Name,
    api::HostView,
    inventory::Purpose,
    lifecycle::{Build, Failure, HostState},
    query::Query,
};
use lariat_server::inventory;
use serde::Deserialize;

use crate::{
    format::{Count, Message, Moment},
    page::{self, Params, Result},
    visitor::Visitor,
};

const PAGE_SIZE: usize = 50;

/// Each count's label, and the search that it counts and leads to.
const TALLIES: [(&str, &str); 6] = [
    ("all", ""),
    ("failed", "state = failed"),
    ("inactive", "inactive = true"),
    ("building", "state = building"),
    ("ready", "state = ready"),
    ("built", "state = built"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Search {
    q: String,
    page: usize,
}

#[derive(Template)]
#[template(path = "hosts/list_page.html")]
struct ListPage<'a> {
    visitor: &'a Visitor,
    list: List,
}

/// The part of the page that keeps itself up to date.
#[derive(Template)]
#[template(path = "hosts/list.html")]
struct List {
    search: String,
    search_error: Option<String>,
    tallies: Vec<Tally>,
    is_fleet_empty: bool,
    matches: usize,
    /// From 1.
    page: usize,
    rows: Vec<Row>,
}

struct Tally {
    label: &'static str,
    search: &'static str,
    count: usize,
}

struct Row {
    host: HostView,
    address: Option<IpAddr>,
}

pub(crate) async fn page(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    let list = List::load(&visitor, search).await?;
    Ok(visitor.show(&ListPage { visitor: &visitor, list }))
}

pub(crate) async fn fragment(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    Ok(page::render(&List::load(&visitor, search).await?))
}

impl List {
    async fn load(visitor: &Visitor, search: Search) -> Result<Self> {
        // The counts are of the whole fleet, so it is read once and searched here.
        let mut hosts = inventory::hosts(&visitor.app, visitor.operator(), "").await?;
        let subnets = inventory::subnets(&visitor.app, visitor.operator()).await?.into_iter();
        let ipmi = subnets.filter(|subnet| subnet.declared.purpose == Purpose::Ipmi);
        let ipmi: Vec<Name> = ipmi.map(|subnet| subnet.name).collect();

        let is_fleet_empty = hosts.is_empty();
        let tallies = TALLIES.map(|(label, search)| {
            let count = |query: Query| hosts.iter().filter(|host| query.matches(host)).count();
            Tally { label, search, count: search.parse().map_or(0, count) }
        });

        let query = search.q.parse::<Query>();
        hosts.retain(|host| query.as_ref().is_ok_and(|query| query.matches(host)));
        hosts.sort_by_cached_key(urgency);
        let matches = hosts.len();
        let page = search.page.min(matches.div_ceil(PAGE_SIZE)).max(1);
        let shown = hosts.into_iter().skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE);
        Ok(Self {
            search: search.q.trim().into(),
            search_error: query.err().map(|error| error.to_string()),
            tallies: tallies.into(),
            is_fleet_empty,
            matches,
            page,
            rows: shown.map(|host| Row::new(host, &ipmi)).collect(),
        })
    }

    fn link(&self, path: &str, page: usize) -> String {
        let page = if page > 1 { page.to_string() } else { String::new() };
        page::link(path, &[("q", &self.search), ("page", &page)])
    }

    fn source(&self) -> String {
        self.link("/fragments/hosts", self.page)
    }

    fn previous(&self) -> Option<String> {
        (self.page > 1).then(|| self.link("/hosts", self.page - 1))
    }

    fn next(&self) -> Option<String> {
        (self.page * PAGE_SIZE < self.matches).then(|| self.link("/hosts", self.page + 1))
    }

    /// `51–100`
    fn shown(&self) -> String {
        let before = (self.page - 1) * PAGE_SIZE;
        format!("{}–{}", (before + 1).grouped(), (before + self.rows.len()).grouped())
    }

    fn is_busy(&self) -> bool {
        self.rows.iter().any(|row| row.open_build().is_some())
    }
}

fn urgency(host: &HostView) -> u8 {
    match host.status.state {
        HostState::Failed => 0,
        _ if host.status.warning.is_some() => 1,
        HostState::Building => 2,
        HostState::Ready | HostState::Built => 3,
    }
}

impl Tally {
    fn link(&self) -> String {
        page::link("/hosts", &[("q", self.search)])
    }
}

impl Row {
    /// People know a node by its own IPv4 address, if it has one.
    fn new(host: HostView, ipmi: &[Name]) -> Self {
        let own = host.status.effective.subnets.iter().filter(|subnet| !ipmi.contains(subnet));
        let addresses = own.filter_map(|subnet| host.status.addresses.get(subnet).copied());
        Self { address: addresses.min_by_key(IpAddr::is_ipv6), host }
    }

    fn open_build(&self) -> Option<&Build> {
        self.host.status.build.as_ref().filter(|build| build.is_open())
    }

    fn failure(&self) -> Option<&Failure> {
        let build = self.host.status.build.as_ref()?;
        build.failure.as_ref().filter(|_| self.host.status.state == HostState::Failed)
    }
}
