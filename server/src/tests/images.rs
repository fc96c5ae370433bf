//! Pulls, from a local server that is laid out as Fedora's is, and local files.

use std::fs;

use lariat_model::hash::sha256;
use reqwest::Method;
use serde_json::json;

use super::{
    on_both_databases,
    support::{Mirror, Node, Reply, TestServer, assert_says, content},
};

on_both_databases! {
    a_pull_mirrors_the_live_files_once_and_changes_no_build_under_way,
    a_download_that_breaks_off_is_resumed,
    two_streams_that_share_their_files_are_pulled_at_once,
    a_corrupt_download_is_named_and_not_kept,
    provision_pulls_a_missing_or_damaged_image_and_says_so,
    a_damaged_local_file_stops_the_build_until_it_is_uploaded_again,
}

async fn a_pull_mirrors_the_live_files_once_and_changes_no_build_under_way(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    server.pull("fcos").await;
    assert_eq!(server.pull("fcos").await["release"]["version"], "44.1");
    assert_eq!((mirror.requests_for("live").len(), mirror.requests_for("metal").len()), (3, 0));

    server.put_host(1, json!({"image": "fcos"})).await.ok();
    server.provision("n1", false).await;
    let node = Node::enrolled(&server, 1).await;
    mirror.publish("44.2");
    assert_eq!(server.pull("fcos").await["release"]["version"], "44.2");
    assert_eq!(
        server.fetch(&format!("/boot/files/{}/rootfs", node.mac)).await.text,
        content("44.1", "rootfs")
    );
}

async fn a_download_that_breaks_off_is_resumed(server: TestServer) {
    let mirror = Mirror::start(&server, true).await;
    // What an earlier run left: half of one file, and rubbish in place of another.
    let part = |file| server.app().blobs.download_path(sha256(content("44.1", file)));
    fs::write(part("kernel"), &content("44.1", "kernel")[..1_000]).unwrap();
    fs::write(part("initramfs"), "rubbish").unwrap();

    assert_eq!(server.pull("fcos").await["pull"]["state"], "done");
    let ranges = |file| {
        mirror
            .requests_for(file)
            .iter()
            .map(|request| request.split_once(' ').unwrap().1.into())
            .collect::<Vec<String>>()
    };
    assert_eq!(ranges("kernel"), ["bytes=1000-"]);
    assert_eq!(ranges("initramfs"), ["bytes=7-", ""]);
    assert_eq!(ranges("rootfs"), ["", "bytes=65536-"]);
}

async fn two_streams_that_share_their_files_are_pulled_at_once(server: TestServer) {
    let mirror = Mirror::start(&server, true).await;
    fs::copy(mirror.dir.path().join("stable.json"), mirror.dir.path().join("next.json")).unwrap();
    let next = json!({"family": "fedora-coreos", "stream": "next", "mirror": mirror.url});
    server.put("/v1/images/next", next).await.ok();
    server.post("/v1/images/next/pull", json!({})).await.ok();
    assert_eq!(server.pull("fcos").await["pull"]["state"], "done");
    assert_eq!(mirror.requests_for("rootfs").len(), 2);
}

async fn a_corrupt_download_is_named_and_not_kept(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    fs::write(mirror.dir.path().join("fedora-coreos-44.1-live-rootfs.x86_64"), "tampered").unwrap();
    let image = server.pull("fcos").await;
    assert_says(&image["pull"]["error"], &["live-rootfs", "corrupt", "SHA-256"]);
    assert!(image["release"].is_null());

    server.put_host(1, json!({"image": "fcos"})).await.ok();
    assert_says(
        &server.provision("n1", false).await["build"]["failure"],
        &["\"image\"", "corrupt"],
    );
    fs::write(mirror.dir.path().join("stable.json"), "<html>").unwrap();
    assert_says(
        &server.pull("fcos").await["pull"]["error"],
        &["not a Fedora CoreOS stream's metadata"],
    );
}

async fn provision_pulls_a_missing_or_damaged_image_and_says_so(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    server.put_host(1, json!({"image": "fcos"})).await.ok();
    assert_says(
        server.post("/v1/hosts/n1/provision", json!({})).await.text,
        &["missing", "pull has started"],
    );
    assert_eq!(server.settled("n1").await["build"]["step"], "boot");

    fs::write(server.app().blobs.path(sha256(content("44.1", "kernel"))), "bit rot").unwrap();
    server.put_host(2, json!({"image": "fcos"})).await.ok();
    assert_eq!(server.provision("n2", false).await["build"]["step"], "boot");
    assert_eq!((mirror.requests_for("kernel").len(), mirror.requests_for("rootfs").len()), (2, 1));
}

async fn a_damaged_local_file_stops_the_build_until_it_is_uploaded_again(server: TestServer) {
    let digest = sha256("the rootfs");
    fs::write(server.app().blobs.path(digest), "bit rot").unwrap();
    server.put_host(1, json!({})).await.ok();
    assert_says(
        &server.provision("n1", false).await["build"]["failure"],
        &["rootfs is corrupt", "apply"],
    );

    let upload = server.request(Method::PUT, &format!("/v1/blobs/{digest}"));
    Reply::to(upload.body("something else")).await.refused(422, &["what arrived"]);
    server.upload("the rootfs").await;
    assert_eq!(server.provision("n1", false).await["state"], "building");
}
