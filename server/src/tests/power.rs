//! Power, against ipmi_sim.

mod bulk;
mod fake;
mod quirks;
mod redfish;
mod sushy;
mod watch;

use futures_util::future::join_all;
use lariat_ipmi::Power;
use lariat_model::lifecycle::Step;
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use super::{
    on_both_databases,
    support::{Database, Node, PASSWORD, Reply, Sim, TestServer, assert_says, eventually, host},
};
use crate::power::Settings;

on_both_databases! {
    every_action_reaches_the_bmc_and_is_confirmed,
    provision_powers_on_or_cycles_with_the_boot_flag_just_before,
    a_successor_observes_a_power_cycle_and_does_not_repeat_it,
    a_wrong_password_is_named_and_fails_the_build,
    editing_the_inventory_never_touches_the_power,
    a_host_made_protected_while_its_image_is_awaited_keeps_its_power,
    a_bmc_that_is_another_machines_is_not_switched,
}

fn bmc(address: impl std::fmt::Display, password: &str) -> Value {
    json!({"bmc": {"url": format!("ipmi://{address}"), "username": "admin", "password": password}})
}

async fn machine(server: &TestServer, power: Power) -> Sim {
    let sim = Sim::start(power).await;
    server.put_host(1, bmc(sim.address, PASSWORD)).await.ok();
    sim
}

async fn switch(server: &TestServer, action: &str) -> Reply {
    server.post("/v1/hosts/n1/power", json!({"action": action})).await
}

async fn restart_with(server: &mut TestServer, settings: Settings) {
    server.config.power = settings;
    server.restart().await;
}

async fn every_action_reaches_the_bmc_and_is_confirmed(server: TestServer) {
    let sim = machine(&server, Power::Off).await;
    for (action, power) in [
        ("status", "off"),
        ("cycle", "on"),
        ("cycle", "on"),
        ("soft", "on"),
        ("off", "off"),
        ("on", "on"),
    ] {
        assert_eq!(switch(&server, action).await.ok()["power"], power);
        assert_eq!(server.host("n1").await["power"], power);
    }
    server.post("/v1/hosts/n1/boot", json!({"device": "network"})).await.ok();
    assert_eq!(
        sim.actions(),
        ["power 1", "power 0", "power 1", "shutdown 1", "power 0", "power 1", "boot pxe"]
    );
    assert_eq!(
        server.app().store.read().await.unwrap().hosts().await.unwrap()[0].bmc_suite,
        Some(3)
    );
}

async fn provision_powers_on_or_cycles_with_the_boot_flag_just_before(server: TestServer) {
    let sim = machine(&server, Power::Off).await;
    server.provision("n1", false).await;
    assert_eq!(sim.actions(), ["boot pxe", "power 1"]);

    let facts = json!({"facts": {"firmware": "bios"}});
    Node::enrolled(&server, 1)
        .await
        .post(&server, lariat_model::agent::routes::FACTS, facts)
        .await
        .ok();
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    server.provision("n1", false).await;
    assert_eq!(sim.actions()[2..], ["power 0", "boot pxe", "power 1"]);

    // UEFI is assumed until the machine has been seen to be otherwise.
    let events = server.get("/v1/hosts/n1/events").await.ok();
    let flags =
        events["items"].as_array().unwrap().iter().filter_map(|event| event["uefi"].as_bool());
    assert_eq!(flags.collect::<Vec<_>>(), [true, false]);
}

async fn a_successor_observes_a_power_cycle_and_does_not_repeat_it(server: TestServer) {
    let sim = machine(&server, Power::Off).await;
    server.provision("n1", false).await;
    // As a crash leaves it: the power-on is recorded, and may or may not have been sent.
    let crash = async || {
        let mut tx = server.app().store.write().await.unwrap();
        let mut build = tx.open_builds().await.unwrap().remove(0);
        build.progress.step = Step::PowerOn;
        tx.save_build(&build).await.unwrap();
        tx.commit().await.unwrap();
        server.settled("n1").await;
    };
    crash().await;
    assert_eq!(sim.actions(), ["boot pxe", "power 1"]);
    switch(&server, "off").await.ok();
    crash().await;
    assert_eq!(sim.actions()[2..], ["power 0", "boot pxe", "power 1"]);
}

async fn a_wrong_password_is_named_and_fails_the_build(server: TestServer) {
    let sim = Sim::start(Power::On).await;
    server.put_host(1, bmc(sim.address, "not-the-one")).await.ok();
    switch(&server, "off").await.refused(502, &["password", &sim.address.to_string()]);
    let host = server.provision("n1", false).await;
    assert_says(&host["build"]["failure"], &["power_off", "password"]);
    assert!(!server.get("/v1/hosts/n1/events").await.text.contains("not-the-one"));
    assert!(sim.actions().is_empty());
}

#[tokio::test]
async fn an_unreachable_bmc_is_named_and_delays_no_other() {
    let server = TestServer::start(Database::Sqlite).await;
    let (_sim, silent) =
        (machine(&server, Power::On).await, UdpSocket::bind("127.0.0.1:0").await.unwrap());
    let address = silent.local_addr().unwrap();
    server.put_host(2, bmc(address, PASSWORD)).await.ok();
    server.post("/v1/hosts/n2/provision", json!({})).await.ok();
    // Another test's server may still be calling this port, so a datagram alone proves nothing.
    let is_asking = async || (server.host("n2").await["build"]["step"] != "image").then_some(());
    eventually("the build to reach its BMC", is_asking).await;
    silent.recv(&mut [0; 512]).await.unwrap();

    switch(&server, "status").await.ok();
    assert!(!Node::new(2).boots_the_installer(&server).await);
    assert_eq!(server.host("n2").await["build"]["step"], "power_off");
    assert_says(&server.settled("n2").await["build"]["failure"], &[&address.to_string(), "answer"]);
}

#[tokio::test]
async fn calls_at_once_from_two_servers_take_turns_at_one_bmc() {
    let server = TestServer::start(Database::Postgres).await;
    let (sim, servers) = (machine(&server, Power::On).await, [&server, &server.twin().await]);
    let calls =
        (0..20).map(|n| switch(servers[n % 2], if n % 5 == 0 { "cycle" } else { "status" }));
    for reply in join_all(calls).await {
        // Out of turn, a status would catch a cycle in its middle.
        assert_eq!(reply.ok()["power"], "on");
    }
    assert_eq!(sim.actions().join(" "), ["power 0 power 1"; 4].join(" "));
}

#[tokio::test]
async fn a_caller_who_hangs_up_leaves_no_cycle_half_done() {
    let server = TestServer::start(Database::Sqlite).await;
    let sim = machine(&server, Power::On).await;
    let has = async |count| {
        eventually("the BMC", async || (sim.actions().len() >= count).then_some(())).await
    };
    tokio::select! {
        _ = switch(&server, "cycle") => {}
        () = has(1) => {}
    }
    has(2).await;
    assert_eq!(sim.actions(), ["power 0", "power 1"]);
}

async fn editing_the_inventory_never_touches_the_power(server: TestServer) {
    let (sim, mut keys) = (Sim::start(Power::Off).await, json!({}));
    keys["bmc"] = bmc(sim.address, PASSWORD)["bmc"].clone();
    let node = Node::built(&server, 1, keys.clone()).await;
    let before = sim.actions();

    keys["disk"] = json!({"serial": "OTHER"});
    keys["kernel_args"] = json!(["quiet"]);
    server.apply(json!({"hosts": {"renamed": host(1, keys)}})).await.ok();
    assert_eq!(server.host("renamed").await["state"], "built");
    assert!(!node.boots_the_installer(&server).await);
    server.delete("/v1/hosts/renamed").await.ok();
    assert!(!node.boots_the_installer(&server).await);
    assert_eq!(sim.actions(), before);
}

async fn a_host_made_protected_while_its_image_is_awaited_keeps_its_power(server: TestServer) {
    let sim = machine(&server, Power::On).await;
    let url = format!("ipmi://{}", sim.address).parse().unwrap();
    // While the BMC is someone else's, the build gets no further than its image.
    let protect = async {
        server.post("/v1/hosts/n1/provision", json!({})).await.ok();
        let mut host = server.host("n1").await;
        host["protected"] = true.into();
        Ok(server.put("/v1/hosts/n1", host).await.ok())
    };
    server.app().bmcs.in_turn(&server.app().store, url, protect).await.unwrap();
    assert_says(&server.settled("n1").await["build"]["failure"]["cause"], &["protected"]);
    assert!(sim.actions().is_empty());
}

async fn a_bmc_that_is_another_machines_is_not_switched(server: TestServer) {
    let sim = Sim::start(Power::Off).await;
    Node::built(&server, 1, bmc(sim.address, PASSWORD)).await;
    let mut tx = server.app().store.write().await.unwrap();
    let mut host = tx.hosts().await.unwrap().remove(0);
    let recorded = host.record.bmc_guid.replace("0123456789abcdef0123456789abcdef".into());
    assert_eq!(recorded.as_deref(), Some("00112233445566778899aabbccddeeff"));
    tx.set_record(host.id, &host.record).await.unwrap();
    tx.commit().await.unwrap();

    switch(&server, "off").await.refused(502, &["another machine's", "lariat host forget n1"]);
    assert_eq!(server.provision("n1", true).await["state"], "failed");
    assert_eq!(sim.actions(), ["boot pxe", "power 1"]);
}
