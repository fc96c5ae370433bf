//! What templates see.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use lariat_model::{Secret, inventory::Params};
use minijinja::value::{Enumerator, Object, Serde};
use serde_json::Value;

/// The variables that hold secrets.
pub(crate) const SECRET: [&str; 2] = ["secrets", "shared_keys"];

/// A clone shares its values.
#[derive(Clone, Default)]
pub struct Variables {
    values: BTreeMap<&'static str, minijinja::Value>,
    /// Those that hold secrets, with the mask in place of each.
    masked: BTreeMap<&'static str, minijinja::Value>,
}

impl Variables {
    pub fn set(&mut self, name: &'static str, value: &Value) {
        if SECRET.contains(&name) {
            let mut masked = value.clone();
            for one in masked.as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
                *if one.is_object() { &mut one["private"] } else { one } = Secret::MASK.into();
            }
            self.masked.insert(name, Serde(masked).into());
        }
        let value = Serde(value).into();
        let value = match name {
            "facts" => minijinja::Value::from_object(Facts { all: value, missed: false.into() }),
            _ => value,
        };
        self.values.insert(name, value);
    }

    /// Whether a template has asked for a fact that the host has not sent, since the last call.
    pub fn take_missed_a_fact(&self) -> bool {
        let facts = self.values.get("facts").and_then(|it| it.downcast_object_ref::<Facts>());
        facts.is_some_and(|facts| facts.missed.swap(false, Ordering::Relaxed))
    }

    /// With these beneath its `params`.
    pub(crate) fn over(&self, defaults: &Params) -> Self {
        let mut all = self.clone();
        if let Some(params) = all.values.get_mut("params").filter(|_| !defaults.is_empty()) {
            let usual = defaults.iter().map(|(key, it)| (key.as_str().into(), Serde(it).into()));
            let keys = params.try_iter().into_iter().flatten();
            let given = keys.filter_map(|key| Some((key.clone(), params.get_item(&key).ok()?)));
            let merged: BTreeMap<minijinja::Value, minijinja::Value> =
                usual.chain(given.filter(|(_, value)| !value.is_none())).collect();
            *params = minijinja::Value::from_pairs(merged);
        }
        all
    }

    /// For what is certified. A machine says what its facts are, and must not choose that.
    pub(crate) fn declared(&self) -> minijinja::Value {
        self.context(&["facts", SECRET[0], SECRET[1]], false)
    }

    pub(crate) fn context(&self, leave_out: &[&str], masked: bool) -> minijinja::Value {
        let kept = self.values.iter().filter(|(name, _)| !leave_out.contains(name));
        minijinja::Value::from_pairs(kept.map(|(&name, value)| {
            (name, self.masked.get(name).filter(|_| masked).unwrap_or(value).clone())
        }))
    }
}

/// Which of the costly variables a role may read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    /// Any at all. Without, it is the same for every host.
    pub host: bool,
    pub facts: bool,
    pub fleet: bool,
    pub artifacts: bool,
    pub secrets: bool,
    pub authorities: bool,
}

impl std::ops::BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            host: self.host || other.host,
            facts: self.facts || other.facts,
            fleet: self.fleet || other.fleet,
            artifacts: self.artifacts || other.artifacts,
            secrets: self.secrets || other.secrets,
            authorities: self.authorities || other.authorities,
        }
    }
}

#[derive(Debug)]
struct Facts {
    all: minijinja::Value,
    missed: AtomicBool,
}

impl Object for Facts {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        let found = self.all.get_item(key).ok().filter(|value| !value.is_undefined());
        self.missed.fetch_or(found.is_none(), Ordering::Relaxed);
        found
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.all.try_iter().into_iter().flatten().collect())
    }
}
