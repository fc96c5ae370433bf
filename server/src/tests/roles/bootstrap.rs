//! What roles add to a build.

use super::*;
use crate::tests::{on_both_databases, support::assert_says};

on_both_databases! {
    only_bootstrap_roles_are_in_the_first_boot,
    a_role_that_writes_another_disk_needs_erase,
    an_agent_that_would_skip_a_command_gets_no_order,
    a_disk_that_was_not_confirmed_fails_the_build_before_any_order,
}

fn disk(device: &str) -> Value {
    let butane = format!(
        "variant: fcos\nversion: 1.4.0\nstorage: {{disks: [{{device: {device}, wipe_table: true}}]}}"
    );
    json!({"butane": butane, "stage": "bootstrap"})
}

async fn only_bootstrap_roles_are_in_the_first_boot(server: TestServer) {
    let early =
        files(&[("/etc/early", "{{ stage }} {{ secrets.key }}"), ("/etc/hostname", "mine")]);
    let early = with(early, json!({"stage": "bootstrap", "command": "echo {{ host.name }}"}));
    let roles = json!({"early": early, "late": files(&[("/etc/late", "late")])});
    server.apply(json!({"roles": roles, "secrets": {"key": "hunter2"}})).await.ok();
    server.put_host(1, json!({"roles": ["early", "late"]})).await.ok();
    assert_eq!(
        Node::file(&rendered(&server, "n1", "ignition").await, "/etc/early"),
        "bootstrap ********"
    );

    server.provision("n1", false).await;
    let node = Node::enrolled(&server, 1).await;
    assert!(!server.fetch(&format!("/boot/ignition/{}", node.mac)).await.text.contains("early"));
    revision(&server, &node).await.refused(409, &["never installed"]);
    let order = node.order(&server).await;
    assert_eq!(Node::file(&order["ignition"], "/etc/early"), "bootstrap hunter2");
    assert_eq!(Node::file(&order["ignition"], "/etc/hostname"), "mine");
    assert!(!order.to_string().contains("/etc/late"));
    assert_eq!(order["commands"], json!([{"role": "early", "script": "echo n1", "secret": true}]));
    let seed: Value =
        serde_json::from_str(&Node::file(&order["ignition"], "/etc/lariat/first-boot.json"))
            .unwrap();
    assert_eq!(seed["made"], json!(["/etc/early"]));
}

async fn a_role_that_writes_another_disk_needs_erase(server: TestServer) {
    declare(&server, "disk", disk("/dev/disk/by-id/coreos-boot-disk")).await.ok();
    let before = server.put_host(1, json!({"roles": ["disk"]})).await.ok();
    assert_eq!(before["needs_erase"], false);
    declare(&server, "disk", disk("/dev/sdb")).await.ok();
    let provision = async |request| server.post("/v1/hosts/n1/provision", request).await;
    provision(json!({})).await.refused(409, &["another disk", "--erase"]);
    provision(json!({"erase": true, "target": before["target"]}))
        .await
        .refused(412, &["changed since"]);
    server.provision("n1", true).await;
    assert_says(&Node::enrolled(&server, 1).await.order(&server).await["ignition"], &["/dev/sdb"]);
}

async fn a_disk_that_was_not_confirmed_fails_the_build_before_any_order(server: TestServer) {
    declare(&server, "disk", disk("/dev/sdb")).await.ok();
    server.put_host(1, json!({"roles": ["disk"]})).await.ok();
    server.provision("n1", true).await;
    let node = Node::enrolled(&server, 1).await;
    declare(&server, "disk", disk("/dev/sdc")).await.ok();
    assert_eq!(node.order(&server).await["type"], "wait");
    assert_says(&server.host("n1").await["build"]["failure"], &["/dev/sdc", "not confirmed"]);
    node.ask_leave(&server).await.refused(409, &[]);
}

async fn an_agent_that_would_skip_a_command_gets_no_order(server: TestServer) {
    declare(&server, "a", json!({"stage": "bootstrap", "command": "true"})).await.ok();
    server.put_host(1, json!({"roles": ["a"]})).await.ok();
    server.provision("n1", false).await;
    let (node, route) = (Node::enrolled(&server, 1).await, lariat_model::agent::routes::CHECK_IN);
    let orders = node.post(&server, route, json!({"stage": "bootstrap"})).await.ok();
    assert_eq!(orders["order"]["type"], "wait");
    assert_says(&server.host("n1").await["build"]["failure"], &["too old"]);
}
