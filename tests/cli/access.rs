//! `lariat user`, `token`, `oidc`, `whoami` and `audit`, and the way back in.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::json;

use crate::{PASSWORD, Site, fails, succeeds};

fn with_token(site: &Site, token: &str, arguments: &str) -> Command {
    let mut command = site.command(arguments);
    command.env("LARIAT_TOKEN", token);
    command
}

#[test]
fn a_user_is_added_changed_and_deleted_and_the_audit_log_has_it() {
    let site = Site::new();
    site.refuses("user set ada", &["no user named ada", "--level"]);
    site.refuses("user set ada --level viewer", &["no password", "--password-file"]);
    site.write("password", "short\n");
    site.refuses("user set ada --level viewer --password-file password", &["12 to 256"]);
    site.write("password", format!("{PASSWORD}\r\n"));
    let mut add = site.command("user set Ada --level operator --groups rack");
    add.stdin(File::open(site.path("password")).unwrap());
    assert_eq!(succeeds(&mut add), "added user ada, operator of rack\n");

    site.refuses("user set ada", &["what to change"]);
    site.refuses("user set ada --groups rak", &["no group named rak"]);
    assert_eq!(
        site.ok("user set ada --password-file password"),
        "saved user ada, operator of rack\n"
    );
    assert_eq!(site.ok("user set ada --level admin"), "saved user ada, admin of rack\n");
    assert_eq!(site.json("user set ada --whole-site")["groups"], json!(null));
    assert!(site.ok("user list").ends_with("ada   admin   password     never\n"));
    site.ok("user delete ada");
    site.refuses("user delete ada", &["no user named ada"]);

    let audit = site.ok("audit ada");
    assert!(audit.lines().nth(1).unwrap().ends_with("Deleted user ada"), "{audit}");
    assert!(audit.contains("Made ada operator of rack") && !audit.contains("node01"), "{audit}");
    assert!(!(audit + &site.read("log")).contains(PASSWORD));
    let latest = site.json("audit --limit 1");
    assert_eq!(latest.as_array().unwrap().len(), 1);
    let older = site.json(&format!("audit --before {}", latest[0]["id"]));
    assert_eq!(older[0]["message"], "Made ada admin");
}

#[test]
fn a_token_has_only_its_own_access_and_ends_when_it_is_revoked() {
    let site = Site::new();
    assert_eq!(site.json("whoami"), json!({"name": "admin", "level": "admin", "groups": null}));
    site.refuses("token create ci --days 0", &["1 to 3650"]);
    let token = site.ok("token create ci --level viewer --groups rack --days 7");
    assert!(token.starts_with("lariat_") && token.lines().count() == 1, "{token}");
    site.refuses("token create ci", &["already exists"]);

    let as_ci = |arguments: &str| with_token(&site, &token, arguments);
    assert!(succeeds(&mut as_ci("whoami")).starts_with("admin/ci is viewer of rack at http://"));
    assert!(succeeds(&mut as_ci("host list")).contains("node01"));
    fails(&mut as_ci("host provision node01 --yes"), &["the level operator"]);
    fails(&mut as_ci("user list"), &["the level admin"]);
    fails(&mut as_ci("token create more --level admin"), &["admin/ci is viewer of rack"]);

    let shown = site.ok("token list") + &site.ok("audit") + &site.read("log");
    assert!(shown.contains("admin/ci  viewer of rack") && !shown.contains(token.trim()), "{shown}");
    assert_eq!(site.ok("token revoke ci"), "revoked token admin/ci\n");
    fails(&mut as_ci("whoami"), &["not valid"]);
    site.refuses("token revoke admin/ci", &["no token named admin/ci"]);
}

#[test]
fn a_provider_is_set_changed_and_stopped_and_its_secret_never_shown() {
    let site = Site::new();
    let own = site.read("data/url").trim().to_owned();
    site.refuses("oidc show", &["not set up"]);
    site.refuses(&format!("oidc set --issuer {own}"), &["--client-id"]);
    site.write("secret", PASSWORD);
    let set = site.ok(&format!(
        "oidc set --issuer {own} --client-id lariat --client-secret-file secret --url {own} \
         --rule cn=ops,dc=lab=operator:rack --rule *=viewer"
    ));
    assert!(set.contains(&format!("{own}/sign-in/oidc/callback")), "{set}");
    assert!(set.contains("cn=ops,dc=lab: operator of rack") && !set.contains(PASSWORD), "{set}");
    site.refuses("oidc set --rule ops=admin:rak", &["no group named rak"]);
    let bad = site.command("oidc set --rule admin").output().unwrap();
    assert!(String::from_utf8_lossy(&bad.stderr).contains("infra=admin"));

    site.ok("oidc set --teams-claim teams");
    let shown = site.json("oidc show");
    assert_eq!(
        (&shown["teams_claim"], &shown["client_secret"]),
        (&json!("teams"), &json!("********"))
    );
    assert_eq!(shown["rules"][1], json!({"team": "*", "level": "viewer"}));
    site.refuses("oidc stop", &["deletes every user", "nothing was done"]);
    site.ok("oidc stop --yes");
    site.refuses("oidc show", &["not set up"]);
}

/// Whether following the link gives a session.
fn signs_in(link: &str) -> bool {
    let (address, path) = link.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET /{path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply.to_lowercase().contains("\r\nset-cookie: ")
}

#[test]
fn the_servers_shell_is_a_way_back_in_even_without_admin_token() {
    let mut site = Site::new();
    let (old, made) = (site.read("data/admin.token"), site.ok("token create ci"));
    site.refuses("token revoke admin", &["no token named"]);
    let link = site.ok("sign-in");
    assert!(signs_in(&link) && !signs_in(&link));

    fs::remove_file(site.path("data/admin.token")).unwrap();
    site.refuses("sign-in", &["admin.token", "restart"]);
    let server = site.server.as_mut().unwrap();
    server.kill().unwrap();
    server.wait().unwrap();
    fs::remove_file(site.path("data/url")).unwrap();
    site.serve(site.command("serve --http 127.0.0.1:0 --https 127.0.0.1:0"), "data");

    assert!(signs_in(&site.ok("sign-in")));
    fails(&mut with_token(&site, &old, "whoami"), &["not valid"]);
    assert!(succeeds(&mut with_token(&site, &made, "whoami")).starts_with("admin/ci"));
}
