//! Leases, address maps, and the settings for other DHCP servers.

use std::net::{IpAddr, Ipv4Addr};

use axum::{Json, Router, extract::State, routing::get};
use lariat_model::{
    Name,
    api::Page,
    lease::{LeaseView, UsedAddress},
};

use super::paging::Paging;
use crate::{
    App, Result,
    access::Operator,
    address_map,
    http::{Parsed, Path},
    leases,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/leases", get(all_leases))
        .route("/subnets/{name}/leases", get(subnets_leases))
        .route("/subnets/{name}/dhcp-config/{server}", get(other_servers_config))
        .route("/subnets/{name}/addresses", get(addresses))
}

async fn all_leases(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<LeaseView>>> {
    page(&paging, leases::list(&app, &operator, None, &paging.q).await?)
}

async fn subnets_leases(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    paging: Paging,
) -> Result<Json<Page<LeaseView>>> {
    page(&paging, leases::list(&app, &operator, Some(&name), &paging.q).await?)
}

fn page(paging: &Paging, leases: Vec<LeaseView>) -> Result<Json<Page<LeaseView>>> {
    let after = paging.last()?.unwrap_or(Ipv4Addr::UNSPECIFIED);
    let rest = leases.into_iter().filter(|view| view.lease.address > after);
    Ok(Json(paging.page(rest, |view| view.lease.address.to_string())))
}

async fn other_servers_config(
    State(app): State<App>,
    operator: Operator,
    Path((name, server)): Path<(String, String)>,
) -> Result<String> {
    leases::other_servers_config(&app, &operator, &name.parse()?, server.parse()?).await
}

async fn addresses(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<Name>,
    paging: Paging,
) -> Result<Json<Page<UsedAddress>>> {
    let after = paging.last::<IpAddr>()?;
    let rest = address_map::of(&app, &operator, &name).await?.into_iter();
    Ok(Json(paging.page(rest.filter(|it| Some(it.address) > after), |it| it.address.to_string())))
}
