//! Backups, restores and the move to PostgreSQL.

mod aftermath;
mod moving;
mod refusals;
mod site;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use lariat_model::{Digest, hash::sha256};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
pub(super) use site::furnish;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use super::{
    on_both_databases,
    support::{Database, Mirror, TestServer, assert_says, column, content, eventually},
};
use crate::{Config, StartError, backup};

on_both_databases! {
    a_running_site_comes_back_whole_on_either_database,
    a_backup_is_of_one_moment_though_the_server_writes,
}

/// Each table's rows, in order.
pub(super) type Rows = BTreeMap<String, Vec<String>>;

const TRANSIENT: [&str; 4] = ["claims", "host_changes", "server_tokens", "servers"];

async fn connect(config: &Config) -> AnyConnection {
    let file = config.data_dir.join("lariat.db").display().to_string();
    let file = percent_encoding::utf8_percent_encode(&file, percent_encoding::NON_ALPHANUMERIC);
    let url = config.database_url.as_ref().map(|url| url.expose_secret().to_owned());
    sqlx::any::install_default_drivers();
    AnyConnection::connect(&url.unwrap_or(format!("sqlite:{file}"))).await.unwrap()
}

/// By the database's own catalog, and with none of the code under test.
pub(super) async fn rows(config: &Config) -> Rows {
    let tables = match config.database_url {
        Some(_) => "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'",
        None => "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
    };
    let (mut connection, mut all) = (connect(config).await, Rows::new());
    let tables: Vec<String> = sqlx::query_scalar(tables).fetch_all(&mut connection).await.unwrap();
    for table in tables {
        let columns = if table == "_sqlx_migrations" { "version" } else { "*" };
        let query = sqlx::query(AssertSqlSafe(format!("SELECT {columns} FROM {table}")));
        let found = query.fetch_all(&mut connection).await.unwrap();
        let cells = found.iter().map(|row| {
            let cell = |at| match row.try_get::<Option<i64>, _>(at) {
                Ok(number) => json!(number),
                Err(_) => json!(row.get::<Option<String>, _>(at)),
            };
            Value::from_iter((0..row.len()).map(cell)).to_string()
        });
        let mut cells: Vec<_> = cells.collect();
        cells.sort();
        all.insert(table, cells);
    }
    connection.close().await.unwrap();
    all
}

/// Its indexes, constraints and triggers.
async fn schema(config: &Config) -> Vec<String> {
    let sql = match config.database_url {
        Some(_) => {
            "SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
             WHERE connamespace = 'public'::regnamespace
             UNION ALL SELECT tgname || ' ' || tgenabled::text FROM pg_trigger WHERE NOT tgisinternal
             UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"
        }
        None => "SELECT coalesce(sql, name) FROM sqlite_master ORDER BY 1",
    };
    let mut connection = connect(config).await;
    let all = sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    all
}

/// Each file's hash, and each folder, by its path within `dir`.
pub(super) fn tree(dir: &Path) -> BTreeMap<PathBuf, Option<Digest>> {
    let (mut all, mut folders) = (BTreeMap::new(), vec![dir.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let hash = path.is_file().then(|| sha256(fs::read(&path).unwrap()));
            all.insert(path.strip_prefix(dir).unwrap().to_owned(), hash);
            folders.extend(path.is_dir().then_some(path));
        }
    }
    all
}

/// A child that another test has forked shares a folder's locks until it starts its program.
async fn patiently<T>(work: impl AsyncFn() -> Result<T, StartError>) -> Result<T, StartError> {
    let is_locked = |error: &StartError| error.to_string().contains("another lariat");
    eventually("the lock", async || {
        Some(work().await).filter(|it| !it.as_ref().is_err_and(is_locked))
    })
    .await
}

/// Beside the data folder.
pub(super) async fn back_up(server: &TestServer) -> PathBuf {
    let file = server.dir().with_file_name("site.backup");
    backup::save(&server.config, &file, true).await.map(|_| file).unwrap()
}

/// It has not been started.
pub(super) async fn restored(file: &Path, database: Database) -> TestServer {
    let server = TestServer::never_started(database).await;
    backup::restore(&server.config, file).await.unwrap();
    server
}

async fn a_running_site_comes_back_whole_on_either_database(server: TestServer) {
    let node = furnish(&server).await;
    let long = format!("files/{}/ünï code.bin", "deep".repeat(40));
    fs::create_dir(server.dir().join(&long).parent().unwrap()).unwrap();
    fs::write(server.dir().join(&long), [0, 255, 10]).unwrap();
    let file = back_up(&server).await;
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (before, export) = (rows(&server.config).await, server.get("/v1/export").await.ok());

    // A restore changes these, and so may a server that runs.
    let changed = "builds counters enrollments events passes rollouts settings host_configs \
                   installed_macs console_records";
    for database in [Database::Sqlite, Database::Postgres] {
        let mut second = restored(&file, database).await;
        let after = rows(&second.config).await;
        assert!(after.keys().eq(before.keys()));
        for (table, rows) in &after {
            if TRANSIENT.contains(&table.as_str()) {
                assert!(table == "host_changes" || rows.is_empty(), "{table}");
            } else if !changed.split_whitespace().any(|it| it == table) {
                assert_eq!(rows, &before[table], "{table}");
            }
        }
        for name in ["secret.key", "admin.token", "ca.pem", "ipxe/undionly.kpxe", &long] {
            let read = |server: &TestServer| fs::read(server.dir().join(name)).unwrap();
            assert_eq!(read(&second), read(&server), "{name}");
        }
        assert!(!second.dir().join("server.id").exists());
        if server.config.database_url.is_some() == second.config.database_url.is_some() {
            assert_eq!(schema(&second.config).await, schema(&server.config).await);
        }

        second.resume().await.unwrap();
        assert_eq!(second.get("/v1/export").await.ok(), export);
        assert!(second.has_blob("the rootfs") && second.has_blob("a tool"));
        node.check_in(&second, "production").await.ok();
        // Lists learn of a write by a trigger, and no id is handed out again.
        assert_eq!(column(second.get("/v1/hosts?q=n9").await, "name"), "");
        assert_eq!(second.put_host(9, json!({})).await.ok()["id"], 1_000_007);
        assert_eq!(column(second.get("/v1/hosts?q=n9").await, "name"), "n9");
        second.post("/v1/tokens", json!({"name": "later"})).await.ok();
    }
}

async fn a_backup_is_of_one_moment_though_the_server_writes(server: TestServer) {
    let is_done = AtomicBool::new(false);
    let writing = async {
        for number in (1..180).take_while(|_| !is_done.load(Ordering::SeqCst)) {
            server.put_host(number, json!({})).await.ok();
        }
    };
    let saving = async {
        let file = back_up(&server).await;
        is_done.store(true, Ordering::SeqCst);
        file
    };
    server.put_host(999, json!({})).await.ok();
    let ((), file) = tokio::join!(writing, saving);
    let rows = rows(&restored(&file, Database::Sqlite).await.config).await;
    let hosts = rows["hosts"].len();
    assert!(hosts > 0);
    assert_eq!((rows["macs"].len(), rows["addresses"].len()), (hosts, 3 * hosts));
}

#[tokio::test]
async fn all_that_is_left_out_is_named() {
    let server = TestServer::start(Database::Sqlite).await;
    let _mirror = Mirror::start(&server, false).await;
    server.pull("fcos").await;
    server.put("/v1/artifacts/tool", json!({"file": server.upload("a tool").await})).await.ok();
    fs::remove_file(server.app().blobs.path(sha256("the kernel"))).unwrap();
    fs::write(server.dir().join("notes.txt"), "mine").unwrap();
    symlink("../notes.txt", server.dir().join("files/link")).unwrap();

    let file = server.dir().with_file_name("small.backup");
    let left_out = backup::save(&server.config, &file, false).await.unwrap().left_out;
    assert_eq!(left_out.len(), 4, "{left_out:?}");
    assert_says(left_out.join("\n"), &["files/link", "notes.txt", "3 blobs", "of image local"]);
    let mut second = restored(&file, Database::Sqlite).await;
    second.resume().await.unwrap();
    assert!(second.has_blob("the rootfs") && second.has_blob("a tool"));
    assert!(!second.has_blob(content("44.1", "rootfs")));
    second.pull("fcos").await;
    assert!(second.has_blob(content("44.1", "rootfs")));
}

#[tokio::test]
async fn a_folder_that_has_lost_only_its_database_keeps_its_own_files() {
    let mut server = TestServer::start(Database::Sqlite).await;
    for name in ["files/edited", "files/lost"] {
        fs::write(server.dir().join(name), "old").unwrap();
    }
    let file = back_up(&server).await;
    server.stop().await;
    fs::write(server.dir().join("files/edited"), "new").unwrap();
    for name in ["lariat.db", "files/lost"] {
        fs::remove_file(server.dir().join(name)).unwrap();
    }
    assert_says(server.resume().await.unwrap_err(), &["restore a backup"]);
    // As a restore that was killed leaves them.
    for name in ["restoring", "lariat.db.restoring", "files/.lariat-partial"] {
        fs::write(server.dir().join(name), "half").unwrap();
    }
    assert_says(server.resume().await.unwrap_err(), &["a restore into", "run it again"]);

    let done = patiently(async || backup::restore(&server.config, &file).await).await.unwrap();
    assert_eq!(done.kept, ["files/edited"]);
    assert_eq!(tree(&server.dir().join("files")).len(), 2);
    server.resume().await.unwrap();
    assert_eq!(server.fetch("/files/edited").await.text, "new");
    assert_eq!(server.fetch("/files/lost").await.text, "old");
    server.get("/v1/groups/rack").await.ok();
}
