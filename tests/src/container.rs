//! The lab's OS as a systemd container: a machine that already runs, and starts in seconds.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::process::{Daemon, print_tail, read_log};
use crate::wait::START_DEADLINE;
use crate::{Namespace, Network, Run, checkout, wait_for};

/// If a test panics, its agent's log is printed.
pub struct Container {
    /// Its systemd, as this machine numbers it.
    init: String,
    _nspawn: Daemon,
    pub namespace: Namespace,
}

impl Container {
    pub(crate) fn start(
        network: &Network,
        rootfs: &Path,
        mac: &str,
        address: IpAddr,
    ) -> Result<Self> {
        let namespace = network.add_peer(mac)?;
        namespace.ip(&format!("address add {address}/24 dev eth0"))?;
        let (folder, mut script) =
            (namespace.folder(), Command::new(checkout("tests/scripts/container")));
        let log = folder.join("console.log");
        let mut nspawn = Daemon::start(script.arg(rootfs).arg(folder).arg(namespace.name()), &log)?;
        let init = wait_for("the container to boot", 2 * START_DEADLINE, || {
            ensure!(nspawn.is_running(), "the container has ended:\n{}", read_log(&log));
            let pids = Command::new("ip").args(["netns", "pids", namespace.name()]).run()?;
            let is_up = |pid: &&str| {
                let process = PathBuf::from("/proc").join(pid);
                fs::read_to_string(process.join("comm")).is_ok_and(|name| name == "systemd\n")
                    && process.join("root/run/systemd/private").exists()
            };
            Ok(pids.lines().find(is_up).map(String::from))
        })?;
        let container = Self { init, _nspawn: nspawn, namespace };
        container.shell("systemctl is-system-running --wait || true").context("booting")?;
        Ok(container)
    }

    /// Runs a command in it, as root.
    pub fn shell(&self, command: &str) -> Result<String> {
        let mut nsenter = Command::new("nsenter");
        nsenter.args([
            "--all",
            "--target",
            &self.init,
            "env",
            "-i",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin",
        ]);
        nsenter.args(["sh", "-c", command]).run()
    }

    /// Where this machine finds one of its files.
    pub fn path(&self, inside: &str) -> PathBuf {
        format!("/proc/{}/root{inside}", self.init).into()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.shell("journalctl --unit lariat-agent");
            print_tail("the container's agent", &log.unwrap_or_else(|error| format!("{error:#}")));
        }
    }
}
