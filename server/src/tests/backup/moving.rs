//! The move from SQLite to PostgreSQL.

use std::fs;

use serde_json::json;
use sqlx::Connection;

use super::{TRANSIENT, connect, furnish, patiently, rows, schema, site::TEXT, tree};
use crate::{
    Config,
    backup::{self, move_to_postgres},
    tests::support::{Database, Node, TestServer, assert_says},
};

async fn with_empty_postgres(server: &TestServer) -> Config {
    let database_url =
        TestServer::never_started(Database::Postgres).await.config.database_url.clone();
    Config { database_url, ..server.config.clone() }
}

#[tokio::test]
async fn a_site_moves_row_for_row_and_its_old_file_is_never_served() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let node = furnish(&server).await;
    let (old, new) = (server.config.clone(), with_empty_postgres(&server).await);
    assert_says(move_to_postgres(&new).await.unwrap_err(), &["another lariat is using"]);
    server.stop().await;
    assert_says(move_to_postgres(&old).await.unwrap_err(), &["LARIAT_DATABASE_URL"]);
    server.config = new.clone();
    assert_says(server.resume().await.unwrap_err(), &["is empty", "lariat move-to-postgres"]);

    let mut before = rows(&old).await;
    let moved = patiently(async || move_to_postgres(&new).await).await.unwrap();
    let mut after = rows(&new).await;
    for rows in [&mut before, &mut after] {
        rows.retain(|table, _| !TRANSIENT.contains(&table.as_str()));
        rows.get_mut("counters").unwrap().retain(|row| !row.contains("host_changes"));
    }
    let events = after.get_mut("events").unwrap();
    assert_eq!(events.extract_if(.., |row| row.contains("moved_to_postgres")).count(), 1);
    assert_eq!(after, before);
    let fresh = TestServer::start(Database::Postgres).await;
    assert_eq!(schema(&new).await, schema(&fresh.config).await);

    fs::copy(&moved.old_file, server.dir().join("lariat.db")).unwrap();
    server.config = old.clone();
    assert_says(server.resume().await.unwrap_err(), &["is in PostgreSQL"]);
    let file = server.dir().with_file_name("stale.backup");
    assert_says(backup::save(&old, &file, true).await.unwrap_err(), &["is in PostgreSQL"]);
    let again = patiently(async || move_to_postgres(&new).await).await;
    assert_says(again.unwrap_err(), &["already holds a site"]);

    server.config = new;
    server.resume().await.unwrap();
    node.check_in(&server, "production").await.ok();
    assert_eq!(server.get("/v1/export").await.ok()["params"]["text"], TEXT);
    // The sixth was deleted.
    assert_eq!(server.put_host(9, json!({})).await.ok()["id"], 7);
    let building = Node::enrolled(&server, 3).await;
    building.ask_leave(&server).await.ok();
    building.report_installed(&server).await.ok();
}

#[tokio::test]
async fn a_move_that_fails_halfway_changes_neither_database() {
    let mut server = TestServer::start(Database::Sqlite).await;
    server.put_host(1, json!({})).await.ok();
    server.stop().await;
    // PostgreSQL cannot store a NUL.
    let mut connection = connect(&server.config).await;
    let sql = "INSERT INTO settings (name, value) VALUES ('odd', 'a' || char(0) || 'b')";
    sqlx::query(sql).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();

    let (new, before) = (with_empty_postgres(&server).await, tree(server.dir()));
    let refusal = patiently(async || move_to_postgres(&new).await).await.unwrap_err();
    assert_says(refusal, &["`settings` was not loaded"]);
    assert_eq!(tree(server.dir()), before);
    assert!(rows(&new).await.is_empty());
    server.resume().await.unwrap();
    server.host("n1").await;
}
