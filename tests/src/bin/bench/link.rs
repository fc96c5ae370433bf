//! A server's namespace and a client's, and the veth pair between them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use lariat_tests::{Namespace, Run, Server};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use rustix::net::sockopt::set_socket_recv_buffer_size_force;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use serde_json::json;

pub(crate) const SERVER: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 1);
pub(crate) const CIDR: &str = "10.64.0.0/15";
/// For hosts.
pub(crate) const RANGE: &str = "10.64.2.1-10.64.2.254";
/// For DHCP clients that are no host.
pub(crate) const POOL: &str = "10.65.0.1-10.65.255.254";

/// To drop it ends all that runs at either end, a server's workers too.
pub(crate) struct Link {
    pub(crate) server: Namespace,
    pub(crate) client: Namespace,
}

impl Link {
    pub(crate) fn new() -> Result<Self> {
        let (server, client) = (Namespace::new()?, Namespace::new()?);
        ensure!(
            statfs(server.folder())?.filesystem_type() != TMPFS_MAGIC,
            "{} is in memory, where a sync costs nothing: set BENCH_DIR to a folder on a disk",
            server.folder().display()
        );
        server.ip(&format!("link add eth0 up type veth peer name eth0 netns {}", client.name()))?;
        client.ip("link set eth0 up")?;
        server.ip(&format!("address add {SERVER}/15 dev eth0"))?;
        client.ip("address add 10.64.0.2/15 dev eth0")?;
        client.ip("route add local 10.64.1.0/24 dev eth0")?;
        Ok(Self { server, client })
    }

    /// One of the further addresses that the client's end may send from.
    pub(crate) fn client_address(number: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, 64, 1, number)
    }

    /// On a new data folder, with no setting changed.
    pub(crate) fn start_lariat(&self) -> Result<Server> {
        Server::start_with(&self.server, &["--interface", "eth0"])
    }
}

/// Has Lariat lease what Kea does.
pub(crate) fn declare_pool(lariat: &Server) -> Result<()> {
    let subnet =
        json!({"purpose": "private", "cidr": CIDR, "range": RANGE, "dhcp": "serve", "pool": POOL});
    lariat.apply(&json!({"version": 1, "subnets": {"bench": subnet}}))
}

/// Gives the namespace's DHCP socket room for a burst, once it is open. Neither Kea nor perfdhcp has
/// a setting for that, and `net.core.rmem_default` would change the whole machine.
pub(crate) fn enlarge_dhcp_socket(namespace: &Namespace) -> Result<()> {
    for _ in 0..200 {
        let listed = namespace.command("ss").args(["-Hlunp", "sport = 67"]).run()?;
        let number = |key| listed.split_once(key)?.1.split([',', ')']).next()?.parse().ok();
        if let (Some(pid), Some(fd)) = (number("pid=").and_then(Pid::from_raw), number("fd=")) {
            let owner = pidfd_open(pid, PidfdFlags::empty())?;
            let socket = pidfd_getfd(owner, fd, PidfdGetfdFlags::empty())?;
            return Ok(set_socket_recv_buffer_size_force(socket, 4 << 20)?);
        }
    }
    bail!("nothing has opened UDP port 67")
}

/// Synced, so that the disk is idle again when the measuring starts.
pub(crate) fn write_random(path: &Path, size: u64) -> Result<()> {
    let mut file = File::create(path)?;
    io::copy(&mut File::open("/dev/urandom")?.take(size), &mut file)?;
    ensure!(fs::metadata(path)?.len() == size, "{} came out short", path.display());
    Ok(file.sync_all()?)
}
