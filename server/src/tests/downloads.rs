//! Downloads over HTTP, with curl: a build's files, which are mapped, and the operator's.

use std::{fs, path::PathBuf, process::Stdio};

use lariat_model::hash::sha256;
use reqwest::Method;
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use super::support::{Database, TestServer, assert_says, eventually, mac};

/// Several of a mapping's windows and part of a page, and more than sockets and pipes can hold.
const SIZE: usize = (48 << 20) + 1_234;

struct Downloads {
    server: TestServer,
    content: Vec<u8>,
    /// Each has `content`.
    blob: Source,
    file: Source,
}

struct Source {
    url: String,
    path: PathBuf,
}

impl Downloads {
    async fn start() -> Self {
        let server = TestServer::start(Database::Sqlite).await;
        let mut content = (0..4_099).map(|line| format!("{line}\n")).collect::<String>();
        content = content.repeat(SIZE / content.len() + 1);
        content.truncate(SIZE);
        let (small, rootfs) = (server.upload("small").await, server.upload(&content).await);
        let image = json!({
            "family": "fedora-coreos", "kernel": small, "initramfs": small, "rootfs": rootfs,
        });
        server.apply(json!({"images": {"local": image}})).await.ok();
        server.put_host(1, json!({})).await.ok();
        server.provision("n1", false).await;
        server.fetch(&format!("/boot/ipxe/{}", mac(1))).await.ok();

        let source = |route: &str, path| {
            let url = server.anonymous(Method::GET, route).build().unwrap().url().to_string();
            Source { url, path }
        };
        let blob = server.app().blobs.path(sha256(&content));
        let blob = source(&format!("/boot/files/{}/rootfs", mac(1)), blob);
        let file = source("/files/rootfs", server.dir().join("files/rootfs"));
        fs::write(&file.path, &content).unwrap();
        Self { server, content: content.into(), blob, file }
    }
}

impl Source {
    fn command(&self) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-s", "--noproxy", "*", &self.url]).kill_on_drop(true);
        curl
    }

    /// The head and the body of a transfer that must be complete.
    async fn curl(&self, arguments: &[&str]) -> (String, Vec<u8>) {
        let mut output = self.command().arg("--include").args(arguments).output().await.unwrap();
        assert!(output.status.success(), "curl {arguments:?} {}: {}", self.url, output.status);
        let end = output.stdout.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
        let body = output.stdout.split_off(end + 4);
        (String::from_utf8(output.stdout).unwrap(), body)
    }

    /// A download that stalls after its first byte, until its output is read.
    async fn stalled(&self) -> Child {
        let mut curl = self.command().stdout(Stdio::piped()).spawn().unwrap();
        curl.stdout.as_mut().unwrap().read_u8().await.unwrap();
        curl
    }

    fn mappings(&self) -> usize {
        fs::read_to_string("/proc/self/maps").unwrap().matches(self.path.to_str().unwrap()).count()
    }
}

#[tokio::test]
async fn whole_files_heads_and_ranges_are_right() {
    let Downloads { server: _server, content, blob, file } = Downloads::start().await;
    let length = format!("Content-Length: {SIZE}\r");
    for source in [&blob, &file] {
        let (head, body) = source.curl(&[]).await;
        assert_says(&head, &["200 OK", &length, "Accept-Ranges: bytes", "octet-stream"]);
        assert!(body == content, "{}", source.url);
        assert_says(source.curl(&["--head"]).await.0, &["200 OK", &length]);

        for (range, first, last) in [
            ("0-0", 0, 0),
            ("4097-9000001", 4_097, 9_000_001),
            ("50000000-", 50_000_000, SIZE - 1),
            ("50000000-99999999", 50_000_000, SIZE - 1),
            ("-10", SIZE - 10, SIZE - 1),
        ] {
            let (head, body) = source.curl(&["--range", range]).await;
            assert_says(head, &["206 Partial", &format!("Range: bytes {first}-{last}/{SIZE}")]);
            assert!(body == content[first..=last], "{range} of {}", source.url);
        }
        let (refusal, _) = source.curl(&["--range", &format!("{SIZE}-")]).await;
        assert_says(refusal, &["416 Range", &format!("bytes */{SIZE}")]);

        let tag = head.lines().find_map(|line| line.strip_prefix("Etag: ")).unwrap();
        let (head, _) = source.curl(&["--header", &format!("If-None-Match: {tag}")]).await;
        assert_says(head, &["304 Not Modified"]);
    }
    assert_says(blob.curl(&["--head"]).await.0, &["Cache-Control: no-store"]);
}

#[tokio::test]
async fn a_blob_that_is_removed_while_it_is_sent_arrives_whole_and_is_then_let_go() {
    let Downloads { server: _server, content, blob, .. } = Downloads::start().await;
    let downloads = [blob.stalled().await, blob.stalled().await];
    assert_eq!(blob.mappings(), 1);
    fs::remove_file(&blob.path).unwrap();
    assert_says(blob.curl(&[]).await.0, &["503 Service Unavailable"]);

    // What takes its name is not sent from the old mapping.
    fs::write(&blob.path, "repaired").unwrap();
    assert_eq!(blob.curl(&[]).await.1, b"repaired");
    for download in downloads {
        let output = download.wait_with_output().await.unwrap();
        assert!(output.status.success() && output.stdout == content[1..]);
    }
    eventually("the blob to be unmapped", async || (blob.mappings() == 0).then_some(())).await;
}

#[tokio::test]
async fn a_file_that_is_cut_short_fails_its_download_and_nothing_else() {
    let Downloads { server, blob, file, .. } = Downloads::start().await;
    for (source, mappings) in [(blob, 1), (file, 0)] {
        let download = source.stalled().await;
        assert_eq!(source.mappings(), mappings);
        fs::write(&source.path, "").unwrap();
        assert!(!download.wait_with_output().await.unwrap().status.success());
        assert_says(source.curl(&[]).await.0, &["200 OK", "Content-Length: 0\r"]);
    }
    server.fetch("/readyz").await.ok();
}

#[tokio::test]
async fn files_that_are_not_in_the_page_cache_arrive_whole() {
    let Downloads { server: _server, content, blob, file } = Downloads::start().await;
    for source in [blob, file] {
        let on_disk = fs::File::open(&source.path).unwrap();
        on_disk.sync_all().unwrap();
        rustix::fs::fadvise(on_disk, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        assert!(source.curl(&["--range", "5-"]).await.1 == content[5..], "{}", source.url);
    }
}
