//! The world goes on after a backup, and a restore harms none of it.

use serde_json::{Value, json};

use super::{
    back_up, furnish, restored,
    site::{assignment, declare_role, report},
};
use crate::{
    access, backup,
    tests::{
        on_both_databases,
        rollouts::{comes_to, steer},
        support::{Database, Node, TestServer, assert_says, column, eventually},
    },
};

on_both_databases! {
    grants_are_cancelled_and_rollouts_and_sync_wait_for_a_person,
}

async fn grants_are_cancelled_and_rollouts_and_sync_wait_for_a_person(server: TestServer) {
    let first = furnish(&server).await;
    let session = access::sign_in_with_token(server.app(), &server.token()).await.unwrap();
    let writing = Node::enrolled(&server, 3).await;
    writing.ask_leave(&server).await.ok();
    server.put_host(7, json!({})).await.ok();
    server.provision("n7", false).await;
    let file = back_up(&server).await;

    let is_postgres = server.config.database_url.is_some();
    let database = if is_postgres { Database::Postgres } else { Database::Sqlite };
    let mut second = TestServer::never_started(database).await;
    let settled = backup::restore(&second.config, &file).await.unwrap().settled;
    assert_eq!(
        json!(settled),
        json!({"cancelled": ["n3", "n7"], "paused_rollouts": [1], "paused_sync": true})
    );
    assert!(super::rows(&second.config).await["enrollments"].is_empty());
    second.resume().await.unwrap();
    assert!(access::session(second.app(), &session).await.unwrap().is_none());
    let audit = column(second.get("/v1/audit?limit=5").await, "kind");
    assert_eq!(audit, "sync_paused rollout_paused build_cancelled build_cancelled restored");

    for (number, state) in [(3, "failed"), (7, "ready")] {
        let host = second.host(&format!("n{number}")).await;
        assert_eq!(json!([host["state"], host["build"]["outcome"]]), json!([state, "cancelled"]));
        assert_eq!(host["needs_erase"], true);
        assert!(!Node::new(number).boots_the_installer(&second).await);
    }
    // It had leave to write, so the system that it went on to install is known.
    assert_ne!(writing.ask_leave(&second).await.status, 200);
    writing.check_in(&second, "production").await.ok();

    let target = second.host("n1").await["config"]["target"].take();
    report(&second, &first, &target).await;
    assert_says(&comes_to(&second, 1, "paused: done waiting").await["note"], &["was restored"]);
    steer(&second, 1, "resume").await.ok();
    comes_to(&second, 1, "running: done changing").await;

    let sync = async || second.get("/v1/sync").await.ok();
    let checked = sync().await["checked_at"].take();
    crate::sync::hear_of_push(second.app()).await.unwrap();
    crate::sync::look_if_due(second.app().clone()).await.unwrap();
    let paused = sync().await;
    assert_eq!(json!([paused["state"], paused["checked_at"]]), json!(["paused", checked]));
    assert_eq!(paused["looking"], false);
    second.post("/v1/sync/check", json!({})).await.ok();
    eventually("a look", async || (sync().await["checked_at"] != checked).then_some(())).await;
}

#[tokio::test]
async fn an_agent_with_a_later_config_keeps_it_until_a_person_says_otherwise() {
    let server = TestServer::start(Database::Sqlite).await;
    declare_role(&server, "old").await;
    let mut nodes = Vec::new();
    for number in 1..=3 {
        let node = Node::built(&server, number, json!({"roles": ["a"]})).await;
        report(&server, &node, &assignment(&server, &node).await["target"]).await;
        nodes.push(node);
    }
    let targets = async |server: &TestServer| {
        let mut all = Vec::new();
        for node in &nodes {
            all.push(assignment(server, node).await["target"].take());
        }
        all
    };
    let (old, file) = (targets(&server).await, back_up(&server).await);
    declare_role(&server, "new").await;
    let new = targets(&server).await;

    let mut second = restored(&file, Database::Sqlite).await;
    second.resume().await.unwrap();
    assert_eq!(targets(&second).await, [Value::Null, Value::Null, Value::Null]);
    for (node, applied) in nodes.iter().zip([&old[0], &new[1], &new[2]]) {
        report(&second, node, applied).await;
    }
    assert_eq!(targets(&second).await, [old[0].clone(), Value::Null, Value::Null]);
    let held = second.host("n3").await["config"].take();
    assert_eq!(held["state"], "held");
    assert_says(&held["error"], &["restored backup", "lariat host configure"]);

    second.post("/v1/hosts/n2/configure", json!({})).await.ok();
    assert_eq!(targets(&second).await, [old[0].clone(), old[1].clone(), Value::Null]);
    declare_role(&second, "new").await;
    assert_eq!(targets(&second).await, new);
    assert_eq!(second.host("n3").await["config"]["state"], "current");
}

#[tokio::test]
async fn a_rolling_reinstall_stops_and_keeps_its_warning() {
    let server = TestServer::start(Database::Sqlite).await;
    for number in [1, 2] {
        server.put_host(number, json!({})).await.ok();
    }
    server.post("/v1/rollouts", json!({"kind": "reinstall", "hosts": ["n1", "n2"]})).await.ok();
    comes_to(&server, 1, "running: changing waiting").await;

    let mut second = restored(&back_up(&server).await, Database::Sqlite).await;
    second.resume().await.unwrap();
    let stopped = comes_to(&second, 1, "failed: failed waiting").await;
    assert_says(&stopped["note"], &["a backup was restored", "reinstalls"]);
    assert!(second.host("n2").await["build"].is_null());
}
