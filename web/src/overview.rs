//! The front page: what needs attention, what is under way, and what the fleet is made of.

use askama::Template;
use axum::{
    Router,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use lariat_model::{
    fleet::{BuildTime, MakeUp, Overview, Share},
    text,
};
use lariat_server::{App, overview};

use crate::{
    format::{Count, Message, Moment},
    guide,
    hosts::tallies::{Tally, tallies},
    page::{self, Params, Result},
    pager::Search,
    visitor::Visitor,
};

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/", get(front)).route("/fragments/overview", get(fragment))
}

#[derive(Template)]
#[template(path = "overview/page.html")]
struct Page<'a> {
    visitor: &'a Visitor,
    live: Live,
}

#[derive(Template)]
#[template(path = "overview/live.html")]
struct Live {
    fleet: Overview,
    tallies: Vec<Tally>,
}

async fn front(visitor: Visitor, Params(search): Params<Search>) -> Result<Response> {
    // People keep links to searches at this address.
    if !search.q.is_empty() {
        return Ok(Redirect::to(&page::link("/hosts", &[("q", &search.q)])).into_response());
    }
    let live = Live::load(&visitor).await?;
    if live.fleet.counts.all == 0 && visitor.is_site_admin() {
        return guide::page(visitor).await;
    }
    Ok(visitor.show(&Page { visitor: &visitor, live }))
}

async fn fragment(visitor: Visitor) -> Result<Response> {
    Ok(page::render(&Live::load(&visitor).await?))
}

impl Live {
    async fn load(visitor: &Visitor) -> Result<Self> {
        let fleet = overview::of(&visitor.app, visitor.operator()).await?;
        Ok(Self { tallies: tallies(&fleet.counts, None), fleet })
    }

    /// The chart's height, in seconds.
    fn longest(&self) -> i64 {
        self.fleet.builds.iter().map(|build| build.seconds).max().unwrap_or(0).max(1)
    }

    fn median(&self) -> i64 {
        let mut seconds = Vec::from_iter(self.fleet.builds.iter().map(|build| build.seconds));
        seconds.sort_unstable();
        seconds.get(seconds.len() / 2).copied().unwrap_or(0)
    }

    /// Of 100. Even an instant's build leaves a mark.
    fn height(&self, build: &BuildTime) -> i64 {
        (build.seconds * 100 / self.longest()).max(2)
    }

    /// Room for some more, so that a few builds are not drawn as slabs.
    fn slots(&self) -> usize {
        self.fleet.builds.len().max(20)
    }
}

fn span(seconds: i64) -> String {
    text::span(jiff::SignedDuration::from_secs(seconds))
}

fn total(make_up: &MakeUp) -> usize {
    make_up.shares.iter().map(|share| share.hosts).sum::<usize>() + make_up.others
}

/// Memory is rounded here, so no search finds just those hosts.
fn alike(make_up: &MakeUp, share: &Share) -> Option<String> {
    let search = format!("{} = \"{}\"", make_up.field, share.value);
    let is_exact = make_up.field != "memory" && !share.value.contains(['"', '\\']);
    is_exact.then(|| page::link("/hosts", &[("q", &search)]))
}
