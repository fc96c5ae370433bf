//! The folders of `server/releases/`, each a real site as a release left it. None is ever edited.
//! docs/backup.md says how the next is made.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use lariat_model::{hash::sha256, revision::routes};
use rcgen::KeyPair;
use serde_json::{Value, json};

use crate::{
    store::Store,
    tests::{
        backup::{back_up, furnish, restored, rows, tree},
        support::{Database, Node, TestServer, assert_says, column},
    },
};

/// Their answers do not change as time passes.
const ROUTES: [&str; 9] = [
    "/v1/export",
    "/v1/hosts/n1/facts",
    "/v1/hosts/n1/render/config",
    "/v1/authorities",
    "/v1/clients",
    "/v1/users",
    "/v1/artifacts",
    "/v1/secrets",
    "/v1/subnets",
];

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("releases")
}

fn copy(from: &Path, to: &Path) {
    for (path, _) in tree(from).into_iter().filter(|(_, hash)| hash.is_some()) {
        fs::create_dir_all(to.join(&path).parent().unwrap()).unwrap();
        fs::copy(from.join(&path), to.join(&path)).unwrap();
    }
}

/// Fields may have been added.
#[track_caller]
fn assert_has(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, it)| assert_has(&now[key], it, &format!("{place}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items.iter().enumerate().for_each(|(at, it)| assert_has(&now[at], it, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

async fn make(folder: &Path) {
    let mut server = TestServer::start(Database::Sqlite).await;
    let node = furnish(&server).await;
    let mut answers = json!({});
    for route in ROUTES {
        answers[route] = server.get(route).await.ok();
    }
    // What was pulled is large, and the agent is a program of this machine's.
    let agent = sha256(fs::read(server.dir().join("agents/x86_64")).unwrap());
    fs::remove_file(server.app().blobs.path(agent)).unwrap();
    server.stop().await;
    for (path, _) in tree(server.dir()) {
        let is_large = server.dir().join(&path).metadata().unwrap().len() > 100_000;
        if path.starts_with("blobs") && is_large || path == Path::new("agents/x86_64") {
            fs::remove_file(server.dir().join(path)).unwrap();
        }
    }
    for (table, rows) in rows(&server.config).await {
        assert!(!rows.is_empty(), "`furnish` must put a row in {table}");
    }
    fs::create_dir(folder).unwrap();
    fs::copy(back_up(&server).await, folder.join("site.backup")).unwrap();
    copy(server.dir(), &folder.join("data"));
    let agent = json!({"key": node.key.serialize_pem(), "certificate": node.certificate});
    let expected = json!({"answers": answers, "agent": agent});
    fs::write(folder.join("expected.json"), format!("{expected:#}\n")).unwrap();
}

/// Without a server, which would trim what has grown old.
async fn history_can_be_read(dir: &Path) {
    let store = Store::sqlite(&dir.join("lariat.db"), "test".into()).await.unwrap();
    let mut tx = store.read().await.unwrap();
    assert_eq!(tx.machines().await.unwrap().len(), 5);
    let events = tx.events_after(1, 0, 1_000).await.unwrap();
    assert!(events.iter().any(|event| event.kind == "built"));
    assert!(tx.audited_before(i64::MAX, "", 1_000).await.unwrap().len() > 10);
    assert_eq!(tx.reports_before(1, i64::MAX, 10).await.unwrap().len(), 1);
    assert_eq!(tx.deliveries_before(1, i64::MAX, 10).await.unwrap().len(), 1);
    assert_eq!(tx.all_leases().await.unwrap().len(), 1);
    assert_eq!(tx.strangers_since(Default::default()).await.unwrap().len(), 1);
    let record = tx.console_records(1).await.unwrap().remove(0);
    assert_eq!(tx.console_bytes(&record, 100).await.unwrap(), b"login: \xff");
    drop(tx);
    store.close().await;
}

async fn it_serves(mut server: TestServer, folder: &Path) {
    let expected: Value =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    server.resume().await.unwrap();
    for (route, then) in expected["answers"].as_object().unwrap() {
        assert_has(&server.get(route).await.ok(), then, route);
    }
    assert_eq!(column(server.get("/v1/hosts").await, "name"), "n1 n2 n3 n4 n5");
    assert_eq!(column(server.get("/v1/webhooks").await, "name"), "chat");
    assert_eq!(server.get("/v1/rollouts/1").await.ok()["kind"], "config");
    assert_eq!(server.get("/v1/sync").await.ok()["settings"]["branch"], "main");
    assert_eq!(server.fetch("/files/motd").await.text, "hello");

    let text = |field: &str| expected["agent"][field].as_str().unwrap().to_owned();
    let (key, certificate) = (KeyPair::from_pem(&text("key")).unwrap(), Some(text("certificate")));
    let mut agent = Node { key, certificate, ..Node::new(1) };
    // Its certificate may have expired by now.
    agent.renew(&server).await.ok();
    agent.check_in(&server, "production").await.ok();
    assert_says(agent.post(&server, routes::REVISION, json!({})).await.ok(), &["/etc/password"]);

    server.provision("n4", false).await;
    assert!(Node::new(4).boots_the_installer(&server).await);
    assert_says(server.fetch(&format!("/boot/ipxe/{}", agent.mac)).await.text, &["# ours"]);
}

async fn it_opens_whole(folder: &Path) {
    let server = TestServer::never_started(Database::Sqlite).await;
    copy(&folder.join("data"), server.dir());
    history_can_be_read(server.dir()).await;
    it_serves(server, folder).await;
    for database in [Database::Sqlite, Database::Postgres] {
        it_serves(restored(&folder.join("site.backup"), database).await, folder).await;
    }
}

#[tokio::test]
async fn each_releases_folder_and_backup_open_whole() {
    let folders: Vec<_> = fs::read_dir(releases()).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        it_opens_whole(&folder).await;
    }
}

#[tokio::test]
async fn the_next_releases_folder_has_a_row_in_every_table() {
    let scratch = tempfile::tempdir().unwrap();
    let kept = env::var_os("LARIAT_RELEASE").map(|name| releases().join(name));
    make(&kept.unwrap_or(scratch.path().join("next"))).await;
}
