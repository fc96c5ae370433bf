//! Roles and secrets, from their files.

use std::os::unix::fs::{MetadataExt, symlink};

use super::*;

const MOTD: &str = "variant: flatcar
version: 1.1.0
storage:
  trees: [{local: site, path: /srv}]
  files:
    - path: /etc/motd
      contents:
        inline: |
          {{ params.room }}
          {{ secrets.word }}
    - {path: /etc/own, contents: {local: 'hosts/{{ host.name }}.j2'}}
";

fn fleet() -> Site {
    let site = Site::new();
    site.write("fleet/roles/motd.bu.j2", MOTD);
    site.write("fleet/roles/site/a/data", [0, 255]);
    symlink("a/data", site.path("fleet/roles/site/link")).unwrap();
    site.write("fleet/roles/hosts/node01.j2", "{% include 'shared.txt' %}");
    site.write("fleet/roles/shared.txt", "I am {{ host.name }}");
    site.write("fleet/roles/unnamed.key", "private");
    let inventory = "version: 1\nroles: {motd: {butane: roles/motd.bu.j2}}\nsecrets: {word: {env: BMC_PASSWORD}}";
    site.write("fleet/roles.yaml", inventory);
    site.ok("apply -f fleet/roles.yaml");
    site.ok("host set node01 roles=[motd]");
    site
}

#[test]
fn a_role_goes_with_the_files_that_it_names_and_no_others() {
    let site = fleet();
    let role = site.json("role show motd");
    let sent: Vec<_> = role["files"].as_object().unwrap().keys().collect();
    assert_eq!(sent, ["hosts/node01.j2", "shared.txt", "site/a/data", "site/link"]);
    let config = site.ok("host render node01 config");
    for expected in
        ["data:,Z%C3%BCrich%0A********%0A", "I%20am%20node01", "data:;base64,AP8=", "/srv/link"]
    {
        assert!(config.contains(expected), "{config}");
    }
    assert_eq!(site.ok("apply -f fleet/roles.yaml"), "no changes\n");
    site.refuses(
        "host set node02 roles=[motd]",
        &["host node02: role motd: roles/motd.bu.j2:11: the role has no file hosts/node02.j2"],
    );
}

#[test]
fn a_role_means_the_same_however_an_editor_saved_it() {
    let site = fleet();
    let utf16 =
        [0xfeff].into_iter().chain(MOTD.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for saved in
        [format!("\u{feff}{MOTD}").into_bytes(), MOTD.replace('\n', "\r\n").into_bytes(), utf16]
    {
        site.write("fleet/roles/motd.bu.j2", saved);
        assert_eq!(site.ok("apply -f fleet/roles.yaml"), "no changes\n");
    }
    site.write("fleet/roles/motd.bu.j2", b"variant: fcos\n# Z\xfcrich");
    site.refuses("apply -f fleet/roles.yaml", &["role motd", "line 2 is not UTF-8"]);
}

#[test]
fn a_secret_is_never_taken_from_the_command_line_or_printed() {
    let site = fleet();
    site.refuses(
        &format!("secret set other value={PASSWORD}"),
        &["others can read a command line"],
    );
    site.ok("secret set other generate=true");
    site.ok("secret rotate other");
    site.ok("secret set other env=BMC_PASSWORD");
    site.refuses("secret rotate other", &["not generated"]);
    assert!(!(site.ok("secret list") + &site.ok("secret show other")).contains(PASSWORD));
}

#[test]
fn a_login_gets_its_key_here_and_only_its_owner_can_read_it() {
    let site = Site::new();
    site.write("login.j2", "{{ login.key }}{{ login.certificate }}");
    let login = r#"{ca: db, common_name: ops, text: '{% include "login.j2" %}'}"#;
    site.write("db.yaml", format!("version: 1\nroles:\n  db:\n    login: {login}\n"));
    site.ok("apply -f db.yaml");
    site.ok("host set node01 roles=[db]");
    site.refuses("role login db --out none/login.pem", &["cannot write in"]);
    site.ok("role login db --out login.pem");
    assert_eq!(site.path("login.pem").metadata().unwrap().mode() & 0o777, 0o600);
    let public_key = |arguments: [&str; 3]| {
        succeeds(Command::new("openssl").args(arguments).arg(site.path("login.pem")))
    };
    let certified = public_key(["x509", "-pubkey", "-in"]);
    assert!(certified.starts_with(&public_key(["pkey", "-pubout", "-in"])), "{certified}");

    let before = site.ok("ca show db");
    assert!(site.ok("ca replace db").contains("again"));
    assert_eq!(site.ok("ca show db").matches("BEGIN").count(), 2);
    assert!(site.ok("ca replace db --wait").contains("step 3 of 3"));
    let after = site.ok("ca show db");
    assert!(after != before && after.matches("BEGIN").count() == 1);
}
