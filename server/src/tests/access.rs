//! Tokens, sessions and the limits on bodies.

mod groups;
mod people;
mod routes;

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Database, Node, PASSWORD, Reply, TestServer, column},
};
use crate::access;

on_both_databases! {
    a_sign_in_link_works_once_and_a_session_ends,
    deleting_the_token_file_revokes_the_token_and_its_sessions,
}

/// `route` is `METHOD PATH`.
async fn call(server: &TestServer, token: &str, route: &str, body: Value) -> Reply {
    let (method, path) = route.split_once(' ').unwrap();
    let request = server.anonymous(method.parse().unwrap(), path).bearer_auth(token);
    Reply::to(if body.is_null() { request } else { request.json(&body) }).await
}

/// A new token, made by the holder of `maker`.
async fn token(server: &TestServer, maker: &str, request: Value) -> String {
    call(server, maker, "POST /v1/tokens", request).await.ok()["token"].as_str().unwrap().into()
}

#[tokio::test]
async fn oversized_and_deeply_nested_bodies_are_refused() {
    let server = TestServer::start(Database::Sqlite).await;
    let send =
        async |method, path, body: String| Reply::to(server.request(method, path).body(body)).await;
    for (method, path, limit) in [
        (Method::POST, "/v1/hosts/a/power", 64 << 10),
        (Method::PUT, "/v1/hosts/a", 1 << 20),
        (Method::POST, "/api/hosts/facts", 2 << 20),
    ] {
        send(method, path, " ".repeat(limit + 1)).await.refused(413, &["at most"]);
    }
    send(Method::PUT, "/v1/hosts/a", "{\"params\":".repeat(5_000))
        .await
        .refused(422, &["recursion limit"]);
}

#[tokio::test]
async fn the_database_holds_no_secret_in_the_clear_and_http_reaches_none() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let node = Node::built(&server, 1, json!({})).await;
    server.put_host(2, json!({"bmc": {"username": "admin", "password": PASSWORD}})).await.ok();
    let session = access::sign_in_with_token(server.app(), &server.token()).await.unwrap();

    fs::write(server.dir().join("files/hello"), "hi").unwrap();
    assert_eq!(server.fetch("/files/hello").await.text, "hi");
    for path in [
        "/files/..%2fsecret.key",
        "/files/%2e%2e%2fadmin.token",
        "/boot/loaders/..%2fsecret.key",
        "/secret.key",
    ] {
        assert_eq!(server.fetch(path).await.status, 404, "{path}");
    }

    server.stop().await;
    let database =
        String::from_utf8_lossy(&fs::read(server.dir().join("lariat.db")).unwrap()).into_owned();
    assert!(database.contains("198.18.11.11"));
    for secret in [PASSWORD, &server.token(), &session, &node.token, "PRIVATE KEY"] {
        assert!(!database.contains(secret), "{secret}");
    }
}

async fn a_sign_in_link_works_once_and_a_session_ends(server: TestServer) {
    let app = server.app();
    let code = async || {
        let link = server.post("/v1/sign-in-links", json!({})).await.ok();
        link["path"].as_str().unwrap().split_once('=').unwrap().1.to_owned()
    };
    let (used, unused) = (code().await, code().await);
    assert!(access::session(app, &used).await.unwrap().is_none());
    let secret = access::sign_in_with_link(app, &used).await.unwrap();
    assert!(access::sign_in_with_link(app, &used).await.is_err());

    server.skip_minutes(61);
    assert!(access::sign_in_with_link(app, &unused).await.is_err());
    let session = access::session(app, &secret).await.unwrap().unwrap();
    assert!(session.accepts_csrf_token(&session.csrf_token) && !session.accepts_csrf_token(""));
    server.skip_minutes(11 * 60);
    assert!(access::session(app, &secret).await.unwrap().is_none());
}

async fn deleting_the_token_file_revokes_the_token_and_its_sessions(mut server: TestServer) {
    let old = server.token();
    let secret = access::sign_in_with_token(server.app(), &old).await.unwrap();
    server.restart().await;
    assert!(access::session(server.app(), &secret).await.unwrap().is_some());

    fs::remove_file(server.dir().join("admin.token")).unwrap();
    server.restart().await;
    server.get("/v1/hosts").await.ok();
    assert_eq!(
        Reply::to(server.anonymous(Method::GET, "/v1/hosts").bearer_auth(old)).await.status,
        401
    );
    assert!(access::session(server.app(), &secret).await.unwrap().is_none());
}
