//! Role `b` comes after `a`. Its hosts, `n1` and `n2`, come first by name.

use super::*;
use crate::tests::{on_both_databases, support::assert_says};

on_both_databases! {
    later_roles_go_last_and_go_back_first,
    the_order_holds_across_rollouts_and_outlasts_a_pause,
    an_aborted_change_holds_later_roles_until_they_are_told_to_go_on,
    a_silent_host_holds_nobody,
    a_host_that_the_change_harmed_goes_back_first,
    hosts_with_a_before_down_task_go_one_at_a_time,
    a_member_that_keeps_its_leaders_from_going_is_not_held_for_them,
}

async fn edit(server: &TestServer, text: &str) -> Value {
    let later = with(files(&[("/etc/b", text)]), json!({"after": ["a"]}));
    let roles = json!({"a": files(&[("/etc/a", text)]), "b": later});
    server.apply(json!({"roles": roles})).await.ok()["rollouts"].clone()
}

/// `n3` has both roles.
async fn cluster(server: &TestServer, of_workers: Value, of_leader: Value) -> Vec<Node> {
    edit(server, "first").await;
    let keys = |it| match it {
        3 => with(json!({"roles": ["a", "b"]}), of_leader.clone()),
        _ => with(json!({"roles": ["b"]}), of_workers.clone()),
    };
    fleet(server, 3, keys).await
}

async fn later_roles_go_last_and_go_back_first(server: TestServer) {
    let keys = json!({"rollout": {"steps": [30, 60, "manual"]}});
    let nodes = cluster(&server, keys.clone(), keys).await;
    assert_eq!(edit(&server, "second").await, json!([1]));
    comes_to(&server, 1, "running: waiting waiting changing").await;
    report(&server, &nodes[2], "ok").await;
    comes_to(&server, 1, "running: changing waiting done").await;
    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "paused: done waiting done").await;

    steer(&server, 1, "abort").await.ok();
    comes_to(&server, 1, "aborting: returning waiting done").await;
    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "aborting: returned waiting returning").await;
}

async fn the_order_holds_across_rollouts_and_outlasts_a_pause(server: TestServer) {
    let of_leader = json!({"rollout": {"max_down": 1}});
    let nodes = cluster(&server, json!({"rollout": {"timeout": "1m"}}), of_leader).await;
    assert_eq!(edit(&server, "second").await, json!([1, 2]));
    comes_to(&server, 2, "running: changing").await;
    note_says(&server, 1, "n3 must take its change first, as roles' `after` says, in rollout 2")
        .await;
    steer(&server, 2, "pause").await.ok();
    let moved = async || server.get("/v1/rollouts/1").await.ok()["moved_at"].clone();
    let before = moved().await;
    server.skip_minutes(2);
    eventually("another look", async || (moved().await != before).then_some(())).await;
    comes_to(&server, 1, "running: waiting waiting").await;
    report(&server, &nodes[2], "ok").await;
    comes_to(&server, 1, "running: changing changing").await;
}

async fn an_aborted_change_holds_later_roles_until_they_are_told_to_go_on(server: TestServer) {
    let nodes = cluster(&server, json!({"rollout": {"timeout": "1m"}}), json!({})).await;
    edit(&server, "second").await;
    comes_to(&server, 2, "running: changing").await;
    steer(&server, 2, "abort").await.ok();
    comes_to(&server, 2, "aborting: returning").await;
    report(&server, &nodes[2], "ok").await;
    note_says(&server, 1, "and it is held").await;
    server.skip_minutes(2);
    assert_says(&comes_to(&server, 1, "failed: waiting waiting").await["note"], &["n3", "--skip"]);
    server.post("/v1/rollouts/1/resume", json!({"skip": true})).await.ok();
    comes_to(&server, 1, "running: changing changing").await;
}

async fn a_silent_host_holds_nobody(server: TestServer) {
    let nodes = cluster(&server, json!({}), json!({})).await;
    server.skip_minutes(6);
    report(&server, &nodes[0], "ok").await;
    report(&server, &nodes[1], "ok").await;
    edit(&server, "second").await;
    comes_to(&server, 1, "running: changing changing waiting").await;
}

async fn a_host_that_the_change_harmed_goes_back_first(server: TestServer) {
    let keys = json!({"rollout": {"max_down": 1}});
    let nodes = cluster(&server, keys.clone(), keys).await;
    edit(&server, "second").await;
    comes_to(&server, 1, "running: waiting waiting changing").await;
    report(&server, &nodes[2], "ok").await;
    comes_to(&server, 1, "running: changing waiting done").await;
    report(&server, &nodes[2], "failed").await;
    comes_to(&server, 1, "failed: changing waiting failed").await;
    steer(&server, 1, "abort").await.ok();
    comes_to(&server, 1, "aborting: changing waiting returning").await;
}

async fn hosts_with_a_before_down_task_go_one_at_a_time(server: TestServer) {
    let keys = json!({"tasks": [{"name": "drain", "when": "before_down", "command": "true"}]});
    change(&server, "first", keys.clone()).await;
    let nodes = fleet(&server, 2, |_| json!({})).await;
    change(&server, "second", keys.clone()).await;
    comes_to(&server, 1, "running: changing waiting").await;
    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "running: done changing").await;
    change(&server, "third", keys).await;
    comes_to(&server, 2, "running: waiting changing").await;
}

async fn a_member_that_keeps_its_leaders_from_going_is_not_held_for_them(server: TestServer) {
    let apply = async |text| {
        let later = with(files(&[]), json!({"after": ["a"]}));
        let first = with(files(&[("/etc/a", text)]), json!({"quorum": true}));
        server.apply(json!({"roles": {"a": first, "b": later}})).await.ok()
    };
    apply("first").await;
    let nodes =
        fleet(&server, 3, |it| if it == 3 { json!({"roles": ["a", "b"]}) } else { json!({}) })
            .await;
    report(&server, &nodes[2], "failed").await;
    apply("second").await;
    comes_to(&server, 1, "running: waiting waiting changing").await;
}
