//! The watch on the fleet's power.

use std::time::Duration;

use lariat_ipmi::Power;
use lariat_model::api;
use serde_json::json;
use tokio::net::UdpSocket;

use super::{bmc, fake::Fake, machine, restart_with, switch};
use crate::{
    power::Settings,
    store::{Write, power::Reading},
    tests::{
        on_both_databases,
        support::{Database, PASSWORD, TestServer, eventually},
    },
};

on_both_databases! {
    a_change_is_seen_and_recorded_once_and_never_undone,
    a_refused_login_rests_until_it_changes_or_someone_asks,
    an_old_reading_never_overwrites_a_newer_one,
}

async fn watch(server: &mut TestServer) {
    let interval = Some(Duration::from_millis(50));
    restart_with(server, Settings { interval, ..Settings::default() }).await;
}

async fn shows(server: &TestServer, name: &str, power: &str) {
    eventually(power, async || {
        let host = server.host(name).await;
        (host["power"] == power && !host["power_seen"].is_null()).then_some(())
    })
    .await;
}

/// Waits for the host to be read a few more times.
async fn rounds_pass(server: &TestServer, name: &str) {
    for _ in 0..4 {
        let seen = server.host(name).await["power_seen"].clone();
        let is_newer = async || (server.host(name).await["power_seen"] != seen).then_some(());
        eventually("another reading", is_newer).await;
    }
}

async fn a_change_is_seen_and_recorded_once_and_never_undone(mut server: TestServer) {
    let sim = machine(&server, Power::On).await;
    watch(&mut server).await;
    shows(&server, "n1", "on").await;
    std::fs::write(sim.dir().join("next"), "0").unwrap();
    std::fs::rename(sim.dir().join("next"), sim.dir().join("power")).unwrap();
    shows(&server, "n1", "off").await;
    rounds_pass(&server, "n1").await;
    assert_eq!(server.timeline("n1").await[1..], ["power_read", "power_read"]);
    assert!(sim.actions().is_empty());
}

async fn a_refused_login_rests_until_it_changes_or_someone_asks(mut server: TestServer) {
    let (fake, clock) = (Fake::start("On").await, Fake::start("On").await);
    let mut keys = fake.keys();
    keys["bmc"]["password"] = "not-the-one".into();
    server.put_host(1, keys).await.ok();
    server.put_host(2, clock.keys()).await.ok();
    watch(&mut server).await;
    shows(&server, "n1", "unknown").await;
    server.restart().await;
    rounds_pass(&server, "n2").await;
    assert_eq!(fake.bmc().failed_logins, 1);

    switch(&server, "status").await.refused(502, &["password"]);
    rounds_pass(&server, "n2").await;
    assert_eq!(fake.bmc().failed_logins, 2);

    server.put_host(1, fake.keys()).await.ok();
    shows(&server, "n1", "on").await;

    // Now it is the BMC that is put right, which only asking can show.
    fake.set_quirk(|it| (it.method == "GET").then(|| super::fake::refusal(403, "Insufficient")));
    eventually("the refusal", async || {
        let mut tx = server.app().store.read().await.unwrap();
        let id = tx.hosts().await.unwrap()[0].id;
        tx.refused_login(id).await.unwrap()
    })
    .await;
    fake.set_quirk(|_| None);
    switch(&server, "status").await.ok();
    rounds_pass(&server, "n1").await;
}

#[tokio::test]
async fn a_wrong_ipmi_password_is_tried_once() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let (sim, clock) = (machine(&server, Power::On).await, Fake::start("On").await);
    server.put_host(1, bmc(sim.address, "not-the-one")).await.ok();
    server.put_host(2, clock.keys()).await.ok();
    watch(&mut server).await;
    shows(&server, "n1", "unknown").await;
    let seen = server.host("n1").await["power_seen"].clone();
    rounds_pass(&server, "n2").await;
    assert_eq!(server.host("n1").await["power_seen"], seen);
}

async fn an_old_reading_never_overwrites_a_newer_one(server: TestServer) {
    let _sim = machine(&server, Power::Off).await;
    let app = server.app();
    let before = app.store.read().await.unwrap().hosts().await.unwrap().remove(0);
    switch(&server, "on").await.ok();
    let overtaken = Reading {
        has_started: false,
        host: before.id,
        bmc: before.declared.bmc_url.unwrap(),
        follows: before.power_seen,
        at: app.now(),
        power: api::Power::Off,
        suite: None,
        refused_login: None,
        event: None,
    };
    app.journal.commit(Write::Power(overtaken.into())).await.unwrap();
    assert_eq!(server.host("n1").await["power"], "on");
}

#[tokio::test]
async fn a_live_bmc_is_read_beside_more_dead_ones_than_are_asked_at_once() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let _sim = machine(&server, Power::On).await;
    watch(&mut server).await;
    shows(&server, "n1", "on").await;

    let (mut dead, mut hosts) = (Vec::new(), json!({}));
    for number in 2..=140 {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let keys = bmc(socket.local_addr().unwrap(), PASSWORD);
        hosts[format!("n{number}")] = crate::tests::support::host(number, keys);
        dead.push(socket);
    }
    server.apply(json!({"hosts": hosts})).await.ok();
    let asked = async || {
        let asked = dead.iter().filter(|socket| socket.try_peek_sender().is_ok()).count();
        (asked >= 128).then_some(())
    };
    eventually("the dead to fill their lane", asked).await;
    rounds_pass(&server, "n1").await;
    shows(&server, "n140", "unknown").await;
    assert_eq!(server.timeline("n140").await[1..], ["bmc_failed"]);
    assert_eq!(server.timeline("n1").await[1..], ["power_read"]);
}

#[tokio::test]
async fn a_reading_gives_way_to_an_operator_and_frees_its_session() {
    let (mut server, fake) = (TestServer::start(Database::Sqlite).await, Fake::start("On").await);
    server.put_host(1, fake.keys()).await.ok();
    let stall = fake.stall.write().await;
    watch(&mut server).await;
    let sessions = async |wanted: &[&str]| {
        eventually("the sessions", async || (fake.bmc().sessions == wanted).then_some(())).await;
    };
    sessions(&["1"]).await;

    let unstall = async {
        sessions(&["2"]).await;
        drop(stall);
    };
    assert_eq!(tokio::join!(switch(&server, "off"), unstall).0.ok()["power"], "off");
    assert!(!server.timeline("n1").await.contains(&"bmc_failed".into()));
}

#[tokio::test]
async fn one_server_watches_and_leaves_alone_a_bmc_that_the_other_is_using() {
    let mut server = TestServer::start(Database::Postgres).await;
    let (fake, clock) = (Fake::start("On").await, Fake::start("On").await);
    server.put_host(1, fake.keys()).await.ok();
    server.put_host(2, clock.keys()).await.ok();
    let (mut twin, user) = (server.twin().await, server.twin().await);
    let url = format!("redfish://{}", fake.address).parse().unwrap();
    let meanwhile = async {
        watch(&mut server).await;
        watch(&mut twin).await;
        rounds_pass(&server, "n2").await;
        Ok(fake.bmc().logins)
    };
    assert_eq!(user.app().bmcs.in_turn(&user.app().store, url, meanwhile).await.unwrap(), 0);

    // A second watcher would log in beside the first one's stalled reading.
    let _stall = fake.stall.write().await;
    eventually("a login", async || (!fake.bmc().sessions.is_empty()).then_some(())).await;
    rounds_pass(&server, "n2").await;
    assert_eq!(fake.bmc().sessions.len(), 1);
}
