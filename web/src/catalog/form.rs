//! From declared keys to the text in a form's fields, and back.

use std::{collections::BTreeMap, net::IpAddr};

use lariat_model::{
    Name,
    inventory::{Inventory, Kind},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::sheets::{self, DISCOVERY_SETTINGS, Field, OTHERS, Shape};
use crate::{
    fields::{Errors, words, yaml},
    visitor::LARGEST_FORM,
};

pub(super) type Keys = Map<String, Value>;

/// The text of each field, by its name.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Form(pub(super) BTreeMap<String, String>);

impl Form {
    pub(super) fn of(kind: Kind, declared: &Keys) -> Self {
        let values = by_field(kind, declared);
        let texts = sheets::fields(kind)
            .filter_map(|field| Some((field.key.into(), write(field, values.get(field.key)?))));
        Self(texts.collect())
    }

    pub(super) fn get(&self, field: &str) -> &str {
        self.0.get(field).map_or("", String::as_str)
    }

    /// Whether a browser could not send this field back within the limit of a form.
    pub(super) fn is_too_large(&self, field: &str) -> bool {
        let encoded = serde_urlencoded::to_string([("", self.get(field).replace('\n', "\r\n"))]);
        encoded.is_ok_and(|encoded| encoded.len() > LARGEST_FORM / 3)
    }

    /// A field that was left alone keeps its value exactly, even one that its text cannot spell.
    pub(super) fn read(&self, kind: Kind, name: &str, old: &Keys) -> Result<Inventory, Errors> {
        let (shown, mut old) = (Self::of(kind, old), by_field(kind, old));
        let (mut keys, mut errors) = (Keys::new(), Errors::default());
        for Field { key, shape, .. } in sheets::fields(kind) {
            let typed = self.get(key).replace("\r\n", "\n");
            let is_left_out = shown.is_too_large(key) && !self.0.contains_key(*key);
            let value = if is_left_out || typed == shown.get(key).replace("\r\n", "\n") {
                Ok(old.remove(*key))
            } else {
                (!typed.trim().is_empty()).then(|| read(*shape, &typed)).transpose()
            };
            match value {
                Ok(None | Some(Value::Null)) => {}
                Ok(Some(value)) => _ = keys.insert((*key).into(), value),
                Err(why) => errors.add(key, why),
            }
        }
        gather(kind, &mut keys, &mut errors);

        let name = match name.trim() {
            "" => Err(format!("give the {kind} a name")),
            name => name.parse::<Name>().map_err(|why| why.to_string()),
        };
        let name = errors.keep("name", name);
        let mut all = Inventory::default();
        match kind {
            Kind::Subnet => all.subnets.extend(name.zip(typed(kind, keys, &mut errors))),
            Kind::Image => all.images.extend(name.zip(typed(kind, keys, &mut errors))),
            Kind::Artifact => all.artifacts.extend(name.zip(typed(kind, keys, &mut errors))),
            Kind::Group => all.groups.extend(name.zip(typed(kind, keys, &mut errors))),
            Kind::Role => all.roles.extend(name.zip(typed(kind, keys, &mut errors))),
            Kind::Secret | Kind::Host => {}
        }
        if errors.is_empty() { Ok(all) } else { Err(errors) }
    }
}

fn has_field(kind: Kind, key: &str) -> bool {
    sheets::fields(kind).any(|field| field.key == key)
}

/// The inverse of [`gather`].
fn by_field(kind: Kind, declared: &Keys) -> Keys {
    let (mut values, others): (Keys, Keys) =
        declared.clone().into_iter().partition(|(key, _)| has_field(kind, key));
    if !others.is_empty() {
        values.insert(OTHERS.into(), others.into());
    }
    if let Some(settings) = values.get_mut("discovery").filter(|value| value.is_object()) {
        let settings = std::mem::replace(settings, true.into());
        values.insert(DISCOVERY_SETTINGS.into(), settings);
    }
    values
}

/// Puts what the fields that are no keys hold where an inventory has it.
fn gather(kind: Kind, keys: &mut Keys, errors: &mut Errors) {
    if let Some(settings) = keys.remove(DISCOVERY_SETTINGS) {
        match keys.get_mut("discovery") {
            Some(switch) if *switch == true => *switch = settings,
            _ => errors.add(DISCOVERY_SETTINGS, "turn discovery on, or empty its settings"),
        }
    }
    match keys.remove(OTHERS) {
        None => {}
        Some(Value::Object(others)) => {
            for (key, value) in others {
                if has_field(kind, &key) {
                    errors.add(OTHERS, format!("`{key}` has a field of its own: give it there"));
                } else {
                    keys.insert(key, value);
                }
            }
        }
        Some(_) => errors.add(OTHERS, "write each line like `key: value`"),
    }
}

/// Serde stops at a mistake, so it is asked again without that key, to tell of all at once.
fn typed<T: DeserializeOwned>(kind: Kind, mut keys: Keys, errors: &mut Errors) -> Option<T> {
    loop {
        let error = match serde_path_to_error::deserialize(Value::Object(keys.clone())) {
            Ok(declared) => return Some(declared),
            Err(error) => error,
        };
        let why = error.inner().to_string();
        let Some(Segment::Map { key }) = error.path().iter().next() else {
            let missing =
                sheets::fields(kind).find(|it| why == format!("missing field `{}`", it.key));
            match missing {
                Some(field) if !errors.of(field.key).is_empty() => {}
                Some(field) => errors.add(field.key, "fill this in"),
                None => errors.add("", why),
            }
            return None;
        };
        let own = if key == "discovery" { DISCOVERY_SETTINGS } else { key };
        let field = sheets::fields(kind).find(|field| field.key == own);
        let remedy = if why.ends_with("expected a string") { ": put it in quotes" } else { "" };
        match field {
            Some(field) if field.shape != Shape::Yaml => errors.add(field.key, why),
            _ => errors.add(
                field.map_or(OTHERS, |field| field.key),
                format!("`{}`: {why}{remedy}", error.path()),
            ),
        }
        keys.remove(key)?;
    }
}

fn write(field: &Field, value: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let lines: Vec<String> = match (field.shape, value) {
        (Shape::Yaml, _) => return yaml(value),
        (Shape::Flag, Value::Bool(false)) => Vec::new(),
        (_, Value::Array(items)) => items.iter().map(plain).collect(),
        (_, Value::Object(pairs)) => {
            pairs.iter().map(|(key, value)| format!("{key}: {}", plain(value))).collect()
        }
        _ => vec![plain(value)],
    };
    lines.join(if matches!(field.shape, Shape::Words | Shape::Several(_)) { ", " } else { "\n" })
}

fn read(shape: Shape, text: &str) -> Result<Value, String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(match shape {
        Shape::Line | Shape::Choice(_) | Shape::One(_) => text.trim().into(),
        Shape::Number => text.trim().parse::<u64>().map_err(|_| "write a whole number")?.into(),
        Shape::Flag => (text == "true").into(),
        Shape::Words | Shape::Several(_) => words(text).collect(),
        Shape::Lines => lines.collect(),
        Shape::Text => text.into(),
        Shape::Yaml => lariat_files::parse(text).map_err(|why| why.to_string())?,
        Shape::Addresses => {
            let mut pairs = Keys::new();
            for line in lines {
                // An IPv6 address has colons, but no space.
                let (address, what) = line
                    .split_once(": ")
                    .ok_or_else(|| format!("write `{line}` like `10.11.0.2: core switch`"))?;
                let address = self::address(address)?;
                if pairs.insert(address.to_string(), what.trim().into()).is_some() {
                    return Err(format!("{address} is given twice"));
                }
            }
            pairs.into()
        }
    })
}

pub(super) fn address(text: &str) -> Result<IpAddr, String> {
    text.trim().parse().map_err(|_| format!("`{text}` is not an IP address"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_is_too_large_to_show_is_kept() {
        let role = json!({"butane": "a: b\r\n", "files": {"big": {"text": "x".repeat(100_000)}}});
        let old = role.as_object().unwrap();
        let mut form = Form::of(Kind::Role, old);
        assert!(form.is_too_large("files"));
        form.0.remove("files");
        let saved = form.read(Kind::Role, "a", old).unwrap();
        assert_eq!(json!(saved.roles), json!({"a": role}));
    }

    #[test]
    fn the_text_of_a_subnet_reads_back_as_the_same_keys() {
        let subnet = json!({
            "purpose": "private", "cidr": "2001:db8::/64", "dns": ["::1", "::2"], "mtu": 9000,
            "reservations": {"2001:db8::2": "switch: 007", "2001:db8:0:0:1::": "true"},
            "discovery": {"kernel_args": ["007"]}, "lease_seconds": 60,
        });
        let form = Form::of(Kind::Subnet, subnet.as_object().unwrap());
        let saved = form.read(Kind::Subnet, "a", &Keys::new()).unwrap();
        assert_eq!(saved.subnets.into_values().next(), serde_json::from_value(subnet).ok());
    }
}
