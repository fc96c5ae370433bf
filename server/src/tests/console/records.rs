//! What is recorded of a console, and for how long.

use lariat_ipmi::Power;
use lariat_model::lifecycle::{Build, Grant, HostState, Input};
use serde_json::{Value, json};

use super::{Serial, Socket, bmc, count, machine, other_program};
use crate::tests::{
    on_both_databases,
    support::{Node, PASSWORD, Sim, TestServer, assert_says, eventually},
};

on_both_databases! {
    a_panic_is_on_the_record_and_the_timeline_while_the_build_still_waits,
    a_record_goes_on_across_a_restart_until_the_first_check_in,
    a_first_boot_that_never_checks_in_is_recorded_for_half_an_hour,
    a_flood_keeps_its_end_though_a_viewer_reads_nothing,
    a_rescue_is_recorded_until_someone_works_in_it,
    a_record_says_why_it_is_empty,
    records_are_kept_by_grant_and_by_age,
}

async fn latest(server: &TestServer, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(what, async || {
        let reply = server.get("/v1/hosts/n1/console/records/latest").await;
        (reply.status == 200).then(|| reply.ok()).filter(&holds)
    })
    .await
}

async fn recorded(server: &TestServer, end: &str) -> Value {
    latest(server, end, |record| record["text"].as_str().unwrap().ends_with(end)).await
}

async fn ended(server: &TestServer) -> Value {
    latest(server, "the record's end", |record| !record["ended_at"].is_null()).await
}

/// Prints dots until one is recorded: what a machine prints to nobody is lost.
async fn until_recording(server: &TestServer, serial: &mut Serial) {
    let printed =
        async || latest(server, "a record", |it| it["ended_at"].is_null()).await["printed"].clone();
    let before = printed().await;
    eventually("the recording", async || {
        serial.print(".").await;
        (printed().await != before).then_some(())
    })
    .await;
}

async fn a_panic_is_on_the_record_and_the_timeline_while_the_build_still_waits(server: TestServer) {
    let (mut serial, _sim) = machine(&server).await;
    server.provision("n1", false).await;
    until_recording(&server, &mut serial).await;
    serial
        .print(b"\r\n\x1b]0;x\x07\xff\0<b>\r\n[ 1.0] Kernel panic - not syncing: no root\r\n")
        .await;
    serial.print("[ 1.1] ---[ end Kernel panic - not syncing: no root ]---").await;
    serial.print("\r\n$ ").await;

    let record = recorded(&server, "$ ").await;
    assert_says(record["text"].as_str().unwrap(), &["\n\u{fffd}<b>\n[ 1.0] Kernel panic"]);
    assert_eq!(record["panic"], "Kernel panic - not syncing: no root");
    assert_eq!(count(&server, "kernel_panic").await, 1);
    assert_eq!(server.host("n1").await["state"], "building");

    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    server.provision("n1", false).await;
    latest(&server, "a new record", |next| next["id"] != record["id"] && next["panic"].is_null())
        .await;
    let old = server.get(&format!("/v1/hosts/n1/console/records/{}", record["id"])).await.ok();
    assert_eq!((&old["text"], &old["panic"]), (&record["text"], &record["panic"]));
}

async fn a_record_goes_on_across_a_restart_until_the_first_check_in(mut server: TestServer) {
    let (mut serial, sim) = Serial::with_sim(Power::Off).await;
    let node = Node::built(&server, 1, bmc(&sim, PASSWORD)).await;
    until_recording(&server, &mut serial).await;
    serial.print("before").await;
    recorded(&server, "before").await;

    server.restart().await;
    // As if the dead server's claim had run out.
    server.app().store.expire_all_claims().await.unwrap();
    until_recording(&server, &mut serial).await;
    serial.print("after").await;
    assert_says(&recorded(&server, "after").await["text"], &["before."]);

    node.check_in(&server, "production").await.ok();
    ended(&server).await;
    eventually("the console to be free", async || other_program(&sim).await).await;
}

async fn a_first_boot_that_never_checks_in_is_recorded_for_half_an_hour(server: TestServer) {
    let (mut serial, sim) = Serial::with_sim(Power::Off).await;
    Node::built(&server, 1, bmc(&sim, PASSWORD)).await;
    server.skip_minutes(25);
    until_recording(&server, &mut serial).await;
    server.skip_minutes(6);
    ended(&server).await;
}

async fn a_flood_keeps_its_end_though_a_viewer_reads_nothing(server: TestServer) {
    let (mut serial, _sim) = machine(&server).await;
    server.provision("n1", false).await;
    until_recording(&server, &mut serial).await;
    let _asleep = Socket::connected(&server).await;
    let flood: String = (0..60_000).map(|number| format!("{number:09}\n")).collect();
    serial.print(&flood).await;

    let record = recorded(&server, "000059999\n").await;
    let text = record["text"].as_str().unwrap();
    assert!(record["cut"] == true && flood.ends_with(text) && text.len() == (512 << 10) / 10 * 10);
    let mut tx = server.app().store.read().await.unwrap();
    assert!(tx.raw_number("SELECT count(*) AS n FROM console_pages").await <= 129);
}

async fn a_rescue_is_recorded_until_someone_works_in_it(server: TestServer) {
    let (mut serial, _sim) = machine(&server).await;
    server.provision("n1", false).await;
    // The same build again, with another grant.
    let mut tx = server.app().store.write().await.unwrap();
    let mut build = tx.open_builds().await.unwrap().remove(0);
    let rescue = Build { grant: Grant::Rescue, ..build.progress.clone() };
    build.progress = build.progress.advance(&Input::Cancelled, server.app().now()).unwrap();
    tx.save_build(&build).await.unwrap();
    tx.add_build(build.host_id, &rescue, &build.terms).await.unwrap();
    tx.commit().await.unwrap();
    latest(&server, "the rescue's record", |record| record["grant"] == "rescue").await;
    until_recording(&server, &mut serial).await;

    let mut viewer = Socket::connected(&server).await;
    viewer.type_in(b"\x1b[24;80R").await;
    serial.typed(8).await;
    serial.print("booted").await;
    viewer.shows("booted").await;
    viewer.type_in(b"cat key\r").await;
    serial.typed(8).await;
    serial.print("secret").await;
    viewer.shows("secret").await;
    assert!(ended(&server).await["text"].as_str().unwrap().ends_with("booted"));
}

async fn a_record_says_why_it_is_empty(server: TestServer) {
    let sim = Sim::start(Power::Off).await;
    server.put_host(1, bmc(&sim, PASSWORD)).await.ok();
    assert_eq!(server.provision("n1", false).await["build"]["step"], "boot");
    let record = latest(&server, "the reason", |record| !record["trouble"].is_null()).await;
    assert_says(&record["trouble"], &["no encrypted Serial over LAN"]);
}

async fn records_are_kept_by_grant_and_by_age(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    let (store, now) = (&server.app().store, server.app().now());
    let mut tx = store.write().await.unwrap();
    let host = tx.hosts().await.unwrap()[0].id;
    for id in 1..=6 {
        let grant = if id == 1 { Grant::Install } else { Grant::Rescue };
        let build = Build { grant, ..Build::open(HostState::Ready, true, now) };
        tx.begin_console_record(id, host, &build).await.unwrap();
        tx.add_to_console_record(id, b"text").await.unwrap();
        let age = jiff::SignedDuration::from_hours(if id == 4 { 91 * 24 } else { 89 * 24 });
        tx.end_console_record(id, now - age).await.unwrap();
    }
    tx.trim_console_records(now).await.unwrap();
    assert_eq!(tx.raw_number("SELECT count(*) AS n FROM console_pages").await, 3);
    tx.commit().await.unwrap();

    let ids = |page: &Value| {
        page["items"].as_array().unwrap().iter().map(|it| it["id"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(ids(&server.get("/v1/hosts/n1/console/records?limit=2").await.ok()), [6, 5]);
    assert_eq!(ids(&server.get("/v1/hosts/n1/console/records?cursor=5").await.ok()), [1]);
    server.delete("/v1/hosts/n1").await.ok();
    assert_eq!(
        store.read().await.unwrap().raw_number("SELECT count(*) AS n FROM console_pages").await,
        0
    );
}
