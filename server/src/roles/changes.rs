//! How hosts' configs differ from one revision to another, with no secret in sight.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use lariat_model::{
    Digest, HostName,
    hash::sha256,
    plan::ConfigChange,
    report::LARGEST_DIFF,
    revision::{Form, Node, Part, Setting, Source},
    text,
};
use serde_json::{Value, json};

use crate::{
    App, Error, Result,
    store::{StoredRevision, Tx},
};

/// For all of one plan's diffs of configs.
const LARGEST_TEXT: usize = 1 << 20;

/// Read in a transaction, and compared once that has let other writers go on.
pub(crate) struct Revisions {
    moves: Vec<(HostName, [Option<Digest>; 2])>,
    revisions: HashMap<Digest, StoredRevision>,
    sealed: HashMap<Digest, Option<String>>,
}

/// One file, unit or other thing of a revision.
#[derive(Default, PartialEq)]
struct Entry {
    /// A line each.
    keys: String,
    text: String,
    /// Of what may hold a secret.
    hidden: Option<Digest>,
}

impl Revisions {
    pub(crate) async fn read(
        tx: &mut Tx,
        mut moves: Vec<(HostName, [Option<Digest>; 2])>,
    ) -> Result<Self> {
        moves.sort_by_cached_key(|(name, _)| name.natural_order());
        let (mut revisions, mut sealed) = (HashMap::new(), HashMap::new());
        for id in moves.iter().flat_map(|(_, ids)| *ids).flatten().collect::<BTreeSet<_>>() {
            revisions.extend(tx.revision(id).await?.map(|revision| (id, revision)));
        }
        for id in revisions.values().flat_map(|it| it.parts.clone()).collect::<BTreeSet<_>>() {
            sealed.insert(id, tx.sealed_part(id).await?);
        }
        Ok(Self { moves, revisions, sealed })
    }

    pub(crate) async fn changes(self, app: &App) -> Result<Vec<ConfigChange>> {
        let app = app.clone();
        let compared = tokio::task::spawn_blocking(move || self.compare_all(&app)).await;
        compared.map_err(|error| Error::Unavailable(format!("the plan broke off: {error}")))?
    }

    fn compare_all(&self, app: &App) -> Result<Vec<ConfigChange>> {
        let (mut changes, mut room) = (Vec::<ConfigChange>::new(), LARGEST_TEXT);
        let (mut by_ids, mut by_diff) = (HashMap::new(), HashMap::new());
        for (host, ids) in &self.moves {
            if !by_ids.contains_key(ids) {
                let diff = (room > 0).then(|| self.compare(app, *ids)).transpose()?;
                let place = *by_diff.entry(diff.clone()).or_insert_with(|| {
                    room = room.saturating_sub(diff.as_ref().map_or(0, String::len));
                    changes.push(ConfigChange { hosts: Vec::new(), diff });
                    changes.len() - 1
                });
                by_ids.insert(*ids, place);
            }
            changes[by_ids[ids]].hosts.push(host.clone());
        }
        Ok(changes)
    }

    fn compare(&self, app: &App, ids: [Option<Digest>; 2]) -> Result<String> {
        let [old, new] = ids.map(|id| self.revisions.get(&id?));
        if new.is_none() {
            return Ok("its roles cannot be rendered until it has sent its facts\n".into());
        }
        let (old, new) = (self.entries(app, old, new)?, self.entries(app, new, old)?);
        let mut told = String::new();
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let (sign, old, new) = match (old.get(name), new.get(name)) {
                (old, new) if old == new => continue,
                (Some(old), Some(new)) => ('~', old, new),
                (None, Some(new)) => ('+', &Entry::default(), new),
                _ => {
                    told += &format!("- {name}\n");
                    continue;
                }
            };
            let only = |sign: char, own: &Entry, other: &Entry| -> String {
                let lines =
                    own.keys.lines().filter(|line| !other.keys.lines().any(|it| it == *line));
                lines.map(|line| format!("{sign} {line}\n")).collect()
            };
            let mut lines =
                only('-', old, new) + &only('+', new, old) + &diff(&old.text, &new.text);
            if new.hidden.is_some() && old.hidden != new.hidden {
                lines += "(what may hold a secret is not shown)\n";
            }
            told += &format!("{sign} {name}\n");
            told.extend(lines.lines().map(|line| format!("    {line}\n")));
        }
        let told = if told.is_empty() {
            "only the order of its roles, or which of them holds what\n"
        } else {
            &told
        };
        Ok(text::block(told, 4 * LARGEST_DIFF))
    }

    /// Of the parts that `other` lacks.
    fn entries(
        &self,
        app: &App,
        own: Option<&StoredRevision>,
        other: Option<&StoredRevision>,
    ) -> Result<BTreeMap<String, Entry>> {
        let mut entries = BTreeMap::new();
        let Some(own) = own else { return Ok(entries) };
        entries.insert("drift".into(), Entry::of(json!(own.drift)));
        for id in own.parts.iter().filter(|id| other.is_none_or(|other| !other.parts.contains(id)))
        {
            entries.extend(entries_of(
                app.vault.open_part(self.sealed.get(id).and_then(Option::as_deref))?,
            ));
        }
        Ok(entries)
    }
}

fn entries_of(part: Part) -> Vec<(String, Entry)> {
    let Part {
        role,
        secret,
        nodes,
        units,
        users,
        groups,
        certificates,
        check,
        tasks,
        kernel_args,
        first_boot,
        ..
    } = part;
    // Only a file is known not to hold the secret that its role uses.
    let guarded = |keys: Value, password: Option<String>| match secret {
        true => Entry::hiding(json!([keys, password])),
        false => Entry { hidden: password.map(sha256), ..Entry::of(keys) },
    };
    let mut all: Vec<_> =
        nodes.iter().map(|it| (format!("{} {}", it.form.noun(), it.path), node(it))).collect();
    let mut add =
        |what: &str, name: &str, entry| all.push((format!("{what} {name} (role {role})"), entry));
    units.iter().for_each(|unit| add("unit", &unit.name, Entry::of(json!(unit))));
    for mut it in certificates {
        it.trusted = it.trusted.map(|pem| sha256(pem).to_string());
        add("certificate", it.name.as_str(), Entry::of(json!(it)));
    }
    tasks.iter().for_each(|it| add("task", it.name.as_str(), guarded(json!(it), None)));
    kernel_args
        .iter()
        .for_each(|(arg, is_on)| add("kernel argument", arg, Entry::of(json!({"present": is_on}))));
    check.iter().for_each(|check| add("health", "check", guarded(json!(check), None)));
    for it in first_boot {
        add("at the next install,", &it.what, guarded(json!({"settings": it.digest}), None));
    }
    for mut user in users {
        let password = user.settings.remove(&Setting::Password);
        add("user", &user.name, guarded(json!(user), password));
    }
    for mut group in groups {
        let password = group.password_hash.take();
        add("group", &group.name, guarded(json!(group), password));
    }
    all
}

fn node(node: &Node) -> Entry {
    let mode = node.mode.map(|mode| format!("{mode:04o}"));
    let mut entry = Entry::of(json!({"mode": mode, "user": node.user, "group": node.group}));
    match &node.form {
        _ if node.secret => return Entry::hiding(json!(node)),
        Form::Directory => {}
        Form::Link(target) | Form::HardLink(target) => {
            entry.keys += &Entry::of(json!({"target": target})).keys
        }
        Form::File(sources) | Form::Appended(sources) => {
            for source in sources {
                match source {
                    Source::Inline(bytes) => match std::str::from_utf8(&bytes.0) {
                        Ok(text) if !text.contains('\0') => entry.text += text,
                        _ => {
                            entry.keys +=
                                &format!("{} bytes, {}\n", bytes.0.len(), sha256(&bytes.0))
                        }
                    },
                    Source::Remote(remote) => {
                        entry.keys +=
                            &Entry::of(json!({"source": remote.url, "hash": remote.hash})).keys;
                        if !remote.headers.is_empty() || remote.proxy.is_some() {
                            entry.hidden = Entry::hiding(json!(node)).hidden;
                        }
                    }
                }
            }
        }
    }
    entry
}

impl Entry {
    /// With the keys that say something.
    fn of(keys: Value) -> Self {
        let all =
            keys.as_object().into_iter().flatten().map(|(key, value)| (key, value.to_string()));
        let told = all.filter(|(key, value)| {
            *key != "name" && !["null", "[]", "{}"].contains(&value.as_str())
        });
        Self {
            keys: told.map(|(key, value)| format!("{key}: {value}\n")).collect(),
            ..Self::default()
        }
    }

    fn hiding(all: Value) -> Self {
        Self { hidden: Some(sha256(all.to_string())), ..Self::default() }
    }
}

/// Unified, without a header.
pub(crate) fn diff(old: &str, new: &str) -> String {
    let lines =
        similar::TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    text::block(&lines.unified_diff().context_radius(2).to_string(), LARGEST_DIFF)
}
