//! `lariat apply`, on files as people save them.

use serde_json::json;

use crate::{PASSWORD, SITE, Site, fails};

#[test]
fn values_are_read_as_they_were_meant() {
    let site = Site::new();
    let host = site.json("host show node01");
    assert_eq!(
        host["effective"]["params"],
        json!({"room": "Zürich", "country": "no", "mode": "0644"})
    );
    assert_eq!(
        (&host["disk"]["serial"], &host["macs"][0]),
        (&json!("0012"), &json!("02:00:00:00:00:01"))
    );
    assert_eq!(
        site.json("image show local")["release"]["kernel"].as_str().unwrap().len(),
        "sha256:".len() + 64
    );
}

#[test]
fn a_file_saved_on_windows_is_the_same_file() {
    let site = Site::new();
    let windows = format!("\u{feff}{}", SITE.replace('\n', "\r\n"));
    site.write("fleet/password", format!("\u{feff}{PASSWORD}\r\n"));
    for saved in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        b"version: '1'\nhosts:\n".to_vec(),
        windows.replace("env: BMC_PASSWORD", "file: password").into_bytes(),
    ] {
        site.write("fleet/saved.yaml", saved);
        assert_eq!(site.ok("apply -f fleet/saved.yaml"), "no changes\n");
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_nothing_is_applied() {
    let site = Site::new();
    let plain =
        SITE.replace("{env: BMC_PASSWORD}", PASSWORD).replace("example.org", "changed.example");
    let bomb: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}], ", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    for (from, to, phrases) in [
        ("    installed:", "    instaled:", &["bad.yaml", "`instaled`", "line 22"][..]),
        ("    installed: true", "    roles: [motd]", &["no role named motd"]),
        ("username: admin, password: ", "password: half,", &["quote a password", "line 21"]),
        ("{serial: 0012}", "{serial: , rotational: false}", &["`disk` has no value", "line 17"]),
        ("version: 1", "version: 2", &["`version: 1`"]),
        ("\"020000000002\"", "\"0200000000\"", &["not a MAC address", "line 20"]),
        ("  node02:", "  node01:", &["node01", "line 18"]),
        ("mode: 0644", "kubernetes: 1.30", &["quote it", "line 12"]),
        ("mode: 0644", &format!("a0: &a0 [x], {bomb}"), &["bad.yaml"]),
        ("version: 1\n", "", &["`version`"]),
        ("./kernel", "./missing", &["image local", "missing"]),
        (PASSWORD, "{env: UNSET}", &["host node02", "UNSET is not set"]),
        ("\"020000000002\"", "\"020000000001\"", &["node02", "is also host node01's"]),
    ] {
        site.write("fleet/bad.yaml", plain.replace(from, to));
        site.refuses("apply -f fleet/bad.yaml", phrases);
    }
    let latin1: Vec<u8> = plain.chars().map(|c| c as u8).collect();
    site.write("fleet/bad.yaml", latin1);
    fails(&mut site.command("apply -f fleet/bad.yaml"), &["line 12", "UTF-8"]);
    assert_eq!(site.json("host show node01")["fqdn"], "node01.example.org");
}
