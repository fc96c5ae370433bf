//! One action for the hosts that were ticked, after a page that says what it does to each.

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
    access::Level,
    api::{HostView, PowerAction, ProvisionRequest},
    power::BulkPowerRequest,
    rollout::{Purpose, StartRequest},
    text,
};
use lariat_server::{App, Error, inventory, power, provision, rollouts};
use serde_json::json;

use crate::{
    catalog::group_names,
    format::Message,
    page::{self, Params, Result, Trouble},
    visitor::{Posted, Visitor},
};

/// As many as a form holds, with the longest names.
const MOST_HOSTS: usize = 400;

type Fields = Vec<(String, String)>;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/bulk", get(ask).post(act))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Provision,
    Reinstall,
    Power(PowerAction),
    Regroup,
}

impl Action {
    pub(super) const ALL: [Self; 7] = [
        Self::Provision,
        Self::Reinstall,
        Self::Power(PowerAction::On),
        Self::Power(PowerAction::Soft),
        Self::Power(PowerAction::Off),
        Self::Power(PowerAction::Cycle),
        Self::Regroup,
    ];

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Provision => "provision",
            Self::Reinstall => "reinstall",
            Self::Power(action) => action.as_str(),
            Self::Regroup => "regroup",
        }
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Provision => "Provision",
            Self::Reinstall => "Reinstall in steps",
            Self::Power(PowerAction::Soft) => "Shut down",
            Self::Power(PowerAction::Off) => "Power off",
            Self::Power(PowerAction::Cycle) => "Power cycle",
            Self::Power(_) => "Power on",
            Self::Regroup => "Change group",
        }
    }

    fn writes(self) -> bool {
        matches!(self, Self::Provision | Self::Reinstall)
    }

    /// Why it would refuse this host, in words that follow the name. This only leaves the host out
    /// of the confirmation: the operations decide.
    fn obstacle(self, host: &HostView) -> Option<&'static str> {
        let is_busy = host.status.build.as_ref().is_some_and(|build| build.is_open());
        match self {
            _ if host.status.discovered.is_some() => Some("is not adopted yet"),
            Self::Provision | Self::Reinstall if is_busy => {
                Some("has a build, rescue or wipe open")
            }
            Self::Reinstall | Self::Power(_) if !host.has_bmc_login() => Some("has no BMC login"),
            Self::Provision | Self::Reinstall => host.obstacle(true),
            Self::Power(_) | Self::Regroup => None,
        }
    }
}

struct Form {
    action: Action,
    q: String,
    all: bool,
    /// Each with the target that was confirmed, or else an empty one.
    hosts: BTreeMap<HostName, String>,
    erase: bool,
    group: String,
    steps: String,
}

impl Form {
    fn read(fields: &Fields) -> Result<Self> {
        let unreadable = || {
            Trouble::new(StatusCode::BAD_REQUEST, "Tick hosts in the list, and choose an action.")
        };
        let values = |wanted: &'static str| {
            fields.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| value.as_str())
        };
        let one = |name| values(name).next().unwrap_or_default();
        let hosts = values("host").map(|host| {
            let (name, target) = host.split_once(' ').unwrap_or((host, ""));
            Some((name.parse().ok()?, target.into()))
        });
        let action = Action::ALL.into_iter().find(|it| it.word() == one("action"));
        Ok(Self {
            action: action.ok_or_else(unreadable)?,
            q: one("q").into(),
            all: one("all") == "true",
            hosts: hosts.collect::<Option<_>>().ok_or_else(unreadable)?,
            erase: one("erase") == "true",
            group: one("group").into(),
            steps: values("steps").next().unwrap_or("5%, 20%, 50%").into(),
        })
    }

    fn list(&self) -> String {
        page::link("/hosts", &[("q", &self.q)])
    }

    fn check_count(count: usize) -> lariat_server::Result<()> {
        match count {
            0 => Err(Error::Invalid("Tick at least one host.".into())),
            1..=MOST_HOSTS => Ok(()),
            _ => Err(Error::Invalid(format!(
                "Choose {MOST_HOSTS} hosts at most: narrow the search."
            ))),
        }
    }

    async fn chosen(&self, visitor: &Visitor) -> lariat_server::Result<Vec<HostView>> {
        let (app, operator) = (&visitor.app, visitor.operator());
        operator.needs(Level::Operator)?;
        if self.all {
            let hosts = inventory::hosts_after(app, operator, &self.q, "", MOST_HOSTS + 1).await?;
            return Self::check_count(hosts.len()).map(|()| hosts);
        }
        Self::check_count(self.hosts.len())?;
        let mut hosts = Vec::new();
        for name in self.hosts.keys() {
            hosts.push(inventory::host(app, operator, name).await?);
        }
        Ok(hosts)
    }

    async fn carry_out(&self, visitor: &Visitor) -> lariat_server::Result<Response> {
        let (app, operator) = (&visitor.app, visitor.operator());
        Self::check_count(self.hosts.len())?;
        let (hosts, erase) = (Vec::from_iter(self.hosts.keys().cloned()), self.erase);
        let count = text::count(hosts.len(), "host");
        let outcome = match self.action {
            Action::Provision => {
                let requests = self.hosts.clone().into_iter().map(|(name, target)| {
                    (name, ProvisionRequest { erase, target: Some(target), override_quorum: false })
                });
                provision::start_many(app, operator, &Vec::from_iter(requests)).await?;
                Ok(format!("Opened a build on {count}."))
            }
            Action::Reinstall => {
                let steps = self.steps.split(',').map(str::trim).filter(|step| !step.is_empty());
                let strategy = serde_json::from_value(json!({ "steps": Vec::from_iter(steps) }));
                let request = StartRequest {
                    kind: Purpose::Reinstall,
                    hosts,
                    strategy: strategy.map_err(|error| Error::Invalid(error.to_string()))?,
                    erase,
                    targets: self.hosts.clone(),
                    override_quorum: false,
                };
                let id = rollouts::start(app, operator, request).await?.id;
                let message = format!("Began to reinstall {count}.");
                return Ok(visitor.report(&format!("/rollouts/{id}"), Ok(message)));
            }
            Action::Power(action) => {
                let targets = self.hosts.clone();
                let request = BulkPowerRequest { hosts, action, override_quorum: false, targets };
                let outcomes = power::switch_many(app, operator, request).await?.into_iter();
                let failures =
                    outcomes.filter_map(|it| Some(format!("{}: {}", it.name, it.error?)));
                let label = self.action.label();
                match &Vec::from_iter(failures)[..] {
                    [] => Ok(format!("{label}: done for {count}.")),
                    failures => Err(Error::Conflict(format!(
                        "{label} failed for {} of {count}. {}",
                        failures.len(),
                        failures.join("; ")
                    ))),
                }
            }
            Action::Regroup => {
                let group: Name = self.group.parse()?;
                inventory::regroup(app, operator, &hosts, &group, false).await?;
                Ok(format!("Moved {count} to {group}."))
            }
        };
        Ok(visitor.report(&self.list(), outcome))
    }
}

#[derive(Template)]
#[template(path = "hosts/bulk.html")]
struct BulkPage<'a> {
    visitor: &'a Visitor,
    form: Form,
    hosts: Vec<HostView>,
    left_out: Vec<(HostName, &'static str)>,
    groups: Vec<Name>,
    error: Option<String>,
}

impl BulkPage<'_> {
    fn needs_erase(&self) -> bool {
        self.hosts.iter().any(|host| host.obstacle(false).is_some())
    }
}

async fn ask(visitor: Visitor, Params(fields): Params<Fields>) -> Result<Response> {
    confirmation(&visitor, Form::read(&fields)?, None).await
}

async fn act(Posted(visitor, fields): Posted<Fields>) -> Result<Response> {
    visitor.operator().needs(Level::Operator)?;
    let form = Form::read(&fields)?;
    match form.carry_out(&visitor).await {
        Ok(done) => Ok(done),
        Err(error) => confirmation(&visitor, form, Some(error)).await,
    }
}

async fn confirmation(visitor: &Visitor, form: Form, error: Option<Error>) -> Result<Response> {
    let chosen = match form.chosen(visitor).await {
        Ok(chosen) => chosen,
        Err(error) => return Ok(visitor.report(&form.list(), Err(error))),
    };
    let (mut hosts, mut left_out) = (Vec::new(), Vec::new());
    for host in chosen {
        match form.action.obstacle(&host) {
            Some(why) => left_out.push((host.name, why)),
            None => hosts.push(host),
        }
    }
    let groups = group_names(visitor).await?;
    let status = error.as_ref().map_or(StatusCode::OK, Error::status);
    let error = error.map(|error| error.to_string());
    let page = BulkPage { visitor, form, hosts, left_out, groups, error };
    Ok((status, visitor.show(&page)).into_response())
}
