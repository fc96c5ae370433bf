//! `lariat backup` and `lariat restore`.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown, lchown, symlink},
    path::Path,
    process::Command,
};

use crate::{PASSWORD, Site, fails, succeeds};

const SERVE: &str = "serve --http 127.0.0.1:0 --https 127.0.0.1:0";

fn shell(site: &Site, script: &str) -> String {
    succeeds(Command::new("sh").args(["-ec", script]).current_dir(&site.dir))
}

#[test]
fn a_running_server_is_backed_up_to_a_file_that_tar_reads_and_another_serves() {
    let site = Site::new();
    site.write("data/notes.txt", "mine");
    site.ok("host provision node01 --yes");
    let said = site.ok("backup site.backup");
    assert!(said.contains("wrote site.backup") && said.contains("left out: notes.txt"), "{said}");
    let hosts = shell(&site, "tar -xOf site.backup --wildcards 'database/hosts/*'");
    assert!(hosts.starts_with(r#"[1,"node01","#) && !hosts.contains(PASSWORD), "{hosts}");
    assert_eq!(
        shell(&site, "head -c -2048 site.backup | sha256sum | cut -c -64"),
        shell(&site, "tar -xOf site.backup SHA256")
    );
    site.refuses("restore site.backup", &["another lariat is using"]);

    let mut second = Site::without_server();
    let said = second.ok(&format!("restore {}", site.path("site.backup").display()));
    assert!(said.contains("restored the backup of"), "{said}");
    second.serve(second.command(SERVE), "data");
    assert_eq!(second.ok("export"), site.ok("export"));
    assert_ne!(second.json("host show node01")["state"], "building");
}

#[test]
fn the_database_is_found_as_the_server_finds_it() {
    let site = Site::new();
    let url =
        format!("postgres://lariat:{PASSWORD}@localhost/lariat?host={}", site.dir.path().display());
    site.write("lariat.toml", format!("database_url = '{url}'"));
    site.refuses("backup site.backup --config lariat.toml", &["cannot use the database"]);
    fails(site.command("backup site.backup").env("LARIAT_DATABASE_URL", url), &["the database"]);
    site.refuses("backup site.backup --data-dir elsewhere", &["holds no site", "--data-dir"]);
    site.refuses("move-to-postgres", &["LARIAT_DATABASE_URL"]);
    assert!(!site.path("site.backup").exists() && !site.path("elsewhere").exists());
    let help = site.ok("backup --help");
    assert!(help.contains("--config") && !help.contains("--interface"), "{help}");
}

/// Only root can give a folder away, so for anyone else the owner is the same throughout.
#[test]
fn all_that_is_left_in_a_folder_belongs_to_its_owner() {
    fn owners(path: &Path) -> Vec<u32> {
        let within = fs::read_dir(path).into_iter().flatten();
        let within = within.flat_map(|entry| owners(&entry.unwrap().path()));
        within.chain([path.metadata().unwrap().uid()]).collect()
    }
    let site = Site::new();
    site.ok("backup site.backup");
    let service = site.path("service");
    fs::create_dir(&service).unwrap();
    let owner = Some(service.metadata().unwrap().uid()).filter(|uid| *uid != 0).unwrap_or(65_534);
    chown(&service, Some(owner), None).unwrap();

    site.ok("restore site.backup --data-dir service");
    site.ok("backup again.backup --data-dir service");
    let owners = owners(&service);
    assert!(owners.len() > 10 && owners.iter().all(|it| *it == owner), "{owners:?}");
}

#[test]
fn only_the_folders_owner_follows_a_link_of_theirs() {
    let site = Site::new();
    site.write("data/files/motd", "hello");
    site.ok("backup site.backup");
    let is_root = site.path("data").metadata().unwrap().uid() == 0;
    fs::rename(site.path("data/files"), site.path("old")).unwrap();
    for link in ["data/files", "new/files"].map(|link| site.path(link)) {
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink("../elsewhere", &link).unwrap();
        lchown(&link, is_root.then_some(65_534), None).unwrap();
    }
    fs::create_dir(site.path("elsewhere")).unwrap();
    for command in ["restore site.backup --data-dir new", "backup again.backup"] {
        match is_root {
            true => site.refuses(command, &["files is a link that root did not make"]),
            false => drop(site.ok(command)),
        }
    }
    assert_eq!(site.path("elsewhere/motd").exists(), !is_root);
}
