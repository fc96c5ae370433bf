//! The serial console, against ipmi_sim.

mod records;
#[path = "../../../ipmi/tests/bmc/support/serial.rs"]
mod serial;
mod socket;
mod sim {
    pub(super) use crate::tests::support::Sim;
}

use lariat_ipmi::{
    Login, Power, Session, Timing,
    sol::{Console, Evict},
};
use reqwest::Method;
use serde_json::{Value, json};
use serial::Serial;
use socket::{Socket, upgrading};

use super::{
    on_both_databases,
    support::{Database, PASSWORD, Reply, Sim, TestServer, assert_says, eventually},
};

on_both_databases! {
    viewers_share_one_session_beside_the_power_and_give_it_back,
    another_programs_console_is_taken_only_when_asked,
    a_session_left_by_a_crash_is_taken_back,
    a_wrong_password_waits_for_a_better_one,
}

fn bmc(sim: &Sim, password: &str) -> Value {
    json!({"bmc": {"url": format!("ipmi://{}", sim.address), "username": "admin", "password": password}})
}

/// Declares `n1`.
async fn machine(server: &TestServer) -> (Serial, Sim) {
    let (serial, sim) = Serial::with_sim(Power::Off).await;
    server.put_host(1, bmc(&sim, PASSWORD)).await.ok();
    (serial, sim)
}

/// None while the console is in use.
async fn other_program(sim: &Sim) -> Option<Console> {
    let login = Login {
        address: sim.address,
        username: "admin".into(),
        password: PASSWORD.into(),
        suite: None,
    };
    Console::open(Session::open(&login, Timing::default()).await.unwrap(), Evict::Nobody).await.ok()
}

async fn count(server: &TestServer, kind: &str) -> usize {
    server.timeline("n1").await.iter().filter(|it| *it == kind).count()
}

async fn viewers_share_one_session_beside_the_power_and_give_it_back(server: TestServer) {
    let (mut serial, sim) = machine(&server).await;
    let mut first = Socket::connected(&server).await;
    server.post("/v1/hosts/n1/power", json!({"action": "cycle"})).await.ok();
    serial.print("\x1b[6n\x1b[1mlogin: ").await;
    assert_eq!(first.shows("login: ").await, "\x1b[6n\x1b[1mlogin: ");

    let mut second = Socket::connected(&server).await;
    assert_eq!(second.shows("login: ").await, "login: ");
    first.type_in(b"co").await;
    assert_eq!(serial.typed(2).await, b"co");
    second.type_in(b"re").await;
    second.say(r#"{"action": "break"}"#).await;
    // ipmi_sim holds a break back until the next key.
    second.type_in(b"h").await;
    assert_eq!(serial.typed(5).await, b"re\xff\xf3h");

    let events = server.get("/v1/hosts/n1/events").await.ok();
    let opened =
        events["items"].as_array().unwrap().iter().filter(|it| it["kind"] == "console_opened");
    assert_eq!(opened.map(|it| &it["actor"]).collect::<Vec<_>>(), ["admin", "admin"]);
    assert!(other_program(&sim).await.is_none());
    drop((first, second));
    eventually("the console to be free", async || other_program(&sim).await).await;
}

async fn another_programs_console_is_taken_only_when_asked(server: TestServer) {
    let (mut serial, sim) = machine(&server).await;
    let mut other = other_program(&sim).await.unwrap();
    let mut viewer = Socket::open(&server).await;
    assert_says(viewer.becomes("in_use").await, &["another program", &sim.address.to_string()]);
    viewer.type_in(b"too early").await;
    serial.print("theirs").await;
    while other.exchange().await.unwrap().is_empty() {}

    viewer.say(r#"{"action": "take_over"}"#).await;
    viewer.becomes("connected").await;
    viewer.type_in(b"ours").await;
    assert_eq!(serial.typed(4).await, b"ours");
    assert_eq!(count(&server, "console_taken_over").await, 1);
}

async fn a_session_left_by_a_crash_is_taken_back(server: TestServer) {
    let (_serial, sim) = machine(&server).await;
    let left = other_program(&sim).await.unwrap();
    let mut tx = server.app().store.write().await.unwrap();
    let host = tx.hosts().await.unwrap()[0].id;
    tx.set_console_session(host, Some(left.session_id())).await.unwrap();
    tx.commit().await.unwrap();

    let mut viewer = Socket::open(&server).await;
    viewer.becomes("connected").await;
    let noted =
        async || server.app().store.read().await.unwrap().console_session(host).await.unwrap();
    eventually("the new session's note", async || {
        noted().await.filter(|&id| id != left.session_id())
    })
    .await;
}

async fn a_wrong_password_waits_for_a_better_one(server: TestServer) {
    let (_serial, sim) = machine(&server).await;
    server.put_host(1, bmc(&sim, "not-the-one")).await.ok();
    let mut viewer = Socket::open(&server).await;
    assert_says(viewer.becomes("disconnected").await, &["wrong password"]);
    server.put_host(1, bmc(&sim, PASSWORD)).await.ok();
    viewer.becomes("connected").await;

    server.delete("/v1/hosts/n1").await.ok();
    assert_says(viewer.becomes("disconnected").await, &["deleted"]);
    assert!(other_program(&sim).await.is_some());
}

#[tokio::test]
async fn a_console_that_was_ended_behind_our_back_is_connected_again() {
    let server = TestServer::start(Database::Sqlite).await;
    let (mut serial, sim) = machine(&server).await;
    let mut viewer = Socket::connected(&server).await;
    viewer.type_in(b"x").await;
    serial.typed(1).await;
    let deactivate = tokio::process::Command::new("ipmitool")
        .args(["-I", "lanplus", "-C", "3", "-H", "127.0.0.1", "-U", "admin", "-P", PASSWORD])
        .args(["-p", &sim.address.port().to_string(), "sol", "deactivate"])
        .output();
    assert!(deactivate.await.unwrap().status.success());
    assert_says(viewer.becomes("disconnected").await, &["has ended the console"]);
    viewer.becomes("connected").await;
    serial.print("back").await;
    viewer.shows("back").await;
}

#[tokio::test]
async fn one_server_at_a_time_has_a_console() {
    let server = TestServer::start(Database::Postgres).await;
    let twin = server.twin().await;
    let _machine = machine(&server).await;
    let first = Socket::connected(&server).await;
    let mut second = Socket::open(&twin).await;
    let holder = format!("use https://127.0.0.1:{}", server.app().site.https_port);
    assert_says(second.becomes("disconnected").await, &["another Lariat server", &holder]);
    drop(first);
    second.becomes("connected").await;
}

#[tokio::test]
async fn viewers_are_refused_or_closed_with_the_reason() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let path = "/v1/hosts/n1/console";
    server.put_host(1, json!({})).await.ok();
    Reply::to(upgrading(server.request(Method::GET, path))).await.refused(409, &["has no"]);
    let _machine = machine(&server).await;
    Reply::to(upgrading(server.anonymous(Method::GET, path))).await.refused(401, &["Bearer"]);
    server.get(path).await.refused(422, &["WebSocket"]);
    server.get("/v1/hosts/n1/console/records/latest").await.refused(404, &["no console record"]);
    server.get("/v1/hosts/n1/console/records/x").await.refused(422, &["`latest`"]);

    let mut viewers = Vec::new();
    for _ in 0..8 {
        viewers.push(Socket::connected(&server).await);
    }
    Reply::to(upgrading(server.request(Method::GET, path))).await.refused(409, &["8 viewers"]);
    viewers[0].say("ls").await;
    assert_says(viewers[0].becomes("closed").await, &["binary messages"]);
    viewers[1].type_in(&[b'x'; 4_097]).await;
    assert_says(viewers[1].becomes("closed").await, &["4096 bytes"]);
    server.skip_minutes(61);
    assert_says(viewers[2].becomes("closed").await, &["60 min"]);

    let mut last = Socket::connected(&server).await;
    server.stop().await;
    last.ends().await;
}
