//! Decides what a DHCP request gets: a reply, or a named reason for silence. No I/O.
//!
//! A client is its MAC. Firmware, iPXE and Linux each send another client id from one NIC.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, SocketAddrV4},
};

use dhcproto::v4::{CLIENT_PORT, MessageType, SERVER_PORT};
use jiff::{SignedDuration, Timestamp};
use lariat_model::{Mac, Name, event::Event, inventory::Subnet};

use super::{
    client::{Client, Next},
    wire::{Reply, Request, option},
};
use crate::{
    directory::{Directory, Nic},
    site::Site,
    store::Lease,
};

/// Only firmware, live systems and BMCs hold leases: an installed node's addresses are static.
const LEASE_SECONDS: u32 = 12 * 60 * 60;

/// All that an answer depends on.
pub(super) struct Network<'a> {
    pub(super) directory: &'a Directory,
    pub(super) leases: &'a HashMap<Ipv4Addr, Lease>,
    pub(super) site: &'a Site,
    /// The addresses of the interface that the request came in on.
    pub(super) link: &'a [Ipv4Addr],
}

#[derive(Debug, Default)]
pub(super) struct Answer {
    pub(super) reply: Option<(Reply, SocketAddrV4)>,
    /// To be on disk before the reply is sent.
    pub(super) lease: Option<Lease>,
    pub(super) events: Vec<Event>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Silence {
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
    #[error("that is not a message that a server answers")]
    NotForServers,
}

pub(super) fn answer(
    request: &Request,
    network: &Network<'_>,
    now: Timestamp,
) -> Result<Answer, Silence> {
    let nic = network.directory.nics.get(&request.mac).ok_or(Silence::UnknownMac)?;
    let ((_, subnet), address) = place(request, network, nic)?;
    let on_link = network.link.iter().find(|&&own| subnet.cidr.contains(&IpAddr::V4(own)));
    let server = *on_link
        .or(network.link.first())
        .ok_or(Silence::WrongNetwork { on: Ipv4Addr::UNSPECIFIED })?;
    if let Some(chosen) =
        request.address(option::SERVER).filter(|chosen| !network.link.contains(chosen))
    {
        return Err(Silence::OtherServerChosen(chosen));
    }

    let (mac, client) = (request.mac, Client::of(request));
    let exchange = Exchange { request, network, nic, subnet, address, server, client };
    let holder =
        network.leases.get(&address).filter(|lease| lease.expires_at > now).map(|lease| lease.mac);
    // Firmware runs only after a restart, when no other NIC of the machine has an address any more.
    let is_sibling =
        |other: &Mac| network.directory.nics.get(other).is_some_and(|other| other.host == nic.host);
    let rival =
        holder.filter(|other| *other != mac && client == Client::Other && is_sibling(other));
    let lease_until = |expires_at| Some(Lease { address, mac, expires_at });

    match (request.kind, rival) {
        (MessageType::Discover, Some(rival)) => Err(Silence::HeldByOtherNic(rival)),
        (MessageType::Discover, None) => Ok(exchange.offer()),
        (MessageType::Request, Some(rival)) => {
            Ok(exchange.refuse(Silence::HeldByOtherNic(rival).to_string()))
        }
        (MessageType::Request, None) => {
            match request.address(option::REQUESTED_ADDRESS).unwrap_or(request.ciaddr) {
                wanted if wanted != address => {
                    Ok(exchange.refuse(format!("it asked for {wanted}, and has {address}")))
                }
                _ => Ok(Answer {
                    reply: exchange.addressed(exchange.lease(MessageType::Ack)),
                    lease: lease_until(now + SignedDuration::from_secs(LEASE_SECONDS.into())),
                    events: vec![Event::DhcpAcknowledged { mac, address }],
                }),
            }
        }
        (MessageType::Inform, _) => {
            Ok(Answer { reply: exchange.addressed(exchange.inform()), ..Answer::default() })
        }
        (MessageType::Release, _) => Ok(Answer {
            lease: lease_until(now).filter(|_| holder == Some(mac)),
            ..Answer::default()
        }),
        (MessageType::Decline, _) => Ok(Answer {
            lease: lease_until(now).filter(|_| holder == Some(mac)),
            events: vec![Event::DhcpDeclined { mac, address }],
            reply: None,
        }),
        _ => Err(Silence::NotForServers),
    }
}

/// The served subnet that the client is on, and its address there (RFC 2131 section 4.3.1).
fn place<'a>(
    request: &Request,
    network: &Network<'a>,
    nic: &Nic,
) -> Result<(&'a (Name, Subnet), Ipv4Addr), Silence> {
    let signs = match request.is_relayed() {
        true => vec![request.giaddr],
        // A renewal comes straight from the client, through any routers between.
        false => [request.ciaddr]
            .into_iter()
            .filter(|own| !own.is_unspecified())
            .chain(network.link.to_vec())
            .collect(),
    };
    let served = || network.directory.subnets.iter().filter(|(_, subnet)| subnet.serves_dhcp());
    let within = |subnet: &Subnet, address: Ipv4Addr| subnet.cidr.contains(&IpAddr::V4(address));
    let found = signs.iter().find_map(|&sign| {
        let subnet = served().find(|(_, subnet)| within(subnet, sign))?;
        Some((subnet, *nic.addresses.iter().find(|&&address| within(&subnet.1, address))?))
    });
    found.ok_or(Silence::WrongNetwork {
        on: signs.first().copied().unwrap_or(Ipv4Addr::UNSPECIFIED),
    })
}

struct Exchange<'a> {
    request: &'a Request,
    network: &'a Network<'a>,
    nic: &'a Nic,
    subnet: &'a Subnet,
    address: Ipv4Addr,
    server: Ipv4Addr,
    client: Client,
}

impl Exchange<'_> {
    fn offer(&self) -> Answer {
        let (mac, offer) = (self.request.mac, self.lease(MessageType::Offer));
        let (client, file) = (self.client.to_string(), offer.file.clone());
        let mut events = vec![Event::DhcpOffered { mac, address: self.address, client, file }];
        if let Next::UnknownArchitecture(number) = self.client.next() {
            events.push(Event::UnknownArchitecture { mac, number });
        }
        Answer { reply: self.addressed(offer), lease: None, events }
    }

    fn refuse(&self, reason: String) -> Answer {
        let events = vec![Event::DhcpRefused { mac: self.request.mac, reason }];
        Answer { reply: self.addressed(self.bare(MessageType::Nak)), lease: None, events }
    }

    fn bare(&self, kind: MessageType) -> Reply {
        let mut options = vec![(option::SERVER, self.server.octets().to_vec())];
        // RFC 6842.
        options.extend(
            self.request
                .option(option::CLIENT_ID)
                .filter(|id| id.len() <= 64)
                .map(|id| (option::CLIENT_ID, id.to_vec())),
        );
        Reply {
            kind,
            yiaddr: Ipv4Addr::UNSPECIFIED,
            siaddr: Ipv4Addr::UNSPECIFIED,
            file: None,
            options,
        }
    }

    fn lease(&self, kind: MessageType) -> Reply {
        let mut reply = Reply { yiaddr: self.address, ..self.bare(kind) };
        reply.options.push((option::LEASE_TIME, LEASE_SECONDS.to_be_bytes().to_vec()));
        self.add_network(&mut reply);
        if !self.nic.is_bmc && !self.nic.skips_ipxe {
            self.add_boot_file(&mut reply);
        }
        self.add_names(&mut reply);
        reply
    }

    fn inform(&self) -> Reply {
        let mut reply = self.bare(MessageType::Ack);
        self.add_network(&mut reply);
        self.add_names(&mut reply);
        reply
    }

    fn add_network(&self, reply: &mut Reply) {
        reply.options.push((option::SUBNET_MASK, octets(&[self.subnet.cidr.netmask()])));
        reply.options.push((option::ROUTER, octets(self.subnet.gateway.as_slice())));
        reply.options.push((option::DNS, octets(&self.subnet.dns)));
    }

    fn add_names(&self, reply: &mut Reply) {
        reply.options.push((option::NTP, octets(&self.subnet.ntp)));
        if !self.nic.is_bmc {
            reply.options.push((option::HOST_NAME, self.nic.name.as_str().into()));
        }
        let domain = self.network.directory.domain.iter();
        reply.options.extend(domain.map(|domain| (option::DOMAIN, domain.as_str().into())));
    }

    // UEFI takes an offer that says "PXEClient" for a proxy's, and goes on to ask port 4011. So
    // the vendor class is echoed for HTTP boot alone, which does not work without it.
    fn add_boot_file(&self, reply: &mut Reply) {
        let (site, machine) = (self.network.site, Some(self.address.into()));
        let file = match self.client.next() {
            Next::Nothing | Next::UnknownArchitecture(_) => return,
            Next::Tftp(loader) => loader.name.clone(),
            Next::Http(loader) => {
                reply.options.push((option::VENDOR_CLASS, b"HTTPClient".into()));
                format!("{}/boot/loaders/{}", site.boot_url(machine), loader.name)
            }
            Next::Script => {
                // Saves iPXE two seconds of waiting for a proxy's offer.
                reply.options.push((option::IPXE, vec![0xb0, 1, 1]));
                format!("{}/boot/ipxe/{}", site.boot_url(machine), self.request.mac.hyphenated())
            }
        };
        // TFTP listens on the interface's own addresses, whatever is advertised for HTTP.
        reply.siaddr = self.server;
        // Some firmware reads option 67 as a C string, and would take the next byte for part of it.
        if self
            .request
            .option(option::WISH_LIST)
            .is_some_and(|wishes| wishes.contains(&option::BOOT_FILE))
        {
            reply.options.push((option::BOOT_FILE, [file.as_bytes(), &[0]].concat()));
        }
        reply.file = Some(file);
    }

    /// RFC 2131 section 4.1, which allows a broadcast to a client that has no address yet.
    fn addressed(&self, reply: Reply) -> Option<(Reply, SocketAddrV4)> {
        let request = self.request;
        let to = if request.is_relayed() {
            SocketAddrV4::new(request.giaddr, SERVER_PORT)
        } else if reply.kind == MessageType::Ack && !request.ciaddr.is_unspecified() {
            SocketAddrV4::new(request.ciaddr, CLIENT_PORT)
        } else {
            SocketAddrV4::new(Ipv4Addr::BROADCAST, CLIENT_PORT)
        };
        Some((reply, to))
    }
}

/// The IPv4 ones, end to end. An option with none is not sent.
fn octets(addresses: &[IpAddr]) -> Vec<u8> {
    let ipv4 = addresses.iter().filter_map(|address| match address {
        IpAddr::V4(address) => Some(address.octets()),
        IpAddr::V6(_) => None,
    });
    ipv4.flatten().collect()
}
