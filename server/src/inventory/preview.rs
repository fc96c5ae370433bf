//! `lariat plan`. It makes the edit, compares the inventory with what it was, and rolls back, so a
//! plan cannot differ from the apply that would follow it.

use std::collections::{BTreeSet, HashMap, HashSet};

use lariat_model::{
    Digest, HostName, Secret,
    access::Level,
    api::{Action, Change},
    inventory::Kind,
    plan::{Difference, Field, Preview},
    text,
};
use serde_json::{Value, json};

use super::{Edit, edit_world, plan::Plan, sources::PARAM, world::World};
use crate::{
    App, Result,
    access::Operator,
    roles,
    store::{Book, Catalog, Declared, Tx},
    timeline::Actor,
};

pub(crate) async fn preview(app: &App, operator: &Operator, edit: Edit) -> Result<Preview> {
    operator.needs_site(Level::Operator)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let before = World::read(app, &mut tx).await?;
    let edit = Edit { is_trial: true, ..edit };
    let applied = edit_world(app, &mut tx, Actor::Operator(operator), &before, edit).await?;
    if applied.changes.is_empty() {
        return Ok(Preview { prunable: applied.prunable, ..Preview::default() });
    }
    let (after, moves) = outcome(app, &mut tx, &before, &applied.changes).await?;
    let mut staged = 0;
    for &id in &applied.rollouts {
        staged += tx.seats(id).await?.len();
    }
    let revisions = roles::Revisions::read(&mut tx, moves).await?;
    drop(tx);

    let (before, after) = (Side::of(&before), Side::of(&after));
    let changes = applied.changes.into_iter().map(|change| difference(&before, &after, change));
    Ok(Preview {
        changes: changes.collect(),
        prunable: applied.prunable,
        configs: revisions.changes(app).await?,
        staged,
    })
}

/// A host whose roles come to something else than before, with what they did and do.
type Move = (HostName, [Option<Digest>; 2]);

/// The inventory after the edit, with only the hosts that it has changed.
async fn outcome(
    app: &App,
    tx: &mut Tx,
    before: &World,
    changes: &[Change],
) -> Result<(World, Vec<Move>)> {
    let known: HashMap<_, _> = before.hosts.iter().map(|host| (host.id, host.wanted)).collect();
    let changed: HashSet<_> = changes.iter().map(|change| change.name.as_str()).collect();
    let mut moves = Vec::new();
    let after = World::read_with(app, tx, |host| {
        let old = known.get(&host.id).filter(|old| **old != host.wanted);
        moves.extend(old.map(|&old| (host.declared.name.clone(), [old, host.wanted])));
        changed.contains(host.declared.name.as_str())
    });
    Ok((after.await?, moves))
}

struct Side<'a> {
    catalog: &'a Catalog,
    book: &'a Book,
    hosts: HashMap<&'a str, &'a Declared>,
}

impl<'a> Side<'a> {
    fn of(world: &'a World) -> Self {
        Self {
            catalog: &world.catalog,
            book: &world.book,
            hosts: world
                .hosts
                .iter()
                .map(|host| (host.declared.name.as_str(), &host.declared))
                .collect(),
        }
    }

    /// A thing's keys, and the sealed form of its secret.
    fn thing(&self, kind: &str, name: &str) -> Option<(Value, Option<&'a String>)> {
        let Self { catalog, book, .. } = *self;
        let keys = match kind.parse() {
            Ok(Kind::Subnet) => json!(catalog.subnets.get(&name.parse().ok()?)?),
            Ok(Kind::Image) => json!(catalog.images.get(&name.parse().ok()?)?),
            Ok(Kind::Artifact) => json!(catalog.artifacts.get(&name.parse().ok()?)?),
            Ok(Kind::Group) => json!(catalog.groups.get(&name.parse().ok()?)?),
            Ok(Kind::Role) => json!(book.roles.get(&name.parse().ok()?)?),
            Ok(Kind::Secret) => {
                let secret = book.secrets.get(&name.parse().ok()?)?;
                return Some((json!(secret.declared), Some(&secret.sealed)));
            }
            Ok(Kind::Host) => {
                let host = *self.hosts.get(name)?;
                let mut keys = json!(host.spec);
                keys["addresses"] = json!(host.addresses);
                return Some((keys, host.bmc_password.as_ref()));
            }
            Err(_) if kind == PARAM => {
                catalog.params.iter().find(|(key, _)| text::line(key, 80) == name)?.1.clone()
            }
            Err(_) => json!(catalog.domain.as_ref()?),
        };
        Some((keys, None))
    }
}

/// For the audit log: by kind and name, the keys that differ of each thing that stays. No values,
/// which may be long.
pub(super) fn changed_keys(world: &World, plan: &Plan) -> HashMap<(String, String), Vec<String>> {
    let (before, mut all) = (Side::of(world), HashMap::new());
    let after = Side {
        catalog: &plan.catalog,
        book: &plan.book,
        hosts: plan
            .hosts
            .iter()
            .filter_map(|it| it.declared.as_ref())
            .map(|it| (it.name.as_str(), it))
            .collect(),
    };
    for change in plan.catalog_changes.iter().chain(plan.hosts.iter().map(|write| &write.change)) {
        if matches!(change.action, Action::Changed | Action::Renamed) {
            let fields = difference(&before, &after, change.clone()).fields.into_iter();
            let keys =
                fields.map(|field| text::line(&field.path, 80)).filter(|key| !key.is_empty());
            all.insert((change.kind.clone(), change.name.clone()), keys.take(20).collect());
        }
    }
    all
}

fn difference(before: &Side<'_>, after: &Side<'_>, change: Change) -> Difference {
    // One host may take the name that another gives up.
    let old = before
        .thing(&change.kind, change.was.as_ref().unwrap_or(&change.name))
        .filter(|_| change.action != Action::Added);
    let new = after.thing(&change.kind, &change.name).filter(|_| change.action != Action::Deleted);
    let mut fields = Vec::new();
    compare("", old.as_ref().map(|it| &it.0), new.as_ref().map(|it| &it.0), &mut fields);
    if let (Some((_, Some(old))), Some((_, Some(new)))) = (old, new)
        && old != new
    {
        let path = if change.kind == Kind::Host.as_str() { "bmc.password" } else { "value" };
        let mask = || Some(Secret::MASK.into());
        fields.retain(|field| field.path != path);
        fields.push(Field { path: path.into(), old: mask(), new: mask(), diff: None });
    }
    Difference { change, fields }
}

fn compare(path: &str, old: Option<&Value>, new: Option<&Value>, fields: &mut Vec<Field>) {
    if old == new {
        return;
    }
    let sides = || old.into_iter().chain(new);
    let keys: BTreeSet<_> = sides().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    // No host is without the map of its addresses, so an empty one is nothing to show.
    if sides().all(Value::is_object) && (!keys.is_empty() || ["", "addresses"].contains(&path)) {
        for key in keys {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            compare(&path, old.and_then(|it| it.get(key)), new.and_then(|it| it.get(key)), fields);
        }
    } else if sides().all(Value::is_string)
        && sides().filter_map(Value::as_str).any(|it| it.contains('\n') || it.len() > 1_000)
    {
        let [old, new] = [old, new].map(|side| side.and_then(Value::as_str).unwrap_or_default());
        fields.push(Field {
            path: path.into(),
            old: None,
            new: None,
            diff: Some(roles::diff(old, new)),
        });
    } else {
        fields.push(Field { path: path.into(), old: old.cloned(), new: new.cloned(), diff: None });
    }
}
