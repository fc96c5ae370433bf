//! What is refused, with nothing changed.

use std::{fs, io::Read, path::Path};

use lariat_model::hash::sha256;
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use serde_json::{Value, json};
use sqlx::Connection;
use tar::{EntryType, Header};

use super::{back_up, connect, patiently, rows, tree};
use crate::{
    Config,
    backup::{move_to_postgres, restore, save},
    tests::{
        on_both_databases, seeded,
        support::{Database, TestServer, assert_says},
    },
};

on_both_databases! {
    a_place_that_is_in_use_or_holds_a_site_is_not_restored_into,
    a_backup_that_breaks_off_while_it_is_loaded_leaves_nothing,
    a_newer_releases_database_is_refused_untouched,
}

type Members = Vec<(String, EntryType, Vec<u8>)>;

/// Packs the members again after `change`, with a checksum that is right.
fn altered(file: &Path, change: impl FnOnce(&mut Members)) -> Vec<u8> {
    let mut members = Members::new();
    for entry in tar::Archive::new(fs::File::open(file).unwrap()).entries().unwrap() {
        let (mut entry, mut content) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut content).unwrap();
        members.push((entry.path().unwrap().display().to_string(), EntryType::Regular, content));
    }
    members.pop();
    change(&mut members);
    let mut bytes = Vec::new();
    for (name, kind, content) in members {
        bytes.extend(member(&name, kind, content.len() as u64, &content));
    }
    sealed(bytes)
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    let checksum = format!("{}\n", sha256(&bytes).hex());
    bytes.extend(member("SHA256", EntryType::Regular, 65, checksum.as_bytes()));
    bytes.extend([0; 1_024]);
    bytes
}

/// With any name and size, which the crate would not write.
fn member(name: &str, kind: EntryType, size: u64, content: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(size);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn with_manifest(file: &Path, change: impl FnOnce(&mut Value)) -> Vec<u8> {
    altered(file, |members| {
        let mut manifest = serde_json::from_slice(&members[0].2).unwrap();
        change(&mut manifest);
        members[0].2 = manifest.to_string().into();
    })
}

/// Gives the refusal of a restore into a folder that is not there, and must not be after.
async fn refusal(bytes: &[u8], like: &Config) -> String {
    let dir = tempfile::tempdir().unwrap();
    let (file, data_dir) = (dir.path().join("backup"), dir.path().join("data"));
    fs::write(&file, bytes).unwrap();
    let error = restore(&Config { data_dir, ..like.clone() }, &file).await.unwrap_err();
    assert_eq!(Vec::from_iter(tree(dir.path()).into_keys()), [Path::new("backup")], "{error}");
    error.to_string()
}

#[tokio::test]
async fn a_file_that_is_damaged_oversized_or_a_newer_releases_is_refused() {
    let server = TestServer::start(Database::Sqlite).await;
    let file = back_up(&server).await;
    let whole = fs::read(&file).unwrap();
    let with = |name: &str, kind| {
        altered(&file, |members| members.push((name.into(), kind, b"content".into())))
    };
    let claiming = |name, kind, size| {
        sealed([&whole[..whole.len() - 2_048], &member(name, kind, size, b"")].concat())
    };
    let without_key = altered(&file, |members| members.retain(|it| it.0 != "data/secret.key"));
    let other_key = altered(&file, |members| {
        members.iter_mut().find(|it| it.0 == "data/secret.key").unwrap().2 = vec![b'0'; 64];
    });
    let plain = EntryType::Regular;
    for (bytes, phrase) in [
        (Vec::new(), "is not a Lariat backup"),
        (b"\x1f\x8b compressed".to_vec(), "unpack that first"),
        (whole[..whole.len() - 512].to_vec(), "cut short or altered"),
        ([&whole[..], b"\n"].concat(), "cut short or altered"),
        (with("data/../escaped", plain), "has no place"),
        (with("data/files/../../escaped", plain), "has no place"),
        (with("/data/files/absolute", plain), "has no place"),
        (with("data/lariat.db", plain), "has no place"),
        (with("database/unknown/1.jsonl", plain), "has no place"),
        (with("data/files/link", EntryType::Symlink), "is not a plain file"),
        (claiming("data/files/huge", plain, 1 << 50), "is larger than the archive"),
        (claiming("long name", EntryType::GNULongName, 1 << 50), "is not a plain file"),
        (member("lariat-backup.json", plain, 1 << 40, b"{"), "lariat-backup.json is over"),
        (with_manifest(&file, |it| *it = json!({"format": 2})), "newer Lariat (format 2)"),
        (with_manifest(&file, |it| it["migrations"][3] = json!(9_999)), "migration 9999"),
        (
            with_manifest(&file, |it| it["tables"][0]["columns"][0]["name"] = json!("a\"")),
            "not those",
        ),
        (without_key, "has no secret.key"),
        (other_key, "does not open its database"),
    ] {
        assert_says(refusal(&bytes, &server.config).await, &[phrase]);
    }

    let mut runner = TestRunner::new(seeded());
    for _ in 0..60 {
        let (at, bits) = (0..whole.len(), 1..=255_u8).new_tree(&mut runner).unwrap().current();
        let mut flipped = whole.clone();
        flipped[at] ^= bits;
        refusal(&flipped, &server.config).await;
        refusal(&whole[..at], &server.config).await;
    }
}

async fn empty_like(server: &TestServer) -> TestServer {
    let is_postgres = server.config.database_url.is_some();
    TestServer::never_started(if is_postgres { Database::Postgres } else { Database::Sqlite }).await
}

async fn a_backup_that_breaks_off_while_it_is_loaded_leaves_nothing(server: TestServer) {
    let (file, empty) = (back_up(&server).await, empty_like(&server).await);
    for (part, row, phrase) in [
        ("macs", "a secret, and no JSON", "not a list of cells"),
        ("macs", r#"["02:00:00:00:00:01", "1"]"#, "does not match its columns"),
        ("macs", r#"["02:00:00:00:00:01", 404]"#, "foreign key"),
        ("settings", r#"["ca_key", "again"]"#, "`settings` was not loaded"),
    ] {
        let part = (format!("database/{part}/9.jsonl"), EntryType::Regular, row.into());
        let refusal = refusal(&altered(&file, |members| members.push(part)), &empty.config).await;
        assert_says(refusal.to_lowercase(), &[phrase]);
        assert!(!refusal.contains("a secret"));
    }
    restore(&empty.config, &file).await.unwrap();
}

async fn a_place_that_is_in_use_or_holds_a_site_is_not_restored_into(mut server: TestServer) {
    let file = back_up(&server).await;
    server.put_host(1, json!({})).await.ok();
    assert_says(restore(&server.config, &file).await.unwrap_err(), &["another lariat is using"]);
    let mut other = empty_like(&server).await;
    other.resume().await.unwrap();
    other.stop().await;
    server.stop().await;

    for site in [&server, &other] {
        let before = (rows(&site.config).await, tree(site.dir()));
        let refusal = patiently(async || restore(&site.config, &file).await).await.unwrap_err();
        assert_says(refusal, &["already holds a site"]);
        assert_eq!((rows(&site.config).await, tree(site.dir())), before);
    }
}

async fn a_newer_releases_database_is_refused_untouched(mut server: TestServer) {
    server.stop().await;
    let mut connection = connect(&server.config).await;
    let sql = "UPDATE _sqlx_migrations SET version = 9999 WHERE version = 14; DROP TABLE strangers";
    sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    let is_sqlite = server.config.database_url.is_none();
    // As after a crash: the change is still in SQLite's log.
    let mut crashed = TestServer::never_started(Database::Sqlite).await;
    for name in ["secret.key", "lock", "lariat.db", "lariat.db-wal"].iter().filter(|_| is_sqlite) {
        fs::copy(server.dir().join(name), crashed.dir().join(name)).unwrap();
    }
    connection.close().await.unwrap();

    let postgres = TestServer::never_started(Database::Postgres).await.config.clone();
    for site in [Some(&mut server), is_sqlite.then_some(&mut crashed)].into_iter().flatten() {
        let state = async |site: &TestServer| {
            let mut files = tree(site.dir());
            // The `-shm` file is only SQLite's index of the log.
            files.retain(|path, hash| hash.is_some() && path != Path::new("lariat.db-shm"));
            (files, if is_sqlite { None } else { Some(rows(&site.config).await) })
        };
        let (before, file) = (state(site).await, site.dir().with_file_name("backup"));
        let phrases = ["a newer Lariat", "migration 9999"];
        assert_says(site.resume().await.unwrap_err(), &phrases);
        assert_says(save(&site.config, &file, true).await.unwrap_err(), &phrases);
        if is_sqlite {
            let to = Config { data_dir: site.dir().into(), ..postgres.clone() };
            assert_says(
                patiently(async || move_to_postgres(&to).await).await.unwrap_err(),
                &phrases,
            );
        }
        assert_eq!(state(site).await, before);
        assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
    }
    assert!(rows(&postgres).await.is_empty());
}

#[tokio::test]
async fn no_backup_is_made_of_a_database_that_is_not_the_sites() {
    let (server, mut stale) =
        (TestServer::start(Database::Postgres).await, TestServer::start(Database::Sqlite).await);
    stale.stop().await;
    let file = server.dir().with_file_name("backup");
    let refusal = async |database_url| {
        let config = Config { database_url, ..server.config.clone() };
        save(&config, &file, true).await.unwrap_err()
    };
    assert_says(refusal(None).await, &["is in PostgreSQL", "LARIAT_DATABASE_URL"]);
    assert_says(
        refusal(empty_like(&server).await.config.database_url.clone()).await,
        &["holds no site"],
    );
    // As a release that left no mark has it.
    fs::remove_file(server.dir().join("on-postgres")).unwrap();
    assert_says(refusal(None).await, &["lariat.db holds no site"]);
    for name in ["lariat.db", "secret.key"] {
        fs::copy(stale.dir().join(name), server.dir().join(name)).unwrap();
        assert_says(refusal(None).await, &["not the one that goes with the keys"]);
    }
    assert!(!file.exists());
}

#[tokio::test]
async fn a_backup_replaces_only_a_backup_and_is_never_put_where_it_would_be_served() {
    let server = TestServer::start(Database::Sqlite).await;
    for (name, phrase) in [
        ("secret.key", "is not a backup"),
        ("blobs", "is not a plain file"),
        ("files/site.backup", "that the server hands out"),
        ("missing/site.backup", "cannot write"),
    ] {
        let refusal = save(&server.config, &server.dir().join(name), true).await.unwrap_err();
        assert_says(refusal, &[phrase]);
    }
    let first = fs::read(back_up(&server).await).unwrap();
    server.put_host(1, json!({})).await.ok();
    assert!(fs::read(back_up(&server).await).unwrap().len() > first.len());
}

#[tokio::test]
async fn a_server_that_finds_its_database_empty_leaves_it_fit_for_a_restore() {
    let mut server = TestServer::start(Database::Postgres).await;
    let file = back_up(&server).await;
    server.stop().await;
    server.config.database_url.clone_from(&empty_like(&server).await.config.database_url);
    assert_says(server.resume().await.unwrap_err(), &["restore a backup"]);
    patiently(async || restore(&server.config, &file).await).await.unwrap();
    server.resume().await.unwrap();
}
