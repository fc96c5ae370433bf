//! Which version a host was built from, pinning, and pruning.

use std::fs;

use lariat_model::hash::sha256;
use reqwest::Method;
use serde_json::json;

use super::{
    on_both_databases,
    support::{Mirror, Node, Reply, TestServer, assert_says, content, mac},
};

on_both_databases! {
    a_host_remembers_its_version_until_another_build_writes,
    pruning_removes_only_what_nobody_uses,
    pruning_leaves_what_an_apply_or_a_pull_is_about_to_use,
    a_pinned_image_stays_at_its_version,
}

async fn a_host_remembers_its_version_until_another_build_writes(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    Node::built(&server, 1, json!({"image": "fcos"})).await;
    let first = json!({
        "image": "fcos", "family": "fedora-coreos", "source": format!("{}/stable.json", mirror.url),
        "version": "44.1", "architecture": "x86_64",
    });
    let host = server.host("n1").await;
    assert_eq!(host["built_from"], first);
    assert_eq!(server.put("/v1/hosts/n1", host.clone()).await.ok(), host);
    assert_eq!(server.get("/v1/hosts?q=version+%3D+44.1").await.ok()["items"][0]["name"], "n1");

    server.put_host(1, json!({"image": "local"})).await.ok();
    server.provision("n1", true).await;
    let node = Node::enrolled(&server, 1).await;
    assert_eq!(server.host("n1").await["built_from"], first);
    node.ask_leave(&server).await.ok();
    assert_eq!(server.host("n1").await["built_from"], json!(null));
    node.report_installed(&server).await.ok();
    let version = server.host("n1").await["built_from"]["version"].clone();
    assert_eq!(version.as_str().unwrap().len(), 12);
    assert_eq!(version, server.get("/v1/image-versions").await.ok()["items"][0]["version"]);
}

async fn pruning_removes_only_what_nobody_uses(mut server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    Node::built(&server, 1, json!({"image": "fcos"})).await;
    for release in ["44.2", "44.3"] {
        mirror.publish(release);
        server.pull("fcos").await;
    }
    server.put_host(2, json!({"image": "fcos"})).await.ok();
    server.provision("n2", false).await;
    mirror.publish("44.4");
    server.pull("fcos").await;
    let held = ["44.1 [] [] [n1]", "44.2 [] [] []", "44.3 [] [n2] []", "44.4 [fcos] [] []"];
    assert_eq!(server.versions().await[1..], held);

    assert_eq!(server.prune(json!({"dry_run": true})).await, ["44.2"]);
    assert_eq!(server.versions().await[1..], held);
    assert_eq!(server.prune(json!({})).await, ["44.2"]);
    assert_eq!(server.prune(json!({"include_built": true})).await, ["44.1"]);
    let is_held =
        ["44.1", "44.2", "44.3", "44.4"].map(|each| server.has_blob(content(each, "rootfs")));
    assert_eq!(is_held, [false, false, true, true]);
    assert_eq!(server.host("n1").await["built_from"]["version"], "44.1");

    // The open build keeps the agent that it began with.
    let (agent, old) = (server.dir().join("agents/x86_64"), fs::read("/bin/true").unwrap());
    fs::copy("/bin/false", &agent).unwrap();
    server.put_host(3, json!({})).await.ok();
    server.provision("n3", false).await;
    server.post("/v1/hosts/n3/cancel", json!({})).await.ok();
    server.restart().await;
    server.prune(json!({})).await;
    Node::enrolled(&server, 2).await;
    assert_eq!(
        server.fetch(&format!("/boot/files/{}/rootfs", mac(2))).await.text,
        content("44.3", "rootfs")
    );
    assert!(server.has_blob(&old));
    server.post("/v1/hosts/n2/cancel", json!({})).await.ok();
    assert_eq!(server.prune(json!({})).await, ["44.3"]);
    assert!(!server.has_blob(&old) && server.has_blob(fs::read(agent).unwrap()));
}

async fn pruning_leaves_what_an_apply_or_a_pull_is_about_to_use(server: TestServer) {
    let mut image = server.get("/v1/images/local").await.ok();
    image["kernel"] = server.upload("a second kernel").await.into();
    assert!(server.prune(json!({})).await.is_empty());
    server.put("/v1/images/local", image.clone()).await.ok();

    // An apply that goes back hears that the first kernel is there, and does not send it.
    let head = server.request(Method::HEAD, &format!("/v1/blobs/{}", sha256("the kernel")));
    Reply::to(head).await.ok();
    assert_eq!(server.prune(json!({})).await.len(), 1);
    image["kernel"] = sha256("the kernel").to_string().into();
    server.put("/v1/images/local", image).await.ok();
    server.prune(json!({})).await;
    assert!(!server.has_blob("a second kernel") && server.has_blob("the rootfs"));

    let mirror = Mirror::start(&server, false).await;
    fs::remove_file(mirror.dir.path().join("fedora-coreos-44.1-live-rootfs.x86_64")).unwrap();
    assert_eq!(server.pull("fcos").await["pull"]["state"], "failed");
    let part = server.app().blobs.download_path(sha256(content("44.1", "rootfs")));
    server.upload("never applied").await;
    for is_kept in [true, false] {
        server.prune(json!({})).await;
        let kept = [
            server.has_blob(content("44.1", "kernel")),
            server.has_blob("never applied"),
            part.exists(),
        ];
        assert_eq!(kept, [is_kept; 3]);
        server.skip_minutes(25 * 60);
    }
}

async fn a_pinned_image_stays_at_its_version(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    server.pull("fcos").await;
    let pin = async |version: &str| {
        let image = json!({"family": "fedora-coreos", "stream": "stable", "mirror": mirror.url, "version": version});
        server.put("/v1/images/pinned", image).await.ok()
    };
    mirror.publish("44.2");
    mirror.publish("44.3");
    server.pull("fcos").await;

    assert_eq!(pin("44.1").await["release"]["version"], "44.1");
    assert_eq!(server.pull("pinned").await["release"]["version"], "44.1");
    assert!(
        mirror.requests_for("release.json").is_empty() && server.prune(json!({})).await.is_empty()
    );

    assert_eq!(pin("44.2").await["release"], json!(null));
    assert_eq!(server.pull("pinned").await["release"]["version"], "44.2");
    assert_eq!(server.get("/v1/images/fcos").await.ok()["release"]["version"], "44.3");
    pin("9.9").await;
    assert_says(
        &server.pull("pinned").await["pull"]["error"],
        &["is at 44.3", "9.9 was not found", "404"],
    );
}
