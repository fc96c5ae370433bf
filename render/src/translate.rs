//! Walks a document beside the schema, and gives Ignition's JSON.

use lariat_model::{Secret, inventory::LARGEST_ROLE, text};
use serde_json::{Value, json};

use crate::{
    Mistake,
    files::Files,
    json::{Json, PLACE, list_mut, take},
    merge, rules,
    schema::{Field, Kind, Object, Shape},
    source,
    yaml::{Body, Lines, Member, Tree},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Butane,
    Ignition,
}

pub(crate) struct Walk<'a> {
    pub(crate) dialect: Dialect,
    pub(crate) lines: &'a Lines,
    pub(crate) files: &'a Files<'a>,
    pub(crate) tally: &'a mut Tally,
}

/// Of a role's document and of those that it merges.
pub(crate) struct Tally {
    pub(crate) mistakes: Vec<Mistake>,
    /// The minor version of Ignition that they need.
    pub(crate) minor: u8,
    pub(crate) bytes: usize,
}

impl Tally {
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > LARGEST_ROLE { Err(source::too_large()) } else { Ok(()) }
    }
}

impl Walk<'_> {
    fn fault(&mut self, line: usize, what: impl Into<String>) {
        self.tally.mistakes.push(Mistake::new(self.lines.place(line), what));
    }

    /// It is checked when the role is rendered with its secrets.
    fn is_hidden(&self, text: &str) -> bool {
        self.files.is_masked && text.contains(Secret::MASK)
    }

    fn spelling(&self, field: &Field) -> Option<String> {
        match self.dialect {
            Dialect::Butane => Some(field.name.into()),
            Dialect::Ignition => field.since.map(|_| field.ignition_name()),
        }
    }

    pub(crate) fn object(&mut self, object: &Object, members: Vec<Member>, line: usize) -> Value {
        let (mut value, before) =
            (json!({PLACE: self.lines.place(line)}), self.tally.mistakes.len());
        for Member { key, line, value: tree } in members {
            let is_it = |field: &&Field| self.spelling(field).is_some_and(|name| name == key);
            let Some(field) = object.fields.iter().find(is_it) else {
                let known = text::list(object.fields.iter().filter_map(|it| self.spelling(it)));
                self.fault(line, format!("`{}` is no key here: use {known}", text::line(&key, 60)));
                continue;
            };
            match self.value(field, field.shape, tree) {
                Ok(Value::Null) => {}
                Ok(given) => {
                    if says_something(&given) {
                        self.tally.minor = self.tally.minor.max(field.since.unwrap_or_default());
                    }
                    value[field.ignition_name()] = given;
                }
                Err(why) => self.fault(line, format!("`{key}` {why}")),
            }
        }
        if self.tally.mistakes.len() == before
            && let Err(why) = self.complete(object, &mut value)
        {
            self.fault(line, why);
        }
        value
    }

    fn value(&mut self, field: &Field, shape: Shape, tree: Tree) -> Result<Value, String> {
        let Tree { line, body } = tree;
        let takes_text = matches!(shape, Shape::Text(_));
        Ok(match (shape, body) {
            (_, Body::Null) => Value::Null,
            (_, Body::Json(json)) => {
                let tree = match serde_json::from_str(&json) {
                    Ok(value @ Value::String(_)) => Tree::from_json(value, line),
                    Ok(value) if !takes_text => Tree::from_json(value, line),
                    _ => Tree { line, body: Body::Scalar(json) },
                };
                self.value(field, shape, tree)?
            }
            (Shape::NeedsButane, _) => {
                return Err(
                    "is sugar that only Butane translates: run `butane` on this file, and \
                            give the result as the role's `ignition`"
                        .into(),
                );
            }
            (Shape::Flag, Body::Scalar(text)) => flag(&text).ok_or("must be true or false")?.into(),
            (Shape::Number, Body::Scalar(text)) => {
                number(&text).ok_or("must be a whole number, from 0 up")?.into()
            }
            (Shape::Mode, Body::Scalar(text)) => mode(&text, self.dialect)?.into(),
            // Ignition takes some empty strings for a value, and then fails at the first boot.
            (Shape::Text(_), Body::Scalar(text)) if text.is_empty() => {
                let is_kept = ["inline", "contents", "label"].contains(&field.name);
                if is_kept { text.into() } else { Value::Null }
            }
            (Shape::Text(_), Body::Scalar(text)) if self.is_hidden(&text) => text.into(),
            (Shape::Text(rule), Body::Scalar(text)) => rule(&text).map(|()| text)?.into(),
            (Shape::Texts(rule), Body::List(items)) => {
                let mut texts = self.items(field, Shape::Text(rule), items);
                merge::drop_repeats(&field.ignition_name(), &mut texts);
                texts.into()
            }
            (Shape::Object(object), Body::Map(members)) => self.object(object, members, line),
            (Shape::List(object), Body::List(items)) => {
                self.items(field, Shape::Object(object), items).into()
            }
            (Shape::Texts(_) | Shape::List(_), _) => return Err("must be a list".into()),
            (Shape::Object(_), _) => return Err("must be a map of keys".into()),
            _ => return Err("must be one value, and not a list or a map".into()),
        })
    }

    fn items(&mut self, field: &Field, shape: Shape, items: Vec<Tree>) -> Vec<Value> {
        let mut values = Vec::new();
        for item in items {
            let line = item.line;
            match self.value(field, shape, item) {
                Ok(Value::Null) => {}
                Ok(value) => values.push(value),
                Err(why) => {
                    let name = self.spelling(field).unwrap_or_default();
                    self.fault(line, format!("each item of `{name}` {why}"));
                }
            }
        }
        values
    }

    /// Checks the entry as a whole, and puts in what it names of the role's files.
    fn complete(&mut self, object: &Object, value: &mut Value) -> Result<(), String> {
        if let Some(key) = object.required.iter().find(|key| !says_something(&value[key])) {
            return Err(format!("`{key}` is missing"));
        }
        match object.kind {
            Kind::Plain => Ok(()),
            Kind::Checked(rule) => Ok(rule(value)?),
            Kind::Resource => self.resource(value),
            Kind::Unit => {
                if let Value::String(name) = take(value, "contentsLocal") {
                    if !value["contents"].is_null() {
                        return Err("give `contents` or `contents_local`, not both".into());
                    }
                    value["contents"] = self.local_text(&name)?.into();
                }
                self.tally.spend(value.text("contents").len())?;
                rules::unit_text(value.text("contents"))
                    .map_err(|(line, why)| format!("line {line} of its contents {why}"))
            }
            Kind::User => {
                for name in take(value, "sshAuthorizedKeysLocal").as_array().into_iter().flatten() {
                    let text = self.local_text(name.as_str().unwrap_or_default())?;
                    self.tally.spend(text.len())?;
                    let keys = list_mut(value, "sshAuthorizedKeys");
                    keys.extend(text.lines().filter(|line| !line.is_empty()).map(Value::from));
                    merge::drop_repeats("sshAuthorizedKeys", keys);
                }
                Ok(())
            }
        }
    }

    fn resource(&mut self, resource: &mut Value) -> Result<(), String> {
        // Once a role is too large, its files are not read again for each entry that names them.
        self.tally.spend(0)?;
        let has_source = !resource["source"].is_null();
        if self.is_hidden(resource.text("source")) {
            return Ok(());
        }
        let bytes = match (take(resource, "inline"), take(resource, "local"), has_source) {
            (Value::Null, Value::Null, _) => None,
            (Value::String(text), Value::Null, false) => Some(text.into_bytes()),
            (Value::Null, Value::String(name), false) => Some(self.files.read(&name)?),
            _ => return Err("give only one of `source`, `inline` and `local`".into()),
        };
        if let Some(bytes) = bytes {
            resource["source"] = source::data_url(&bytes).into();
        }
        source::settle(resource)?;
        if resource.text("source").starts_with("arn:") {
            self.tally.minor = self.tally.minor.max(4);
        }
        self.tally.spend(source::inline(resource).map_or(0, |bytes| bytes.len()))
    }

    fn local_text(&self, name: &str) -> Result<String, String> {
        let text = String::from_utf8(self.files.read(name)?);
        let text = text.map_err(|_| format!("{name} is not UTF-8 text"))?;
        // systemd and sshd take the mark that an editor adds for a part of the first word.
        Ok(text.trim_start_matches('\u{feff}').into())
    }
}

/// Programs that write Ignition leave empty lists, maps and strings all over it.
fn says_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => members.keys().any(|key| key != PLACE),
        Value::Bool(_) | Value::Number(_) => true,
    }
}

/// Butane's YAML is 1.1 where it expects a boolean.
fn flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

fn number(text: &str) -> Option<u32> {
    let text = text.replace('_', "");
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let read = |(prefix, radix)| u32::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    radixes.into_iter().find_map(read)
}

fn mode(text: &str, dialect: Dialect) -> Result<u32, String> {
    let mode = number(text).filter(|&mode| mode <= 0o7777).ok_or("must be from 0 to 07777")?;
    // Each class may do what the next may, and nobody writes what they cannot read.
    let is_usual = |mode: u32| {
        let [user, group, other] = [6, 3, 0].map(|shift| mode >> shift & 7);
        let is_sound = |class: u32| class & 6 != 2;
        user & 4 != 0
            && group & !user == 0
            && other & !group == 0
            && [group, other].into_iter().all(is_sound)
    };
    let as_octal = u32::from_str_radix(text, 8).ok().filter(|&octal| octal != mode);
    if dialect == Dialect::Butane && as_octal.is_some_and(is_usual) && !is_usual(mode) {
        return Err(format!("is decimal, and means 0{mode:o}: write 0{text}"));
    }
    Ok(mode)
}
