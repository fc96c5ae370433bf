//! Works out all that an edit would do, or all that is wrong with it. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Display,
    net::IpAddr,
};

use lariat_model::{
    Digest, Mac, Name, Secret,
    api::{Action, Change},
    inventory::{Inventory, Kind, Params},
    plan::{Source, Terms},
    text,
};
use secrecy::ExposeSecret;

use super::{
    Edit, Expected, Precondition, addresses, checks, etag,
    matching::{self, Draft},
    problems::Problems,
    sources::{self, PARAM},
    world::{Known, World},
};
use crate::{
    Error, Result, roles,
    store::{Book, Catalog, Declared, HostId, Sources},
    vault::{Purpose, Vault},
};

pub(super) struct Plan {
    pub(super) catalog: Catalog,
    pub(super) book: Book,
    pub(super) catalog_changes: Vec<Change>,
    /// Only those that change.
    pub(super) hosts: Vec<HostWrite>,
    pub(super) addresses: addresses::Moves,
    pub(super) installed_macs: Vec<Mac>,
    pub(super) sources: Sources,
    /// It gets the hosts that are added, and the known ones in `claimed`.
    pub(super) source: Option<Source>,
    pub(super) claimed: Vec<HostId>,
    pub(super) prunable: Vec<Change>,
}

pub(super) struct HostWrite {
    /// None for a new host.
    pub(super) id: Option<HostId>,
    /// None for a deleted one.
    pub(super) declared: Option<Declared>,
    pub(super) change: Change,
}

pub(super) fn plan(
    world: &World,
    edit: Edit,
    vault: &Vault,
    has_blob: impl Fn(Digest) -> bool,
) -> Result<Plan> {
    let Edit { mut declare, delete, renames, only_if, terms: Terms { source, prune }, .. } = edit;
    // What GET gave for a discovered machine changes nothing when it is PUT.
    for Known { declared: found, .. } in &world.discovered {
        if declare.hosts.get(&found.name) == Some(&found.spec)
            && !world.catalog.groups.contains_key(&found.spec.group)
        {
            declare.hosts.remove(&found.name);
        }
    }
    // So does a built-in role, which would otherwise be frozen as it is in this release.
    (declare.roles).retain(|name, role| {
        world.book.roles.contains_key(name) || world.built_in.get(name) != Some(role)
    });
    only_if.map_or(Ok(()), |precondition| check_precondition(world, &precondition))?;
    if let Some((kind, name)) = &delete
        && current_etag(world, *kind, name).is_none()
    {
        return Err(Error::NotFound(format!("there is no {kind} named {name}")));
    }
    if let Some((Kind::Role, name)) = &delete
        && !world.book.roles.keys().any(|declared| declared.as_str() == name)
    {
        return Err(Error::Conflict(format!("role {name} is built in, and cannot be deleted")));
    }
    let deleted =
        |kind: Kind| delete.as_ref().filter(|(of, _)| *of == kind).map(|(_, name)| name.as_str());
    let (mut sources, dropped) = sources::claim(&world.sources, source.as_ref(), &declare);
    let going = |kind: Kind| -> Vec<&str> {
        let pruned = dropped.iter().filter(|it| prune && it.0 == kind.as_str());
        pruned.map(|(_, name)| name.as_str()).chain(deleted(kind)).collect()
    };
    let mut prunable: Vec<_> =
        dropped.iter().map(|(kind, name)| change(Action::Deleted, kind, name)).collect();
    let pruned_params = dropped.iter().filter(|it| prune && it.0 == PARAM);
    declare.params.extend(pruned_params.map(|(_, key)| (key.clone(), serde_json::Value::Null)));

    let mut problems = Problems::default();
    checks::each_alone(&declare, has_blob, &mut problems);

    let Inventory {
        domain, subnets, images, artifacts, groups, hosts, roles, secrets, params, ..
    } = declare;
    let (mut catalog, mut changes) = (world.catalog.clone(), Vec::new());
    if let Some(domain) = domain.filter(|domain| Some(domain) != catalog.domain.as_ref()) {
        changes.push(change(Action::Changed, "domain", &domain));
        catalog.domain = Some(domain);
    }
    merge_params(&mut catalog.params, params, &mut changes);
    merge(Kind::Subnet, &mut catalog.subnets, subnets, &going(Kind::Subnet), &mut changes);
    merge(Kind::Image, &mut catalog.images, images, &going(Kind::Image), &mut changes);
    merge(Kind::Artifact, &mut catalog.artifacts, artifacts, &going(Kind::Artifact), &mut changes);
    let (mut book, mut sealed) = (world.book.clone(), BTreeMap::new());
    for (name, declared) in secrets {
        match roles::seal_secret(vault, declared, book.secrets.get(&name), world.now) {
            Ok(secret) => _ = sealed.insert(name, secret),
            Err(why) => problems.invalid(Kind::Secret, name, why),
        }
    }
    merge(Kind::Secret, &mut book.secrets, sealed, &going(Kind::Secret), &mut changes);
    merge(Kind::Role, &mut book.roles, roles, &going(Kind::Role), &mut changes);
    merge(Kind::Group, &mut catalog.groups, groups, &going(Kind::Group), &mut changes);

    sources::keep_existing(&mut sources, &catalog, &book);

    let is_dropped = |host: &Known| source.is_some() && host.source == source;
    let goes = |host: &Known| {
        prune && is_dropped(host) || Some(host.declared.name.as_str()) == deleted(Kind::Host)
    };
    let (mut drafts, gone) = matching::drafts(&world.hosts, hosts, renames, goes, &mut problems);
    let mut claimed = Vec::new();
    for (old, is_declared) in
        drafts.iter().filter_map(|draft| Some((draft.old?, draft.is_declared)))
    {
        match is_declared {
            true => claimed.extend(
                sources::changes_hands(old.source.as_ref(), source.as_ref()).then_some(old.id),
            ),
            false => prunable.extend(
                is_dropped(old).then(|| change(Action::Deleted, Kind::Host, &old.declared.name)),
            ),
        }
    }
    prunable.retain(|_| !prune);
    checks::together(&world.catalog, &catalog, &drafts, &mut problems);
    checks::roles::together(world, &catalog, &book, &drafts, &mut problems);
    if problems.concern_any(Kind::Subnet) {
        problems.stop_if_any()?;
    }
    for Declared { name, spec, .. } in drafts.iter().map(|draft| &draft.new) {
        if problems.concern(Kind::Host, name) || problems.concern(Kind::Group, &spec.group) {
            problems.spare(Kind::Host, name);
        }
    }

    let addresses = addresses::assign(world, &catalog, &mut drafts, &gone, &mut problems);
    checks::machines(&world.catalog, &catalog, &drafts, &gone, &mut problems);
    problems.stop_if_any()?;

    let mut installed_macs = Vec::new();
    let mut hosts: Vec<HostWrite> = Vec::new();
    for mut draft in drafts {
        seal_password(&mut draft, vault);
        if draft.old.is_some_and(|old| old.declared == draft.new) {
            continue;
        }
        // A NIC that is added to an installed machine must not make it look blank later.
        if draft.new.spec.installed || draft.old.is_some_and(|old| old.ever_installed) {
            installed_macs.extend(&draft.new.spec.macs);
        }
        hosts.push(HostWrite {
            id: draft.old.map(|old| old.id),
            change: describe(&draft),
            declared: Some(draft.new),
        });
    }
    let displaced = absorb(&world.discovered, &mut hosts, deleted(Kind::Host));
    hosts.extend(gone.into_iter().chain(displaced).map(|old| HostWrite {
        id: Some(old.id),
        declared: None,
        change: change(Action::Deleted, Kind::Host, &old.declared.name),
    }));
    Ok(Plan {
        catalog,
        book,
        catalog_changes: changes,
        hosts,
        addresses,
        installed_macs,
        sources,
        source,
        claimed,
        prunable,
    })
}

/// A new host with the MAC that a discovered machine booted from is that machine; of its other MACs
/// there is only its own word. Gives the discovered machines that must go:
/// the one that is deleted, and those whose name or MAC some other host takes.
fn absorb<'a>(
    discovered: &'a [Known],
    writes: &mut [HostWrite],
    deleted: Option<&str>,
) -> Vec<&'a Known> {
    let (mut by_mac, mut names) = (HashMap::new(), BTreeSet::from_iter(deleted.map(String::from)));
    for (place, write) in writes.iter().enumerate() {
        if let Some(host) = &write.declared {
            by_mac.extend(host.spec.macs.iter().map(|&mac| (mac, place)));
            names.insert(host.name.to_string());
        }
    }
    let is_displaced = |found: &&Known| {
        let takers = || found.declared.spec.macs.iter().filter_map(|mac| by_mac.get(mac).copied());
        let booted = found.declared.spec.macs.first().and_then(|mac| by_mac.get(mac).copied());
        match booted.filter(|&place| writes[place].id.is_none()) {
            Some(place) => {
                writes[place].id = Some(found.id);
                false
            }
            None => takers().next().is_some() || names.contains(found.declared.name.as_str()),
        }
    };
    discovered.iter().filter(is_displaced).collect()
}

fn current_etag(world: &World, kind: Kind, name: &str) -> Option<String> {
    let catalog = &world.catalog;
    match kind {
        Kind::Subnet => catalog.subnets.get(&name.parse().ok()?).map(etag),
        Kind::Image => catalog.images.get(&name.parse().ok()?).map(etag),
        Kind::Artifact => catalog.artifacts.get(&name.parse().ok()?).map(etag),
        Kind::Role => {
            let name = name.parse().ok()?;
            world.book.roles.get(&name).or(world.built_in.get(&name)).map(etag)
        }
        Kind::Secret => world.book.secrets.get(&name.parse().ok()?).map(|it| etag(&it.declared)),
        Kind::Group => catalog.groups.get(&name.parse().ok()?).map(etag),
        Kind::Host => {
            let host = world
                .hosts
                .iter()
                .chain(&world.discovered)
                .find(|host| host.declared.name.as_str() == name)?;
            Some(etag(&host.declared.spec))
        }
    }
}

fn check_precondition(
    world: &World,
    Precondition { kind, name, expected }: &Precondition,
) -> Result<()> {
    let why = match (expected, current_etag(world, *kind, name)) {
        (Expected::Absent, None) | (Expected::Present, Some(_)) => return Ok(()),
        (Expected::Unchanged(known), Some(current)) if known.contains(&current) => return Ok(()),
        (Expected::Absent, Some(_)) => "already exists: choose another name",
        (Expected::Unchanged(_), Some(_)) => "has changed since you read it: read it again",
        (_, None) => "does not exist",
    };
    Err(Error::Stale(format!("{kind} {name} {why}")))
}

fn merge<T: PartialEq>(
    kind: Kind,
    all: &mut BTreeMap<Name, T>,
    declared: BTreeMap<Name, T>,
    deleted: &[&str],
    changes: &mut Vec<Change>,
) {
    for (name, spec) in declared {
        match all.get(&name) {
            Some(old) if *old == spec => {}
            Some(_) => changes.push(change(Action::Changed, kind, &name)),
            None => changes.push(change(Action::Added, kind, &name)),
        }
        all.insert(name, spec);
    }
    for &deleted in deleted {
        all.retain(|name, _| name.as_str() != deleted);
        changes.push(change(Action::Deleted, kind, deleted));
    }
}

fn merge_params(all: &mut Params, declared: Params, changes: &mut Vec<Change>) {
    for (key, value) in declared {
        let action = match all.remove(&key) {
            None if value.is_null() => None,
            None => Some(Action::Added),
            Some(_) if value.is_null() => Some(Action::Deleted),
            Some(old) => (old != value).then_some(Action::Changed),
        };
        changes.extend(action.map(|action| change(action, PARAM, text::line(&key, 80))));
        all.extend((!value.is_null()).then_some((key, value)));
    }
}

/// Takes the password out of the host's keys. One that is left out or masked stays as it is.
fn seal_password(draft: &mut Draft<'_>, vault: &Vault) {
    let Some(bmc) = &mut draft.new.spec.bmc else { return draft.new.bmc_password = None };
    let sealed = &mut draft.new.bmc_password;
    if let Some(Secret::Plain(password)) = bmc.password.take() {
        let old = sealed.as_ref().and_then(|sealed| vault.open(Purpose::BmcPassword, sealed));
        if old.is_none_or(|old| old.expose_secret() != password.expose_secret()) {
            *sealed = Some(vault.seal(Purpose::BmcPassword, &password));
        }
    }
    bmc.password = sealed.as_ref().map(|_| Secret::Masked);
}

fn describe(Draft { old, new, .. }: &Draft<'_>) -> Change {
    let old = old.map(|old| &old.declared);
    let was = old.filter(|old| old.name != new.name).map(|old| old.name.to_string());
    let action = match (old, &was) {
        (None, _) => Action::Added,
        (Some(_), Some(_)) => Action::Renamed,
        (Some(_), None) => Action::Changed,
    };
    let had = |address: &IpAddr| {
        old.is_some_and(|old| old.addresses.values().any(|held| held == address))
    };
    let addresses = new.addresses.values().copied().filter(|address| !had(address)).collect();
    Change { was, addresses, ..change(action, Kind::Host, &new.name) }
}

fn change(action: Action, kind: impl Display, name: impl Display) -> Change {
    Change {
        action,
        kind: kind.to_string(),
        name: name.to_string(),
        was: None,
        addresses: Vec::new(),
    }
}
