//! Whose each thing is. The source that applied it last may prune it, and no other.

use lariat_model::{
    Name,
    access::Level,
    inventory::{Inventory, Kind},
    plan::{Owned, Source},
};

use crate::{
    App, Result,
    access::Operator,
    store::{Book, Catalog, Sources},
};

/// Stands where a [`Kind`] would, for one of the inventory's own `params`.
pub(super) const PARAM: &str = "param";

/// Of all but hosts, which show their own.
pub async fn sources(app: &App, operator: &Operator) -> Result<Vec<Owned>> {
    operator.needs_site(Level::Viewer)?;
    let mut all = Vec::new();
    for (kind, things) in app.store.read().await?.sources().await? {
        all.extend(things.into_iter().map(|(name, source)| Owned {
            kind: kind.clone(),
            name,
            source,
        }));
    }
    Ok(all)
}

/// What Git owns stays its own: to apply a file over it is drift, which Git must still see.
pub(super) fn changes_hands(owner: Option<&Source>, source: Option<&Source>) -> bool {
    source.is_some() && owner != source && !owner.is_some_and(Source::is_git)
}

/// Gives the owners after an apply, and the kind and name of each thing that the source has dropped.
pub(super) fn claim(
    owners: &Sources,
    source: Option<&Source>,
    declared: &Inventory,
) -> (Sources, Vec<(&'static str, String)>) {
    let (mut owners, mut dropped) = (owners.clone(), Vec::new());
    let Some(source) = source else { return (owners, dropped) };
    let Inventory { subnets, images, artifacts, roles, secrets, groups, params, .. } = declared;
    let kinds: [(_, Vec<&str>); 7] = [
        (PARAM, params.keys().map(String::as_str).collect()),
        (Kind::Subnet.as_str(), subnets.keys().map(Name::as_str).collect()),
        (Kind::Image.as_str(), images.keys().map(Name::as_str).collect()),
        (Kind::Artifact.as_str(), artifacts.keys().map(Name::as_str).collect()),
        (Kind::Secret.as_str(), secrets.keys().map(Name::as_str).collect()),
        (Kind::Role.as_str(), roles.keys().map(Name::as_str).collect()),
        (Kind::Group.as_str(), groups.keys().map(Name::as_str).collect()),
    ];
    for (kind, names) in kinds {
        let things = owners.entry(kind.into()).or_default();
        let own = things.iter().filter(|(_, owner)| *owner == source).map(|(name, _)| name);
        // The keys of a map are in order.
        dropped.extend(
            own.filter(|name| names.binary_search(&name.as_str()).is_err())
                .map(|name| (kind, name.clone())),
        );
        for name in names {
            if changes_hands(things.get(name), Some(source)) {
                things.insert(name.into(), source.clone());
            }
        }
    }
    (owners, dropped)
}

/// So that a name which is deleted, and later made by hand, is not pruned.
pub(super) fn keep_existing(owners: &mut Sources, catalog: &Catalog, book: &Book) {
    for (kind, things) in owners {
        things.retain(|key, _| match (kind.parse(), key.parse()) {
            (Ok(Kind::Subnet), Ok(name)) => catalog.subnets.contains_key(&name),
            (Ok(Kind::Image), Ok(name)) => catalog.images.contains_key(&name),
            (Ok(Kind::Artifact), Ok(name)) => catalog.artifacts.contains_key(&name),
            (Ok(Kind::Secret), Ok(name)) => book.secrets.contains_key(&name),
            (Ok(Kind::Role), Ok(name)) => book.roles.contains_key(&name),
            (Ok(Kind::Group), Ok(name)) => catalog.groups.contains_key(&name),
            _ => catalog.params.contains_key(key),
        });
    }
}
