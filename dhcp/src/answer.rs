//! Decides whose a request is to answer: a host's own address, the pool, or the proxy.

use std::net::{Ipv4Addr, SocketAddrV4};

use dhcproto::v4::MessageType;
use jiff::Timestamp;
use lariat_model::{
    Mac,
    event::Event,
    inventory::{Dhcp, Firmware, Subnet},
    lease::Lease,
};

use crate::{
    Arrival, Leases, Network, Request, client::Client, exchange::Exchange, guest, host,
    network::within, proxy,
};

#[derive(Debug, Default)]
pub struct Answer {
    pub reply: Option<Datagram>,
    /// To be on disk before the reply is sent.
    pub lease: Option<Lease>,
    /// Another NIC's lease of the same address, ended, to be written first. Nothing overwrites a
    /// lease that stands, so of two servers that give one address to two NICs, one fails.
    pub displaced: Option<Lease>,
    /// The reply is a NAK, which takes the address from the client whoever gave it.
    pub refuses: bool,
    /// For the timeline of the host whose NIC asked.
    pub events: Vec<Event>,
    /// What that host is now known to boot with.
    pub firmware: Option<Firmware>,
    /// The address that it has from another DHCP server.
    pub borrowed: Option<Ipv4Addr>,
}

#[derive(Debug)]
pub struct Datagram {
    pub bytes: Vec<u8>,
    pub to: SocketAddrV4,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Silence {
    #[error("no host has that MAC")]
    UnknownMac,
    #[error(
        "it asked on the network of {on}, where it has no address in a subnet with `dhcp: serve`"
    )]
    WrongNetwork { on: Ipv4Addr },
    #[error("it chose the offer of another DHCP server, {0}")]
    OtherServerChosen(Ipv4Addr),
    #[error("the host's other NIC, {0}, has the address")]
    HeldByOtherNic(Mac),
    #[error("{0} still has the host's address on lease from a pool")]
    HeldByStranger(Mac),
    #[error("the pool of the network of {on} is full: widen it, or lower `lease_seconds`")]
    PoolFull { on: Ipv4Addr },
    #[error("it asked to keep {0}, which it does not have from this server")]
    NotOurLease(Ipv4Addr),
    #[error("it is not firmware that has something to boot, and a proxy answers nothing else")]
    NothingToBoot,
    #[error("that is not a message that a server answers")]
    NotForServers,
}

impl Silence {
    /// Whether it is to be expected, and so no news for a timeline.
    pub fn is_routine(&self) -> bool {
        *self == Self::NothingToBoot
    }
}

/// `leases` is changed as the answer says, before that is on disk. If the write then fails, an
/// address is held that nobody was given, which harms no one.
pub fn answer(
    request: &Request,
    arrival: Arrival<'_>,
    network: &Network<'_>,
    leases: &mut Leases,
    now: Timestamp,
) -> Result<Answer, Silence> {
    leases.fit(network);
    let signs = arrival.signs(request);
    let subnets = || signs.iter().filter_map(|&sign| network.subnet_of(sign));
    let served = || subnets().filter(|subnet| subnet.serves_dhcp());
    let client = Client::of(request);
    let exchange = |subnet| Exchange { request, arrival, network, subnet, client, now };

    let Some(nic) = network.nics.get(&request.mac) else {
        let pooled = served().filter(|subnet| subnet.pool.is_some() && !arrival.on_proxy_port);
        let subnet = guest::best_pool(pooled, request, leases, now).ok_or(Silence::UnknownMac)?;
        return guest::answer(&exchange(subnet), leases);
    };
    let own = |subnet: &Subnet| nic.addresses.iter().copied().find(|&own| within(subnet, own));
    let home = served().find_map(|subnet| Some((subnet, own(subnet)?)));
    match (home, subnets().find(|subnet| subnet.dhcp == Some(Dhcp::Proxy))) {
        (Some((subnet, address)), _) if !arrival.on_proxy_port => {
            host::answer(&exchange(subnet), nic, address, leases)
        }
        (Some((subnet, _)), _) | (None, Some(subnet)) => proxy::answer(&exchange(subnet), nic),
        // With `dhcp: off` it is taking another server's offer. Its DISCOVER is on the timeline.
        (None, None)
            if request.kind == MessageType::Request
                && subnets().any(|it| own(it).is_some() && within(it, request.subject())) =>
        {
            Ok(Answer { borrowed: Some(request.subject()), ..Answer::default() })
        }
        (None, None) => Err(Silence::WrongNetwork {
            on: signs.first().copied().unwrap_or(Ipv4Addr::UNSPECIFIED),
        }),
    }
}
