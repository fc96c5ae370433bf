//! Adopts a machine that has just reported, if a rule of its subnet says so.

use lariat_model::{
    api::ProvisionRequest,
    discovery::{AdoptRequest, DiscoveryEvent, Sighting},
    event::Event,
    inventory::Rule,
    query::Query,
    text,
};

use super::adopt::adopt_in;
use crate::{
    App, Error, Result, facts, inventory, provision,
    store::{HostId, HostRow, Tx},
    timeline::{self, Actor},
};

/// A rule that cannot be followed leaves the machine discovered, with the reason as its note.
pub(super) async fn apply(app: &App, id: HostId) -> Result<()> {
    let mut tx = app.store.write().await?;
    let Some((machine, seen)) = undecided(&mut tx, id).await? else { return Ok(()) };
    let Some((number, rule)) = first_match(app, &mut tx, &machine, &seen).await? else {
        return Ok(());
    };
    let matched = DiscoveryEvent::RuleMatched { subnet: seen.subnet.clone(), rule: number };
    timeline::record(app, &mut tx, Actor::Server, id, Event::Discovery(matched)).await?;
    match follow(app, &mut tx, &machine, &seen, rule).await {
        Ok(()) => {
            tx.commit().await?;
            app.announce_work();
            Ok(())
        }
        Err(error @ Error::Unavailable(_)) => Err(error),
        Err(refusal) => {
            drop(tx);
            let why = text::line(&refusal.to_string(), 500);
            leave_note(app, id, format!("rule {number} matched, but cannot adopt it: {why}")).await
        }
    }
}

/// Locks the inventory and the machine, if it has reported and has no note.
async fn undecided(tx: &mut Tx, id: HostId) -> Result<Option<(HostRow, Sighting)>> {
    tx.lock_inventory().await?;
    let Some(machine) = tx.lock_host(id).await? else { return Ok(None) };
    let seen = machine.discovered.clone().filter(|it| it.hardware.is_some() && it.note.is_none());
    Ok(seen.map(|seen| (machine, seen)))
}

async fn first_match(
    app: &App,
    tx: &mut Tx,
    machine: &HostRow,
    seen: &Sighting,
) -> Result<Option<(usize, Rule)>> {
    let (catalog, facts) = (tx.catalog().await?, facts::read(tx, machine.id).await?);
    let view = inventory::view(&catalog, machine.clone(), app.now());
    let holds = |rule: &Rule| {
        rule.condition.as_str().parse().is_ok_and(|query: Query| query.matches(&view, &facts))
    };
    let rules = catalog.discovery(&seen.subnet).into_iter().flat_map(|it| it.rules.clone());
    Ok((1..).zip(rules).find(|(_, rule)| holds(rule)))
}

async fn follow(
    app: &App,
    tx: &mut Tx,
    machine: &HostRow,
    seen: &Sighting,
    rule: Rule,
) -> Result<()> {
    let request = AdoptRequest {
        machines: vec![machine.declared.name.clone()],
        name: rule.name,
        group: rule.group,
        disk: None,
        install: false,
        erase: false,
        dry_run: false,
        target: None,
    };
    let Some(host) = adopt_in(app, tx, Actor::Server, &request).await?.hosts.pop() else {
        return Ok(());
    };
    for warning in &host.warnings {
        let warned = DiscoveryEvent::RuleWarned { warning: warning.clone() };
        timeline::record(app, tx, Actor::Server, machine.id, Event::Discovery(warned)).await?;
    }
    if !rule.install {
        return Ok(());
    }
    let obstacle = match seen.disks_in_use.first() {
        Some(disk) => disk.as_str(),
        None if machine.ever_installed => "it has been installed before",
        None => {
            let unless_in_use = ProvisionRequest::default();
            return provision::install(app, tx, Actor::Server, &host.name, &unless_in_use)
                .await
                .map(drop);
        }
    };
    let reason = format!("A rule installs only on blank machines, and {obstacle}");
    let stopped = Event::Discovery(DiscoveryEvent::RuleStopped { reason });
    timeline::record(app, tx, Actor::Server, machine.id, stopped).await
}

async fn leave_note(app: &App, id: HostId, note: String) -> Result<()> {
    let mut tx = app.store.write().await?;
    let Some((machine, seen)) = undecided(&mut tx, id).await? else { return Ok(()) };
    let stopped = DiscoveryEvent::RuleStopped { reason: format!("Not adopted: {note}") };
    timeline::record(app, &mut tx, Actor::Server, id, Event::Discovery(stopped)).await?;
    let noted = Sighting { note: Some(note), ..seen };
    tx.save_discovered(Some(id), &machine.declared, &noted, app.now()).await?;
    Ok(tx.commit().await?)
}
