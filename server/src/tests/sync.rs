//! Git sync, against real repositories.

mod remotes;

use std::{
    fs,
    io::Write,
    os::unix::fs::symlink,
    path::PathBuf,
    process::{Command, Stdio},
};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    on_both_databases,
    support::{Reply, TestServer, assert_says, eventually, host},
};

on_both_databases! {
    each_commit_is_applied_and_a_bad_one_leaves_the_last_good_state,
    an_artifacts_file_comes_from_within_the_repository,
    self_heal_and_prune_are_opt_in,
    removing_many_hosts_waits_for_a_person,
    a_repository_reads_no_file_or_variable_of_the_servers,
    only_a_signed_webhook_asks_for_a_look,
    a_repository_that_is_away_is_tried_less_and_less_often,
}

struct Repository(TempDir);

impl Repository {
    fn new() -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        repository.git("init --quiet --initial-branch=main");
        repository
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn git(&self, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.0);
        let output = git
            .args(["-c", "user.name=test", "-c", "user.email=test@example.org"])
            .args(arguments.split(' '))
            .output();
        let output = output.expect("git is needed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn commit(&self, mut inventory: Value) -> String {
        inventory["version"] = 1.into();
        fs::write(self.path("fleet.json"), format!("{inventory:#}")).unwrap();
        self.git("add --all");
        self.git("commit --quiet --allow-empty --message=Change");
        self.git("rev-parse HEAD")
    }

    async fn followed(&self, server: &TestServer, mut settings: Value) -> Value {
        settings["url"] = json!(self.0.path());
        server.put("/v1/sync", settings).await.ok();
        settled(server).await
    }
}

fn hosts(numbers: impl IntoIterator<Item = u16>) -> Value {
    json!({"hosts": numbers.into_iter().map(|it| (format!("n{it}"), host(it, json!({})))).collect::<Value>()})
}

async fn settled(server: &TestServer) -> Value {
    eventually("the look", async || {
        Some(server.get("/v1/sync").await.ok()).filter(|it| it["looking"] == false)
    })
    .await
}

async fn look(server: &TestServer) -> Value {
    server.post("/v1/sync/check", json!({})).await.ok();
    settled(server).await
}

async fn count(server: &TestServer) -> usize {
    server.get("/v1/hosts").await.ok()["items"].as_array().unwrap().len()
}

async fn each_commit_is_applied_and_a_bad_one_leaves_the_last_good_state(server: TestServer) {
    let (repository, mut first) = (Repository::new(), hosts([1]));
    fs::write(repository.path("boot"), "in Git").unwrap();
    first["images"] = json!({"own": {"family": "fedora-coreos", "kernel": "boot", "initramfs": "boot", "rootfs": "boot"}});
    repository.commit(first);
    assert_eq!(repository.followed(&server, json!({})).await["state"], "in_sync");
    assert!(server.has_blob("in Git") && server.host("n1").await["source"] == "git");

    let good = repository.commit(hosts([1, 2]));
    server.skip_minutes(5);
    eventually("the next look", async || (count(&server).await == 2).then_some(())).await;

    let mut wrong = hosts([1, 2, 3, 4]);
    (wrong["hosts"]["n1"]["protectd"], wrong["hosts"]["n3"]["group"]) =
        (json!(true), json!("none"));
    let bad = repository.commit(wrong);
    let status = look(&server).await;
    assert_eq!(
        (&status["state"], &status["commit"]["id"], &status["applied"]["id"]),
        (&json!("failed"), &json!(bad), &json!(good))
    );
    assert_says(
        &status["error"],
        &["fleet.json, line 8", "did you mean `protected`", "host n3: there is no group"],
    );
    assert_eq!(count(&server).await, 2);

    server.delete("/v1/sync").await.ok();
    assert_eq!(
        (server.host("n1").await["source"].clone(), server.get("/v1/sync").await.status),
        (Value::Null, 404)
    );
}

async fn an_artifacts_file_comes_from_within_the_repository(server: TestServer) {
    let repository = Repository::new();
    fs::write(repository.path("addon.txt"), "in Git").unwrap();
    repository.commit(json!({"artifacts": {"addon": {"file": "addon.txt"}}}));
    assert_eq!(repository.followed(&server, json!({})).await["state"], "in_sync");
    assert_eq!(server.get("/v1/artifacts/addon").await.ok()["size"], 6);

    repository.commit(json!({"artifacts": {"addon": {"file": "../outside"}}}));
    assert_says(&look(&server).await["error"], &["artifact addon", "leads out of the repository"]);
}

async fn self_heal_and_prune_are_opt_in(server: TestServer) {
    let repository = Repository::new();
    repository.commit(hosts([1, 2, 3]));
    repository.followed(&server, json!({})).await;
    let by_hand = json!({"version": 1, "hosts": {"n1": host(1, json!({"protected": true})), "n9": host(9, json!({}))}});
    server.post("/v1/apply?source=file", by_hand).await.ok();
    let status = look(&server).await;
    assert_eq!(
        (&status["state"], &status["differences"][0]["name"]),
        (&json!("out_of_sync"), &json!("n1"))
    );
    assert_eq!(server.host("n1").await["protected"], true);

    assert_eq!(repository.followed(&server, json!({"self_heal": true})).await["state"], "in_sync");
    assert_eq!(server.host("n1").await["protected"], Value::Null);
    repository.commit(hosts([2, 3]));
    assert_eq!(
        (&look(&server).await["differences"][0]["action"], count(&server).await),
        (&json!("deleted"), 4)
    );
    assert_eq!(repository.followed(&server, json!({"prune": true})).await["state"], "in_sync");
    assert_eq!(count(&server).await, 3);
}

async fn removing_many_hosts_waits_for_a_person(server: TestServer) {
    let repository = Repository::new();
    let full = repository.commit(hosts(1..=9));
    repository
        .followed(&server, json!({"prune": true, "self_heal": true, "max_removals": 2}))
        .await;
    let rejected = repository.commit(hosts(1..=6));
    assert_eq!(
        (&look(&server).await["state"], count(&server).await),
        (&json!("needs_approval"), 9)
    );
    server
        .post("/v1/sync/approve", json!({"commit": full}))
        .await
        .refused(412, &["not the branch's latest"]);
    server.post("/v1/sync/reject", json!({"commit": rejected})).await.ok();
    assert_eq!((&look(&server).await["state"], count(&server).await), (&json!("aborted"), 9));

    let approved = repository.commit(hosts(1..=3));
    look(&server).await;
    server.post("/v1/sync/approve", json!({"commit": approved[..7]})).await.ok();
    assert_eq!((&settled(&server).await["state"], count(&server).await), (&json!("in_sync"), 3));
    // Two are not over the limit, and are most of what is left.
    repository.commit(hosts([1]));
    assert_eq!(look(&server).await["state"], "needs_approval");
}

async fn a_repository_reads_no_file_or_variable_of_the_servers(mut server: TestServer) {
    let repository = Repository::new();
    symlink(server.dir().join("admin.token"), repository.path("link")).unwrap();
    for (secret, refusal) in [
        (json!({"file": "link"}), "leads out of the repository"),
        (json!({"file": "../../../admin.token"}), "leads out of the repository"),
        (json!({"env": "PATH"}), "--sync-env PATH"),
    ] {
        repository.commit(json!({"secrets": {"taken": secret}}));
        assert_says(&repository.followed(&server, json!({})).await["error"], &[refusal]);
    }
    assert_eq!(server.get("/v1/secrets/taken").await.status, 404);
    server.config.sync_env = vec!["PATH".into()];
    server.restart().await;
    assert_eq!(look(&server).await["state"], "in_sync");

    for (key, value) in [
        ("url", json!("ext::true")),
        ("url", json!("--upload-pack=true")),
        ("url", json!("https://user:hunter2@git.example.org/a")),
        ("url", json!("git@git.example.org:a")),
        ("branch", json!("main:refs/other")),
        ("paths", json!(["../other"])),
        ("token", json!("hunter2")),
    ] {
        let refusal = server
            .put("/v1/sync", super::roles::with(json!({"url": "/nowhere"}), json!({key: value})))
            .await;
        assert!(
            refusal.status == 422 && !refusal.text.contains("hunter2"),
            "{value}: {}",
            refusal.text
        );
    }
}

async fn only_a_signed_webhook_asks_for_a_look(server: TestServer) {
    const SECRET: &str = "a secret of the webhook";
    let (repository, body) = (Repository::new(), r#"{"ref": "refs/heads/main"}"#);
    let push = async |header, value: &str| {
        Reply::to(
            server.anonymous(Method::POST, "/v1/sync/webhook").header(header, value).body(body),
        )
        .await
        .status
    };
    let mut openssl = Command::new("openssl");
    let openssl = openssl
        .args(["dgst", "-sha256", "-r", "-hmac", SECRET])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut openssl = openssl.spawn().unwrap();
    openssl.stdin.take().unwrap().write_all(body.as_bytes()).unwrap();
    let signature = format!(
        "sha256={}",
        &String::from_utf8(openssl.wait_with_output().unwrap().stdout).unwrap()[..64]
    );
    assert_eq!(push("x-hub-signature-256", &signature).await, 401);

    repository.commit(hosts([1]));
    let shown = repository.followed(&server, json!({"webhook_secret": SECRET})).await;
    assert_eq!(shown["settings"]["webhook_secret"], "********");
    server.put("/v1/sync", shown["settings"].clone()).await.ok();
    settled(&server).await;
    for (number, (header, value)) in
        (2..).zip([("x-hub-signature-256", signature.as_str()), ("x-gitlab-token", SECRET)])
    {
        repository.commit(hosts(1..=number));
        assert_eq!(
            (push(header, &value[..value.len() - 1]).await, push("x-other", value).await),
            (401, 401)
        );
        assert_eq!(
            (&settled(&server).await["state"], count(&server).await),
            (&json!("in_sync"), usize::from(number) - 1)
        );
        assert_eq!(push(header, value).await, 202);
        settled(&server).await;
        assert_eq!(count(&server).await, usize::from(number));
    }
}

async fn a_repository_that_is_away_is_tried_less_and_less_often(server: TestServer) {
    let repository = Repository::new();
    assert_says(
        &repository.followed(&server, json!({})).await["error"],
        &["cannot fetch branch main"],
    );
    for _ in 0..8 {
        let status = look(&server).await;
        let time = |key: &str| {
            status[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
        };
        assert_eq!(
            time("next_check") - time("checked_at"),
            300.min(5 << (status["failures"].as_i64().unwrap() - 1))
        );
    }
    repository.commit(hosts([1]));
    server.skip_minutes(5);
    eventually("the retry", async || (count(&server).await == 1).then_some(())).await;
}
