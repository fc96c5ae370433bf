//! The fleet with its servers, and the inventory that tells them of it.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::wiring::{self, INTERFACE, Wiring};
use super::{Api, Fleet, Machine, Packets, bmc, image};
use crate::Server;

#[derive(Clone)]
pub struct SiteSpec {
    pub machines: usize,
    /// More than one needs a `database_url`.
    pub servers: usize,
    /// Of a Unix socket, which every namespace can reach. Without it, SQLite.
    pub database_url: Option<String>,
    /// For `lariat serve`, beside the interface and the database.
    pub arguments: Vec<String>,
    /// About how long a self-test, a kernel's start and a write of the disk each take. It has no
    /// bearing on timeouts and retries.
    pub pace: Duration,
    pub seed: u64,
}

impl Default for SiteSpec {
    fn default() -> Self {
        Self {
            machines: 1,
            servers: 1,
            database_url: None,
            arguments: vec!["--power-gap".into(), "0".into()],
            pace: Duration::ZERO,
            seed: 0,
        }
    }
}

pub struct Site {
    pub fleet: Fleet,
    pub servers: Vec<Server>,
    wiring: Wiring,
}

impl Site {
    /// The servers run and know the machines, which are off and have blank disks.
    pub fn start(spec: &SiteSpec) -> Result<Self> {
        let mut site = Self::new(spec)?;
        site.open()?;
        Ok(site)
    }

    /// No server has run yet, and their data folders are empty.
    pub fn new(spec: &SiteSpec) -> Result<Self> {
        let wiring = Wiring::new(spec.servers)?;
        let mut arguments = vec!["--interface", INTERFACE];
        arguments.extend(spec.database_url.iter().flat_map(|url| ["--database-url", url]));
        arguments.extend(spec.arguments.iter().map(String::as_str));
        let mut servers = Vec::new();
        for (namespace, _) in &wiring.servers {
            let server = Server::stopped(namespace, &arguments)?;
            fs::create_dir_all(server.data_dir())?;
            servers.push(server);
        }
        for file in [image::KERNEL, image::INITRAMFS, image::ROOTFS] {
            fs::write(wiring.machines.folder().join(file), image::content(file))?;
        }
        Ok(Self { fleet: Fleet::new(spec, &wiring)?, servers, wiring })
    }

    /// Starts the servers, and gives the first of them the inventory.
    pub fn open(&mut self) -> Result<()> {
        for server in &self.servers {
            let loaders = server.data_dir().join("ipxe");
            fs::create_dir_all(&loaders)?;
            fs::write(loaders.join(image::LOADER), image::content(image::LOADER))?;
        }
        let (first, others) = self.servers.split_first_mut().context("there is no server")?;
        first.restart()?;
        for other in others {
            fs::copy(first.data_dir().join("secret.key"), other.data_dir().join("secret.key"))?;
            other.restart()?;
        }
        self.servers[0].apply(&self.inventory())
    }

    pub fn inventory(&self) -> Value {
        let host = |(number, machine): (usize, &Machine)| {
            let url = format!("ipmi://{}", wiring::bmc_address(number));
            let bmc = json!({"url": url, "username": "admin", "password": bmc::PASSWORD});
            (machine.name(), json!({"group": "fleet", "macs": [machine.mac()], "bmc": bmc}))
        };
        let file = |name| self.wiring.machines.folder().join(name);
        json!({
            "version": 1,
            "domain": "fleet.example.org",
            "subnets": wiring::subnets(),
            "images": {"tiny": {
                "family": "fedora-coreos",
                "kernel": file(image::KERNEL),
                "initramfs": file(image::INITRAMFS),
                "rootfs": file(image::ROOTFS),
            }},
            "groups": {"fleet": {"image": "tiny", "subnets": ["mgmt", "private"]}},
            "hosts": self.fleet.machines().iter().enumerate().map(host).collect::<Map<_, _>>(),
        })
    }

    pub fn api(&self, server: usize) -> Result<Api> {
        Api::new(&self.servers[server])
    }

    /// Drops this share of the packets in each direction, between servers too. It needs `nft`.
    pub fn lose_packets(&self, percent: u8) -> Result<()> {
        self.wiring.lose_packets(percent)
    }

    pub fn packets(&self) -> Result<Packets> {
        self.wiring.packets()
    }
}
