//! A local server that is laid out as Fedora's and Flatcar's are.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::{Router, body::Body, extract::Request, middleware, middleware::Next};
use futures_util::{StreamExt, stream};
use lariat_model::hash::sha256;
use ring::digest::{SHA512, digest};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tower_http::services::ServeDir;

use super::TestServer;

pub(in crate::tests) struct Mirror {
    pub(in crate::tests) url: String,
    pub(in crate::tests) dir: TempDir,
    /// Each request's file, with its range.
    requests: Arc<Mutex<Vec<String>>>,
}

pub(in crate::tests) fn content(release: &str, file: &str) -> String {
    format!("{file} of {release}\n").repeat(10_000)
}

impl Mirror {
    /// Declares the image `fcos`. With `flaky`, a download from the start ends after 64 KiB.
    pub(in crate::tests) async fn start(server: &TestServer, flaky: bool) -> Self {
        let (dir, requests) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let log = requests.clone();
        let watch = middleware::from_fn(move |request: Request, next: Next| {
            let range = request.headers().get("range").map_or("", |range| range.to_str().unwrap());
            let path = request.uri().path();
            let breaks =
                flaky && range.is_empty() && (path.contains("rootfs") || path.ends_with(".bz2"));
            log.lock().unwrap().push(format!("{path} {range}"));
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

    /// Makes it the stream's present release. Its files for aarch64 are those of `RELEASE-arm`.
    pub(in crate::tests) fn publish(&self, release: &str) {
        let formats = |architecture: &str, label: &str| {
            let artifact = |file: &str| {
                let name = format!("fedora-coreos-{release}-live-{file}.{architecture}");
                self.write(&name, content(label, file));
                let location = format!("{}/{name}", self.url);
                json!({"location": location, "signature": format!("{location}.sig"), "sha256": sha256(content(label, file)).hex()})
            };
            json!({
                "pxe": {"kernel": artifact("kernel"), "initramfs": artifact("initramfs"), "rootfs": artifact("rootfs")},
                "raw.xz": {"disk": artifact("metal")},
            })
        };
        let (mut stream, mut own) = (json!({"stream": "stable"}), json!({"release": release}));
        for (architecture, label) in [("x86_64", release), ("aarch64", &format!("{release}-arm"))] {
            let formats = formats(architecture, label);
            own["architectures"][architecture]["media"]["metal"]["artifacts"] = formats.clone();
            stream["architectures"][architecture]["artifacts"]["metal"] =
                json!({"release": release, "formats": formats});
        }
        self.write("stable.json", stream.to_string());
        self.write(&format!("prod/streams/stable/builds/{release}/release.json"), own.to_string());
    }

    /// Makes it the board's current release.
    pub(in crate::tests) fn publish_flatcar(&self, board: &str, release: &str) {
        let version =
            format!("FLATCAR_BUILD=1\nFLATCAR_VERSION={release}\nFLATCAR_VERSION_ID={release}\n");
        self.write(&format!("{board}/current/version.txt"), version);
        for (file, name) in [
            ("kernel", "flatcar_production_pxe.vmlinuz"),
            ("initramfs", "flatcar_production_pxe_image.cpio.gz"),
            ("disk", "flatcar_production_image.bin.bz2"),
        ] {
            let (path, content) = (format!("{board}/{release}/{name}"), content(release, file));
            let (md5, sha512) = ("0".repeat(32), hex::encode(digest(&SHA512, content.as_bytes())));
            self.write(
                &format!("{path}.DIGESTS"),
                format!("# MD5 HASH\n{md5}  {name}\n# SHA512 HASH\n{sha512}  {name}\n"),
            );
            self.write(
                &format!("{path}.sig"),
                format!("-----BEGIN PGP SIGNATURE----- of {release}"),
            );
            self.write(&path, content);
        }
    }

    pub(in crate::tests) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(in crate::tests) fn requests_for(&self, word: &str) -> Vec<String> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.contains(word))
            .cloned()
            .collect()
    }
}
