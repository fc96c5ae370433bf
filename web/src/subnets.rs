//! Subnets, how full each is, and the addresses that are reserved in it.

use std::net::IpAddr;

use askama::Template;
use axum::{
    Router,
    response::Response,
    routing::{get, post},
};
use lariat_model::{api::SubnetView, text};
use lariat_server::{App, inventory};
use serde::Deserialize;

use crate::{
    catalog::FromGit,
    format::{Count, Message},
    page::Result,
    visitor::{Posted, Visitor},
};

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/subnets", get(page)).route("/subnets/release", post(release))
}

#[derive(Template)]
#[template(path = "subnets.html")]
struct SubnetsPage<'a> {
    visitor: &'a Visitor,
    subnets: Vec<SubnetView>,
    from_git: FromGit,
}

async fn page(visitor: Visitor) -> Result<Response> {
    let subnets = inventory::subnets(&visitor.app, visitor.operator()).await?;
    let from_git = FromGit::read(&visitor).await?;
    Ok(visitor.show(&SubnetsPage { visitor: &visitor, subnets, from_git }))
}

#[derive(Deserialize)]
struct Release {
    address: IpAddr,
}

async fn release(Posted(visitor, Release { address }): Posted<Release>) -> Response {
    let released = inventory::release_address(&visitor.app, visitor.operator(), address).await;
    visitor.report("/subnets", released.map(|()| format!("Released {address}.")))
}

/// The size of an IPv6 subnet is a number that nobody reads, and the server stops counting it.
fn power_of_two(subnet: &SubnetView) -> Option<u32> {
    let size = subnet.declared.allocatable().size();
    (size > u32::MAX.into()).then(|| (size as f64).log2().round() as u32)
}

pub(crate) fn fullness(subnet: &SubnetView) -> &'static str {
    match subnet.status.capacity.saturating_sub(subnet.status.used) {
        0 => "full",
        free if free <= subnet.status.capacity / 10 => "nearly-full",
        _ => "roomy",
    }
}
