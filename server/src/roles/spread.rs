//! Changes that no edit makes: a role is restarted, or gets new certificates. Each is a count that
//! goes into the hosts' configs, so it travels as an edit does, through rollouts and quorums.

use lariat_model::{
    Name, access::Level, api::Spread, event::Event, lifecycle::HostState, role_event::RoleEvent,
};

use super::{retarget, workshop::Workshop};
use crate::{
    App, Error, Result,
    access::Operator,
    store::{Catalog, HostRow, Tx},
    timeline::{self, Actor},
};

#[derive(Clone, Copy)]
pub(crate) enum Refresh {
    Restart,
    Renew,
}

pub(crate) async fn refresh(
    app: &App,
    operator: &Operator,
    name: &Name,
    what: Refresh,
) -> Result<Spread> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let workshop = Workshop::open(app, &mut tx).await?;
    let (role, mut counters) = (workshop.role(name)?, workshop.counts.of(name));
    let hosts = hosts_of(&workshop.catalog, &mut tx, name).await?;
    let event = match what {
        Refresh::Renew if role.certificates.is_empty() => {
            return Err(Error::Conflict(format!("role {name} has no `certificates`")));
        }
        Refresh::Renew => {
            counters.renewals += 1;
            RoleEvent::RoleRenewed { role: name.clone() }
        }
        Refresh::Restart => {
            counters.restarts += 1;
            RoleEvent::RoleRestarted { role: name.clone() }
        }
    };
    tx.set_role_counters(name, counters).await?;
    begin(app, tx, operator, &hosts, event).await
}

/// At least one, in the order of their names.
pub(super) async fn hosts_of(catalog: &Catalog, tx: &mut Tx, role: &Name) -> Result<Vec<HostRow>> {
    let hosts = hosts_with(catalog, tx.hosts().await?, std::slice::from_ref(role));
    match hosts.is_empty() {
        true => Err(Error::Conflict(format!("no host has role {role}"))),
        false => Ok(hosts),
    }
}

pub(super) fn hosts_with(catalog: &Catalog, mut all: Vec<HostRow>, roles: &[Name]) -> Vec<HostRow> {
    all.retain(|host| catalog.keys_of(host).roles.iter().any(|role| roles.contains(role)));
    all.sort_by_cached_key(|host| host.declared.name.natural_order());
    all
}

/// The others will be given all of their config at once, when they have an agent.
pub(super) fn running(hosts: &[HostRow]) -> impl Iterator<Item = &HostRow> {
    hosts.iter().filter(|host| host.state() == HostState::Built && host.config.last_run.is_some())
}

pub(super) async fn begin(
    app: &App,
    mut tx: Tx,
    operator: &Operator,
    hosts: &[HostRow],
    event: RoleEvent,
) -> Result<Spread> {
    let (actor, message) = (Actor::Operator(operator), format!("{event}."));
    timeline::record(app, &mut tx, actor, None, Event::Role(event)).await?;
    let rollouts = retarget(app, &mut tx, actor).await?;
    tx.commit().await?;
    app.announce_work();
    let hosts = running(hosts).map(|host| host.declared.name.clone()).collect();
    Ok(Spread { message, hosts, rollouts })
}
