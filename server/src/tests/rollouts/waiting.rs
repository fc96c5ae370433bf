//! Quorums whose members wait for each other, or get ready to go down.

use super::*;
use crate::tests::{
    on_both_databases,
    support::{assert_says, host},
};

on_both_databases! {
    a_member_that_waits_after_its_change_holds_the_others_until_the_timeout,
    a_cluster_that_never_formed_takes_a_change_at_once,
    another_role_that_waits_does_not_make_a_cluster_a_broken_one,
    a_change_reaches_all_of_a_broken_cluster_and_so_does_an_abort,
    a_quorum_grows_from_three_to_five_in_one_apply,
    a_reinstalled_member_that_waits_is_not_one_that_joins,
    a_quorum_is_asked_again_when_the_build_begins,
}

async fn wait(server: &TestServer, node: &Node, unproven: &[&str]) {
    let item = json!({"status": "waiting", "role": "a", "resource": "health check", "message": "no leader"});
    report_with(server, node, json!({"outcome": "waiting", "items": [item], "unproven": unproven}))
        .await;
}

async fn edit(server: &TestServer, text: &str) -> Value {
    change(server, text, json!({"quorum": true})).await["rollouts"].clone()
}

async fn standings(server: &TestServer) -> Value {
    let quorums = server.get("/v1/quorums").await.ok();
    let quorum = quorums["items"].as_array().unwrap().iter().find(|it| it["role"] == "a").unwrap();
    quorum["members"].as_array().unwrap().iter().map(|it| it["standing"].clone()).collect()
}

async fn a_member_that_waits_after_its_change_holds_the_others_until_the_timeout(
    server: TestServer,
) {
    edit(&server, "first").await;
    let nodes = fleet(&server, 3, |_| json!({"rollout": {"timeout": "1m"}})).await;
    edit(&server, "second").await;
    comes_to(&server, 1, "running: changing waiting waiting").await;
    wait(&server, &nodes[0], &[]).await;
    note_says(&server, 1, "n1 waits (a health check: no leader)").await;
    assert_eq!(standings(&server).await, json!(["waiting", "up", "up"]));
    server.skip_minutes(2);
    let failed = comes_to(&server, 1, "failed: failed waiting waiting").await;
    assert_says(&failed["note"], &["still waiting after 1 min", "no leader"]);
}

async fn a_cluster_that_never_formed_takes_a_change_at_once(server: TestServer) {
    edit(&server, "first").await;
    for number in 1..=3 {
        wait(&server, &Node::built(&server, number, json!({"roles": ["a"]})).await, &["a"]).await;
    }
    assert_eq!(standings(&server).await, json!(["joining", "joining", "joining"]));
    assert_eq!(edit(&server, "second").await, Value::Null);
    assert_eq!(server.host("n3").await["config"]["state"], "pending");
}

async fn a_change_reaches_all_of_a_broken_cluster_and_so_does_an_abort(server: TestServer) {
    edit(&server, "first").await;
    let strategy = json!({"rollout": {"max_down": 1, "steps": [30, "manual"]}});
    let nodes = fleet(&server, 3, |_| strategy.clone()).await;
    for node in &nodes {
        wait(&server, node, &[]).await;
    }
    edit(&server, "second").await;
    let forward =
        ["changing waiting waiting", "changing changing waiting", "changing changing changing"];
    for (node, turns) in nodes.iter().zip(forward) {
        comes_to(&server, 1, &format!("running: {turns}")).await;
        wait(&server, node, &[]).await;
    }
    steer(&server, 1, "abort").await.ok();
    let back = [
        "returning changing changing",
        "returning returning changing",
        "returning returning returning",
    ];
    for (node, turns) in nodes.iter().zip(back) {
        comes_to(&server, 1, &format!("aborting: {turns}")).await;
        wait(&server, node, &[]).await;
    }
    for node in &nodes {
        report(&server, node, "ok").await;
    }
    comes_to(&server, 1, "aborted: returned returned returned").await;
}

async fn a_quorum_grows_from_three_to_five_in_one_apply(server: TestServer) {
    edit(&server, "{{ roles.a | length }} members").await;
    for number in 1..=3 {
        server.put_host(number, json!({"roles": ["a"]})).await.ok();
    }
    let nodes = fleet(&server, 5, |it| if it > 3 { json!({"roles": []}) } else { json!({}) }).await;
    let hosts: Value =
        (4..=5).map(|it| (format!("n{it}"), host(it, json!({"roles": ["a"]})))).collect();
    assert_eq!(server.apply(json!({"hosts": hosts})).await.ok()["rollouts"], json!([1]));
    wait(&server, &nodes[3], &["a"]).await;
    wait(&server, &nodes[4], &["a"]).await;
    let turns = ["changing waiting waiting", "done changing waiting", "done done changing"];
    for (node, turns) in nodes.iter().zip(turns) {
        comes_to(&server, 1, &format!("running: {turns}")).await;
        report(&server, node, "ok").await;
    }
    comes_to(&server, 1, "done: done done done").await;
    assert_eq!(standings(&server).await, json!(["up", "up", "up", "joining", "joining"]));
}

async fn a_reinstalled_member_that_waits_is_not_one_that_joins(server: TestServer) {
    edit(&server, "first").await;
    let nodes = fleet(&server, 3, |_| json!({})).await;
    wait(&server, &nodes[2], &["a"]).await;
    edit(&server, "second").await;
    wait(&server, &nodes[2], &["a"]).await;
    note_says(&server, 1, "n1 cannot go down while n3 is waiting").await;
    report(&server, &nodes[2], "ok").await;
    comes_to(&server, 1, "running: changing waiting").await;
}

async fn a_quorum_is_asked_again_when_the_build_begins(server: TestServer) {
    let task = json!({"name": "leave", "when": "before_down", "command": "true"});
    change(&server, "first", json!({"quorum": true, "tasks": [task]})).await;
    let nodes = fleet(&server, 3, |_| json!({})).await;
    let request = json!({"kind": "reinstall", "hosts": ["n1", "n2"], "erase": true, "strategy": {"max_down": 2}});
    server.post("/v1/rollouts", request).await.ok();
    comes_to(&server, 1, "running: preparing waiting").await;
    server
        .post("/v1/quorums/check", json!({"hosts": ["n2"]}))
        .await
        .refused(409, &["n1 is changing"]);

    let assignment = nodes[0].post(&server, routes::WATCH, json!({"known": null})).await.ok();
    let ready = |request| json!({"departure": {"request": request, "readiness": "ready"}});
    report_with(&server, &nodes[0], ready(json!(-1))).await;
    report(&server, &nodes[2], "failed").await;
    report_with(&server, &nodes[0], ready(assignment["departure"].clone())).await;
    note_says(&server, 1, "n1 cannot go down while n3 is unwell").await;
    assert_eq!(server.host("n1").await["state"], "built");
    report(&server, &nodes[2], "ok").await;
    comes_to(&server, 1, "running: changing waiting").await;
}

async fn another_role_that_waits_does_not_make_a_cluster_a_broken_one(server: TestServer) {
    edit(&server, "first").await;
    let nodes = fleet(&server, 3, |_| json!({"rollout": {"timeout": "1m"}})).await;
    let item = json!({"status": "waiting", "role": "b", "resource": "task", "message": "not yet"});
    for node in &nodes {
        let run = json!({"outcome": "waiting", "items": [item], "healthy": ["a"]});
        report_with(&server, node, run).await;
    }
    edit(&server, "second").await;
    comes_to(&server, 1, "running: changing waiting waiting").await;
    wait(&server, &nodes[0], &[]).await;
    assert_eq!(standings(&server).await, json!(["waiting", "up", "up"]));
    server.skip_minutes(2);
    comes_to(&server, 1, "failed: failed waiting waiting").await;
}
