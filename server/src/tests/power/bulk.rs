//! Many hosts at once, and the gap between power-ons.
//!
//! The gap is the longest there is, and a test ends it when it has seen who waits.

use lariat_ipmi::Power;
use serde_json::{Value, json};

use super::{bmc, restart_with, switch};
use crate::{
    power::Settings,
    tests::{
        on_both_databases,
        support::{Database, PASSWORD, Reply, Sim, TestServer, eventually},
    },
};

on_both_databases! {
    each_host_has_its_result_and_one_failure_fails_the_request,
    a_list_with_an_unknown_name_does_nothing,
    machines_start_one_a_gap_and_keep_running_while_they_wait,
    a_target_that_has_changed_stops_them_all,
    a_cycle_that_waits_gives_way_to_a_build_that_begins_meanwhile,
    builds_wait_their_turn_with_their_power_on_and_no_deadline_running,
}

async fn rack(server: &TestServer, powers: &[Power]) -> Vec<Sim> {
    let mut sims = Vec::new();
    for (number, &power) in (1..).zip(powers) {
        let sim = Sim::start(power).await;
        server.put_host(number, bmc(sim.address, PASSWORD)).await.ok();
        sims.push(sim);
    }
    sims
}

async fn switch_many(server: &TestServer, hosts: &[&str], action: &str) -> Reply {
    server.post("/v1/power", json!({"hosts": hosts, "action": action})).await
}

async fn a_target_that_has_changed_stops_them_all(server: TestServer) {
    let sims = rack(&server, &[Power::On; 2]).await;
    let targets = json!({"n1": server.host("n1").await["target"], "n2": "another"});
    let request = json!({"hosts": ["n1", "n2"], "action": "off", "targets": targets});
    server.post("/v1/power", request).await.refused(412, &["n2", "since you confirmed"]);
    assert!(sims.iter().all(|sim| sim.actions().is_empty()));
}

async fn stagger(server: &mut TestServer) {
    restart_with(server, Settings { gap: Settings::LONGEST_GAP, ..Settings::default() }).await;
}

async fn end_gap(server: &TestServer) {
    let mut tx = server.app().store.write().await.unwrap();
    tx.end_power_gaps().await;
    tx.commit().await.unwrap();
}

/// Waits until so many of the first three hosts have had to wait for a turn.
async fn have_waited(server: &TestServer, count: usize) {
    eventually("hosts to wait", async || {
        let mut found = 0;
        for name in ["n1", "n2", "n3"] {
            found +=
                usize::from(server.timeline(name).await.contains(&"waiting_for_power_turn".into()));
        }
        (found == count).then_some(())
    })
    .await;
}

/// Waits until so many machines have been switched on, and sees that no other has been touched.
async fn have_started(sims: &[Sim], count: usize) {
    let started = || sims.iter().filter(|sim| sim.actions().contains(&"power 1".into())).count();
    eventually("a power-on", async || (started() >= count).then_some(())).await;
    assert_eq!(sims.iter().filter(|sim| !sim.actions().is_empty()).count(), count);
}

async fn each_host_has_its_result_and_one_failure_fails_the_request(server: TestServer) {
    let sims = rack(&server, &[Power::On, Power::Off, Power::On]).await;
    server.put_host(3, bmc(sims[2].address, "not-the-one")).await.ok();
    server.put_host(4, json!({})).await.ok();
    assert_eq!(
        switch_many(&server, &["n2", "n1"], "status").await.ok()["items"],
        json!([
            {"name": "n2", "power": "off", "error": null},
            {"name": "n1", "power": "on", "error": null},
        ])
    );
    assert_eq!(server.host("n1").await["power"], "on");

    for action in ["status", "cycle"] {
        let reply = switch_many(&server, &["n1", "n3", "n4", "n1"], action).await;
        reply.refused(502, &["2 of 3 hosts failed"]);
        let items = &serde_json::from_str::<Value>(&reply.text).unwrap()["items"];
        assert_eq!(items[0], json!({"name": "n1", "power": "on", "error": null}));
        assert!(items[1]["error"].as_str().unwrap().contains("wrong password"));
        assert!(items[2]["error"].as_str().unwrap().contains("has no BMC"));
    }
    assert_eq!(sims[0].actions(), ["power 0", "power 1"]);
    switch_many(&server, &["n1", "n4"], "status").await.refused(409, &["1 of 2 hosts failed"]);
}

async fn a_list_with_an_unknown_name_does_nothing(server: TestServer) {
    let sims = rack(&server, &[Power::On]).await;
    switch_many(&server, &["n1", "n8", "n9"], "off").await.refused(404, &["n8, n9", "nothing"]);
    switch_many(&server, &[], "off").await.refused(422, &["1 to 1000"]);
    assert!(sims[0].actions().is_empty());
}

async fn machines_start_one_a_gap_and_keep_running_while_they_wait(mut server: TestServer) {
    let sims = rack(&server, &[Power::On; 3]).await;
    stagger(&mut server).await;
    // These need no turn, and use none up.
    switch_many(&server, &["n1", "n2", "n3"], "on").await.ok();

    let watching = async {
        have_waited(&server, 2).await;
        for count in 1..=3 {
            have_started(&sims, count).await;
            // Nobody holds a BMC while waiting.
            switch_many(&server, &["n1", "n2", "n3"], "status").await.ok();
            end_gap(&server).await;
        }
    };
    tokio::join!(switch_many(&server, &["n1", "n2", "n3"], "cycle"), watching).0.ok();
}

async fn builds_wait_their_turn_with_their_power_on_and_no_deadline_running(
    mut server: TestServer,
) {
    let sims = rack(&server, &[Power::On; 3]).await;
    stagger(&mut server).await;
    assert_eq!(server.provision("n1", false).await["build"]["step"], "boot");
    for name in ["n2", "n3"] {
        server.post(&format!("/v1/hosts/{name}/provision"), json!({})).await.ok();
    }
    have_waited(&server, 2).await;

    let deadline = server.host("n3").await["build"]["deadline"].clone();
    server.skip_minutes(20);
    let is_later =
        async || (server.host("n3").await["build"]["deadline"] != deadline).then_some(());
    eventually("a later deadline", is_later).await;
    have_started(&sims, 1).await;

    // One that is cancelled takes no turn.
    server.post("/v1/hosts/n2/cancel", json!({})).await.ok();
    end_gap(&server).await;
    assert_eq!(server.settled("n3").await["build"]["step"], "boot");
    assert_eq!(sims[2].actions(), ["power 0", "boot pxe", "power 1"]);
    assert!(sims[1].actions().is_empty());
}

#[tokio::test]
async fn the_gap_holds_across_servers_and_a_caller_who_hangs_up_withdraws() {
    let mut server = TestServer::start(Database::Postgres).await;
    let (sims, mut twin) = (rack(&server, &[Power::Off; 3]).await, server.twin().await);
    stagger(&mut server).await;
    stagger(&mut twin).await;
    switch(&server, "on").await.ok();
    have_waited(&server, 0).await;

    tokio::select! {
        reply = switch_many(&twin, &["n2"], "on") => panic!("it did not wait: {reply:?}"),
        () = have_waited(&server, 1) => {}
    }
    let watching = async {
        have_waited(&server, 2).await;
        have_started(&sims, 1).await;
        end_gap(&server).await;
    };
    tokio::join!(twin.post("/v1/hosts/n3/power", json!({"action": "on"})), watching).0.ok();
    assert!(sims[1].actions().is_empty());
}

#[tokio::test]
async fn the_command_to_switch_on_keeps_the_gap_whenever_its_turn_began() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let sims = rack(&server, &[Power::Off]).await;
    stagger(&mut server).await;
    // As if a machine that was slow to go off had only now been switched on.
    let gap = Settings::LONGEST_GAP;
    assert_eq!(server.app().store.take_turn("next_power_on", gap, gap).await.unwrap(), None);

    let watching = async {
        let is_asked = async || server.timeline("n1").await.contains(&"power_requested".into());
        eventually("the request", async || is_asked().await.then_some(())).await;
        // Time enough for a command that did not wait to arrive.
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        have_started(&sims, 0).await;
        end_gap(&server).await;
    };
    assert_eq!(tokio::join!(switch(&server, "on"), watching).0.ok()["power"], "on");
}

async fn a_cycle_that_waits_gives_way_to_a_build_that_begins_meanwhile(mut server: TestServer) {
    let sims = rack(&server, &[Power::On; 3]).await;
    stagger(&mut server).await;
    server.post("/v1/hosts/n2/power", json!({"action": "cycle"})).await.ok();
    let provisioning = async {
        have_waited(&server, 1).await;
        server.post("/v1/hosts/n1/provision", json!({})).await.ok();
        eventually("the build's turn", async || {
            end_gap(&server).await;
            (server.host("n1").await["build"]["step"] == "boot").then_some(())
        })
        .await;
        end_gap(&server).await;
    };
    tokio::join!(switch(&server, "cycle"), provisioning).0.refused(409, &["began a build"]);
    assert_eq!(sims[0].actions(), ["power 0", "boot pxe", "power 1"]);
}
