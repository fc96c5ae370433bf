//! `/v1/openapi.json`. Its schemas are those of the types that the routes read and write, and a test
//! holds its list of routes, and what each needs, to the router.

mod operations;

use lariat_model::{
    access::Level,
    api::{Problem, Rendering},
    lease::OtherServer,
    rollout::Command,
};
pub(crate) use operations::all as operations;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

/// Who may call a route.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Need {
    Nothing,
    /// The route checks a signature of its own.
    Signature,
    /// Any token. The answer has only what that may see.
    Token,
    /// This level, for any group.
    Somewhere(Level),
    /// This level, for the group of each host or group that is named.
    Group(Level),
    Site(Level),
}

type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

enum Content {
    Json(SchemaOf),
    Other(&'static [&'static str]),
}

pub(crate) struct Operation {
    pub(crate) method: String,
    /// Under `/v1`.
    pub(crate) path: String,
    pub(crate) need: Need,
    pub(crate) example: Option<Value>,
    /// Each parameter's name, example and whether it is required.
    pub(crate) query: Vec<(&'static str, Value, bool)>,
    summary: String,
    takes: Option<Content>,
    gives: Option<Content>,
    statuses: &'static [u16],
    is_conditional: bool,
}

impl Operation {
    /// `route` is `METHOD PATH`.
    fn new(route: &str, need: Need, summary: &str) -> Self {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        Self {
            method: method.into(),
            path: path.into(),
            need,
            example: None,
            query: Vec::new(),
            summary: summary.into(),
            takes: None,
            gives: None,
            statuses: &[204],
            is_conditional: false,
        }
    }

    fn takes<T: JsonSchema>(self, example: Value) -> Self {
        Self {
            takes: Some(Content::Json(SchemaGenerator::subschema_for::<T>)),
            example: Some(example),
            ..self
        }
    }

    fn takes_a_file(self) -> Self {
        Self { takes: Some(Content::Other(&["application/octet-stream"])), ..self }
    }

    fn gives<T: JsonSchema>(self) -> Self {
        Self {
            gives: Some(Content::Json(SchemaGenerator::subschema_for::<T>)),
            statuses: &[200],
            ..self
        }
    }

    fn gives_text(self, types: &'static [&'static str]) -> Self {
        Self { gives: Some(Content::Other(types)), statuses: &[200], ..self }
    }

    fn status(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }

    fn query(mut self, name: &'static str, example: Value, is_required: bool) -> Self {
        self.query.push((name, example, is_required));
        self
    }

    fn paged(self) -> Self {
        self.query("limit", 100.into(), false).query("cursor", "".into(), false)
    }

    fn searched(self, example: &str) -> Self {
        self.query("q", example.into(), false)
    }

    fn conditional(self) -> Self {
        Self { is_conditional: true, ..self }
    }

    /// Each of the path's parameters, with an example.
    pub(crate) fn parameters(&self) -> Vec<(&str, &'static str)> {
        let names = self.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
        let example = |name| match (name, self.subject()) {
            ("name", "hosts") => "node01",
            ("name", "groups") => "workers",
            ("name", "subnets") => "private",
            ("name", "images") => "fcos",
            ("name", _) => "sample",
            ("command", _) => "pause",
            ("what", _) => "ipxe",
            ("server", _) => "dnsmasq",
            ("address", _) => "192.0.2.99",
            ("digest", _) => {
                "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
            }
            _ => "1",
        };
        names.map(|name| (name, example(name))).collect()
    }

    fn subject(&self) -> &str {
        self.path.split(['/', '.']).nth(1).unwrap_or_default()
    }

    fn describe(&self, inputs: &mut SchemaGenerator, outputs: &mut SchemaGenerator) -> Value {
        let in_path = self.parameters().into_iter().map(|(name, example)| {
            let schema = match name {
                "what" => json!({"type": "string", "enum": Rendering::ALL}),
                "server" => json!({"type": "string", "enum": OtherServer::ALL}),
                "command" => json!({"type": "string", "enum": Command::ALL}),
                _ => json!({"type": "string", "minLength": 1}),
            };
            json!({"name": name, "in": "path", "required": true, "schema": schema, "example": example})
        });
        let in_query = self.query.iter().map(|(name, example, is_required)| {
            let schema = match example {
                Value::Number(_) => json!({"type": "integer", "minimum": 1, "maximum": 1_000}),
                Value::Bool(_) => json!({"type": "boolean"}),
                _ => json!({"type": "string"}),
            };
            json!({"name": name, "in": "query", "required": is_required, "schema": schema, "example": example})
        });
        let headers = ["If-Match", "If-None-Match"].into_iter().filter(|_| self.is_conditional);
        let headers =
            headers.map(|name| json!({"name": name, "in": "header", "schema": {"type": "string"}}));

        let problem = match self.method.as_str() {
            "HEAD" => json!({"description": "The status alone"}),
            _ => json!({"$ref": "#/components/responses/Problem"}),
        };
        let mut responses = json!({"4XX": problem, "5XX": problem});
        for status in self.statuses.iter().map(u16::to_string) {
            responses[&status] = json!({"description": self.summary});
            if let Some(gives) = &self.gives {
                responses[&status]["content"] = gives.describe(outputs);
            }
        }
        let words =
            self.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut operation = json!({
            "operationId": words.fold(self.method.to_lowercase(), |id, word| id + "_" + word),
            "summary": self.summary,
            "description": self.need.in_words(),
            "tags": [self.subject()],
            "parameters": in_path.chain(in_query).chain(headers).collect::<Vec<_>>(),
            "responses": responses,
        });
        if let Some(takes) = &self.takes {
            operation["requestBody"] = json!({"content": takes.describe(inputs)});
        }
        if let Some(example) = &self.example {
            operation["requestBody"]["content"]["application/json"]["example"] = example.clone();
        }
        if matches!(self.need, Need::Nothing | Need::Signature) {
            operation["security"] = json!([]);
        }
        operation
    }
}

impl Need {
    fn in_words(self) -> String {
        match self {
            Self::Nothing => "It needs no token.".into(),
            Self::Signature => "It needs the Git server's signature, and no token.".into(),
            Self::Token => "Any token will do. The answer has what that token may see.".into(),
            Self::Somewhere(level) => format!("It needs the level `{level}`."),
            Self::Group(level) => {
                format!("It needs the level `{level}`, for the groups concerned.")
            }
            Self::Site(level) => format!("It needs the level `{level}`, for the whole site."),
        }
    }
}

impl Content {
    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        match self {
            Self::Json(schema) => json!({"application/json": {"schema": schema(schemas)}}),
            Self::Other(types) => types.iter().map(|&kind| (kind, json!({}))).collect(),
        }
    }
}

pub(crate) fn document() -> Value {
    let generator = |settings: SchemaSettings, path: &'static str| {
        settings.with(|it| it.definitions_path = path.into()).into_generator()
    };
    let mut inputs = generator(SchemaSettings::draft2020_12().for_deserialize(), "/input");
    let mut outputs =
        generator(SchemaSettings::draft2020_12().for_serialize(), "/components/schemas");
    let mut paths = json!({});
    for operation in operations() {
        paths[format!("/v1{}", operation.path)][operation.method.to_lowercase()] =
            operation.describe(&mut inputs, &mut outputs);
    }
    let problem =
        json!({"application/problem+json": {"schema": outputs.subschema_for::<Problem>()}});

    let mut schemas = Value::Object(outputs.take_definitions(false));
    // A later release may add fields to any reply.
    visit(&mut schemas, &|schema| {
        schema.retain(|key, value| !key.ends_with("Properties") || *value != false)
    });
    for (name, schema) in inputs.take_definitions(false) {
        schemas[format!("{name}Input")] = schema;
    }
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Lariat", "version": env!("CARGO_PKG_VERSION"), "license": {"name": env!("CARGO_PKG_LICENSE")}},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Problem": {"description": "The cause and the remedy", "content": problem}},
            "schemas": schemas,
        },
    });
    visit(&mut document, &|schema| {
        if let Some(Value::String(target)) = schema.get_mut("$ref")
            && let Some(name) = target.strip_prefix("#/input/")
        {
            *target = format!("#/components/schemas/{name}Input");
        }
        // Those with links are written for readers of the code.
        schema.retain(|key, value| {
            key != "description" || !value.as_str().is_some_and(|it| it.contains("[`"))
        });
    });
    document
}

fn visit(value: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    match value {
        Value::Object(members) => {
            change(members);
            members.values_mut().for_each(|member| visit(member, change));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
        _ => {}
    }
}
