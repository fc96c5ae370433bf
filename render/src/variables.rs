//! What templates see.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use lariat_model::Secret;
use minijinja::value::{Enumerator, Object, Serde};
use serde_json::Value;

/// A clone shares its values.
#[derive(Clone, Default)]
pub struct Variables {
    values: BTreeMap<&'static str, minijinja::Value>,
    /// The same names as `secrets`, each with the mask.
    masks: minijinja::Value,
}

impl Variables {
    pub fn set(&mut self, name: &'static str, value: &Value) {
        if name == "secrets" {
            let names = value.as_object().into_iter().flat_map(|secrets| secrets.keys());
            let masks: BTreeMap<_, _> = names.map(|name| (name, Secret::MASK)).collect();
            self.masks = Serde(masks).into();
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

    pub(crate) fn context(&self, leave_out: &[&str], masked: bool) -> minijinja::Value {
        let kept = self.values.iter().filter(|(name, _)| !leave_out.contains(name));
        minijinja::Value::from_pairs(kept.map(|(&name, value)| match name {
            "secrets" if masked => (name, self.masks.clone()),
            _ => (name, value.clone()),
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
    pub secrets: bool,
}

impl std::ops::BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            host: self.host || other.host,
            facts: self.facts || other.facts,
            fleet: self.fleet || other.fleet,
            secrets: self.secrets || other.secrets,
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
