//! Listens for the switch at the other end of each NIC. It sends nothing.

use std::{
    collections::BTreeMap,
    fs, io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use lariat_model::Mac;
use nix::sys::socket::{LinkAddr, recvfrom};
use socket2::{Domain, Socket, Type};
use tokio::{
    io::Interest,
    net::UdpSocket,
    time::{Instant, timeout},
};

use super::{
    Nic,
    lldp::{self, Advertisement},
};
use crate::{program, sysfs::read};

/// Switches speak every 30 s unless they are told otherwise.
const PATIENCE: Duration = Duration::from_secs(35);
/// How long a 10GBASE-T link may take to come up.
const LINK_TRAINING: Duration = Duration::from_secs(10);
const CARRIER_POLL: Duration = Duration::from_secs(1);
/// The nearest bridge, the nearest that is no two-port relay, and the nearest customer bridge.
const GROUPS: [&str; 3] = ["01:80:c2:00:00:0e", "01:80:c2:00:00:03", "01:80:c2:00:00:00"];

/// By the address of the NIC that heard.
pub(super) type Neighbours = BTreeMap<Mac, Advertisement>;

/// Leaves each NIC as it found it.
pub(super) async fn listen(root: &Path, nics: &[Nic]) -> Result<Neighbours> {
    let socket = open().context("cannot open a packet socket")?;
    let mut ports = Vec::new();
    for nic in nics {
        ports.extend(Port::open(root, nic).await);
    }
    let heard = hear(&socket, &ports).await;
    for port in ports {
        port.close().await;
    }
    Ok(heard)
}

/// Unbound, it gets the LLDP frames that arrive on any interface. tokio has no type for a
/// packet socket, and the one for UDP waits for it as well.
fn open() -> io::Result<UdpSocket> {
    let protocol = i32::from(lldp::ETHERTYPE.to_be()).into();
    let socket = Socket::new(Domain::PACKET, Type::RAW, Some(protocol))?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket.into())
}

async fn hear(socket: &UdpSocket, ports: &[Port<'_>]) -> Neighbours {
    let start = Instant::now();
    let mut heard = Neighbours::new();
    let is_awaited = |port: &Port<'_>| {
        port.has_carrier() || (port.raised.is_some() && start.elapsed() < LINK_TRAINING)
    };
    let mut frame = vec![0; 9216];
    while start.elapsed() < PATIENCE
        && ports.iter().any(|port| !heard.contains_key(&port.nic.mac) && is_awaited(port))
    {
        let receiving = socket.async_io(Interest::READABLE, || {
            Ok(recvfrom::<LinkAddr>(socket.as_raw_fd(), &mut frame)?)
        });
        let Ok(Ok((length, Some(from)))) = timeout(CARRIER_POLL, receiving).await else { continue };
        if let Some(port) = ports.iter().find(|port| port.index == from.ifindex())
            && let Some(said) = frame.get(..length).and_then(lldp::parse)
            // A NIC's firmware may speak LLDP too, and a switch that knows none passes it on.
            && ports.iter().all(|port| said.sender != Some(port.nic.mac))
        {
            heard.entry(port.nic.mac).or_insert(said);
        }
    }
    heard
}

/// A NIC that is up and takes LLDP's multicast groups.
struct Port<'a> {
    nic: &'a Nic,
    folder: PathBuf,
    index: usize,
    /// If it was down: its `disable_ipv6` setting, and what that held.
    raised: Option<(PathBuf, Option<String>)>,
}

impl<'a> Port<'a> {
    async fn open(root: &Path, nic: &'a Nic) -> Option<Self> {
        const IFF_UP: u32 = 1;
        let folder = root.join("sys/class/net").join(&nic.name);
        let index = read(folder.join("ifindex"))?.parse().ok()?;
        let flags = read(folder.join("flags"))?;
        let flags = u32::from_str_radix(flags.trim_start_matches("0x"), 16).ok()?;
        let mut port = Self { nic, folder, index, raised: None };
        if flags & IFF_UP == 0 {
            // The kernel would solicit routers on it, and take their addresses and routes.
            let setting = root.join("proc/sys/net/ipv6/conf").join(&nic.name).join("disable_ipv6");
            let before = read(&setting);
            let _ = fs::write(&setting, "1");
            port.raised = Some((setting, before));
            port.ip(["link", "set", "up"]).await;
        }
        for group in GROUPS {
            port.ip(["maddress", "add", group]).await;
        }
        Some(port)
    }

    async fn close(self) {
        for group in GROUPS {
            self.ip(["maddress", "delete", group]).await;
        }
        if let Some((setting, before)) = &self.raised {
            self.ip(["link", "set", "down"]).await;
            if let Some(before) = before {
                let _ = fs::write(setting, before);
            }
        }
    }

    fn has_carrier(&self) -> bool {
        read(self.folder.join("carrier")).is_some_and(|carrier| carrier == "1")
    }

    /// One NIC that refuses must not keep the others from listening.
    async fn ip(&self, [object, verb, what]: [&str; 3]) {
        let name = self.nic.name.as_str();
        if let Err(error) = program::output("ip", &[object, verb, "dev", name, what]).await {
            tracing::warn!("{name}: {error:#}");
        }
    }
}
