//! Artifacts in the inventory, and their mirroring.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use lariat_model::hash::sha256;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Mirror, TestServer, assert_says, column, content, eventually},
};

on_both_databases! {
    an_artifact_is_planned_applied_exported_and_pruned_like_any_other_kind,
    one_that_pins_no_file_is_refused_and_nothing_is_applied,
    a_url_is_mirrored_unasked_once_and_again_if_the_copy_is_damaged,
    a_wrong_file_is_never_kept_and_is_tried_less_and_less_often,
    a_corrected_url_does_not_wait_for_the_one_before,
}

pub(super) async fn comes_to(server: &TestServer, name: &str, state: &str) -> Value {
    eventually(state, async || {
        let artifact = server.get(&format!("/v1/artifacts/{name}")).await.ok();
        (artifact["state"] == state).then_some(artifact)
    })
    .await
}

pub(super) fn at(mirror: &Mirror, file: &str, text: &str) -> Value {
    json!({"url": format!("{}/{file}", mirror.url), "sha256": sha256(text).hex()})
}

async fn an_artifact_is_planned_applied_exported_and_pruned_like_any_other_kind(
    server: TestServer,
) {
    let tool =
        json!({"file": sha256("one"), "sha256": sha256("one").hex(), "architecture": "aarch64"});
    let declared = json!({"version": 1, "artifacts": {"tool": tool}});
    let plan = server.post("/v1/plan", declared.clone()).await.ok();
    assert_says(&plan["changes"], &["added", "artifact", "aarch64"]);
    server.apply(declared.clone()).await.refused(422, &["artifact tool", "has not been uploaded"]);

    server.upload("one").await;
    server.post("/v1/apply?source=a", declared).await.ok();
    let shown = server.get("/v1/artifacts/tool").await.ok();
    assert_eq!((&shown["state"], &shown["size"]), (&json!("ready"), &json!(3)));
    assert_eq!(server.put("/v1/artifacts/tool", shown).await.status, 200);
    let exported = server.get("/v1/export").await.ok();
    assert_eq!(exported["artifacts"], json!({"tool": tool}));
    assert_eq!(server.apply(exported).await.ok()["changes"], json!([]));
    server.prune(json!({})).await;
    assert!(server.has_blob("one"));

    let other = json!({"file": server.upload("two").await});
    assert_eq!(server.put("/v1/artifacts/other", other).await.status, 201);
    server.post("/v1/apply?source=a&prune=true", json!({"version": 1})).await.ok();
    assert_eq!(column(server.get("/v1/artifacts").await, "name"), "other");
    server.prune(json!({})).await;
    assert!(!server.has_blob("one") && server.has_blob("two"));

    std::fs::remove_file(server.app().blobs.path(sha256("two"))).unwrap();
    assert_says(&comes_to(&server, "other", "missing").await["error"], &["apply the inventory"]);
    server.post("/v1/artifacts/other/pull", json!({})).await.refused(409, &["has no `url`"]);
    assert_eq!(server.delete("/v1/artifacts/other").await.status, 204);
}

async fn one_that_pins_no_file_is_refused_and_nothing_is_applied(server: TestServer) {
    let file = server.upload("one").await;
    let artifacts = json!({
        "good": {"file": file},
        "unpinned": {"url": "http://127.0.0.1:9/a"},
        "unparsed": {"url": "http://[/a", "sha256": file},
        "path": {"file": "./tool"},
        "mismatched": {"file": file, "sha256": sha256("two")},
    });
    let phrases = [
        "unpinned: `url` needs `sha256`",
        "unparsed: `url` is not a URL",
        "path: `file` must be",
        "mismatched: `sha256` is not that of the file",
    ];
    server.apply(json!({"artifacts": artifacts})).await.refused(422, &phrases);
    assert_eq!(column(server.get("/v1/artifacts").await, "name"), "");
}

async fn a_url_is_mirrored_unasked_once_and_again_if_the_copy_is_damaged(server: TestServer) {
    // The mirror breaks off in the middle of a file that is named so.
    let (mirror, text) = (Mirror::start(&server, true).await, content("1", "tool"));
    mirror.write("tool.bz2", &text);
    let tool = at(&mirror, "tool.bz2", &text);
    server.apply(json!({"artifacts": {"tool": tool, "same": tool}})).await.ok();
    assert_eq!(comes_to(&server, "same", "ready").await["size"], text.len());
    server.post("/v1/artifacts/tool/pull", json!({})).await.ok();
    assert_eq!(mirror.requests_for("tool"), ["/tool.bz2 ", "/tool.bz2 bytes=65536-"]);

    let copy = server.app().blobs.path(sha256(&text));
    std::fs::write(&copy, "damaged").unwrap();
    server.post("/v1/artifacts/tool/pull", json!({})).await.ok();
    comes_to(&server, "tool", "ready").await;
    assert_eq!(std::fs::read_to_string(copy).unwrap(), text);
}

async fn a_wrong_file_is_never_kept_and_is_tried_less_and_less_often(mut server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    mirror.write("tool", "forged");
    let mut due = server.app().now();
    server.put("/v1/artifacts/tool", at(&mirror, "tool", "real")).await.ok();
    for pause in [10, 20, 40] {
        let (failed, next_try) = eventually("another failure", async || {
            let failed = comes_to(&server, "tool", "failed").await;
            let next_try: Timestamp = failed["next_try"].as_str().unwrap().parse().unwrap();
            (next_try != due).then_some((failed, next_try))
        })
        .await;
        assert_says(&failed["error"], &[&sha256("forged").hex(), "the artifact's `sha256` says"]);
        assert!(next_try.duration_since(due).as_secs() >= pause);
        due = next_try;
        server.app().skipped_seconds.fetch_add(pause, Ordering::SeqCst);
    }
    assert!(!server.has_blob("forged") && !server.has_blob("real"));

    server.stop().await;
    mirror.write("tool", "real");
    server.resume().await.unwrap();
    server.post("/v1/artifacts/tool/pull", json!({})).await.ok();
    assert_eq!(comes_to(&server, "tool", "ready").await["error"], Value::Null);
}

async fn a_corrected_url_does_not_wait_for_the_one_before(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    mirror.write("tool", "real");
    server.put("/v1/artifacts/tool", at(&mirror, "tol", "real")).await.ok();
    let failed = comes_to(&server, "tool", "failed").await;
    assert_says(&failed["error"], &["404", "check the artifact's `url`"]);

    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/tool", silent.local_addr().unwrap());
    server.put("/v1/artifacts/tool", json!({"url": url, "sha256": sha256("real")})).await.ok();
    let _unanswered = silent.accept().await.unwrap();
    server.put("/v1/artifacts/tool", at(&mirror, "tool", "real")).await.ok();
    comes_to(&server, "tool", "ready").await;
}
