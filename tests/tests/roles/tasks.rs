//! A role that waits for another host, and its tasks.

use std::time::Duration;

use anyhow::Result;
use lariat_tests::wait_for;
use serde_json::{Value, json};

use crate::node::{Node, told};

fn role(version: &str) -> Value {
    let file = json!({"path": "/etc/version", "contents": {"inline": version}});
    let butane = json!({"variant": "fcos", "version": "1.4.0", "storage": {"files": [file]}});
    let log = |word| format!("echo {word} $(cat /etc/version) >>/run/tasks");
    json!({
        "butane": butane.to_string(),
        "check": "test -e /run/peer || { echo no peer yet; exit 75; }",
        "tasks": [
            {"name": "join", "command": log("join")},
            {"name": "drain", "when": "before_down", "command": log("drain"), "undo": log("undo"), "on_change": version},
        ],
    })
}

pub(crate) fn a_waiting_role_comes_up_unasked_and_is_drained_for_a_change(
    node: &Node<'_>,
) -> Result<()> {
    let has_run = |expected: &str| {
        wait_for(expected, Duration::from_secs(50), || {
            let host: Value = node.lab.server.lariat_json(&format!("host show {}", node.name))?;
            let is_current = host["config"]["state"] == "current";
            Ok((is_current && node.root("paste -sd, /run/tasks")? == expected).then_some(()))
        })
    };
    let report = node.give(role("1"), "", "waiting")?;
    assert_eq!(told(&report, "health check"), "waiting: no peer yet");
    anyhow::ensure!(
        node.lab.server.lariat("recap")?.contains("box: tried health check: no peer yet")
    );
    node.root("touch /run/peer")?;
    has_run("join 1,undo 1")?;

    node.lab.server.apply(&json!({"version": 1, "roles": {"tried": role("2")}}))?;
    has_run("join 1,undo 1,drain 1,undo 2")?;
    // With no tasks left in the inventory, this and later changes need no rollout.
    let plain = json!({"butane": role("2")["butane"]});
    node.give(plain, "", "current").map(drop)
}
