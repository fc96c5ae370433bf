//! The inventory's JSON Schema, for editors.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use super::{Inventory, RoleSecret, Version};
use crate::{Secret, Size, schema_of};

/// In draft 7, which every editor reads. A `layer` may leave out what the files under it give.
pub fn schema(layer: bool) -> Value {
    let tidy = move |schema: &mut Schema| {
        // Those with links are written for readers of the code.
        if schema.get("description").and_then(Value::as_str).is_some_and(|it| it.contains("[`")) {
            schema.remove("description");
        }
        if layer {
            schema.remove("required");
        }
    };
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
    let mut schema = settings.into_generator().into_root_schema_for::<Inventory>().to_value();
    schema["title"] = "Lariat inventory".into();
    schema["required"] = ["version"].into();
    schema
}

/// Text, or the keys that it is short for.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes what `short_or_long` reads")]
pub(super) enum ShortOrLong<T> {
    Short(String),
    Long(T),
}

schema_of!(Version, {"enum": [1, "1"]});
schema_of!(Size, {"type": ["string", "integer"]});
schema_of!(Secret, {
    "type": ["string", "object"],
    "properties": {"env": {"type": "string"}, "file": {"type": "string"}},
    "additionalProperties": false,
    "maxProperties": 1,
});
schema_of!(RoleSecret, {
    "type": ["string", "object"],
    "properties": {
        "value": {"type": ["string", "object"]},
        "env": {"type": "string"},
        "file": {"type": "string"},
        "generate": {"const": true},
        "length": {"type": "integer", "minimum": 16, "maximum": 1024},
    },
    "additionalProperties": false,
});
