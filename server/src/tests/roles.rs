//! Roles: from the inventory to a node's files.

mod agent;
mod artifacts;
mod bootstrap;
mod control_plane;
mod departure;
mod enrollment;
mod gateway;
mod keys;
mod preflight;
mod rendering;
mod tasks;
mod trust;

use lariat_model::revision::routes;
use serde_json::{Value, json};

use super::support::{Node, Reply, TestServer};

/// A role with these files, which is a template.
pub(super) fn files(files: &[(&str, &str)]) -> Value {
    let lines = files.iter().map(|(path, text)| {
        format!("    - path: {path}\n      contents:\n        inline: \"{text}\"\n")
    });
    let butane =
        format!("variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n{}", lines.collect::<String>());
    json!({"butane": butane, "template": true})
}

pub(super) fn with(mut role: Value, keys: Value) -> Value {
    role.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    role
}

fn certificate(keys: Value) -> Value {
    let wanted = json!({"ca": "web", "usages": ["server"], "certificate": "/etc/web/cert.pem", "key": "/etc/web/key.pem"});
    json!({"certificates": {"web": with(wanted, keys)}})
}

async fn declare(server: &TestServer, name: &str, role: Value) -> Reply {
    server.apply(json!({"roles": {name: role}})).await
}

async fn rendered(server: &TestServer, host: &str, what: &str) -> Value {
    server.get(&format!("/v1/hosts/{host}/render/{what}")).await.ok()
}

async fn revision(server: &TestServer, node: &Node) -> Reply {
    node.post(server, routes::REVISION, json!({})).await
}

async fn config(server: &TestServer) -> Value {
    server.host("n1").await["config"].clone()
}
