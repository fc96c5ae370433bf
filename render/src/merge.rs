//! Ignition's rules for merging configs: <https://coreos.github.io/ignition/operator-notes/>.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::json::{Json, PLACE};

/// A path is in only one of these lists, and a kernel argument in only one of the others.
const EXCLUSIVE: [&[&str]; 2] =
    [&["files", "directories", "links"], &["shouldExist", "shouldNotExist"]];

/// What makes an item of this list the same as another. None where items are only ever added.
pub(crate) fn identity(list: &str, item: &Value) -> Option<String> {
    let key = match list {
        "options" | "mountOptions" | "openOptions" | "append" => return None,
        _ if item.is_string() => return item.as_str().map(String::from),
        "files" | "directories" | "links" => "path",
        "disks" | "filesystems" => "device",
        "merge" | "certificateAuthorities" => "source",
        "tang" => "url",
        "partitions" => match item.number("number") {
            Some(number @ 1..) => return Some(format!("number {number}")),
            _ => "label",
        },
        _ => "name",
    };
    Some(item.text(key).into())
}

/// Ignition refuses a list that repeats itself.
pub(crate) fn drop_repeats(list: &str, items: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    items.retain(|item| identity(list, item).is_none_or(|identity| seen.insert(identity)));
}

/// Where the child overrode its parent.
pub(crate) struct Override {
    pub(crate) key: String,
    pub(crate) parent: String,
    pub(crate) child: String,
}

/// What the child says stands.
pub(crate) fn merge(parent: &mut Value, child: &Value, overrides: &mut Vec<Override>) {
    let Value::Object(members) = child else { return };
    if !parent.is_object() {
        return parent.clone_from(child);
    }
    let place = parent.text(PLACE).to_owned();
    let clash = |key: &str| Override {
        key: key.into(),
        parent: place.clone(),
        child: child.text(PLACE).into(),
    };
    for (key, value) in members.iter().filter(|(key, _)| *key != PLACE) {
        match value {
            Value::Array(items) => {
                if evict(parent, key, items) {
                    overrides.push(clash(key));
                }
                merge_list(crate::json::list_mut(parent, key), key, items, overrides);
            }
            // A hash or a compression is of its own source.
            Value::Object(_) if value.given("source").is_some() => {
                if parent[key].given("source").is_some_and(|it| it != value.text("source")) {
                    overrides.push(clash(key));
                }
                parent[key] = value.clone();
            }
            Value::Object(_) => merge(&mut parent[key], value, overrides),
            _ => {
                if !parent[key].is_null() && parent[key] != *value {
                    overrides.push(clash(key));
                }
                parent[key] = value.clone();
            }
        }
    }
}

/// Takes these items out of the lists that exclude `list`, and gives whether there were any.
fn evict(parent: &mut Value, list: &str, items: &[Value]) -> bool {
    let Some(rivals) = EXCLUSIVE.iter().find(|lists| lists.contains(&list)) else { return false };
    let (taken, mut any) =
        (HashSet::<_>::from_iter(items.iter().map(|it| identity(list, it))), false);
    for rival in rivals.iter().filter(|rival| **rival != list) {
        if let Some(Value::Array(others)) = parent.get_mut(rival) {
            let before = others.len();
            others.retain(|other| !taken.contains(&identity(rival, other)));
            any |= others.len() < before;
        }
    }
    any
}

fn merge_list(all: &mut Vec<Value>, list: &str, items: &[Value], overrides: &mut Vec<Override>) {
    let known = all.iter().enumerate().filter_map(|(at, item)| Some((identity(list, item)?, at)));
    let known: HashMap<String, usize> = known.collect();
    for item in items {
        match identity(list, item).and_then(|identity| known.get(&identity)) {
            Some(&at) => merge(&mut all[at], item, overrides),
            None => all.push(item.clone()),
        }
    }
}
