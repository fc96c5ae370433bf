//! Builds by an installer that runs no agent, and reports on Foreman's routes.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Database, Node, Reply, TestServer, assert_says, mac},
};

on_both_databases! {
    an_installer_fetches_its_answers_and_reports_built_across_a_restart,
    its_answers_are_its_leave_to_write_and_the_end_of_the_old_system,
    a_failure_keeps_the_end_of_its_log_without_the_token,
    only_the_attempts_token_counts_and_a_head_changes_nothing,
    an_installers_token_and_an_agents_do_not_stand_for_each_other,
    answers_are_refused_after_cancellation_protection_or_the_deadline,
    an_installer_that_never_reports_is_capped_and_a_late_success_counts,
    a_host_marked_installed_during_its_build_needs_erase,
    an_answer_file_is_told_the_disk_of_the_last_install,
    a_build_keeps_the_image_that_it_began_with,
}

const ANSWER: &str = "host {{ host.fqdn }} erase {{ unattended.erase | lower }}\n";

async fn put_image(server: &TestServer, keys: Value) -> Reply {
    let mut image = json!({
        "family": "custom",
        "kernel": server.upload("linux").await,
        "initrd": server.upload("initrd.gz").await,
        "installer_args": ["url={{ unattended.answer_url }}"],
        "answer": ANSWER,
    });
    image.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    server.put("/v1/images/other", image).await
}

/// Opens a build of n1, and gives the token of its first boot.
async fn booted(server: &TestServer, erase: bool) -> String {
    put_image(server, json!({})).await.ok();
    server.put_host(1, json!({"image": "other"})).await.ok();
    server.provision("n1", erase).await;
    boot(server).await.unwrap()
}

async fn script(server: &TestServer) -> String {
    server.fetch(&format!("/boot/ipxe/{}", mac(1))).await.text
}

async fn boot(server: &TestServer) -> Option<String> {
    Some(script(server).await.split_once("?token=")?.1[..64].into())
}

async fn call(server: &TestServer, what: &str, token: &str) -> Reply {
    server.fetch(&format!("/unattended/{what}?token={token}")).await
}

async fn an_installer_fetches_its_answers_and_reports_built_across_a_restart(
    mut server: TestServer,
) {
    let token = booted(&server, false).await;
    assert_eq!(server.fetch(&format!("/boot/files/{}/initramfs", mac(1))).await.text, "initrd.gz");
    for _ in 0..2 {
        assert_eq!(
            call(&server, "provision", &token).await.text,
            "host n1.example.com erase false\n"
        );
    }
    server.restart().await;
    let over_https = Node::new(1).request(&server, &format!("/unattended/built?token={token}"));
    assert_eq!(Reply::to(over_https).await.status, 201);
    assert_eq!(call(&server, "built", &token).await.status, 201);
    call(&server, "failed", &token).await.refused(409, &["has ended"]);
    call(&server, "provision", &token).await.refused(405, &["has ended"]);
    assert_eq!(boot(&server).await, None);

    server.skip_minutes(600);
    let host = server.host("n1").await;
    assert_eq!(
        json!([host["state"], host["inactive"], host["warning"], host["built_from"]["family"]]),
        json!(["built", false, null, "custom"])
    );
    let timeline = server.timeline("n1").await;
    let count = |kind: &str| timeline.iter().filter(|each| *each == kind).count();
    assert_eq!((count("installer_admitted"), count("built")), (1, 1));
}

async fn its_answers_are_its_leave_to_write_and_the_end_of_the_old_system(server: TestServer) {
    let old = Node::built(&server, 1, json!({})).await;
    let token = booted(&server, true).await;
    old.check_in(&server, "production").await.ok();
    assert_says(call(&server, "provision", &token).await.text, &["erase true"]);
    old.check_in(&server, "production").await.refused(401, &["revoked"]);

    let cancelled = server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    let cancelled: lariat_model::lifecycle::Build = serde_json::from_value(cancelled).unwrap();
    assert_says(cancelled.after_cancelling(), &["may still be writing"]);
    call(&server, "built", &token).await.refused(409, &["cancelled"]);
    let host = server.host("n1").await;
    assert_eq!(
        json!([host["state"], host["built_from"], host["recorded_disk"], host["lifecycle_stage"]]),
        json!(["failed", null, null, null])
    );
}

async fn a_failure_keeps_the_end_of_its_log_without_the_token(server: TestServer) {
    let token = booted(&server, false).await;
    call(&server, "provision", &token).await.ok();
    let log = [
        &b"early\n"[..],
        &b"chatter \xff\0\n".repeat(100_000),
        format!("GET {token} \x1b[2J").as_bytes(),
    ]
    .concat();
    for _ in 0..2 {
        let report = server.anonymous(Method::POST, &format!("/unattended/failed?token={token}"));
        assert_eq!(Reply::to(report.body(log.clone())).await.status, 201);
    }
    let host = server.host("n1").await;
    let log = host["build"]["failure"]["log"].as_str().unwrap();
    assert!(log.lines().count() == 40 && log.ends_with("\nGET ********  [2J"), "{log}");
    call(&server, "built", &token).await.refused(409, &["has ended"]);
    server.post("/v1/hosts/n1/provision", json!({})).await.refused(409, &["--erase"]);
}

async fn only_the_attempts_token_counts_and_a_head_changes_nothing(server: TestServer) {
    let (void, token) = (booted(&server, false).await, boot(&server).await.unwrap());
    let before = server.host("n1").await;
    for what in ["provision", "built", "failed"] {
        for query in
            [String::new(), format!("?mac={}", mac(1)), "?token=".into(), format!("?token={void}")]
        {
            server.fetch(&format!("/unattended/{what}{query}")).await.refused(404, &["token"]);
        }
        let head = server.anonymous(Method::HEAD, &format!("/unattended/{what}?token={token}"));
        assert_eq!(Reply::to(head).await.status, 200);
    }
    assert_eq!(server.host("n1").await, before);
    assert_eq!(call(&server, "built", &token).await.status, 201);
    assert_eq!(server.host("n1").await["needs_erase"], true);
}

async fn an_installers_token_and_an_agents_do_not_stand_for_each_other(server: TestServer) {
    let mut node = Node { token: booted(&server, false).await, ..Node::new(1) };
    node.enroll(&server).await.refused(401, &["void"]);
    assert_eq!(server.fetch(&format!("/boot/ignition/{}", mac(1))).await.status, 503);
    assert_eq!(server.fetch(&format!("/boot/files/{}/agent", mac(1))).await.status, 404);

    server.put_host(2, json!({})).await.ok();
    server.provision("n2", false).await;
    let agent = Node::enrolled(&server, 2).await;
    for what in ["provision", "built", "failed"] {
        assert_eq!(call(&server, what, &agent.token).await.status, 404);
    }
}

async fn answers_are_refused_after_cancellation_protection_or_the_deadline(server: TestServer) {
    let token = booted(&server, false).await;
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    call(&server, "provision", &token).await.refused(405, &["cancelled"]);

    let token = booted(&server, false).await;
    server.put_host(1, json!({"image": "other", "protected": true})).await.ok();
    call(&server, "provision", &token).await.refused(405, &["failed"]);
    assert_says(&server.host("n1").await["build"]["failure"], &["protected"]);

    let token = booted(&server, false).await;
    server.skip_minutes(31);
    // The first, until the server has seen that no outage excuses it.
    assert!(matches!(call(&server, "provision", &token).await.status, 503 | 405));
    let host = server.settled("n1").await;
    assert_eq!(call(&server, "provision", &token).await.status, 405);
    assert_says(&host["build"]["failure"], &["did not ask for its answer file"]);
    assert_eq!(host["needs_erase"], false);
}

async fn an_installer_that_never_reports_is_capped_and_a_late_success_counts(server: TestServer) {
    booted(&server, false).await;
    assert!(boot(&server).await.is_some() && boot(&server).await.is_some());
    assert_eq!(boot(&server).await, None);
    assert_says(&server.host("n1").await["build"]["failure"], &["3 times"]);

    let token = booted(&server, false).await;
    call(&server, "provision", &token).await.ok();
    server.skip_minutes(181);
    assert_says(&server.settled("n1").await["build"]["failure"], &["did not report"]);
    call(&server, "built", &token).await.ok();
    assert_eq!(server.host("n1").await["state"], "built");
}

async fn a_build_keeps_the_image_that_it_began_with(server: TestServer) {
    booted(&server, false).await;
    let kernel = server.upload("a newer linux").await;
    put_image(&server, json!({"answer": "changed", "kernel": kernel})).await.ok();
    server.put_host(1, json!({})).await.ok();
    server.delete("/v1/images/other").await.ok();
    assert_eq!(server.prune(json!({})).await.len(), 1);

    let token = boot(&server).await.unwrap();
    assert_eq!(server.fetch(&format!("/boot/files/{}/kernel", mac(1))).await.text, "linux");
    assert_says(call(&server, "provision", &token).await.text, &["host n1"]);
}

#[tokio::test]
async fn cloud_init_finds_its_files_under_a_url_that_ipxe_passes_on() {
    let server = TestServer::start(Database::Sqlite).await;
    let args = [
        "autoinstall",
        "{{ host.params.extra }}",
        "ds=nocloud;s={{ unattended.nocloud_url }}",
        "---",
    ];
    put_image(&server, json!({"installer_args": args})).await.ok();
    server
        .put_host(1, json!({"image": "other", "params": {"extra": ""}, "console": "tty0"}))
        .await
        .ok();
    server.provision("n1", false).await;
    let script = script(&server).await.replace(&server.app().site.boot_url(None), "");
    let (before, rest) = script.split_once("ds=nocloud;s=").unwrap();
    let (seed, after) = rest.split_once(' ').unwrap();
    assert!(
        before.ends_with("/kernel initrd=main BOOTIF=01-02-00-00-00-00-01 autoinstall "),
        "{script}"
    );
    assert!(after.starts_with("--- console=tty0 || goto retry\n"), "{script}");

    assert_says(server.fetch(&format!("{seed}meta-data")).await.text, &["instance-id: "]);
    server.fetch(&format!("{seed}vendor-data")).await.ok();
    assert_eq!(server.host("n1").await["build"]["step"], "live");
    assert_says(server.fetch(&format!("{seed}user-data")).await.text, &["host n1"]);
    assert_eq!(server.host("n1").await["build"]["step"], "install");
    assert_says(server.get("/v1/hosts/n1/render/install").await.text, &["/nocloud/********/"]);
}

#[tokio::test]
async fn without_an_answer_file_the_boot_script_is_the_leave() {
    let server = TestServer::start(Database::Sqlite).await;
    let keys = json!({"answer": null, "installer_args": ["done={{ unattended.built_url }}"]});
    put_image(&server, keys).await.ok();
    server.put_host(1, json!({"image": "other"})).await.ok();
    server.provision("n1", false).await;
    let token = boot(&server).await.unwrap();
    assert_eq!(server.host("n1").await["needs_erase"], true);
    assert_eq!(call(&server, "built", &token).await.status, 201);
}

#[tokio::test]
async fn mistakes_are_found_when_applied_or_else_before_the_build_opens() {
    let server = TestServer::start(Database::Sqlite).await;
    let url = "url={{ unattended.answer_url }}";
    for (keys, phrase) in [
        (json!({"answer": "a\r\nb\r\n{% if %}"}), "the answer file has a mistake on line 3"),
        (json!({"answer": "a".repeat(65_537)}), "may have 65536"),
        (json!({"answer": null}), "give `answer_file`"),
        (json!({"answer_file": "/etc/passwd"}), "only `lariat apply` reads"),
        (json!({"installer_args": ["quiet"]}), "where the answer file is"),
        (json!({"installer_args": [url, "a b"]}), "not one word"),
        (json!({"installer_args": [url, "||"]}), "iPXE's own syntax"),
        (json!({"installer_args": [url, "{{ a"]}), "has a mistake"),
        (json!({"architectures": ["x86_64", "aarch64"]}), "of one architecture"),
    ] {
        put_image(&server, keys).await.refused(422, &[phrase]);
    }

    let keys =
        json!({"answer": "a\n{{ host.params.b }}", "installer_args": [url, "{{ host.params.a }}"]});
    put_image(&server, keys).await.ok();
    for (params, phrase) in [
        (json!({"a": "a"}), "image other: the answer file has a mistake on line 2"),
        (json!({"a": "a", "b": "b\nreboot"}), "line break"),
        (json!({"a": "a ; shell", "b": "b"}), "not one word"),
        (json!({"a": ";", "b": "b"}), "iPXE's own syntax"),
        (json!({"a": "${uuid}", "b": "b"}), "iPXE's own syntax"),
        (json!({"a": "a".repeat(1_900), "b": "b"}), "may have 1950"),
    ] {
        server.put_host(1, json!({"image": "other", "params": params})).await.ok();
        server.post("/v1/hosts/n1/provision", json!({})).await.refused(409, &[phrase]);
    }
    assert_eq!(server.host("n1").await["build"], json!(null));
}

#[tokio::test]
async fn a_confirmation_of_one_disk_does_not_cover_an_installer_that_chooses() {
    let server = TestServer::start(Database::Sqlite).await;
    let target = server.put_host(1, json!({})).await.ok()["target"].clone();
    put_image(&server, json!({})).await.ok();
    server.put_host(1, json!({"image": "other"})).await.ok();
    server
        .post("/v1/hosts/n1/provision", json!({"target": target}))
        .await
        .refused(412, &["confirmed"]);
}

async fn a_host_marked_installed_during_its_build_needs_erase(server: TestServer) {
    let token = booted(&server, false).await;
    server.put_host(1, json!({"image": "other", "installed": true})).await.ok();
    assert!(call(&server, "provision", &token).await.status >= 400);
    assert_says(&server.host("n1").await["build"]["failure"], &["marked as installed", "--erase"]);
}

async fn an_answer_file_is_told_the_disk_of_the_last_install(server: TestServer) {
    Node::built(&server, 1, json!({})).await;
    let recorded = server.host("n1").await["recorded_disk"].clone();

    put_image(&server, json!({"answer": "{{ host.disk.serial }}"})).await.ok();
    server.put_host(1, json!({"image": "other"})).await.ok();
    server.provision("n1", true).await;
    let token = boot(&server).await.unwrap();
    assert_eq!(call(&server, "provision", &token).await.text, recorded["serial"].as_str().unwrap());
    assert_eq!(server.host("n1").await["recorded_disk"], recorded);
}
