//! A reinstall of a host whose real agent has a `before_down` task.

use super::{
    agent::Agent,
    tasks::{draining, log},
    *,
};
use crate::tests::{
    on_both_databases,
    rollouts::{comes_to, steer},
    support::assert_says,
};

on_both_databases! {
    the_build_begins_only_once_the_node_is_ready_even_across_a_restart,
    a_task_that_fails_stops_the_rollout_and_is_undone,
    a_task_that_waits_too_long_stops_the_rollout,
    a_pause_or_an_abort_withdraws_the_request,
    a_build_that_is_refused_or_cancelled_withdraws_the_request,
    a_silent_host_is_not_waited_for,
}

async fn asked(server: &TestServer) -> Agent {
    let agent = Agent::with(server, draining("1")).await;
    agent.run().await;
    log(&agent);
    let request =
        json!({"kind": "reinstall", "hosts": ["n1"], "erase": true, "strategy": {"timeout": "3m"}});
    server.post("/v1/rollouts", request).await.ok();
    comes_to(server, 1, "running: preparing").await;
    agent
}

async fn ran(agent: &Agent) -> String {
    agent.run().await;
    log(agent)
}

async fn the_build_begins_only_once_the_node_is_ready_even_across_a_restart(
    mut server: TestServer,
) {
    let agent = asked(&server).await;
    agent.write("/then", "exit 75");
    assert_eq!(ran(&agent).await, "drain 1");
    server.restart().await;
    let config = json!({"stage": "production", "servers": server.app().site.servers_for(None)});
    agent.write(lariat_model::agent::files::CONFIG, &config.to_string());
    assert_eq!(server.host("n1").await["state"], "built");

    agent.write("/then", "");
    assert_eq!(ran(&agent).await, "drain 1");
    comes_to(&server, 1, "running: changing").await;
    assert_eq!(ran(&agent).await, "", "it stays ready until its machine restarts");

    server.settled("n1").await;
    let node = Node::enrolled(&server, 1).await;
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
    let assignment = node.post(&server, routes::WATCH, json!({"known": null})).await.ok();
    assert_eq!(assignment["departure"], Value::Null, "the new system is to stay up");
}

async fn a_task_that_fails_stops_the_rollout_and_is_undone(server: TestServer) {
    let agent = asked(&server).await;
    agent.write("/then", "echo no eviction; exit 1");
    assert_eq!(ran(&agent).await, "drain 1, undo 1");
    let note = &comes_to(&server, 1, "failed: failed").await["note"];
    assert_says(note, &["task drain", "no eviction", "nothing was erased", "provision n1 --erase"]);
    assert_eq!(server.host("n1").await["state"], "built");

    agent.write("/then", "");
    steer(&server, 1, "resume").await.ok();
    comes_to(&server, 1, "running: preparing").await;
    assert_eq!(ran(&agent).await, "drain 1");
    comes_to(&server, 1, "running: changing").await;
}

async fn a_task_that_waits_too_long_stops_the_rollout(server: TestServer) {
    let agent = asked(&server).await;
    agent.write("/then", "echo pods remain; exit 75");
    assert_eq!(ran(&agent).await, "drain 1");
    server.skip_minutes(4);
    let note = &comes_to(&server, 1, "failed: failed").await["note"];
    assert_says(note, &["did not end in 3 min", "pods remain"]);
    assert_eq!(ran(&agent).await, "undo 1");
}

async fn a_pause_or_an_abort_withdraws_the_request(server: TestServer) {
    let agent = asked(&server).await;
    agent.write("/then", "exit 75");
    assert_eq!(ran(&agent).await, "drain 1");
    steer(&server, 1, "pause").await.ok();
    comes_to(&server, 1, "paused: waiting").await;
    assert_eq!(ran(&agent).await, "undo 1");

    steer(&server, 1, "resume").await.ok();
    comes_to(&server, 1, "running: preparing").await;
    assert_eq!(ran(&agent).await, "drain 1");
    steer(&server, 1, "abort").await.ok();
    comes_to(&server, 1, "aborted: waiting").await;
    assert_eq!(ran(&agent).await, "undo 1");
}

async fn a_build_that_is_refused_or_cancelled_withdraws_the_request(server: TestServer) {
    let agent = asked(&server).await;
    server.put_host(1, json!({"roles": ["a"], "protected": true})).await.ok();
    assert_eq!(ran(&agent).await, "drain 1");
    assert_says(&comes_to(&server, 1, "failed: failed").await["note"], &["protected"]);
    assert_eq!(ran(&agent).await, "undo 1");

    server.put_host(1, json!({"roles": ["a"]})).await.ok();
    steer(&server, 1, "resume").await.ok();
    comes_to(&server, 1, "running: preparing").await;
    assert_eq!(ran(&agent).await, "drain 1");
    comes_to(&server, 1, "running: changing").await;
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    comes_to(&server, 1, "failed: failed").await;
    assert_eq!(ran(&agent).await, "undo 1");
}

async fn a_silent_host_is_not_waited_for(server: TestServer) {
    asked(&server).await;
    server.skip_minutes(6);
    comes_to(&server, 1, "running: changing").await;
}
