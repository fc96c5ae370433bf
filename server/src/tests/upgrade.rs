//! Data folders and backups as earlier releases left them.

mod releases;

use std::fs;

use lariat_model::hash::sha256;
use secrecy::ExposeSecret;
use serde_json::json;
use sqlx::{
    AnyConnection, AssertSqlSafe, Connection, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

use super::{
    backup::{back_up, restored},
    support::{Database, Node, TestServer, mac},
};
use crate::{
    backup::move_to_postgres,
    pki::Ca,
    vault::{Purpose, Vault},
};

async fn as_released(database: Database) -> TestServer {
    let server = TestServer::never_started(database).await;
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
    let (certificate, key) = Ca::generate("Lariat", jiff::Timestamp::now()).unwrap();
    let sealed = Vault::new(&"0".repeat(64)).unwrap().seal(Purpose::CaKey, &key);
    let sql = "INSERT INTO settings (name, value) VALUES ('ca_certificate', $1), ('ca_key', $2)";
    sqlx::query(sql).bind(certificate).bind(sealed).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    fs::copy(scratch.path(), server.dir().join("lariat.db")).unwrap();
    fs::write(server.dir().join("secret.key"), "0".repeat(64)).unwrap();
    server
}

async fn it_opens_whole(mut server: TestServer) {
    server.resume().await.unwrap();
    for release in ["local", "44.0", "44.1", "44.2", "44.3"] {
        for content in ["kernel", "initramfs", "rootfs"].map(|file| format!("{file} of {release}"))
        {
            fs::write(server.app().blobs.path(sha256(&content)), content).unwrap();
        }
    }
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

#[tokio::test]
async fn what_0_1_0_stored_in_sqlite_moves_to_postgres_whole() {
    let mut server = as_released(Database::Sqlite).await;
    let postgres = TestServer::never_started(Database::Postgres).await;
    server.config.database_url.clone_from(&postgres.config.database_url);
    move_to_postgres(&server.config).await.unwrap();
    it_opens_whole(server).await;
}

#[tokio::test]
async fn a_backup_of_what_0_1_0_stored_is_migrated_as_it_is_restored() {
    use Database::{Postgres, Sqlite};
    for (from, to) in [(Sqlite, Postgres), (Postgres, Sqlite)] {
        let old = as_released(from).await;
        let mut server = restored(&back_up(&old).await, to).await;
        assert_eq!(super::backup::rows(&old.config).await["_sqlx_migrations"], ["[1]"]);
        server.resume().await.unwrap();
        let built = server.host("n1").await;
        assert_eq!(
            json!([built["state"], built["built_from"]["version"]]),
            json!(["built", "44.1"])
        );
        assert_eq!(server.host("n3").await["build"]["outcome"], "cancelled");
    }
}
