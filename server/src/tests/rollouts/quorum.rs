use futures_util::future::join_all;
use lariat_ipmi::Power;

use super::*;
use crate::tests::{
    on_both_databases,
    support::{PASSWORD, Sim, assert_says, host},
};

on_both_databases! {
    members_get_a_change_one_at_a_time_but_join_together,
    members_leave_a_role_that_is_renamed_one_at_a_time,
    silent_members_that_are_skipped_stay_held,
    a_member_that_has_just_been_switched_on_is_not_up,
    no_power_action_or_build_costs_a_majority_unless_it_is_overridden,
    a_reinstall_stops_at_a_failure_and_at_what_was_not_confirmed,
}

fn quorum() -> Value {
    json!({"quorum": true})
}

async fn members_get_a_change_one_at_a_time_but_join_together(server: TestServer) {
    change(&server, "first", quorum()).await;
    let nodes = fleet(&server, 3, |_| json!({"roles": []})).await;
    let hosts: Value =
        (1..=3).map(|it| (format!("n{it}"), host(it, json!({"roles": ["a"]})))).collect();
    assert_eq!(server.apply(json!({"hosts": hosts})).await.ok()["rollouts"], Value::Null);
    report(&server, &nodes[0], "ok").await;
    report(&server, &nodes[1], "ok").await;
    report(&server, &nodes[2], "failed").await;

    // The one that is unwell goes first, since neither of the others may.
    change(&server, "second", quorum()).await;
    comes_to(&server, 1, "running: waiting waiting changing").await;
    report(&server, &nodes[2], "ok").await;
    comes_to(&server, 1, "running: changing waiting done").await;
    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "running: done changing done").await;
}

async fn members_leave_a_role_that_is_renamed_one_at_a_time(server: TestServer) {
    let apply = async |role: &str| {
        let hosts: Value =
            (1..=3).map(|it| (format!("n{it}"), host(it, json!({"roles": [role]})))).collect();
        let roles = json!({role: with(files(&[("/etc/a", role)]), quorum())});
        let inventory = json!({"version": 1, "roles": roles, "hosts": hosts});
        server.post("/v1/apply?source=site&prune=true", inventory).await.ok()
    };
    change(&server, "a", quorum()).await;
    let nodes = fleet(&server, 3, |_| json!({})).await;
    apply("a").await;
    assert_eq!(apply("b").await["rollouts"], json!([1]));
    comes_to(&server, 1, "running: changing waiting waiting").await;
    let quorums = server.get("/v1/quorums").await.ok();
    assert_eq!(quorums["items"][1]["members"][0], json!({"name": "n1", "standing": "changing"}));
    report(&server, &nodes[0], "ok").await;
    comes_to(&server, 1, "running: done changing waiting").await;
}

async fn silent_members_that_are_skipped_stay_held(server: TestServer) {
    change(&server, "first", quorum()).await;
    fleet(&server, 3, |_| json!({})).await;
    server.skip_minutes(6);
    change(&server, "second", quorum()).await;
    server.post("/v1/rollouts/1/resume", json!({"skip": true})).await.ok();
    comes_to(&server, 1, "done: skipped skipped skipped").await;
    assert_eq!(
        server.get("/v1/hosts?q=config=held").await.ok()["items"].as_array().unwrap().len(),
        3
    );
}

async fn a_member_that_has_just_been_switched_on_is_not_up(server: TestServer) {
    change(&server, "first", quorum()).await;
    let sim = Sim::start(Power::Off).await;
    let bmc = json!({"url": format!("ipmi://{}", sim.address), "username": "admin", "password": PASSWORD});
    server.put_host(1, json!({"roles": ["a"], "installed": true, "bmc": bmc})).await.ok();
    for (action, standing) in [("status", "down"), ("on", "changing")] {
        server.post("/v1/hosts/n1/power", json!({"action": action})).await.ok();
        assert_eq!(
            server.get("/v1/quorums").await.ok()["items"][0]["members"][0]["standing"],
            standing
        );
    }
}

async fn no_power_action_or_build_costs_a_majority_unless_it_is_overridden(server: TestServer) {
    change(&server, "first", quorum()).await;
    let sims = join_all([Power::Off; 3].map(Sim::start)).await;
    let bmc = |it: u16| json!({"url": format!("ipmi://{}", sims[usize::from(it) - 1].address), "username": "admin", "password": PASSWORD});
    let nodes = fleet(&server, 3, |it| json!({"bmc": bmc(it)})).await;
    let switched = || sims.iter().filter(|sim| sim.actions().contains(&"power 0".into())).count();

    let two = json!({"hosts": ["n1", "n2"], "action": "cycle"});
    server
        .post("/v1/power", two.clone())
        .await
        .refused(409, &["role a needs 2 of its 3 members up", "--override-quorum"]);
    assert_eq!(switched(), 0);
    let cycle = async |it| {
        server.post(&format!("/v1/hosts/n{it}/power"), json!({"action": "cycle"})).await.status
    };
    let statuses = join_all([1, 2, 3].map(&cycle)).await;
    assert_eq!(
        (statuses.iter().filter(|&&it| it == 200).count(), switched()),
        (1, 1),
        "{statuses:?}"
    );

    // It is on again, and has yet to say that it is well.
    let first = statuses.iter().position(|&it| it == 200).unwrap();
    let other = format!("/v1/hosts/n{}", (first + 1) % 3 + 1);
    server
        .post(&format!("{other}/provision"), json!({"erase": true}))
        .await
        .refused(409, &["is changing"]);
    server.post(&format!("{other}/power"), json!({"action": "status"})).await.ok();
    server.skip_minutes(1);
    report(&server, &nodes[first], "ok").await;
    server.post(&format!("{other}/power"), json!({"action": "off"})).await.ok();

    server
        .post(
            "/v1/power",
            json!({"hosts": ["n1", "n2", "n3"], "action": "off", "override_quorum": true}),
        )
        .await
        .ok();
    assert_eq!(switched(), 3);
    let overridden = async || {
        server
            .timeline(&format!("n{}", first + 1))
            .await
            .contains(&"quorum_overridden".into())
            .then_some(())
    };
    eventually("the override on the timeline", overridden).await;
}

async fn a_reinstall_stops_at_a_failure_and_at_what_was_not_confirmed(server: TestServer) {
    change(&server, "first", quorum()).await;
    fleet(&server, 3, |_| json!({})).await;
    let request = |erase| json!({"kind": "reinstall", "hosts": ["n1", "n2", "n3"], "erase": erase, "strategy": {"max_down": 3}});
    server
        .post("/v1/rollouts", request(false))
        .await
        .refused(409, &["n1 has been installed before"]);
    server.post("/v1/rollouts", request(true)).await.ok();
    server.post("/v1/rollouts", request(true)).await.refused(409, &["is in rollout 1"]);

    comes_to(&server, 1, "running: changing waiting waiting").await;
    server.settled("n1").await;
    let node = Node::enrolled(&server, 1).await;
    node.ask_leave(&server).await.ok();
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    assert_says(
        &comes_to(&server, 1, "failed: failed waiting waiting").await["note"],
        &["n1: its build failed"],
    );

    // To go on without it would take a second member down.
    server.post("/v1/rollouts/1/resume", json!({"skip": true})).await.ok();
    let waiting =
        async || server.get("/v1/rollouts/1").await.ok()["note"].as_str().map(String::from);
    assert_says(eventually("the quorum's objection", waiting).await, &["while n1 is down"]);
    server.put_host(2, json!({"roles": ["a"], "disk": {"serial": "OTHER"}})).await.ok();
    server.post("/v1/rollouts/1/resume", json!({"override_quorum": true})).await.ok();
    assert_says(
        &comes_to(&server, 1, "failed: skipped failed waiting").await["note"],
        &["since you confirmed"],
    );
    steer(&server, 1, "abort").await.ok();
    comes_to(&server, 1, "aborted: skipped failed waiting").await;
    assert_eq!(
        (&server.host("n2").await["state"], &server.host("n3").await["state"]),
        (&json!("built"), &json!("built"))
    );
}
