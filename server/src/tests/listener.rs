//! The limits that take time, shortened, and what a stop does. `tests/cli/limits.rs` has the rest.

use std::time::Duration;

use lariat_model::{
    lease::{ClientNotes, LeaseKind},
    revision::routes::WATCH,
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

use super::{
    on_both_databases,
    support::{Database, Node, Reply, TestServer, assert_says, eventually, mac},
};
use crate::{
    http::Limits,
    store::{Lease, Write},
};

on_both_databases! {
    a_stop_saves_what_is_queued,
}

const SHORT: Duration = Duration::from_millis(300);

async fn server_with(limits: Limits) -> TestServer {
    let mut server = TestServer::never_started(Database::Sqlite).await;
    server.config.limits = limits;
    server.resume().await.unwrap();
    server
}

async fn send(port: u16, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// The head of a request with the token, whose body the server says when it is ready for.
async fn begin(server: &TestServer, route: &str, length: usize) -> TcpStream {
    let head = format!(
        "{route} HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: {length}\r\n\
         Expect: 100-continue\r\nConnection: close\r\n\r\n",
        server.token()
    );
    send(server.app().site.http_port, &head).await
}

async fn begun(server: &TestServer, route: &str, length: usize) -> TcpStream {
    let (mut stream, mut reply) = (begin(server, route, length).await, [0; 25]);
    stream.read_exact(&mut reply).await.unwrap();
    assert_eq!(&reply, b"HTTP/1.1 100 Continue\r\n\r\n");
    stream
}

async fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

/// What the server says to a sender that never pauses for long, and never ends.
async fn drip(stream: TcpStream) -> String {
    let ((mut reader, mut writer), mut text) = (stream.into_split(), String::new());
    let dripping = async {
        loop {
            _ = writer.write_all(b" ").await;
            sleep(SHORT / 10).await;
        }
    };
    tokio::select! {
        read = reader.read_to_string(&mut text) => assert!(read.unwrap() > 0),
        () = dripping => {}
    }
    text
}

#[tokio::test]
async fn a_late_head_is_told_so_and_an_idle_connection_or_a_late_handshake_is_closed() {
    let server = server_with(Limits { head: SHORT, ..Limits::default() }).await;
    let site = &server.app().site;
    let (head, idle, handshake) = tokio::join!(
        async { drip(send(site.http_port, "GET /healthz HTTP/1.1\r\nX-Slow: a").await).await },
        async { rest(send(site.http_port, "").await).await },
        async { rest(send(site.https_port, "\x16\x03\x01\x02\x00\x01").await).await },
    );
    assert_says(head, &["HTTP/1.1 408", "head must arrive within 300ms"]);
    assert_eq!([idle, handshake], ["", ""]);
}

#[tokio::test]
async fn a_body_that_stalls_or_drips_is_refused_with_the_pace_to_keep() {
    let server = server_with(Limits { body: SHORT, ..Limits::default() }).await;
    let upload = format!("PUT /v1/blobs/sha256:{}", "0".repeat(64));
    for route in ["POST /v1/apply", "POST /api/hosts/facts", "POST /v1/import?group=a", &upload] {
        let (stalled, dripping) =
            tokio::join!(async { rest(begun(&server, route, 1_000_000).await).await }, async {
                drip(begun(&server, route, 1_000_000).await).await
            },);
        assert_says(stalled, &["HTTP/1.1 408", "4 KiB a second"]);
        assert_says(dripping, &["HTTP/1.1 408", "4 KiB a second"]);
    }
}

#[tokio::test]
async fn a_body_that_keeps_its_pace_may_take_longer_than_the_limit_on_a_pause() {
    let server = server_with(Limits { body: 10 * SHORT, ..Limits::default() }).await;
    let (part, end) = (" ".repeat(16 << 10), r#"{"version": 1}"#);
    let mut stream = begun(&server, "POST /v1/apply", 11 * part.len() + end.len()).await;
    for _ in 0..11 {
        sleep(SHORT).await;
        stream.write_all(part.as_bytes()).await.unwrap();
    }
    stream.write_all(end.as_bytes()).await.unwrap();
    assert_says(rest(stream).await, &["HTTP/1.1 200"]);
}

#[tokio::test]
async fn a_large_body_with_no_room_is_not_read_and_small_ones_go_by() {
    let server = server_with(Limits { queue: SHORT, ..Limits::default() }).await;
    let first = begun(&server, "POST /v1/apply", 32 << 20).await;
    let second = rest(begin(&server, "POST /v1/apply", 1 << 20).await).await;
    assert!(second.starts_with("HTTP/1.1 503"), "{second}");
    assert_says(second, &["too many large requests"]);
    server.apply(json!({})).await.ok();

    drop(first);
    let large = json!({"params": {"a": "x".repeat(60_000)}});
    let is_taken = async || (server.apply(large.clone()).await.status == 200).then_some(());
    eventually("the room to be given back", is_taken).await;
}

#[tokio::test]
async fn a_reader_that_stalls_loses_its_connection() {
    let server = server_with(Limits { reply: Duration::from_secs(1), ..Limits::default() }).await;
    std::fs::create_dir_all(server.dir().join("files")).unwrap();
    std::fs::File::create(server.dir().join("files/large")).unwrap().set_len(1 << 30).unwrap();
    let mut stream = send(server.app().site.http_port, "GET /files/large HTTP/1.1\r\n\r\n").await;
    assert_eq!(stream.read_u8().await.unwrap(), b'H');
    let open = server.app().counters.connections(false);
    assert_eq!(open.get(), 1);
    eventually("the connection to be closed", async || (open.get() == 0).then_some(())).await;
}

#[tokio::test]
async fn agents_behind_one_address_are_each_a_client() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let node = Node::built(&server, 1, json!({})).await;
    server.config.limits.connections_of_a_client = 1;
    server.restart().await;
    let mut held = send(server.app().site.http_port, "GET /healthz HTTP/1.1\r\n\r\n").await;
    assert_eq!(held.read_u8().await.unwrap(), b'H');
    let another = rest(send(server.app().site.http_port, "").await).await;
    assert_says(another, &["HTTP/1.1 429", "1 connections at most"]);
    node.check_in(&server, "production").await.ok();
}

#[tokio::test]
async fn a_stop_lets_a_waiting_agent_go_and_cuts_off_a_request_that_does_not_end() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let node = Node::built(&server, 1, json!({})).await;
    server.config.limits.grace = Duration::from_secs(2);
    server.restart().await;
    let known = eventually("a target", async || {
        Some(node.post(&server, WATCH, json!({})).await.ok()).filter(|it| !it["target"].is_null())
    })
    .await;
    // A connection that has been served is past its handshake, and the next request is on its way.
    let (client, watch) = node.request(&server, WATCH).json(&json!({"known": known})).build_split();
    let watch = watch.unwrap();
    Reply::to(client.get(watch.url().join("/healthz").unwrap())).await.ok();
    let waiting = tokio::spawn(Reply::to(reqwest::RequestBuilder::from_parts(client, watch)));
    let endless = begun(&server, "POST /v1/apply", 100).await;
    sleep(SHORT).await;
    server.fetch("/readyz").await.ok();

    server.stop().await;
    waiting.await.unwrap().refused(503, &["this server is stopping"]);
    assert_eq!(rest(endless).await, "");
}

#[tokio::test]
async fn after_a_stop_another_server_can_take_its_claims_at_once() {
    let mut first = TestServer::start(Database::Postgres).await;
    let (second, app) = (first.twin().await, first.app().clone());
    let _claim = app.store.claim("some work").await.unwrap().unwrap();
    assert!(second.app().store.claim("some work").await.unwrap().is_none());
    first.stop().await;
    assert!(second.app().store.claim("some work").await.unwrap().is_some());
}

async fn a_stop_saves_what_is_queued(mut server: TestServer) {
    for number in 20..120 {
        server.app().journal.post(Write::Lease(Lease {
            address: [198, 18, 11, number].into(),
            mac: mac(number.into()).parse().unwrap(),
            kind: LeaseKind::Pool,
            expires_at: server.app().now() + jiff::SignedDuration::from_hours(1),
            client: ClientNotes::default(),
        }));
    }
    server.restart().await;
    assert_eq!(server.get("/v1/leases").await.ok()["items"].as_array().unwrap().len(), 100);
}
