//! All that an answer depends on, apart from the leases.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, SocketAddrV4},
};

use dhcproto::v4::MessageType;
use lariat_model::{Domain, HostName, Mac, Name, inventory::Subnet};

use crate::{Request, wire::relay};

pub struct Network<'a> {
    /// Changes whenever `subnets` or `is_taken` do.
    pub revision: i64,
    pub domain: Option<&'a Domain>,
    pub subnets: &'a [(Name, Subnet)],
    pub nics: &'a HashMap<Mac, Nic>,
    /// Whether the address is a host's, a reserved one or the server's own, and so no pool's.
    pub is_taken: &'a dyn Fn(Ipv4Addr) -> bool,
    /// The start of every boot URL for a machine at this address.
    pub boot_url: &'a dyn Fn(Ipv4Addr) -> String,
    /// The loader for an architecture of option 93, and for whether the NIC's ROM is an iPXE.
    pub loader: fn(u16, bool) -> Option<&'static str>,
}

/// A host's NIC, or its BMC's.
#[derive(Debug, Clone)]
pub struct Nic {
    pub host: i64,
    pub name: HostName,
    pub is_bmc: bool,
    /// With no build open it is offered no boot file: `local_boot: firmware`.
    pub skips_ipxe: bool,
    pub addresses: Vec<Ipv4Addr>,
}

/// How a packet came in.
#[derive(Debug, Clone, Copy)]
pub struct Arrival<'a> {
    /// The interface's addresses.
    pub link: &'a [Ipv4Addr],
    pub from: SocketAddrV4,
    pub on_proxy_port: bool,
}

impl Network<'_> {
    pub(crate) fn subnet_of(&self, address: Ipv4Addr) -> Option<&Subnet> {
        self.subnets.iter().map(|(_, subnet)| subnet).find(|subnet| within(subnet, address))
    }
}

impl Arrival<'_> {
    /// Addresses on the client's own link, from which its subnet follows (RFC 2131 section 4.3.1).
    pub fn signs(&self, request: &Request) -> Vec<Ipv4Addr> {
        if request.is_relayed() {
            return vec![request.relay_address(relay::LINK_SELECTION).unwrap_or(request.giaddr)];
        }
        // A renewal comes straight from the client, through any routers between.
        let own = Some(request.ciaddr)
            .filter(|own| !own.is_unspecified() && request.kind != MessageType::Discover);
        own.into_iter().chain(self.link.iter().copied()).collect()
    }

    /// The server's address for clients of this subnet.
    pub(crate) fn address_in(&self, subnet: &Subnet) -> Ipv4Addr {
        let on_link = self.link.iter().find(|&&own| within(subnet, own));
        on_link.or(self.link.first()).copied().unwrap_or(Ipv4Addr::UNSPECIFIED)
    }
}

pub(crate) fn within(subnet: &Subnet, address: Ipv4Addr) -> bool {
    subnet.cidr.contains(&IpAddr::V4(address))
}

pub(crate) fn ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    if let IpAddr::V4(address) = address { Some(address) } else { None }
}
