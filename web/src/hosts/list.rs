//! The host list: counts by state, a search, and one page of rows with trouble first.

use std::net::IpAddr;

use askama::Template;
use axum::response::Response;
use lariat_model::{
    Name,
    api::HostView,
    inventory::Purpose,
    lifecycle::{Build, Failure, Grant, HostState, Step},
    query::Query,
};
use lariat_server::inventory;

use crate::{
    format::{Count, Message, Moment},
    page::{self, Params, Result},
    pager::{Pager, Search},
    visitor::Visitor,
};

/// Each count's label, and the search that it counts and leads to.
const TALLIES: [(&str, &str); 6] = [
    ("all", ""),
    ("failed", "state = failed"),
    ("inactive", "inactive = true"),
    ("building", "state = building"),
    ("ready", "state = ready"),
    ("built", "state = built"),
];
/// These are shown only while there are any.
const PASSING: [(&str, &str); 3] = [
    ("discovered", "state = discovered"),
    ("rescuing", "state = rescuing"),
    ("wiping", "state = wiping"),
];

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
    search_error: Option<String>,
    tallies: Vec<Tally>,
    is_fleet_empty: bool,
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
        let tally = |(label, search): (_, &'static str)| {
            let count = |query: Query| hosts.iter().filter(|host| query.matches(host)).count();
            Tally { label, search, count: search.parse().map_or(0, count) }
        };
        let passing = PASSING.map(tally).into_iter().filter(|tally| tally.count > 0);
        let tallies = TALLIES.map(tally).into_iter().chain(passing).collect();

        let query = search.q.parse::<Query>();
        match &query {
            Ok(query) if query.needs_facts() => {
                hosts = inventory::hosts(&visitor.app, visitor.operator(), &search.q).await?
            }
            Ok(query) => hosts.retain(|host| query.matches(host)),
            Err(_) => hosts.clear(),
        }
        hosts.sort_by_cached_key(urgency);
        let (pager, shown) = Pager::of("/hosts", &search, hosts);
        Ok(Self {
            pager,
            search_error: query.err().map(|error| error.to_string()),
            tallies,
            is_fleet_empty,
            rows: shown.into_iter().map(|host| Row::new(host, &ipmi)).collect(),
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

fn urgency(host: &HostView) -> u8 {
    match host.status.state {
        HostState::Failed => 0,
        _ if host.status.warning.is_some() => 1,
        HostState::Building | HostState::Rescuing | HostState::Wiping => 2,
        HostState::Discovered => 3,
        HostState::Ready | HostState::Built => 4,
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
