//! Lariat with a build that is booting, and nginx with the same image.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_tests::{Daemon, Run, Server, wait_for};
use serde_json::json;

use crate::link::{CIDR, Link, RANGE, SERVER, write_random};
use crate::peers::{self, Threads};
use crate::wrk::{Download, Downloaded};

pub(crate) const IMAGE_SIZE: u64 = 200_000_000;
const MAC: &str = "52:54:00:00:00:01";

pub(crate) struct Lariat {
    pub(crate) server: Server,
    pub(crate) link: Link,
    pub(crate) image: Download,
    /// The image again, from `DIR/files`.
    pub(crate) file: Download,
    original: PathBuf,
}

impl Lariat {
    pub(crate) fn start(image_size: u64) -> Result<Self> {
        let link = Link::new()?;
        let server = link.start_lariat()?;
        let [original, small] = ["rootfs", "small"].map(|name| link.server.folder().join(name));
        write_random(&original, image_size)?;
        write_random(&small, 1_000)?;
        server.apply(&json!({
            "version": 1,
            "subnets": {"bench": {"purpose": "private", "cidr": CIDR, "range": RANGE}},
            "images": {"bench": {
                "family": "fedora-coreos", "kernel": small, "initramfs": small, "rootfs": original,
            }},
            "groups": {"rack": {"image": "bench", "subnets": ["bench"]}},
            "hosts": {"node01": {"group": "rack", "macs": [MAC]}},
        }))?;
        server.lariat("host provision node01 --yes")?;
        wait_for("the build to wait for its machine", Duration::from_secs(60), || {
            let build = server.host("node01")?.build.context("no build was opened")?;
            ensure!(build.failure.is_none(), "the build failed: {:?}", build.failure);
            Ok((build.step == "boot").then_some(()))
        })?;
        let base = format!("http://{SERVER}:8080");
        let script = format!("{base}/boot/ipxe/{MAC}");
        link.client.command("curl").args(["-sSf", "--noproxy", "*", &script]).run()?;

        // How a file was written decides how the page cache holds it, and so how fast it is sent.
        // With a hard link, every contestant sends the very same pages.
        let sum = link.server.command("sha256sum").arg(&original).run()?;
        let blob = server.data_dir().join("blobs/sha256").join(&sum[..64]);
        fs::hard_link(blob, server.data_dir().join("files/rootfs"))?;

        let download = |route: &str| Download::new(&link, format!("{base}{route}"), &original);
        let image = download(&format!("/boot/files/{MAC}/rootfs"));
        let file = download("/files/rootfs");
        Ok(Self { server, link, image, file, original })
    }
}

pub(crate) struct Nginx {
    _daemon: Daemon,
    pub(crate) link: Link,
    pub(crate) image: Download,
}

impl Nginx {
    /// With the number of workers that is faster here.
    pub(crate) fn beside(lariat: &Lariat) -> Result<Self> {
        let trial = |threads| {
            let nginx = Self::start(lariat, threads)?;
            let downloaded = nginx.image.verify()?.run(3)?;
            eprintln!("trial    {:<16} {downloaded}", format!("nginx, {threads}"));
            Ok((nginx, downloaded))
        };
        let speed = |(_, downloaded): &(_, Downloaded)| downloaded.megabytes_a_second();
        let (_, (nginx, _)) = Threads::faster(trial, speed)?;
        Ok(nginx)
    }

    fn start(lariat: &Lariat, threads: Threads) -> Result<Self> {
        let link = Link::new()?;
        let daemon = peers::nginx(&link, &lariat.server.data_dir().join("files"), threads)?;
        let image = Download::new(&link, format!("http://{SERVER}/rootfs"), &lariat.original);
        Ok(Self { _daemon: daemon, link, image })
    }
}
