//! `lariat host`, and the commands for the other kinds.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::json;

use crate::{PASSWORD, Site};

#[test]
fn every_kind_is_added_changed_listed_and_deleted() {
    let site = Site::new();
    site.ok("subnet set extra purpose=private cidr=198.18.12.0/30");
    site.ok("image set fcos family=fedora-coreos stream=stable");
    site.ok("group set db image=fcos subnets=[extra]");
    assert_eq!(site.ok("host set db1 group=db macs=[02:00:00:00:00:09]"), "added host db1\n");
    assert_eq!(site.ok("host set db1 params.rack=b2"), "changed host db1\n");
    assert_eq!(
        site.ok("host list params.rack = b2"),
        "NAME  STATE  POWER    GROUP  ADDRESSES    LAST SEEN\ndb1   ready  unknown  db     198.18.12.1  never\n"
    );
    assert!(site.ok("subnet list").contains("1 of 2") && site.ok("image list").contains("missing"));
    site.refuses("group delete db", &["host db1 still uses it"]);
    for (kind, name) in [("host", "db1"), ("group", "db"), ("image", "fcos"), ("subnet", "extra")] {
        assert_eq!(site.json(&format!("{kind} show {name}"))["name"], name);
        site.ok(&format!("{kind} delete {name}"));
        site.refuses(&format!("{kind} show {name}"), &[&format!("no {kind} named {name}")]);
    }
}

#[test]
fn a_password_is_taken_from_no_command_line_and_reaches_no_log() {
    let site = Site::new();
    site.refuses(&format!("host set node02 bmc.password={PASSWORD}"), &["others can read", "env"]);
    site.ok("host set node02 bmc.username=root");
    assert_eq!(site.json("host show node02")["bmc"]["password"], "********");
    site.refuses("host power node02 status", &["127.0.0.1:9"]);
    let log = site.read("log");
    assert!(!log.contains(PASSWORD) && !log.contains(site.read("data/admin.token").trim()));
}

#[test]
fn provision_asks_first_and_yes_does_not_allow_erasing() {
    let site = Site::new();
    site.refuses(
        "host provision node01",
        &["node01: the disk that matches `serial: 0012`", "nothing was done"],
    );
    site.refuses("host provision node01 node02 --yes", &["node02", "--erase"]);
    assert_eq!(site.json("host show node01")["state"], "ready");

    let mut asking = site
        .command("host provision node01")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    asking.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert!(asking.wait().unwrap().success());
    assert_eq!(site.json("host show node01")["state"], "building");
}

#[test]
fn wait_prints_the_timeline_and_fails_unless_the_host_is_built() {
    let site = Site::new();
    let mut waiting =
        site.command("host provision node01 --yes --wait").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(waiting.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("node01: Image checked")));
    assert_eq!(site.json("host cancel node01")["outcome"], json!("cancelled"));
    assert!(lines.any(|line| line.contains("Build cancelled")));
    assert_eq!(waiting.wait().unwrap().code(), Some(1));
}

#[test]
fn a_pull_that_fails_says_why() {
    let site = Site::new();
    let mirror = format!("{}/files", site.read("data/url").trim());
    site.ok(&format!("image set fcos family=fedora-coreos stream=stable mirror={mirror}"));
    site.refuses("image pull fcos", &["stable.json", "404", "`mirror`"]);

    let mut pxe = json!({});
    for (file, digest) in site.json("image show local")["release"].as_object().unwrap() {
        pxe[file] = json!({"location": file, "sha256": digest});
    }
    let metal = json!({"artifacts": {"metal": {"release": "44.1", "formats": {"pxe": pxe}}}});
    site.write("data/files/stable.json", json!({"architectures": {"x86_64": metal}}).to_string());
    assert!(site.ok("image pull fcos").contains("image fcos is at 44.1"));
}
