//! The host page's panel for rescue, wipe, a board swap and retirement.

use axum::{Router, response::Response, routing::post};
use lariat_model::{
    HostName, Invalid, Mac, Name,
    api::{FactsView, HostView},
    inventory::{Disk, Family},
    service::{DiskList, ReplaceRequest, RescueRequest, RetireRequest, WipeMethod, WipeRequest},
};
use lariat_server::{App, Result, service};
use serde::Deserialize;

use super::path;
use crate::{fields::words, page::Named, visitor::Posted};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/rescue", post(rescue))
        .route("/hosts/{name}/wipe", post(wipe))
        .route("/hosts/{name}/replace", post(replace))
        .route("/hosts/{name}/retire", post(retire))
}

/// What `hosts/service.html` shows.
pub(super) struct Panel<'a> {
    host: &'a HostView,
    pub(super) disks: DiskList,
}

/// A button, which opens the dialog that has its id.
pub(super) struct Action {
    pub(super) id: &'static str,
    pub(super) label: &'static str,
    /// What it does, or why it cannot be done now.
    pub(super) hint: String,
    pub(super) is_possible: bool,
}

impl<'a> Panel<'a> {
    pub(super) fn new(host: &'a HostView, facts: &FactsView) -> Self {
        Self { host, disks: DiskList::of(&facts.hardware.disks) }
    }

    pub(super) fn actions(&self) -> [Action; 4] {
        let action = |id, label, purpose: &str, obstacle: Option<&str>| Action {
            id,
            label,
            hint: obstacle.map_or(purpose.into(), |why| format!("It {why}.")),
            is_possible: obstacle.is_none(),
        };
        let no_disks = "has reported no disk with a serial number: a rescue makes it report";
        let no_wipe = self.host.wipe_obstacle().or(self.disks.named.is_empty().then_some(no_disks));
        let host = self.host;
        [
            action("rescue", "Rescue", "Log in to the live system.", host.rescue_obstacle()),
            action("replace", "Replace", "Take a new board's MACs.", host.replace_obstacle()),
            action("wipe", "Wipe", "Zero the disks that you choose.", no_wipe),
            action(
                "retire",
                "Retire",
                "Power it off, and free its addresses.",
                host.retire_obstacle(),
            ),
        ]
    }

    /// Its own image has no live system, so another must be named.
    pub(super) fn needs_image(&self) -> bool {
        self.host.status.image_family.is_none_or(|family| family == Family::Custom)
    }

    pub(super) fn is_system(&self, disk: &Disk) -> bool {
        self.host.status.recorded_disk.as_ref().is_some_and(|it| it.is_found_again(disk))
    }
}

/// A field that may be left empty.
fn optional<T: std::str::FromStr<Err = Invalid>>(text: &str) -> Result<Option<T>> {
    Ok(Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose()?)
}

#[derive(Deserialize)]
struct Rescue {
    #[serde(default)]
    image: String,
    target: Option<String>,
}

async fn rescue(Named(name): Named<HostName>, Posted(visitor, form): Posted<Rescue>) -> Response {
    let message = async {
        let request = RescueRequest { image: optional::<Name>(&form.image)?, target: form.target };
        Ok(service::rescue(&visitor.app, visitor.operator(), &name, request).await?.message)
    };
    visitor.report(&path(&name), message.await)
}

/// Each disk that is ticked is a field named `disk`, which no struct can take.
async fn wipe(
    Named(name): Named<HostName>,
    Posted(visitor, fields): Posted<Vec<(String, String)>>,
) -> Response {
    let message = async {
        let mut request = WipeRequest::default();
        for (field, value) in fields {
            match field.as_str() {
                "disk" => request.disks.push(value),
                "method" => request.method = value.parse::<WipeMethod>()?,
                "image" => request.image = optional(&value)?,
                "target" => request.target = Some(value),
                _ => {}
            }
        }
        Ok(service::wipe(&visitor.app, visitor.operator(), &name, request).await?.message)
    };
    visitor.report(&path(&name), message.await)
}

#[derive(Deserialize)]
struct Replace {
    macs: String,
    #[serde(default)]
    bmc_mac: String,
    #[serde(default)]
    keep_bmc: bool,
}

async fn replace(Named(name): Named<HostName>, Posted(visitor, form): Posted<Replace>) -> Response {
    let message = async {
        let macs = words(&form.macs).map(str::parse::<Mac>);
        let request = ReplaceRequest {
            macs: macs.collect::<Result<_, _>>()?,
            bmc_mac: optional(&form.bmc_mac)?,
            keep_bmc: form.keep_bmc,
        };
        Ok(service::replace(&visitor.app, visitor.operator(), &name, request).await?.message)
    };
    visitor.report(&path(&name), message.await)
}

#[derive(Deserialize)]
struct Retire {
    #[serde(default)]
    already_off: bool,
    target: Option<String>,
}

async fn retire(
    Named(name): Named<HostName>,
    Posted(visitor, Retire { already_off, target }): Posted<Retire>,
) -> Response {
    let request = RetireRequest { already_off, target };
    match service::retire(&visitor.app, visitor.operator(), &name, request).await {
        Ok(reply) => visitor.report("/", Ok(reply.message)),
        Err(error) => visitor.report(&path(&name), Err(error)),
    }
}
