//! The inventory: subnets, images, artifacts, roles, groups and hosts. Every change is planned as
//! a whole by a pure function, and then written in one transaction, so it is all or nothing.
//!
//! Nothing here reaches a BMC or opens a build: editing never erases or powers off a machine.

mod addresses;
pub(crate) mod census;
mod checks;
mod export;
mod matching;
mod permission;
mod plan;
mod preview;
mod problems;
mod proposals;
mod search;
mod sources;
mod views;
mod world;

use std::net::IpAddr;

use lariat_model::{
    HostName, Name,
    access::Level,
    api::{Action, Applied, Change},
    discovery::DiscoveryEvent,
    event::Event,
    inventory::{Host, Inventory, Kind},
    plan::Terms,
};
use plan::Plan;
pub use proposals::{Proposal, proposals};
pub(crate) use search::pick;
pub use search::{HostPage, Order, host_page, hosts, hosts_after};
pub use sources::sources;
pub(crate) use views::{SubnetUse, host_as_foreman_knows_it, subnet_use, view};
pub use views::{domain, etag, groups, host, images, params, subnets};
use world::World;
pub(crate) use {export::export, preview::preview};

use crate::{
    App, Error, Result,
    access::Operator,
    roles, servers,
    store::{Record, Tx},
    timeline::{self, Actor},
};

#[derive(Debug, Default)]
pub struct Edit {
    /// Added, or put in place of what has the same name. What it does not mention stays.
    pub declare: Inventory,
    pub delete: Option<(Kind, String)>,
    pub renames: Renames,
    /// Checked in the same transaction.
    pub only_if: Option<Precondition>,
    /// Where `declare` came from, and whether to delete what that no longer declares.
    pub terms: Terms,
    /// It will not be committed, so the files that it names need not have been uploaded.
    pub is_trial: bool,
}

impl Edit {
    /// As a file means it.
    pub(crate) fn applying(declare: Inventory, terms: Terms) -> Self {
        Self { declare, terms, renames: Renames::ByMacs, ..Self::default() }
    }
}

/// When a declared host with a known host's MACs is that host under a new name, and not a clash.
#[derive(Debug, Clone, Copy, Default)]
pub enum Renames {
    #[default]
    Never,
    /// Whenever the MACs are the same: a file describes the whole machine.
    ByMacs,
    /// Only the host with this id, and only if the MACs are the same.
    IfSameMacs(i64),
    /// The one host that is declared is the host with this id.
    Of(i64),
}

/// What the caller believes of one thing.
#[derive(Debug)]
pub struct Precondition {
    pub kind: Kind,
    pub name: String,
    pub expected: Expected,
}

#[derive(Debug)]
pub enum Expected {
    Absent,
    Present,
    /// It has one of these [`etag`]s.
    Unchanged(Vec<String>),
}

pub async fn edit(app: &App, operator: &Operator, edit: Edit) -> Result<Applied> {
    operator.needs(Level::Operator)?;
    let mut tx = app.store.write().await?;
    // What it declares becomes its source's, even where nothing else changes.
    let has_source = edit.terms.source.is_some();
    let applied = edit_in(app, &mut tx, Actor::Operator(operator), edit).await?;
    if !applied.changes.is_empty() || has_source {
        tx.commit().await?;
        app.announce_work();
    }
    Ok(applied)
}

/// Gives these hosts another group, and changes nothing else of them.
pub async fn regroup(
    app: &App,
    operator: &Operator,
    names: &[HostName],
    group: &Name,
    dry_run: bool,
) -> Result<Applied> {
    operator.needs_group(Level::Operator, group)?;
    let (mut tx, mut edit) = (app.store.write().await?, Edit::default());
    tx.lock_inventory().await?;
    for name in names {
        let host = operator.host(Level::Operator, &mut tx, name).await?;
        if host.discovered.is_some() {
            return Err(Error::Conflict(format!("{name} is not adopted yet")));
        }
        edit.declare
            .hosts
            .insert(name.clone(), Host { group: group.clone(), ..host.declared.spec });
    }
    let applied = edit_in(app, &mut tx, Actor::Operator(operator), edit).await?;
    if !dry_run {
        tx.commit().await?;
        app.announce_work();
    }
    Ok(applied)
}

/// As [`edit`], in the caller's transaction. After committing, it calls `app.directory.doubt()`.
pub(crate) async fn edit_in(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    edit: Edit,
) -> Result<Applied> {
    tx.lock_inventory().await?;
    let world = World::read(app, tx).await?;
    edit_world(app, tx, actor, &world, edit).await
}

async fn edit_world(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    world: &World,
    edit: Edit,
) -> Result<Applied> {
    let (is_trial, with_passwords) = (edit.is_trial, permission::with_passwords(&edit));
    if let Actor::Operator(operator) = actor {
        permission::to_try(operator, world, &edit)?;
    }
    let stock = servers::Stock::read(app, tx).await?;
    let mut plan = plan::plan(world, edit, &app.vault, |digest| is_trial || stock.has(digest))?;
    if let Actor::Operator(operator) = actor {
        permission::to_do(operator, world, &plan, &with_passwords)?;
        // A source's other things may be any group's.
        plan.prunable.retain(|_| operator.access().groups.is_none());
    }
    let mut applied = write(app, tx, actor, world, plan).await?;
    if !applied.changes.is_empty() {
        applied.rollouts = (roles::retarget(app, tx, actor).await)
            .map_err(|error| blame_artifacts(error, &applied.changes))?;
        tx.mark_directory_changed().await?;
    }
    Ok(applied)
}

/// Only rendering tells which artifacts a role uses, and it names the template's words for them.
fn blame_artifacts(error: Error, changes: &[Change]) -> Error {
    let is_deletion =
        |it: &&Change| it.action == Action::Deleted && it.kind == Kind::Artifact.as_str();
    let deleted: Vec<_> = changes.iter().filter(is_deletion).map(|it| &it.name).collect();
    let Error::Invalid(lines) = &error else { return error };
    match deleted.as_slice() {
        [] => error,
        [name] if changes.len() == 1 => Error::Conflict(format!(
            "artifact {name}: a host's roles still use it, so change them first\n{lines}"
        )),
        names => Error::Invalid(format!(
            "{lines}\nthese artifacts would be deleted, and a role may still use one: {}",
            lariat_model::text::line(&lariat_model::text::list(names), 500)
        )),
    }
}

/// Carries out the plan, and makes no choice of its own.
async fn write(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    world: &World,
    plan: Plan,
) -> Result<Applied> {
    let (now, mut keys) = (app.now(), preview::changed_keys(world, &plan));
    tx.replace_catalog(&world.catalog, &plan.catalog).await?;
    tx.replace_book(&world.book, &plan.book).await?;

    let mut known: Vec<_> = plan.hosts.iter().filter_map(|write| write.id).collect();
    known.sort_unstable();
    for id in known {
        tx.vacate_host(id).await?;
    }
    for &address in &plan.addresses.reclaimed {
        tx.unreserve_address(address).await?;
    }
    for (&address, former) in &plan.addresses.reserved {
        tx.reserve_address(address, former).await?;
    }
    for &address in &plan.addresses.freed {
        tx.mark_freed(address, now).await?;
    }
    tx.remember_installed(&plan.installed_macs).await?;
    if plan.sources != world.sources {
        tx.set_sources(&plan.sources).await?;
    }
    let mut claimed = plan.claimed;

    let mut changes: Vec<_> =
        plan.catalog_changes.into_iter().map(|change| (None, change)).collect();
    for write in plan.hosts {
        let id = match (&write.declared, write.id) {
            (Some(declared), id) => tx.save_host(id, declared, now).await?,
            (None, Some(id)) => tx.delete_host(id).await.map(|()| id)?,
            (None, None) => continue,
        };
        let was = world.discovered.iter().find(|found| found.id == id && write.declared.is_some());
        if let Some(found) = was {
            let adopted = DiscoveryEvent::Adopted { was: found.declared.name.clone() };
            timeline::record(app, tx, actor, id, Event::Discovery(adopted)).await?;
        }
        claimed.extend((write.change.action == Action::Added).then_some(id));
        changes.push((Some(id), write.change));
    }
    if let Some(source) = &plan.source {
        for id in claimed {
            tx.set_host_source(id, source).await?;
        }
    }
    for (host, change) in &changes {
        let keys = keys.remove(&(change.kind.clone(), change.name.clone())).unwrap_or_default();
        timeline::record(
            app,
            tx,
            actor,
            *host,
            Event::InventoryChanged { change: change.clone(), keys },
        )
        .await?;
    }
    let changes = changes.into_iter().map(|(_, change)| change).collect();
    Ok(Applied { changes, prunable: plan.prunable, rollouts: Vec::new() })
}

/// Frees an address that was reserved for a machine which the operator knows to be gone.
pub async fn release_address(app: &App, operator: &Operator, address: IpAddr) -> Result<()> {
    operator.needs_site(Level::Operator)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    if !tx.unreserve_address(address).await? {
        return Err(Error::NotFound(format!(
            "{address} is not reserved: `lariat subnet list` shows what is"
        )));
    }
    tx.mark_freed(address, app.now()).await?;
    timeline::record(
        app,
        &mut tx,
        Actor::Operator(operator),
        None,
        Event::AddressReleased { address },
    )
    .await?;
    tx.mark_directory_changed().await?;
    Ok(tx.commit().await?)
}

/// Forgets the serial number, UUID, disk and architecture of the last install, after a board or disk swap.
pub(crate) async fn forget_hardware(app: &App, operator: &Operator, name: &HostName) -> Result<()> {
    let mut tx = app.store.write().await?;
    let host = operator.lock_host(&mut tx, name).await?;
    if let Some(build) = host.busy_with() {
        let (state, noun) = (host.state(), build.progress.grant.noun());
        return Err(Error::Conflict(format!("{name} is {state}: cancel the {noun} first")));
    }
    tx.set_record(host.id, &Record::default()).await?;
    tx.forget_architecture(host.id).await?;
    timeline::record(app, &mut tx, Actor::Operator(operator), host.id, Event::IdentityForgotten)
        .await?;
    Ok(tx.commit().await?)
}
