//! A subnet's address map, and its reservations.

use std::net::IpAddr;

use askama::Template;
use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    Name,
    api::SubnetView,
    inventory::{AddressRange, Kind, Subnet},
    lease::UsedAddress,
};
use lariat_server::{
    App, Error, address_map,
    inventory::{self, Edit, Expected, Precondition},
};
use serde::Deserialize;

use super::{
    FromGit,
    drawing::{self, Run},
    form::{self, Form},
};
use crate::{
    fields::Errors,
    format::{Count, Message},
    page::{Named, Params, Result, Trouble},
    visitor::{Posted, Visitor},
};

const MOST_ROWS: usize = 256;

pub(super) fn routes() -> Router<App> {
    // The path that releases an address would hide the map of a subnet of that name.
    let named_release = async |visitor: Visitor, start: Params<Start>| {
        page(visitor, Named("release".parse().map_err(|_| Trouble::not_found())?), start).await
    };
    Router::new()
        .route("/subnets/{name}", get(page))
        .route("/subnets/release", get(named_release))
        .route("/subnets/{name}/reserve", post(reserve))
        .route("/subnets/{name}/unreserve", post(unreserve))
}

#[derive(Template)]
#[template(path = "catalog/map.html")]
struct MapPage<'a> {
    visitor: &'a Visitor,
    subnet: &'a SubnetView,
    used: &'a [UsedAddress],
    runs: Vec<Run<'a>>,
    from: Option<IpAddr>,
    next: Option<IpAddr>,
    is_from_git: bool,
    form: Form,
    errors: Errors,
}

impl MapPage<'_> {
    fn count(&self, used_as: &str) -> String {
        self.used.iter().filter(|it| it.used_as.as_str() == used_as).count().grouped()
    }

    fn free(&self) -> String {
        let usable = self.subnet.declared.usable();
        let used = self.used.iter().filter(|it| usable.contains(it.address)).count();
        amount(usable.size() - used as u128)
    }

    fn addresses_a_square(&self) -> Option<String> {
        let scale = drawing::scale(&self.subnet.declared);
        (scale > 0).then(|| amount(1 << scale))
    }
}

fn size(range: &AddressRange) -> String {
    format!("{} {}", amount(range.size()), if range.size() == 1 { "address" } else { "addresses" })
}

fn amount(number: u128) -> String {
    match u32::try_from(number) {
        Ok(number) => u64::from(number).grouped(),
        Err(_) => format!("about 2^{:.0}", (number as f64).log2()),
    }
}

#[derive(Deserialize)]
struct Start {
    from: Option<IpAddr>,
}

async fn page(
    visitor: Visitor,
    Named(name): Named<Name>,
    Params(Start { from }): Params<Start>,
) -> Result<Response> {
    show(&visitor, &name, from, Form::default(), Errors::default()).await
}

async fn reserve(
    Named(name): Named<Name>,
    Posted(visitor, form): Posted<Form>,
) -> Result<Response> {
    let (mut errors, what) = (Errors::default(), form.get("what").trim());
    let mut status = StatusCode::UNPROCESSABLE_ENTITY;
    match form::address(form.get("address")) {
        Err(why) => errors.add("address", why),
        Ok(address) => {
            let reserved = change(&visitor, &name, |subnet| {
                match subnet.reservations.insert(address, what.into()) {
                    Some(old) => {
                        Err(Error::Conflict(format!("{address} is already reserved: {old}")))
                    }
                    None => Ok(()),
                }
            });
            let Err(refusal) = reserved.await else {
                let done = format!("Reserved {address}.");
                return Ok(visitor.report(&format!("/subnets/{name}"), Ok(done)));
            };
            status = refusal.status();
            for line in refusal.to_string().lines() {
                let field = if line.contains("must say what") { "what" } else { "address" };
                errors.add(field, line.strip_prefix(&format!("subnet {name}: ")).unwrap_or(line));
            }
        }
    }
    Ok((status, show(&visitor, &name, None, form, errors).await?).into_response())
}

#[derive(Deserialize)]
struct Reservation {
    address: IpAddr,
}

async fn unreserve(
    Named(name): Named<Name>,
    Posted(visitor, Reservation { address }): Posted<Reservation>,
) -> Response {
    let removed = change(&visitor, &name, |subnet| match subnet.reservations.remove(&address) {
        Some(_) => Ok(()),
        None => Err(Error::NotFound(format!("subnet {name} has no reservation of {address}"))),
    });
    let outcome = removed.await.map(|()| format!("Removed the reservation of {address}."));
    visitor.report(&format!("/subnets/{name}"), outcome)
}

async fn find(visitor: &Visitor, name: &Name) -> lariat_server::Result<SubnetView> {
    let subnets = inventory::subnets(&visitor.app, visitor.operator()).await?;
    let subnet = subnets.into_iter().find(|subnet| subnet.name == *name);
    subnet.ok_or_else(|| Error::NotFound(format!("there is no subnet named {name}")))
}

async fn change(
    visitor: &Visitor,
    name: &Name,
    how: impl FnOnce(&mut Subnet) -> lariat_server::Result<()>,
) -> lariat_server::Result<()> {
    let mut subnet = find(visitor, name).await?.declared;
    let expected = Expected::Unchanged(vec![inventory::etag(&subnet)]);
    how(&mut subnet)?;
    let only_if = Some(Precondition { kind: Kind::Subnet, name: name.to_string(), expected });
    let mut edit = Edit { only_if, ..Edit::default() };
    edit.declare.subnets.insert(name.clone(), subnet);
    inventory::edit(&visitor.app, visitor.operator(), edit).await.map(drop)
}

async fn show(
    visitor: &Visitor,
    name: &Name,
    from: Option<IpAddr>,
    form: Form,
    errors: Errors,
) -> Result<Response> {
    let used = &address_map::of(&visitor.app, visitor.operator(), name).await?;
    let subnet = &find(visitor, name).await?;
    let is_from_git = FromGit::read(visitor).await?.has(Kind::Subnet.as_str(), name);
    let mut runs = drawing::runs(&subnet.declared, used);
    runs.retain(|run| Some(run.first()) >= from);
    let next = runs.get(MOST_ROWS).map(Run::first);
    runs.truncate(MOST_ROWS);
    Ok(visitor.show(&MapPage {
        visitor,
        subnet,
        used,
        runs,
        from,
        next,
        is_from_git,
        form,
        errors,
    }))
}
