//! A whole system under systemd-nspawn: a machine that already runs, and starts in seconds.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::process::{Daemon, print_tail, read_log};
use crate::wait::START_DEADLINE;
use crate::{Namespace, Network, Run, checkout, wait_for};

/// If a test panics, the log of its server or its agent is printed.
pub struct Container {
    /// Its systemd, as this machine numbers it.
    init: String,
    nspawn: Daemon,
    rootfs: PathBuf,
    pub namespace: Namespace,
}

impl Container {
    /// A host on the boot network.
    pub(crate) fn start(
        network: &Network,
        rootfs: &Path,
        mac: &str,
        address: IpAddr,
    ) -> Result<Self> {
        let namespace = network.add_peer(mac)?;
        namespace.ip(&format!("address add {address}/24 dev eth0"))?;
        Self::boot(rootfs.into(), namespace)
    }

    /// A plain Debian that has the server's interfaces, and no Lariat yet.
    pub fn debian(network: &Network) -> Result<Self> {
        let mut install = Command::new(checkout("tests/scripts/install-debian"));
        Self::boot(install.stderr(Stdio::inherit()).run()?.into(), network.namespace().clone())
    }

    fn boot(rootfs: PathBuf, namespace: Namespace) -> Result<Self> {
        let (folder, mut script) =
            (namespace.folder(), Command::new(checkout("tests/scripts/container")));
        let log = folder.join("console.log");
        script.arg(&rootfs).arg(folder).arg(namespace.name());
        let mut nspawn = Daemon::start(&mut script, &log)?;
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
        let container = Self { init, nspawn, rootfs, namespace };
        container.shell("systemctl is-system-running --wait || true").context("booting")?;
        Ok(container)
    }

    /// Ends all of its processes without warning, does `meanwhile`, and boots it again.
    pub fn cut_power(&mut self, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        kill_process(Pid::from_raw(self.init.parse()?).context("no init")?, Signal::KILL)?;
        wait_for("the container to end", START_DEADLINE, || {
            Ok((!self.nspawn.is_running()).then_some(()))
        })?;
        meanwhile()?;
        *self = Self::boot(self.rootfs.clone(), self.namespace.clone())?;
        Ok(())
    }

    /// Its files, across boots. What it has mounted is only under [`Self::path`].
    pub fn root(&self) -> PathBuf {
        self.namespace.folder().join("root")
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
            let log = self.shell("journalctl --unit lariat --unit lariat-agent");
            print_tail("the container's log", &log.unwrap_or_else(|error| format!("{error:#}")));
        }
    }
}
