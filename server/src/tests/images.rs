//! Pulls, from a local server that is laid out as Fedora's is, and local files.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::{Router, body::Body, extract::Request, middleware, middleware::Next};
use futures_util::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tower_http::services::ServeDir;

use super::{
    on_both_databases,
    support::{Node, Reply, TestServer, assert_says, eventually},
};
use crate::vault::sha256;

on_both_databases! {
    a_pull_mirrors_the_live_files_once_and_changes_no_build_under_way,
    a_download_that_breaks_off_is_resumed,
    two_streams_that_share_their_files_are_pulled_at_once,
    a_corrupt_download_is_named_and_not_kept,
    provision_pulls_a_missing_or_damaged_image_and_says_so,
    a_damaged_local_file_stops_the_build_until_it_is_uploaded_again,
}

struct Mirror {
    url: String,
    dir: TempDir,
    /// Each request's file, with its range.
    requests: Arc<Mutex<Vec<String>>>,
}

fn content(release: &str, file: &str) -> String {
    format!("{file} of {release}\n").repeat(10_000)
}

impl Mirror {
    /// Declares the image `fcos`. With `flaky`, a download from the start ends after 64 KiB.
    async fn start(server: &TestServer, flaky: bool) -> Self {
        let (dir, requests) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let log = requests.clone();
        let watch = middleware::from_fn(move |request: Request, next: Next| {
            let range = request.headers().get("range").map_or("", |range| range.to_str().unwrap());
            let breaks = flaky && range.is_empty() && request.uri().path().contains("rootfs");
            log.lock().unwrap().push(format!("{} {range}", request.uri().path()));
            async move {
                let stall = stream::once(tokio::time::sleep(std::time::Duration::from_millis(200)));
                let cut = |body: Body| {
                    body.into_data_stream()
                        .take(1)
                        .chain(stall.map(|()| Err(axum::Error::new("cut"))))
                };
                next.run(request)
                    .await
                    .map(|body| if breaks { Body::from_stream(cut(body)) } else { body })
            }
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let files = Router::new().fallback_service(ServeDir::new(dir.path())).layer(watch);
        tokio::spawn(async { axum::serve(listener, files).await });

        let image = json!({"family": "fedora-coreos", "stream": "stable", "mirror": url});
        server.put("/v1/images/fcos", image).await.ok();
        let mirror = Self { url, dir, requests };
        mirror.publish("44.1");
        mirror
    }

    fn publish(&self, release: &str) {
        let artifact = |file: &str| {
            let name = format!("fedora-coreos-{release}-live-{file}.x86_64");
            fs::write(self.dir.path().join(&name), content(release, file)).unwrap();
            let location = format!("{}/{name}", self.url);
            json!({"location": location, "signature": format!("{location}.sig"), "sha256": sha256(content(release, file)).hex()})
        };
        let formats = json!({
            "pxe": {"kernel": artifact("kernel"), "initramfs": artifact("initramfs"), "rootfs": artifact("rootfs")},
            "raw.xz": {"disk": artifact("metal")},
        });
        let metal = json!({"artifacts": {"metal": {"release": release, "formats": formats}}});
        let stream = json!({"stream": "stable", "architectures": {"aarch64": {}, "x86_64": metal}});
        fs::write(self.dir.path().join("stable.json"), stream.to_string()).unwrap();
    }

    fn requests_for(&self, word: &str) -> Vec<String> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.contains(word))
            .cloned()
            .collect()
    }
}

async fn pull(server: &TestServer) -> Value {
    assert_eq!(server.post("/v1/images/fcos/pull", json!({})).await.status, 202);
    eventually("the pull", async || {
        Some(server.get("/v1/images/fcos").await.ok())
            .filter(|image| image["pull"]["state"] != "running")
    })
    .await
}

async fn a_pull_mirrors_the_live_files_once_and_changes_no_build_under_way(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    pull(&server).await;
    assert_eq!(pull(&server).await["release"]["version"], "44.1");
    assert_eq!((mirror.requests_for("live").len(), mirror.requests_for("metal").len()), (3, 0));

    server.put_host(1, json!({"image": "fcos"})).await.ok();
    server.provision("n1", false).await;
    let node = Node::enrolled(&server, 1).await;
    mirror.publish("44.2");
    assert_eq!(pull(&server).await["release"]["version"], "44.2");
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

    assert_eq!(pull(&server).await["pull"]["state"], "done");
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
    assert_eq!(pull(&server).await["pull"]["state"], "done");
    assert_eq!(mirror.requests_for("rootfs").len(), 2);
}

async fn a_corrupt_download_is_named_and_not_kept(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    fs::write(mirror.dir.path().join("fedora-coreos-44.1-live-rootfs.x86_64"), "tampered").unwrap();
    let image = pull(&server).await;
    assert_says(&image["pull"]["error"], &["live-rootfs", "corrupt", "SHA-256"]);
    assert!(image["release"].is_null());

    server.put_host(1, json!({"image": "fcos"})).await.ok();
    assert_says(
        &server.provision("n1", false).await["build"]["failure"],
        &["\"image\"", "corrupt"],
    );
    fs::write(mirror.dir.path().join("stable.json"), "<html>").unwrap();
    assert_says(&pull(&server).await["pull"]["error"], &["not a Fedora CoreOS stream's metadata"]);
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
