//! The network files on disk, and the daemon that reads them.
//!
//! Programs are taken from under the agent's root too, so that an agent with `--root` never
//! changes the network of the machine that it runs on.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use lariat_model::{Mac, service::NetworkDaemon};

use super::files::{Files, nic};
use crate::{program, state::State, sysfs};

/// The [`Files`] to go back to. It exists only while new ones have not reached the server.
const BEFORE: &str = "/var/lib/lariat/network-before.json";

pub(super) struct System<'a> {
    state: &'a State,
    pub daemon: NetworkDaemon,
}

impl<'a> System<'a> {
    /// None on a system without Lariat's network files. What a crash left half done is undone.
    pub(super) async fn find(state: &'a State) -> Result<Option<Self>> {
        for &daemon in NetworkDaemon::ALL {
            let system = Self { state, daemon };
            if !system.installed()?.0.is_empty() {
                system.end_trial().await?;
                system.go_back().await?;
                return Ok(Some(system));
            }
        }
        Ok(None)
    }

    pub(super) fn installed(&self) -> Result<Files> {
        let entries = fs::read_dir(self.state.path(self.daemon.folder())).into_iter().flatten();
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let read = |name: String| Ok((name.clone(), self.state.require(&self.place(&name))?));
        names.filter(|name| self.daemon.owns(name)).map(read).collect::<Result<_>>().map(Files)
    }

    /// A driver that is still loading its firmware must not make its NIC look gone.
    pub(super) async fn await_nics(&self, macs: &[Mac]) {
        if macs.iter().any(|&mac| self.interface(mac).is_none()) {
            self.attempt("udevadm", &["settle", "--timeout=110"]).await;
        }
    }

    /// The folder in sysfs of the device that has this address now.
    pub(super) fn interface(&self, mac: Mac) -> Option<PathBuf> {
        sysfs::entries(&self.state.path("/sys/class/net")).find(|folder| {
            folder.join("device").exists()
                && sysfs::read(folder.join("address")) == Some(mac.to_string())
        })
    }

    fn interface_name(&self, mac: Mac) -> Option<String> {
        Some(self.interface(mac)?.file_name()?.to_str()?.into())
    }

    /// Those that may have a cable, and that the operator has put to no use.
    pub(super) async fn idle_nics(&self, macs: Vec<Mac>) -> Vec<Mac> {
        let mut idle = Vec::new();
        for mac in macs {
            let Some((folder, name)) = self.interface(mac).zip(self.interface_name(mac)) else {
                continue;
            };
            // `carrier` cannot be read while the NIC is down, as networkd leaves it.
            let is_unplugged = sysfs::read(folder.join("carrier")).is_some_and(|it| it == "0");
            let mut links = fs::read_dir(&folder).into_iter().flatten().flatten();
            let carries_another =
                links.any(|it| it.file_name().to_string_lossy().starts_with("upper_"));
            let addresses =
                self.run("ip", &["-4", "-oneline", "address", "show", "dev", &name]).await;
            if !is_unplugged && !carries_another && addresses.is_ok_and(|it| it.trim().is_empty()) {
                idle.push(mac);
            }
        }
        idle
    }

    /// In /run, so that no trial outlives the boot. NetworkManager prefers a profile there to one
    /// in /etc with its UUID, and networkd takes the first file by name that matches.
    fn trial(&self) -> &'static str {
        match self.daemon {
            NetworkDaemon::NetworkManager => {
                "/run/NetworkManager/system-connections/lariat-trial.nmconnection"
            }
            NetworkDaemon::Networkd => "/run/systemd/network/10-lariat-trial.network",
        }
    }

    pub(super) async fn begin_trial(&self, text: &str) -> Result<()> {
        self.write(self.trial(), text).await?;
        self.reload().await?;
        self.bring_up(self.trial()).await;
        Ok(())
    }

    pub(super) async fn end_trial(&self) -> Result<()> {
        let Some(text) = self.state.read(self.trial())? else { return Ok(()) };
        self.take_down(self.trial()).await;
        self.state.remove(self.trial())?;
        self.reload().await?;
        self.release(&text).await;
        Ok(())
    }

    /// [`Self::keep`] or [`Self::go_back`] must follow.
    pub(super) async fn install(&self, files: &Files) -> Result<()> {
        self.state.write_json(BEFORE, &self.installed()?)?;
        self.switch_to(files).await
    }

    pub(super) fn keep(&self) -> Result<()> {
        self.state.remove(BEFORE)
    }

    pub(super) async fn go_back(&self) -> Result<()> {
        let Some(before) = self.state.read_json(BEFORE)? else { return Ok(()) };
        self.switch_to(&before).await?;
        self.state.remove(BEFORE)
    }

    /// Links whose files stay the same are not disturbed.
    async fn switch_to(&self, new: &Files) -> Result<()> {
        let old = self.installed()?;
        let (going, mut coming) = (old.unlike(new), new.unlike(&old));
        for (name, _) in going.iter().filter(|(_, text)| nic(text).is_some()) {
            self.take_down(&self.place(name)).await;
        }
        for (name, text) in &coming {
            self.write(&self.place(name), text).await?;
        }
        for (name, _) in going.iter().filter(|(name, _)| !new.0.contains_key(*name)) {
            self.state.remove(&self.place(name))?;
        }
        self.reload().await?;
        let named = new.macs();
        for (_, text) in going {
            if nic(text).is_some_and(|mac| !named.contains(&mac)) {
                self.release(text).await;
            }
        }
        // To bring a bond up again takes its NICs down, so they come last.
        coming.sort_by_key(|(_, text)| nic(text).is_some());
        for (name, _) in coming {
            self.bring_up(&self.place(name)).await;
        }
        Ok(())
    }

    fn place(&self, name: &str) -> String {
        format!("{}/{name}", self.daemon.folder())
    }

    async fn write(&self, file: &str, text: &str) -> Result<()> {
        // NetworkManager ignores a profile that others can read, and networkd is not root.
        let mode = if self.daemon == NetworkDaemon::NetworkManager { 0o600 } else { 0o644 };
        self.state.write_with_mode(file, text, mode)?;
        if self.state.path("/sys/fs/selinux/enforce").exists() {
            self.attempt("restorecon", &[file]).await;
        }
        Ok(())
    }

    async fn reload(&self) -> Result<()> {
        let reloaded = match self.daemon {
            NetworkDaemon::NetworkManager => self.run("nmcli", &["connection", "reload"]).await,
            NetworkDaemon::Networkd => self.run("networkctl", &["reload"]).await,
        };
        reloaded.map(drop)
    }

    // networkd acts on what it reloads. NetworkManager leaves an active link as it was.

    async fn bring_up(&self, file: &str) {
        if self.daemon == NetworkDaemon::NetworkManager {
            self.attempt("nmcli", &["--wait", "10", "connection", "up", "filename", file]).await;
        }
    }

    async fn take_down(&self, file: &str) {
        if self.daemon == NetworkDaemon::NetworkManager {
            self.attempt("nmcli", &["connection", "down", "filename", file]).await;
        }
    }

    /// networkd may leave a NIC as it is when no file matches it any more.
    async fn release(&self, text: &str) {
        let name = nic(text).and_then(|mac| self.interface_name(mac));
        if let Some(name) = name.filter(|_| self.daemon == NetworkDaemon::Networkd) {
            self.attempt("ip", &["address", "flush", "dev", &name, "scope", "global"]).await;
            self.attempt("ip", &["link", "set", "dev", &name, "nomaster"]).await;
        }
    }

    /// For what may well fail, as for a NIC that is gone. Whether the server answers is the test.
    async fn attempt(&self, name: &str, args: &[&str]) {
        if let Err(error) = self.run(name, args).await {
            tracing::info!("{error:#}");
        }
    }

    async fn run(&self, name: &str, args: &[&str]) -> Result<String> {
        let places = ["/usr/bin", "/usr/sbin"].map(|folder| self.state.path(folder).join(name));
        let path = places.iter().find(|path| path.exists()).and_then(|path| path.to_str());
        program::output(path.with_context(|| format!("{name} is not installed"))?, args).await
    }
}
