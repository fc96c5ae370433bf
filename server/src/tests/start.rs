//! A start that cannot succeed says why, and harms nothing.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use axum::Router;

use super::{
    on_both_databases,
    support::{Database, TestServer, assert_says},
};
use crate::{Config, Server};

on_both_databases! {
    a_lost_or_wrong_secret_key_is_not_replaced,
}

async fn refusal(config: &Config) -> String {
    Server::start(config, |_| Router::new()).await.err().unwrap().to_string()
}

#[tokio::test]
async fn the_first_start_keeps_its_secrets_private() {
    let server = TestServer::start(Database::Sqlite).await;
    for file in ["admin.token", "secret.key", "lariat.db", "lariat.db-wal"] {
        assert_eq!(
            fs::metadata(server.dir().join(file)).unwrap().permissions().mode() & 0o777,
            0o600,
            "{file}"
        );
    }
}

#[tokio::test]
async fn what_stands_in_the_way_is_named() {
    let server = TestServer::start(Database::Sqlite).await;
    assert_says(refusal(&server.config).await, &["another lariat is using"]);

    let dir = tempfile::tempdir().unwrap();
    let config = Config { data_dir: dir.path().into(), ..server.config.clone() };
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap();
    assert_says(
        refusal(&Config { https: taken, ..config.clone() }).await,
        &[&taken.to_string(), "in use", "--https"],
    );
    let interfaces = vec!["no-such-nic".into()];
    assert_says(
        refusal(&Config { interfaces, ..config.clone() }).await,
        &["no interface named no-such-nic"],
    );

    let url = format!("postgres://lariat:hunter2@localhost/lariat?host={}", dir.path().display());
    let refusal = refusal(&Config { database_url: Some(url.into()), ..config }).await;
    assert!(
        refusal.contains("cannot use the database") && !refusal.contains("hunter2"),
        "{refusal}"
    );
}

async fn a_lost_or_wrong_secret_key_is_not_replaced(mut server: TestServer) {
    server.stop().await;
    let path = server.dir().join("secret.key");
    let key = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    assert_says(server.resume().await.unwrap_err(), &["secret.key is missing"]);
    assert!(!path.exists());
    fs::write(&path, "ab".repeat(32)).unwrap();
    assert_says(server.resume().await.unwrap_err(), &["not the key of this database"]);
    fs::write(&path, key).unwrap();
    server.resume().await.unwrap();
}

#[tokio::test]
async fn a_lost_database_does_not_become_a_new_site_unasked() {
    let mut server = TestServer::start(Database::Sqlite).await;
    server.stop().await;
    for file in ["lariat.db", "lariat.db-wal", "lariat.db-shm"] {
        _ = fs::remove_file(server.dir().join(file));
    }
    assert_says(server.resume().await.unwrap_err(), &["has served a site", "restore a backup"]);
    fs::remove_file(server.dir().join("ca.pem")).unwrap();
    server.resume().await.unwrap();
}
