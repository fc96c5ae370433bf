//! The host page.

use askama::Template;
use axum::{Router, response::Response, routing::get};
use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    HostName,
    api::{BuiltFrom, Entry, FactsView, HostView, Power, Pull},
    explain::{Explanation, Standing},
    lifecycle::{Build, Grant, HostState, MOST_ATTEMPTS, Outcome, Step},
    report::{ConfigState, Report},
    text,
};
use lariat_server::{App, explain, facts, inventory, reports, timeline};
use serde::Deserialize;
use serde_json::Value;

use super::{console, health};
use crate::{
    format::{Message, Moment, gibibytes},
    page::{self, Named, Params, Result},
    visitor::Visitor,
};

const ONLY_LOOKS: &str = "A viewer can only look. An admin can make you an operator.";
const TIMELINE_LENGTH: u16 = 100;
const POWER_FRESH_FOR: SignedDuration = SignedDuration::from_mins(2);
/// In bytes. A machine may send more than a browser lays out with ease.
const LONGEST_RAW_FACTS: usize = 256 << 10;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/hosts/{name}", get(page)).route("/fragments/hosts/{name}", get(fragment))
}

#[derive(Template)]
#[template(path = "hosts/detail_page.html")]
struct DetailPage<'a> {
    visitor: &'a Visitor,
    detail: Detail<'a>,
}

/// The part of the page that keeps itself up to date.
#[derive(Template)]
#[template(path = "hosts/detail.html")]
struct Detail<'a> {
    visitor: &'a Visitor,
    host: HostView,
    facts: FactsView,
    explanation: Explanation,
    console: console::Panel,
    health: health::Panel,
    /// The latest.
    report: Option<Report>,
    held: Held,
    timeline: Vec<Entry>,
    /// The pull that the build is waiting for.
    pull: Option<Pull>,
}

/// What the browser has already, and need not be sent again.
#[derive(Default, Deserialize)]
struct Held {
    /// The time of the upload.
    facts: Option<Timestamp>,
}

async fn page(visitor: Visitor, Named(name): Named<HostName>) -> Result<Response> {
    let detail = Detail::load(&visitor, &name, Held::default()).await?;
    Ok(visitor.show(&DetailPage { visitor: &visitor, detail }))
}

async fn fragment(
    visitor: Visitor,
    Named(name): Named<HostName>,
    Params(held): Params<Held>,
) -> Result<Response> {
    Ok(page::render(&Detail::load(&visitor, &name, held).await?))
}

impl<'a> Detail<'a> {
    async fn load(visitor: &'a Visitor, name: &HostName, held: Held) -> Result<Self> {
        let (app, operator) = (&visitor.app, visitor.operator());
        let host = inventory::host(app, operator, name).await?;
        let mut detail = Self {
            visitor,
            console: console::Panel::load(visitor, &host).await?,
            health: health::Panel::load(visitor, &host).await?,
            host,
            facts: facts::of(app, operator, name).await?,
            report: reports::of(app, operator, name, i64::MAX, 1).await?.pop(),
            explanation: explain::of(app, operator, name).await?,
            held,
            timeline: timeline::latest(app, operator, name, TIMELINE_LENGTH).await?,
            pull: None,
        };
        if detail.open_build().is_some_and(|build| build.step == Step::Image) {
            let wanted = detail.host.status.effective.image.as_ref();
            let mut images = inventory::images(app, operator).await?.into_iter();
            let image = images.find(|image| Some(&image.name) == wanted);
            detail.pull = image.and_then(|image| image.status.pull);
        }
        Ok(detail)
    }

    fn source(&self) -> String {
        let facts = self.facts.updated_at.map(|at| at.to_string()).unwrap_or_default();
        page::link(&format!("/fragments/hosts/{}", self.host.name), &[("facts", &facts)])
    }

    fn open_build(&self) -> Option<&Build> {
        self.host.status.build.as_ref().filter(|build| build.is_open())
    }

    /// Whether something is about to change, so that the page should look often.
    fn is_moving(&self) -> bool {
        self.open_build().is_some_and(|build| build.step != Step::Waiting)
    }

    fn is_busy(&self) -> bool {
        self.open_build().is_some_and(|build| build.grant != Grant::Discover)
    }

    /// Of the latest build.
    fn grant(&self) -> Grant {
        self.host.status.build.as_ref().map_or(Grant::Install, |build| build.grant)
    }

    fn noun(&self) -> &'static str {
        self.grant().noun()
    }

    fn keep_label(&self) -> &'static str {
        if self.grant() == Grant::Install { "Keep building" } else { "Go on" }
    }

    fn is_timeline_cut(&self) -> bool {
        self.timeline.len() >= TIMELINE_LENGTH.into()
    }

    // These three only explain a button. The operations decide, and refuse for the same reasons.

    fn why_no_provision(&self) -> Option<&'static str> {
        let status = &self.host.status;
        match status.state {
            _ if !self.visitor.is_operator() => Some(ONLY_LOOKS),
            HostState::Discovered if self.host.is_adoptable() => None,
            HostState::Discovered => Some("It can be adopted once it has reported its hardware."),
            _ if self.host.declared.protected => {
                Some("A protected host cannot be provisioned or deleted. Edit it to lift that.")
            }
            HostState::Building => {
                Some("While it is building, it cannot be provisioned again or deleted.")
            }
            HostState::Rescuing => Some("During a rescue, it cannot be provisioned or deleted."),
            HostState::Wiping => Some("During a wipe, it cannot be provisioned or deleted."),
            _ if status.effective.image.is_none() => {
                Some("To provision it, set `image` on the host or on its group.")
            }
            _ => self.host.boot_obstacle().and(self.why_no_power()),
        }
    }

    fn why_no_delete(&self) -> Option<&'static str> {
        let is_barred =
            self.host.declared.protected || self.is_busy() || !self.visitor.is_operator();
        self.why_no_provision().filter(|_| is_barred)
    }

    fn why_no_power(&self) -> Option<&'static str> {
        if !self.visitor.is_operator() {
            Some(ONLY_LOOKS)
        } else if self.host.has_bmc_login() {
            None
        } else if self.host.status.bmc_url.is_none() {
            Some("It has no BMC, so someone must press its power button.")
        } else if self.host.status.effective.bmc_setup.is_some() {
            Some("Its BMC is set up when the machine next runs the live system.")
        } else {
            Some("Its BMC needs a username and a password. Edit the host to add them.")
        }
    }

    fn should_read_power(&self) -> bool {
        let is_fresh = |seen| Timestamp::now().duration_since(seen) < POWER_FRESH_FOR;
        let is_known = self.host.status.power != Power::Unknown;
        self.why_no_power().is_none()
            && !(is_known && self.host.status.power_seen.is_some_and(is_fresh))
    }

    fn raw_facts(&self) -> String {
        let mut json = serde_json::to_string_pretty(&self.facts.facts).unwrap_or_default();
        if json.len() > LONGEST_RAW_FACTS {
            json.truncate(json.floor_char_boundary(LONGEST_RAW_FACTS));
            json += &format!("\n… the rest is at /v1/hosts/{}/facts", self.host.name);
        }
        json
    }
}

fn param(value: &Value) -> String {
    text::line(&value.as_str().map_or_else(|| value.to_string(), String::from), 200)
}

/// The list of the hosts that were built from the same version.
fn built_alike(built: &BuiltFrom) -> String {
    page::link("/hosts", &[("q", &format!("version = {}", built.version))])
}

fn duration(build: &Build) -> String {
    text::span(build.closed_at.unwrap_or_else(Timestamp::now).duration_since(build.opened_at))
}
