//! Rollouts and quorums, with machines that say what each test wants of them.

mod config;
mod order;
mod quorum;
mod waiting;

use lariat_model::revision::routes;
use serde_json::{Value, json};

use super::{
    roles::{files, with},
    support::{Node, Reply, TestServer, eventually},
};

async fn change(server: &TestServer, text: &str, keys: Value) -> Value {
    server.apply(json!({"roles": {"a": with(files(&[("/etc/a", text)]), keys)}})).await.ok()
}

async fn target(server: &TestServer, node: &Node) -> Value {
    node.post(server, routes::WATCH, json!({"known": null})).await.ok()["target"].clone()
}

/// A check-in, and a run on its present target.
async fn report(server: &TestServer, node: &Node, outcome: &str) {
    let target = target(server, node).await;
    let failure = json!({"status": "failed", "role": "a", "resource": "health check", "message": "it exited with 1"});
    let run = json!({
        "revision": target, "applied": if outcome == "rolled_back" { Value::Null } else { target.clone() },
        "outcome": outcome, "ok": 1, "changed": 0, "failed": 0, "skipped": 0, "milliseconds": 1,
        "items": if outcome == "ok" { vec![] } else { vec![failure] },
    });
    node.check_in(server, "production").await.ok();
    node.post(server, routes::RUN, run).await.ok();
}

/// As [`report`], of a run that has applied its target, with these keys changed.
async fn report_with(server: &TestServer, node: &Node, keys: Value) {
    let target = target(server, node).await;
    let run = json!({
        "revision": target, "applied": target, "outcome": "ok",
        "ok": 1, "changed": 0, "failed": 0, "skipped": 0, "milliseconds": 1, "items": [],
    });
    node.check_in(server, "production").await.ok();
    node.post(server, routes::RUN, with(run, keys)).await.ok();
}

async fn note_says(server: &TestServer, id: i64, words: &str) {
    eventually(words, async || {
        let rollout = server.get(&format!("/v1/rollouts/{id}")).await.ok();
        rollout["note"].as_str().filter(|note| note.contains(words)).map(drop)
    })
    .await;
}

/// Hosts `n1` and up, in production with role `a`.
async fn fleet(server: &TestServer, size: u16, keys: impl Fn(u16) -> Value) -> Vec<Node> {
    let mut nodes = Vec::new();
    for number in 1..=size {
        let node = Node::built(server, number, with(json!({"roles": ["a"]}), keys(number))).await;
        report(server, &node, "ok").await;
        nodes.push(node);
    }
    nodes
}

/// Waits until a rollout is as in `running: done changing waiting`.
pub(super) async fn comes_to(server: &TestServer, id: i64, expected: &str) -> Value {
    eventually(expected, async || {
        let rollout = server.get(&format!("/v1/rollouts/{id}")).await.ok();
        let hosts = rollout["hosts"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|host| format!(" {}", host["state"]));
        (format!("{}:{}", rollout["state"], hosts.collect::<String>()).replace('"', "") == expected)
            .then_some(rollout)
    })
    .await
}

pub(super) async fn steer(server: &TestServer, id: i64, command: &str) -> Reply {
    server.post(&format!("/v1/rollouts/{id}/{command}"), json!({})).await
}
