//! One request whose subnet is known, and the parts that all replies to it share.

use std::net::{Ipv4Addr, SocketAddrV4};

use dhcproto::v4::MessageType;
use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    HostName,
    event::Event,
    inventory::Subnet,
    lease::{Lease, LeaseKind},
};

use crate::{
    Answer, Arrival, CLIENT_PORT, Datagram, Network, Nic, Request, SERVER_PORT, Silence,
    client::{Client, Next},
    network::within,
    options,
    wire::{Reply, option, relay},
};

pub(crate) struct Exchange<'a> {
    pub(crate) request: &'a Request,
    pub(crate) arrival: Arrival<'a>,
    pub(crate) network: &'a Network<'a>,
    pub(crate) subnet: &'a Subnet,
    pub(crate) client: Client,
    pub(crate) now: Timestamp,
}

impl Exchange<'_> {
    pub(crate) fn server(&self) -> Ipv4Addr {
        self.arrival.address_in(self.subnet)
    }

    /// A relay may ask to pass for the server, so that renewals go through it too (RFC 5107).
    fn server_id(&self) -> Ipv4Addr {
        self.request.relay_address(relay::SERVER_OVERRIDE).unwrap_or(self.server())
    }

    /// Whether the request names this server. To name another is a reason for silence.
    pub(crate) fn is_chosen(&self) -> Result<bool, Silence> {
        match self.request.address(option::SERVER) {
            None => Ok(false),
            Some(named) if named == self.server_id() || self.arrival.link.contains(&named) => {
                Ok(true)
            }
            Some(other) => Err(Silence::OtherServerChosen(other)),
        }
    }

    pub(crate) fn lease(&self, address: Ipv4Addr, kind: LeaseKind, seconds: u32) -> Lease {
        let expires_at = self.now + SignedDuration::from_secs(seconds.into());
        Lease { address, mac: self.request.mac, kind, expires_at, client: self.request.notes() }
    }

    pub(crate) fn bare(&self, kind: MessageType) -> Reply {
        let mut reply = Reply::new(kind);
        reply.add(option::SERVER, self.server_id().octets());
        // RFC 6842.
        if let Some(id) = self.request.option(option::CLIENT_ID).filter(|id| id.len() <= 64) {
            reply.add(option::CLIENT_ID, id);
        }
        reply
    }

    /// An offer or an acknowledgement of `address`.
    pub(crate) fn grant(&self, kind: MessageType, address: Ipv4Addr, seconds: u32) -> Reply {
        let mut reply = Reply { yiaddr: address, ..self.bare(kind) };
        reply.add(option::LEASE_TIME, seconds.to_be_bytes());
        options::add_addressing(&mut reply, self.subnet);
        reply
    }

    /// Last, so that they are what a full packet leaves out.
    pub(crate) fn add_settings(&self, reply: &mut Reply, name: Option<&HostName>) {
        options::add_settings(reply, self.request, self.subnet, self.network.domain, name);
    }

    /// For a client that has its address by other means (RFC 2131 section 4.3.5).
    pub(crate) fn inform(&self, name: Option<&HostName>) -> Result<Answer, Silence> {
        let own = self.request.ciaddr;
        // The reply goes to that address, and must not be aimed at a third machine.
        let is_its_own = self.request.is_relayed() || *self.arrival.from.ip() == own;
        if !within(self.subnet, own) || !is_its_own {
            return Err(Silence::WrongNetwork { on: own });
        }
        let mut reply = self.bare(MessageType::Ack);
        options::add_addressing(&mut reply, self.subnet);
        self.add_settings(&mut reply, name);
        Ok(self.send(&reply))
    }

    pub(crate) fn refuse(&self, reason: String) -> Answer {
        let mut reply = self.bare(MessageType::Nak);
        reply.add(option::MESSAGE, reason.as_bytes());
        let events = vec![Event::DhcpRefused { mac: self.request.mac, reason }];
        Answer { events, refuses: true, ..self.send(&reply) }
    }

    /// Says what to boot, if this NIC is to boot anything. `near` is an address on its network.
    pub(crate) fn add_boot_file(&self, reply: &mut Reply, nic: &Nic, near: Ipv4Addr) {
        if !nic.is_bmc && !nic.skips_ipxe {
            self.lead_to_script(reply, near);
        }
    }

    /// Names the loader, or to iPXE its script, which is what decides where the machine goes.
    pub(crate) fn lead_to_script(&self, reply: &mut Reply, near: Ipv4Addr) {
        let url = |path: String| format!("{}/boot/{path}", (self.network.boot_url)(near));
        let file = match self.client.next(self.network) {
            Next::Nothing | Next::UnknownArchitecture(_) => return,
            Next::Tftp(loader) => loader.into(),
            Next::Http(loader) => url(format!("loaders/{loader}")),
            Next::Script { query } => url(format!("ipxe/{}{query}", self.request.mac.hyphenated())),
        };
        if let Client::HttpBoot(_) = self.client {
            reply.add(option::VENDOR_CLASS, b"HTTPClient");
        }
        // TFTP listens on the interface's own addresses, whatever is advertised for HTTP.
        reply.siaddr = self.server();
        // Some firmware reads option 67 as a C string, and would take the next byte for part of it.
        if self.request.asks_for(option::BOOT_FILE) {
            reply.add(option::BOOT_FILE, [file.as_bytes(), &[0]].concat());
        }
        reply.file = Some(file);
    }

    pub(crate) fn unknown_architecture(&self) -> Option<Event> {
        let Next::UnknownArchitecture(number) = self.client.next(self.network) else { return None };
        Some(Event::UnknownArchitecture { mac: self.request.mac, number })
    }

    /// RFC 2131 section 4.1, which allows a broadcast to a client that has no address yet.
    pub(crate) fn send(&self, reply: &Reply) -> Answer {
        let (request, Arrival { from, on_proxy_port, .. }) = (self.request, self.arrival);
        let to = if on_proxy_port && !from.ip().is_unspecified() {
            from
        } else if request.is_relayed() {
            SocketAddrV4::new(request.giaddr, SERVER_PORT)
        } else if reply.kind == MessageType::Ack && !request.ciaddr.is_unspecified() {
            SocketAddrV4::new(request.ciaddr, CLIENT_PORT)
        } else {
            SocketAddrV4::new(Ipv4Addr::BROADCAST, CLIENT_PORT)
        };
        // Firmware takes the header's `sname` and `file` for names, whatever option 52 says.
        let bytes = reply.encode(request, self.client == Client::Other);
        Answer { reply: Some(Datagram { bytes, to }), ..Answer::default() }
    }
}
