//! The lab's wiring: a boot network and an IPMI network, inside one namespace.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::Result;

use crate::namespace::unique_number;
use crate::{Namespace, Run};

/// The network that `tests/site.yaml` describes, seen from the server.
pub struct Network {
    namespace: Namespace,
}

const IPMI_INTERFACE: &str = "ipmi0";
const IPMI_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 10, 0, 1);

impl Network {
    /// The bridge that machines boot from.
    pub const BRIDGE: &str = "br0";
    /// The server's IPv4 address on the bridge.
    pub const IPV4: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 1);
    /// The server's IPv6 address on the bridge.
    pub const IPV6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0x11, 0, 0, 0, 0, 1);

    pub fn new() -> Result<Self> {
        let namespace = Namespace::new()?;
        let (bridge, ipv4, ipv6) = (Self::BRIDGE, Self::IPV4, Self::IPV6);
        for step in [
            // Without a MAC of its own, a bridge changes it as ports come and go.
            format!("link add {bridge} address 52:54:00:ff:ff:ff up type bridge mcast_snooping 0"),
            format!("address add {ipv4}/24 dev {bridge}"),
            format!("address add {ipv6}/64 dev {bridge} nodad"),
            format!("link add {IPMI_INTERFACE} up type bridge"),
            format!("address add {IPMI_ADDRESS}/24 dev {IPMI_INTERFACE}"),
        ] {
            namespace.ip(&step)?;
        }
        Ok(Self { namespace })
    }

    /// Where the server, the BMCs and QEMU run.
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// Another namespace on the bridge, from which a test can play a client or a relay. Its `eth0`
    /// is up, and has this MAC and no address.
    pub fn add_peer(&self, mac: &str) -> Result<Namespace> {
        let peer = Namespace::new()?;
        let port = format!("peer{}", unique_number());
        self.namespace.ip(&format!(
            "link add {port} master {} up type veth peer name eth0 address {mac} netns {}",
            Self::BRIDGE,
            peer.name()
        ))?;
        peer.ip("link set eth0 up")?;
        Ok(peer)
    }

    /// Succeeds if the address answers a ping from the server's side within half a minute.
    pub fn ping(&self, address: IpAddr) -> Result<()> {
        self.namespace.command("ping").args(["-c1", "-w30", &address.to_string()]).run().map(drop)
    }

    /// Adds a port for QEMU to the bridge, and returns its name.
    pub(crate) fn add_tap(&self) -> Result<String> {
        let tap = format!("tap{}", unique_number());
        self.namespace.ip(&format!("tuntap add {tap} mode tap"))?;
        self.namespace.ip(&format!("link set {tap} master {} up", Self::BRIDGE))?;
        Ok(tap)
    }

    /// Lets a BMC listen on host number `number` of the IPMI network, and returns that address.
    pub(crate) fn add_bmc_address(&self, number: u8) -> Result<Ipv4Addr> {
        let [a, b, c, _] = IPMI_ADDRESS.octets();
        let address = Ipv4Addr::new(a, b, c, number);
        // A local route, because the server would take an interface's address for one of its own.
        self.namespace
            .ip(&format!("route add local {address} dev {IPMI_INTERFACE} src {IPMI_ADDRESS}"))?;
        Ok(address)
    }
}
