//! The servers that Lariat is measured against.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Result, ensure};
use lariat_tests::{Daemon, Run, wait_for};

use crate::link::{CIDR, Link, POOL, SERVER, enlarge_dhcp_socket};

/// Which is faster depends on how many cores the load leaves free.
#[derive(Clone, Copy)]
pub(crate) enum Threads {
    One,
    EachCore,
}

impl Threads {
    /// Tries both, and gives the one with the greater speed, and its result.
    pub(crate) fn faster<T>(
        trial: impl Fn(Self) -> Result<T>,
        speed: impl Fn(&T) -> f64,
    ) -> Result<(Self, T)> {
        let (one, many) = (trial(Self::One)?, trial(Self::EachCore)?);
        Ok(if speed(&one) > speed(&many) { (Self::One, one) } else { (Self::EachCore, many) })
    }
}

impl fmt::Display for Threads {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::One => "one core",
            Self::EachCore => "all cores",
        })
    }
}

pub(crate) fn kea(link: &Link, threads: Threads) -> Result<Daemon> {
    let folder = link.server.folder();
    let threaded = matches!(threads, Threads::EachCore).to_string();
    let config = configure(
        link,
        ("kea.json", include_str!("kea.json")),
        &[("CIDR", CIDR), ("POOL", POOL), ("THREADED", &threaded)],
    )?;
    let mut kea = link.server.command("kea-dhcp4");
    kea.arg("-c").arg(config).env("KEA_LOCKFILE_DIR", "none");
    kea.env("KEA_PIDFILE_DIR", folder).env("KEA_DHCP_DATA_DIR", folder);
    let kea = start(link, "kea", &mut kea, 67)?;
    enlarge_dhcp_socket(&link.server)?;
    Ok(kea)
}

pub(crate) fn nginx(link: &Link, root: &Path, threads: Threads) -> Result<Daemon> {
    let workers = match threads {
        Threads::One => "1",
        Threads::EachCore => "auto",
    };
    let config = configure(
        link,
        ("nginx.conf", include_str!("nginx.conf")),
        &[("ROOT", &root.to_string_lossy()), ("WORKERS", workers)],
    )?;
    start(link, "nginx", link.server.command("nginx").arg("-c").arg(config), 80)
}

pub(crate) fn dnsmasq(link: &Link, root: &Path) -> Result<Daemon> {
    let config = configure(
        link,
        ("dnsmasq.conf", include_str!("dnsmasq.conf")),
        &[("ROOT", &root.to_string_lossy())],
    )?;
    start(link, "dnsmasq", link.server.command("dnsmasq").arg("-C").arg(config), 69)
}

pub(crate) fn tftpd_hpa(link: &Link, root: &Path) -> Result<Daemon> {
    let mut tftpd = link.server.command("in.tftpd");
    tftpd.args(["--foreground", "--ipv4", "--user", "root", "--address", &format!("{SERVER}:69")]);
    start(link, "tftpd-hpa", tftpd.arg("--secure").arg(root), 69)
}

/// Writes a config file, with each `@NAME@` filled in.
fn configure(link: &Link, (name, text): (&str, &str), values: &[(&str, &str)]) -> Result<PathBuf> {
    let folder = link.server.folder();
    let mut text = text.replace("@FOLDER@", &folder.to_string_lossy());
    for (name, value) in values {
        text = text.replace(&format!("@{name}@"), value);
    }
    fs::write(folder.join(name), text)?;
    Ok(folder.join(name))
}

/// Waits until it has its port.
fn start(link: &Link, name: &str, command: &mut Command, port: u16) -> Result<Daemon> {
    let log = link.server.folder().join(name).with_extension("log");
    let mut daemon = Daemon::start(command, &log)?;
    wait_for(name, Duration::from_secs(60), || {
        ensure!(daemon.is_running(), "it has exited:\n{}", fs::read_to_string(&log)?);
        let sockets =
            link.server.command("ss").args(["-Hlntu", &format!("sport = {port}")]).run()?;
        Ok((!sockets.is_empty()).then_some(()))
    })?;
    Ok(daemon)
}
