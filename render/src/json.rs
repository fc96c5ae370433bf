//! Reads an Ignition config that has been checked against the schema.

use serde_json::Value;

use crate::Mistake;

/// The key under which an object says where it was written.
pub(crate) const PLACE: &str = "@";

pub(crate) trait Json {
    /// Empty where it is not given, which Ignition takes alike.
    fn text(&self, key: &str) -> &str;
    fn given(&self, key: &str) -> Option<String>;
    fn is(&self, key: &str) -> bool;
    fn number(&self, key: &str) -> Option<u32>;
    /// `path` is as `storage/files`.
    fn list(&self, path: &str) -> &[Value];
    fn texts(&self, path: &str) -> impl Iterator<Item = &str>;
    fn mistake(&self, what: impl Into<String>) -> Mistake;
}

impl Json for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn given(&self, key: &str) -> Option<String> {
        Some(self.text(key)).filter(|text| !text.is_empty()).map(String::from)
    }

    fn is(&self, key: &str) -> bool {
        self[key] == true
    }

    fn number(&self, key: &str) -> Option<u32> {
        self[key].as_u64()?.try_into().ok()
    }

    fn list(&self, path: &str) -> &[Value] {
        path.split('/').fold(self, |value, key| &value[key]).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.list(path).iter().filter_map(Value::as_str)
    }

    fn mistake(&self, what: impl Into<String>) -> Mistake {
        Mistake::new(self.text(PLACE), what)
    }
}

/// The list at `path`, which is made if there is none.
pub(crate) fn list_mut<'a>(value: &'a mut Value, path: &str) -> &'a mut Vec<Value> {
    let list = path.split('/').fold(value, |value, key| &mut value[key]);
    if !list.is_array() {
        *list = Value::Array(Vec::new());
    }
    let Value::Array(items) = list else { unreachable!("it has just been made one") };
    items
}

pub(crate) fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|object| object.remove(key)).unwrap_or_default()
}

/// Plain Ignition: without places, and without what is empty.
pub(crate) fn plain(mut value: Value) -> Value {
    fn tidy(value: &mut Value) -> bool {
        match value {
            Value::Object(members) => {
                members.retain(|key, member| key != PLACE && tidy(member));
                !members.is_empty()
            }
            Value::Array(items) => {
                items.retain_mut(tidy);
                !items.is_empty()
            }
            other => !other.is_null(),
        }
    }
    tidy(&mut value);
    value
}
