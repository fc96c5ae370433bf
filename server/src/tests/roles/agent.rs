//! The real agent, under a folder, against the server.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use lariat_model::{agent::files as own, hash::sha256};
use tempfile::TempDir;

use super::*;
use crate::tests::{on_both_databases, support::assert_says};

on_both_databases! {
    runs_are_reported_and_those_that_repeat_are_counted,
    a_change_that_fails_its_check_is_rolled_back_until_it_is_asked_for_again,
    a_change_that_a_crash_cut_short_is_rolled_back_and_tried_once_more,
    a_certificate_is_signed_for_a_key_that_stays_and_is_renewed,
    a_download_is_verified_before_anything_is_written,
    what_needs_a_reinstall_is_reported_and_not_done,
}

pub(super) struct Agent(TempDir);

impl Agent {
    /// Of host `n1`, whose one role is this.
    pub(super) async fn with(server: &TestServer, role: Value) -> Self {
        declare(server, "a", role).await.ok();
        let (node, agent) = (
            Node::built(server, 1, json!({"roles": ["a"]})).await,
            Self(tempfile::tempdir().unwrap()),
        );
        let config = json!({"stage": "production", "servers": server.app().site.servers_for(None)});
        agent.write(own::CONFIG, &config.to_string());
        agent.write(own::CA, server.app().ca.pem());
        agent.write(own::KEY, &node.key.serialize_pem());
        agent.write(own::CERTIFICATE, &node.certificate.unwrap());
        agent
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(&path[1..])
    }

    pub(super) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub(super) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub(super) async fn run(&self) -> Value {
        json!(lariat_agent::run_once(self.0.path()).await.unwrap())
    }
}

async fn runs_are_reported_and_those_that_repeat_are_counted(server: TestServer) {
    let agent = Agent::with(&server, files(&[("/etc/a", "one\\n"), ("/etc/b", "")])).await;
    assert_eq!(config(&server).await["state"], "unmanaged");
    for _ in 0..4 {
        agent.run().await;
    }
    agent.write("/etc/a", "mine\n");
    assert_says(&agent.run().await["items"][0]["diff"], &[r"-mine\n+one"]);
    let reports = server.get("/v1/hosts/n1/reports").await.ok();
    let brief = |it: &Value| json!([it["outcome"], it["ok"], it["changed"], it["runs"]]);
    let briefs: Value = reports["items"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!(briefs, json!([["changed", 1, 1, 1], ["ok", 2, 0, 3], ["changed", 0, 2, 1]]));

    server.put_host(2, json!({})).await.ok();
    let recap = server.get("/v1/recap?q=config=current").await.ok();
    assert_eq!(
        (recap["items"].as_array().unwrap().len(), &recap["items"][0]["reports"][0]["changed"]),
        (1, &json!(1))
    );
    declare(&server, "a", files(&[])).await.ok();
    assert_eq!(config(&server).await["state"], "pending");
    agent.run().await;
    assert!(!agent.path("/etc/a").exists());
}

async fn a_change_that_fails_its_check_is_rolled_back_until_it_is_asked_for_again(
    server: TestServer,
) {
    let check = json!({"check": {"command": "echo >>tries; grep good etc/a || test -e mended || { echo unwell; false; }", "seconds": 1}});
    let agent = Agent::with(
        &server,
        with(files(&[("/etc/a", "good"), ("/etc/old", "old")]), check.clone()),
    )
    .await;
    let good = agent.run().await["applied"].clone();
    declare(&server, "a", with(files(&[("/etc/a", "bad"), ("/etc/new", "")]), check)).await.ok();
    for _ in 0..2 {
        let run = agent.run().await;
        assert_eq!((&run["outcome"], &run["applied"]), (&json!("rolled_back"), &good));
        assert_says(&run["items"][0], &["health check", "unwell"]);
        assert!(
            agent.read("/etc/a") + &agent.read("/etc/old") == "goodold"
                && !agent.path("/etc/new").exists()
        );
    }
    assert_eq!(agent.run().await["changed"], 0);
    assert_eq!(config(&server).await["state"], "rolled_back");

    agent.write("/mended", "");
    server.post("/v1/hosts/n1/configure", json!({})).await.ok();
    assert_eq!(
        (&agent.run().await["outcome"], agent.read("/etc/a").as_str()),
        (&json!("changed"), "bad")
    );
}

async fn a_change_that_a_crash_cut_short_is_rolled_back_and_tried_once_more(server: TestServer) {
    let agent = Agent::with(&server, files(&[("/etc/a", "one")])).await;
    agent.run().await;
    let slow = json!({"check": "test -e began || { touch began; sleep 5; }"});
    declare(&server, "a", with(files(&[("/etc/a", "two")]), slow)).await.ok();
    tokio::select! {
        run = agent.run() => panic!("{run}"),
        () = crate::tests::support::eventually("the check", async || agent.path("/began").exists().then_some(())) => {}
    }
    assert_eq!(agent.read("/etc/a"), "two");
    assert_eq!(
        (&agent.run().await["outcome"], agent.read("/etc/a").as_str()),
        (&json!("rolled_back"), "one")
    );
    assert_eq!(
        (&agent.run().await["outcome"], agent.read("/etc/a").as_str()),
        (&json!("changed"), "two")
    );
}

async fn a_certificate_is_signed_for_a_key_that_stays_and_is_renewed(server: TestServer) {
    let keys = json!({"ca_certificate": "/etc/web/ca.pem", "organization": "ops", "days": 3});
    let agent = Agent::with(&server, certificate(keys)).await;
    assert_eq!(agent.run().await["changed"], 3);
    let verifies = |checks: &str| {
        let mut openssl = Command::new("openssl");
        openssl
            .args(["verify", "-x509_strict", "-CAfile", "ca.pem"])
            .args(checks.split(' '))
            .arg("cert.pem");
        openssl.current_dir(agent.path("/etc/web")).output().unwrap().status.success()
    };
    assert!(verifies("-purpose sslserver -verify_hostname n1.example.com -verify_ip 198.18.11.10"));
    assert!(!verifies("-purpose sslclient") && !verifies("-verify_ip 198.18.10.10"));
    assert_eq!(
        server.get("/v1/authorities").await.ok()["items"][0]["certificate"],
        agent.read("/etc/web/ca.pem")
    );
    assert_eq!(
        agent.path("/etc/web/key.pem").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(agent.run().await["changed"], 0);

    let kept = agent
        .path("/var/lib/lariat/config/certificates")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let mut issued: Value = serde_json::from_slice(&fs::read(&kept).unwrap()).unwrap();
    issued["at"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(49));
    fs::write(kept, issued.to_string()).unwrap();
    let run = agent.run().await;
    assert_eq!(
        (&run["changed"], &run["items"][0]["resource"]),
        (&json!(1), &json!("file /etc/web/cert.pem"))
    );
}

async fn a_download_is_verified_before_anything_is_written(server: TestServer) {
    let url = format!("{}/files/tool", server.app().site.boot_url(None));
    let tool = json!({"path": "/opt/tool", "contents": {"source": url, "verification": {"hash": format!("sha256-{}", sha256("right").hex())}}});
    let config = json!({"ignition": {"version": "3.3.0"}, "storage": {"files": [tool, {"path": "/etc/beside"}]}});
    let agent = Agent::with(&server, json!({"ignition": config.to_string()})).await;
    fs::write(server.dir().join("files/tool"), "wrong").unwrap();
    assert_says(&agent.run().await["items"][0], &["failed", "/opt/tool", "not the role's"]);
    assert!(!agent.path("/etc/beside").exists());

    fs::write(server.dir().join("files/tool"), "right").unwrap();
    assert_says(&agent.run().await["items"][0], &["not the role's"]);
    server.post("/v1/hosts/n1/configure", json!({})).await.ok();
    agent.run().await;
    fs::remove_file(server.dir().join("files/tool")).unwrap();
    agent.write("/opt/tool", "drift");
    assert_eq!(
        (&agent.run().await["changed"], agent.read("/opt/tool").as_str()),
        (&json!(1), "right")
    );
}

async fn what_needs_a_reinstall_is_reported_and_not_done(server: TestServer) {
    let butane = "variant: fcos\nversion: 1.4.0\nkernel_arguments: {should_exist: [quiet, nosmt]}
storage: {filesystems: [{device: /dev/sdb, path: /var/data, format: xfs, with_mount_unit: true}]}";
    let agent = Agent::with(&server, json!({"butane": butane})).await;
    agent.write("/proc/cmdline", "ro quiet\n");
    let run = agent.run().await;
    assert_eq!([&run["ok"], &run["changed"], &run["skipped"]], [1, 0, 2]);
    assert_says(
        &run["items"],
        &["disks and file systems", "kernel argument nosmt", "reboot", "a reinstall"],
    );
    assert!(!agent.path("/etc/systemd").exists());
}
