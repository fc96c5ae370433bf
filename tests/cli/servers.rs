//! `lariat server`, and that SQLite is for one server.

use std::{fs, os::unix::fs::MetadataExt};

use crate::Site;

#[test]
fn the_one_server_is_listed_and_cannot_be_forgotten() {
    let site = Site::new();
    let (id, list) = (site.read("data/server.id"), site.ok("server list"));
    for word in [id.trim(), " *", "live", env!("CARGO_PKG_VERSION"), &site.https()] {
        assert!(list.contains(word), "{list}");
    }
    assert_eq!(site.json("server list")[0]["this"], true);
    site.refuses(&format!("server forget {}", id.trim()), &["is live", "stop it first"]);
    site.refuses("server forget nobody", &["there is no server nobody"]);
}

/// A bind mount, like these, is the same file by another path.
#[test]
fn a_second_server_on_one_sqlite_file_is_refused_by_any_path() {
    let site = Site::new();
    let file = site.path("data/lariat.db");
    for folder in ["soft", "hard"] {
        fs::create_dir(site.path(folder)).unwrap();
        fs::copy(site.path("data/secret.key"), site.path(folder).join("secret.key")).unwrap();
    }
    std::os::unix::fs::symlink(&file, site.path("soft/lariat.db")).unwrap();
    fs::hard_link(&file, site.path("hard/lariat.db")).unwrap();
    for folder in ["soft", "hard"] {
        let serve = format!("serve --http 127.0.0.1:0 --https 127.0.0.1:0 --data-dir {folder}");
        site.refuses(&serve, &["another lariat is using", "lariat.db", "--database-url"]);
        assert!(!site.path(folder).join("lariat.db-wal").exists());
    }
    assert!(site.ok("host list").contains("node01"));

    // Without SQLite's own lock, a reader such as `lariat backup` would remove the log as it closed.
    let (pid, inode) = (site.server.as_ref().unwrap().id(), file.metadata().unwrap().ino());
    let is_sqlites = |line: &str| {
        ["POSIX", &format!(" {pid} "), &format!(":{inode} ")].iter().all(|it| line.contains(it))
    };
    site.eventually("SQLite's lock", || {
        fs::read_to_string("/proc/locks").unwrap().lines().any(is_sqlites).then_some(())
    });
}
