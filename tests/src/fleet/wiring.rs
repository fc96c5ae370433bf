//! A namespace for each server, and one for the machines and their router.
//!
//! The machines' addresses are routed, and local to that namespace as a whole. So no link has more
//! than three neighbours, where a bridge of 10,000 would overflow the kernel's table of them.

use std::fs;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use rustix::net::sockopt::set_socket_recv_buffer_size_force;
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::{Namespace, Run};

/// In every namespace, the interface that leads to the others.
pub(super) const INTERFACE: &str = "eth0";
/// The router, as the machines see it. It relays their DHCP.
pub(super) const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 1);
/// The router, as the servers see it.
const ROUTER: Ipv4Addr = Ipv4Addr::new(10, 63, 0, 1);
const BEHIND_THE_ROUTER: &str = "10.64.0.0/15";
const FIRST_SERVER: Ipv4Addr = Ipv4Addr::new(10, 63, 0, 11);
const FIRST_BMC: Ipv4Addr = Ipv4Addr::new(10, 65, 1, 1);

pub(super) struct Wiring {
    pub(super) machines: Namespace,
    pub(super) servers: Vec<(Namespace, Ipv4Addr)>,
}

/// Of those that have arrived anywhere since the loss began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packets {
    pub seen: u64,
    pub dropped: u64,
}

impl Wiring {
    pub(super) fn new(servers: usize) -> Result<Self> {
        let machines = Namespace::new()?;
        // Without a MAC of its own, a bridge changes it as ports come.
        machines.ip(&format!("link add {INTERFACE} address 52:54:00:ff:ff:ff up type bridge"))?;
        machines.ip(&format!("address add {ROUTER}/24 dev {INTERFACE}"))?;
        machines.ip(&format!("route add local {BEHIND_THE_ROUTER} dev lo"))?;
        let plug = |number: usize| {
            let (server, address) = (Namespace::new()?, after(FIRST_SERVER, number));
            machines.ip(&format!(
                "link add port{number} master {INTERFACE} up type veth peer name {INTERFACE} netns {}",
                server.name()
            ))?;
            server.ip(&format!("link set {INTERFACE} up"))?;
            server.ip(&format!("address add {address}/24 dev {INTERFACE}"))?;
            server.ip(&format!("route add {BEHIND_THE_ROUTER} via {ROUTER}"))?;
            Ok((server, address))
        };
        let servers = (0..servers).map(plug).collect::<Result<_>>()?;
        Ok(Self { machines, servers })
    }

    /// Packets are dropped as they arrive, since a sender would be told of a drop on the way out.
    pub(super) fn lose_packets(&self, percent: u8) -> Result<()> {
        let rules = (include_str!("loss.nft").replace("@INTERFACE@", INTERFACE))
            .replace("@PERCENT@", &percent.to_string());
        let path = self.machines.folder().join("loss.nft");
        fs::write(&path, rules)?;
        self.all().try_for_each(|namespace| {
            namespace.command("nft").arg("--file").arg(&path).run().map(drop)
        })
    }

    pub(super) fn packets(&self) -> Result<Packets> {
        let mut packets = Packets::default();
        for namespace in self.all() {
            for (name, sum) in [("seen", &mut packets.seen), ("dropped", &mut packets.dropped)] {
                let mut list = namespace.command("nft");
                let listed = list.args(["--json", "list", "counter", "ip", "fleet", name]).run()?;
                let counter = &serde_json::from_str::<Value>(&listed)?["nftables"][1]["counter"];
                *sum +=
                    counter["packets"].as_u64().with_context(|| format!("nft says {listed}"))?;
            }
        }
        Ok(packets)
    }

    fn all(&self) -> impl Iterator<Item = &Namespace> {
        self.servers.iter().map(|(namespace, _)| namespace).chain([&self.machines])
    }
}

/// As an inventory declares them.
pub(super) fn subnets() -> Value {
    json!({
        "mgmt": {"purpose": "ipmi", "cidr": "10.65.0.0/16"},
        "private": {
            "purpose": "private",
            "cidr": "10.64.0.0/16",
            "gateway": GATEWAY,
            "pool": "10.64.192.1-10.64.255.254",
            "dhcp": "serve",
        },
    })
}

pub(super) fn bmc_address(number: usize) -> Ipv4Addr {
    after(FIRST_BMC, number)
}

pub(super) fn bmc_number(address: Ipv4Addr) -> Option<usize> {
    address.to_bits().checked_sub(FIRST_BMC.to_bits()).map(|number| number as usize)
}

fn after(first: Ipv4Addr, number: usize) -> Ipv4Addr {
    (first.to_bits() + number as u32).into()
}

/// One socket that stands for thousands, with room for what they would all hold.
pub(super) fn shared_socket(address: Ipv4Addr, port: u16) -> Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind((address, port))?;
    set_socket_recv_buffer_size_force(&socket, 32 << 20)?;
    socket.set_nonblocking(true)?;
    Ok(UdpSocket::from_std(socket)?)
}
