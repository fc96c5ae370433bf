//! The host list: counts by state, a search, and one page of rows, with trouble first unless sorted.

use std::net::IpAddr;

use askama::Template;
use axum::{Router, response::Response, routing::get};
use lariat_model::{
    Name,
    api::HostView,
    fleet::SortKey,
    inventory::Purpose,
    lifecycle::{Build, Failure, Grant, HostState, Step},
    query::Query,
};
use lariat_server::{
    App,
    inventory::{self, Order},
};
use serde::Deserialize;

use super::tallies::{Tally, tallies};
use crate::{
    format::{Count, Message, Moment},
    page::{self, Params, Result},
    pager::{PAGE_SIZE, Pager, Search},
    visitor::Visitor,
};

const COLUMNS: [(&str, SortKey); 5] = [
    ("Host", SortKey::Name),
    ("State", SortKey::State),
    ("Power", SortKey::Power),
    ("Group", SortKey::Group),
    ("Last seen", SortKey::LastSeen),
];

pub(super) fn routes() -> Router<App> {
    Router::new().route("/hosts", get(page)).route("/fragments/hosts", get(fragment))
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
    pager: Pager,
    sorting: Sorting,
    search_error: Option<String>,
    tallies: Vec<Tally>,
    is_fleet_empty: bool,
    may_act: bool,
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Sorting {
    sort: SortKey,
    reverse: bool,
}

struct Column {
    label: &'static str,
    link: String,
    /// The value of `aria-sort`.
    direction: Option<&'static str>,
}

struct Row {
    host: HostView,
    address: Option<IpAddr>,
}

async fn page(
    visitor: Visitor,
    Params(search): Params<Search>,
    Params(sorting): Params<Sorting>,
) -> Result<Response> {
    let list = List::load(&visitor, search, sorting).await?;
    Ok(visitor.show(&ListPage { visitor: &visitor, list }))
}

async fn fragment(
    visitor: Visitor,
    Params(search): Params<Search>,
    Params(sorting): Params<Sorting>,
) -> Result<Response> {
    Ok(page::render(&List::load(&visitor, search, sorting).await?))
}

impl Sorting {
    fn params(self) -> Vec<(&'static str, &'static str)> {
        let sort = (self.sort != SortKey::default()).then_some(("sort", self.sort.as_str()));
        sort.into_iter().chain(self.reverse.then_some(("reverse", "true"))).collect()
    }
}

impl List {
    async fn load(visitor: &Visitor, search: Search, sorting: Sorting) -> Result<Self> {
        let (app, operator) = (&visitor.app, visitor.operator());
        let subnets = inventory::subnets(app, operator).await?.into_iter();
        let ipmi = subnets.filter(|subnet| subnet.declared.purpose == Purpose::Ipmi);
        let ipmi: Vec<Name> = ipmi.map(|subnet| subnet.name).collect();

        // The counts are shown beside a mistaken search too.
        let (query, search_error) = match search.q.parse::<Query>() {
            Ok(query) => (query, None),
            Err(error) => (Query::All(Vec::new()), Some(error.to_string())),
        };
        let Sorting { sort: by, reverse: is_reversed } = sorting;
        let order = Order { by, is_reversed, page: search.page, page_size: PAGE_SIZE };
        let found = inventory::host_page(app, operator, &query, order).await?;
        let mut pager = Pager::new("/hosts", &search, found.matches);
        pager.kept = sorting.params();
        Ok(Self {
            tallies: tallies(&found.counts, Some(&pager.search)),
            pager,
            sorting,
            search_error,
            is_fleet_empty: found.counts.all == 0,
            may_act: visitor.is_operator(),
            rows: found.hosts.into_iter().map(|host| Row::new(host, &ipmi)).collect(),
        })
    }

    /// A click sorts by the column, and the next reverses that.
    fn columns(&self) -> [Column; 5] {
        COLUMNS.map(|(label, sort)| {
            let is_current = sort == self.sorting.sort;
            let mut params = vec![("q", self.pager.search.as_str())];
            params.extend(Sorting { sort, reverse: is_current && !self.sorting.reverse }.params());
            let direction = if self.sorting.reverse { "descending" } else { "ascending" };
            let link = page::link("/hosts", &params);
            Column { label, link, direction: is_current.then_some(direction) }
        })
    }

    fn export_link(&self) -> String {
        page::link("/hosts.csv", &[("q", &self.pager.search)])
    }

    fn is_busy(&self) -> bool {
        self.rows
            .iter()
            .any(|row| row.open_build().is_some_and(|build| build.step != Step::Waiting))
    }
}

impl Row {
    /// People know a node by its own IPv4 address, if it has one.
    fn new(host: HostView, ipmi: &[Name]) -> Self {
        let own = host.status.effective.subnets.iter().filter(|subnet| !ipmi.contains(subnet));
        let addresses = own.filter_map(|subnet| host.status.addresses.get(subnet).copied());
        let leased = host.status.discovered.as_ref().map(|seen| seen.address);
        Self { address: addresses.min_by_key(IpAddr::is_ipv6).or(leased), host }
    }

    fn open_build(&self) -> Option<&Build> {
        self.host.status.build.as_ref().filter(|build| build.is_open())
    }

    fn failure(&self) -> Option<&Failure> {
        let build = self.host.status.build.as_ref()?;
        // A rescue, a wipe or a discovery can fail and leave the state as it was.
        let stands = self.host.status.state == HostState::Failed || build.grant != Grant::Install;
        build.failure.as_ref().filter(|_| stands)
    }
}
