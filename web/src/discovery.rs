//! The machines that wait to be adopted, and the form that adopts them.

use std::collections::BTreeMap;

use askama::Template;
use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use lariat_model::{
    HostName, Name,
    api::HostView,
    discovery::{AdoptReply, AdoptRequest, Adopted},
    inventory::DiskSelector,
    text,
};
use lariat_server::{App, Error, discovery, inventory};
use serde::Deserialize;

use crate::{
    catalog::group_names,
    format::{Message, Moment, gibibytes, shell_word},
    page::{self, Params, Result},
    visitor::{Posted, Visitor},
};

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/discovery", get(list))
        .route("/fragments/discovery", get(fragment))
        .route("/discovery/adopt", get(blank).post(adopt))
}

#[derive(Template)]
#[template(path = "discovery/list_page.html")]
struct ListPage<'a> {
    visitor: &'a Visitor,
    list: List,
}

/// The part of the page that keeps itself up to date. The server keeps 1,000 at most.
#[derive(Template)]
#[template(path = "discovery/list.html")]
struct List {
    machines: Vec<HostView>,
    /// Those that have `discovery`.
    subnets: Vec<Name>,
}

async fn list(visitor: Visitor) -> Result<Response> {
    let list = List::load(&visitor).await?;
    Ok(visitor.show(&ListPage { visitor: &visitor, list }))
}

async fn fragment(visitor: Visitor) -> Result<Response> {
    Ok(page::render(&List::load(&visitor).await?))
}

impl List {
    async fn load(visitor: &Visitor) -> Result<Self> {
        let mut machines =
            inventory::hosts(&visitor.app, visitor.operator(), "state = discovered").await?;
        machines.sort_by_cached_key(HostView::place_in_rack);
        let subnets = inventory::subnets(&visitor.app, visitor.operator()).await?.into_iter();
        let subnets = subnets.filter(|subnet| subnet.declared.discovery().is_some());
        Ok(Self { machines, subnets: subnets.map(|subnet| subnet.name).collect() })
    }
}

#[derive(Template)]
#[template(path = "discovery/adopt.html")]
struct AdoptPage<'a> {
    visitor: &'a Visitor,
    form: Form,
    groups: Vec<Name>,
    error: Option<String>,
    /// What the form would do, for the operator to confirm.
    plan: Vec<Adopted>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    /// Names, with spaces between.
    machines: String,
    name: String,
    group: String,
    disk: String,
    install: bool,
    erase: bool,
    /// Of the plan that the operator has confirmed.
    target: Option<String>,
}

/// The query has a field for each machine that was ticked, or `all`.
async fn blank(
    visitor: Visitor,
    Params(ticked): Params<BTreeMap<String, String>>,
) -> Result<Response> {
    let mut machines = List::load(&visitor).await?.machines;
    machines.retain(|it| {
        (it.is_adoptable() && ticked.contains_key(it.name.as_str()))
            || (it.is_adoptable_unnamed() && ticked.contains_key("all"))
    });
    if machines.is_empty() {
        let why = "Tick at least one machine that has reported its hardware.";
        return Ok(visitor.report("/discovery", Err(Error::Invalid(why.into()))));
    }
    let names: Vec<&str> = machines.iter().map(|machine| machine.name.as_str()).collect();
    let form = Form {
        machines: names.join(" "),
        name: "node{nn}".into(),
        install: true,
        ..Form::default()
    };
    show(&visitor, form, Ok(Vec::new())).await
}

async fn adopt(Posted(visitor, mut form): Posted<Form>) -> Result<Response> {
    let reply =
        async { discovery::adopt(&visitor.app, visitor.operator(), &form.request()?).await };
    match reply.await {
        Ok(AdoptReply { hosts, .. }) if form.target.is_some() => Ok(match &hosts[..] {
            [Adopted { name, provision, .. }] => {
                let next = provision.as_ref().map_or("", |provision| &provision.message);
                visitor.report(&format!("/hosts/{name}"), Ok(format!("Adopted {name}. {next}")))
            }
            _ => visitor.report("/hosts", Ok(format!("Adopted {} machines.", hosts.len()))),
        }),
        Ok(AdoptReply { hosts, target }) => {
            form.target = Some(target);
            show(&visitor, form, Ok(hosts)).await
        }
        Err(error) => show(&visitor, form, Err(error)).await,
    }
}

async fn show(
    visitor: &Visitor,
    form: Form,
    plan: lariat_server::Result<Vec<Adopted>>,
) -> Result<Response> {
    let groups = group_names(visitor).await?;
    let (status, plan, error) = match plan {
        Ok(plan) => (StatusCode::OK, plan, None),
        Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, Vec::new(), Some(error.to_string())),
    };
    Ok((status, visitor.show(&AdoptPage { visitor, form, groups, error, plan })).into_response())
}

impl Form {
    fn request(&self) -> lariat_server::Result<AdoptRequest> {
        let serial = Some(self.disk.trim()).filter(|serial| !serial.is_empty());
        Ok(AdoptRequest {
            machines: self
                .machines
                .split_whitespace()
                .map(str::parse::<HostName>)
                .collect::<Result<_, _>>()?,
            name: self.name.parse()?,
            group: self.group.parse()?,
            disk: serial.map(|it| DiskSelector { serial: Some(it.into()), ..Default::default() }),
            install: self.install,
            erase: self.erase,
            dry_run: self.target.is_none(),
            target: self.target.clone(),
        })
    }

    fn count(&self) -> usize {
        self.machines.split_whitespace().count()
    }

    /// The same, from the command line. Only for a form whose values have been checked.
    fn twin(&self) -> String {
        let mut words = vec![format!(
            "lariat host adopt {} --group {} --name '{}'",
            self.machines,
            self.group,
            self.name.trim()
        )];
        if !self.disk.trim().is_empty() {
            words.push(format!("--disk {}", shell_word(self.disk.trim())));
        }
        words.extend((!self.install).then(|| "--no-install".into()));
        words.extend((self.install && self.erase).then(|| "--erase".into()));
        words.join(" ")
    }
}
