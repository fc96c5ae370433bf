use super::*;
use crate::tests::{on_both_databases, support::assert_says};

on_both_databases! {
    a_change_goes_step_by_step_across_a_restart,
    a_failure_stops_it_and_an_abort_puts_the_config_back,
    a_later_change_takes_over_and_goes_back_to_the_last_that_was_whole,
    a_host_that_falls_silent_after_its_change_stops_it,
    another_edit_does_not_bring_a_host_the_change_that_failed,
    to_abort_one_rollout_of_a_commit_aborts_the_others,
}

async fn three(server: &TestServer, strategy: Value) -> Vec<Node> {
    change(server, "first", json!({})).await;
    fleet(server, 3, |_| json!({"rollout": strategy})).await
}

async fn a_change_goes_step_by_step_across_a_restart(mut server: TestServer) {
    let nodes = three(&server, json!({"steps": ["5%", "manual", "50%", "2m"]})).await;
    server.put_host(4, json!({"roles": ["a"], "rollout": {"steps": [5]}})).await.ok();
    let old = target(&server, &nodes[0]).await;
    assert_eq!(change(&server, "second", json!({})).await["rollouts"], json!([1]));
    comes_to(&server, 1, "running: changing waiting waiting").await;
    let (new, held) = (target(&server, &nodes[0]).await, server.host("n2").await["config"].clone());
    assert_eq!((&held["state"], &held["target"], &held["wanted"]), (&json!("held"), &old, &new));
    assert_eq!(server.host("n4").await["config"]["target"], new, "it has no agent to wait for");

    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "paused: done waiting waiting").await;
    server.restart().await;
    steer(&server, 1, "resume").await.ok();
    comes_to(&server, 1, "running: done changing waiting").await;
    report(&server, &nodes[1], "ok").await;
    comes_to(&server, 1, "paused: done done waiting").await;
    assert_eq!(target(&server, &nodes[2]).await, old);
    server.skip_minutes(2);
    comes_to(&server, 1, "running: done done changing").await;
    report(&server, &nodes[2], "ok").await;
    comes_to(&server, 1, "done: done done done").await;
    steer(&server, 1, "abort").await.refused(409, &["rollout 1 is done"]);
}

async fn a_failure_stops_it_and_an_abort_puts_the_config_back(mut server: TestServer) {
    let nodes = three(&server, json!({"max_down": 1})).await;
    let old = target(&server, &nodes[0]).await;
    change(&server, "second", json!({})).await;
    comes_to(&server, 1, "running: changing waiting waiting").await;
    report(&server, &nodes[0], "ok").await;
    for _ in 0..2 {
        comes_to(&server, 1, "running: done changing waiting").await;
        report(&server, &nodes[1], "rolled_back").await;
        let stopped = comes_to(&server, 1, "failed: done failed waiting").await;
        assert_says(
            &stopped["note"],
            &["n2: it rolled the change back (a health check: it exited with 1)"],
        );
        steer(&server, 1, "resume").await.ok();
    }
    comes_to(&server, 1, "running: done changing waiting").await;
    steer(&server, 1, "abort").await.ok();
    comes_to(&server, 1, "aborting: done returning waiting").await;
    report(&server, &nodes[1], "ok").await;
    comes_to(&server, 1, "aborting: returning returned waiting").await;
    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "aborted: returned returned waiting").await;

    // Neither a restart, which trims and renders, nor an edit to something else brings it again.
    server.restart().await;
    server.put_host(4, json!({})).await.ok();
    for node in &nodes {
        assert_eq!(node.post(&server, routes::REVISION, json!({})).await.ok()["id"], old);
    }
    server
        .post("/v1/rollouts", json!({"kind": "config", "hosts": ["n3", "n4"]}))
        .await
        .refused(409, &["n4 has its latest"]);
    server.post("/v1/rollouts", json!({"kind": "config", "hosts": ["n3"]})).await.ok();
    comes_to(&server, 2, "running: changing").await;
}

async fn a_later_change_takes_over_and_goes_back_to_the_last_that_was_whole(server: TestServer) {
    let nodes = three(&server, json!({"steps": [5, "manual"]})).await;
    let whole = target(&server, &nodes[0]).await;
    for (id, text) in [(1, "second"), (2, "third")] {
        change(&server, text, json!({})).await;
        comes_to(&server, id, "running: changing waiting waiting").await;
        report(&server, &nodes[0], "ok").await;
    }
    comes_to(&server, 1, "superseded:").await;
    let mut tx = server.app().store.write().await.unwrap();
    tx.trim_revisions().await.unwrap();
    tx.commit().await.unwrap();
    steer(&server, 2, "abort").await.ok();
    comes_to(&server, 2, "aborting: returning waiting waiting").await;
    assert_eq!(nodes[0].post(&server, routes::REVISION, json!({})).await.ok()["id"], whole);

    assert_eq!(change(&server, "first", json!({})).await["rollouts"], Value::Null);
    assert_eq!(server.host("n2").await["config"]["state"], "current");
}

async fn a_host_that_falls_silent_after_its_change_stops_it(server: TestServer) {
    let nodes = three(&server, json!({"steps": [5, "10m"]})).await;
    change(&server, "second", json!({})).await;
    comes_to(&server, 1, "running: changing waiting waiting").await;
    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "paused: done waiting waiting").await;
    server.skip_minutes(10);
    assert_says(
        &comes_to(&server, 1, "failed: failed waiting waiting").await["note"],
        &["fallen silent"],
    );
}

async fn another_edit_does_not_bring_a_host_the_change_that_failed(server: TestServer) {
    let nodes = three(&server, json!({"steps": [5]})).await;
    change(&server, "second", json!({})).await;
    comes_to(&server, 1, "running: changing waiting waiting").await;
    report(&server, &nodes[0], "rolled_back").await;
    comes_to(&server, 1, "failed: failed waiting waiting").await;
    let keys = json!({"roles": ["a"], "rollout": {"steps": [5]}, "drift": "report"});
    server.put_host(3, keys).await.ok();
    assert_says(
        &comes_to(&server, 2, "paused: waiting").await["note"],
        &["rollout 1, which is failed"],
    );
}

async fn to_abort_one_rollout_of_a_commit_aborts_the_others(server: TestServer) {
    change(&server, "first", json!({})).await;
    fleet(&server, 2, |number| json!({"rollout": {"max_down": number}})).await;
    change(&server, "second", json!({})).await;
    let mut tx = server.app().store.write().await.unwrap();
    tx.lock_inventory().await.unwrap();
    for (id, mut rollout) in tx.open_rollouts().await.unwrap() {
        rollout.commit = Some("c0ffee".into());
        tx.save_rollout(id, &rollout).await.unwrap();
    }
    tx.commit().await.unwrap();
    steer(&server, 1, "abort").await.ok();
    assert_eq!(server.get("/v1/rollouts/2").await.ok()["is_aborted"], true);
}
