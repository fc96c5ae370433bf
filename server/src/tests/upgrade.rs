//! A data folder as an earlier release left it.

use std::fs;

use secrecy::ExposeSecret;
use serde_json::json;
use sqlx::{
    AnyConnection, AssertSqlSafe, Connection, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

use super::support::{Database, Node, TestServer, mac};
use crate::vault::sha256;

async fn as_released(database: Database) -> TestServer {
    let mut server = TestServer::never_started(database).await;
    let scratch = tempfile::NamedTempFile::new().unwrap();
    let (url, schema) = match &server.config.database_url {
        Some(url) => (
            url.expose_secret().into(),
            include_str!("../../../migrations/postgres/0001_initial.sql"),
        ),
        None => (
            format!("sqlite:{}", scratch.path().display()),
            include_str!("../../../migrations/sqlite/0001_initial.sql"),
        ),
    };
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(&url).await.unwrap();
    let schema = AssertSqlSafe(schema).into_sql_str();
    let first = Migration::new(1, "initial".into(), MigrationType::Simple, schema, false);
    Migrator::with_migrations(vec![first]).run(&mut connection).await.unwrap();
    sqlx::raw_sql(include_str!("support/release-0.1.0.sql"))
        .execute(&mut connection)
        .await
        .unwrap();
    connection.close().await.unwrap();
    fs::copy(scratch.path(), server.dir().join("lariat.db")).unwrap();
    fs::write(server.dir().join("secret.key"), "0".repeat(64)).unwrap();

    server.resume().await.unwrap();
    for release in ["local", "44.0", "44.1", "44.2", "44.3"] {
        for content in ["kernel", "initramfs", "rootfs"].map(|file| format!("{file} of {release}"))
        {
            fs::write(server.app().blobs.path(sha256(&content)), content).unwrap();
        }
    }
    server
}

async fn it_opens_whole(mut server: TestServer) {
    let release = server.get("/v1/images/local").await.ok()["release"].clone();
    assert!(release["version"].is_null());
    let local =
        json!(serde_json::from_value::<lariat_model::api::Release>(release).unwrap().version());
    let fcos = server.get("/v1/images/fcos").await.ok();
    assert_eq!(
        json!([fcos["release"]["version"], fcos["pull"]]),
        json!(["44.3", {"state": "done"}])
    );
    for (name, version) in [("n1", &json!("44.1")), ("n2", &local)] {
        let host = server.host(name).await;
        assert_eq!((&host["state"], &host["built_from"]["version"]), (&json!("built"), version));
    }
    assert_eq!(server.timeline("n2").await.len(), 9);
    let local = format!("{} [local] [] [n2]", local.as_str().unwrap());
    assert_eq!(
        server.versions().await,
        [&*local, "44.1 [] [] [n1]", "44.2 [] [n3] []", "44.3 [fcos] [] []"]
    );

    // No row tells of 44.0.
    assert_eq!(server.post("/v1/image-versions/prune", json!({})).await.ok()["files"], 3);
    assert!(!server.has_blob("rootfs of 44.0"));

    server.restart().await;
    assert_eq!(
        server.fetch(&format!("/boot/files/{}/rootfs", mac(3))).await.text,
        "rootfs of 44.2"
    );
    let mut node = Node::new(3);
    node.fetch_token(&server).await;
    node.enroll(&server).await.ok();
    assert_eq!(node.order(&server).await["installer"]["program"], "coreos-installer");
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
    assert_eq!(server.host("n3").await["built_from"]["version"], "44.2");
}

#[tokio::test]
async fn what_0_1_0_stored_in_sqlite_opens_whole() {
    it_opens_whole(as_released(Database::Sqlite).await).await;
}

#[tokio::test]
async fn what_0_1_0_stored_in_postgres_opens_whole() {
    it_opens_whole(as_released(Database::Postgres).await).await;
}
