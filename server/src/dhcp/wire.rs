//! DHCPv4 packets (RFC 2131).
//!
//! Options are read raw, with dhcproto's borrowed decoder: its owned one drops every option after
//! one that it dislikes, such as a Latin-1 host name.

use std::{collections::BTreeMap, net::Ipv4Addr};

use dhcproto::v4::{
    HType, MAGIC, MessageType, Opcode,
    borrowed::{DhcpOptionIterator, Message},
};
use lariat_model::Mac;

/// RFC 2132's numbers.
pub(super) mod option {
    pub(in crate::dhcp) const SUBNET_MASK: u8 = 1;
    pub(in crate::dhcp) const ROUTER: u8 = 3;
    pub(in crate::dhcp) const DNS: u8 = 6;
    pub(in crate::dhcp) const HOST_NAME: u8 = 12;
    pub(in crate::dhcp) const DOMAIN: u8 = 15;
    pub(in crate::dhcp) const NTP: u8 = 42;
    pub(in crate::dhcp) const REQUESTED_ADDRESS: u8 = 50;
    pub(in crate::dhcp) const LEASE_TIME: u8 = 51;
    pub(in crate::dhcp) const OVERLOAD: u8 = 52;
    pub(in crate::dhcp) const MESSAGE_TYPE: u8 = 53;
    pub(in crate::dhcp) const SERVER: u8 = 54;
    pub(in crate::dhcp) const WISH_LIST: u8 = 55;
    pub(in crate::dhcp) const LARGEST_MESSAGE: u8 = 57;
    pub(in crate::dhcp) const VENDOR_CLASS: u8 = 60;
    pub(in crate::dhcp) const CLIENT_ID: u8 = 61;
    pub(in crate::dhcp) const BOOT_FILE: u8 = 67;
    pub(in crate::dhcp) const USER_CLASS: u8 = 77;
    pub(in crate::dhcp) const RELAY_AGENT: u8 = 82;
    pub(in crate::dhcp) const ARCHITECTURE: u8 = 93;
    pub(in crate::dhcp) const IPXE: u8 = 175;
}

const SNAME: std::ops::Range<usize> = 44..108;
const FILE: std::ops::Range<usize> = 108..236;
const COOKIE: std::ops::Range<usize> = 236..240;
const BROADCAST: u16 = 0x8000;
/// Relays and old ROMs drop what is shorter than a BOOTP packet (RFC 1542 section 2.1).
const SHORTEST: usize = 300;
const IP_AND_UDP_HEADERS: usize = 28;

#[derive(Debug, Clone)]
pub(super) struct Request {
    pub(super) kind: MessageType,
    pub(super) xid: u32,
    pub(super) flags: u16,
    pub(super) ciaddr: Ipv4Addr,
    pub(super) giaddr: Ipv4Addr,
    pub(super) mac: Mac,
    pub(super) options: BTreeMap<u8, Vec<u8>>,
}

impl Request {
    /// None for all that is not a DHCP client's packet from an Ethernet NIC.
    pub(super) fn decode(packet: &[u8]) -> Option<Self> {
        let message = Message::new(packet).ok()?;
        // The decoder trusts `hlen`, and panics past 16.
        let is_ethernet = message.htype() == HType::Eth && message.hlen() == 6;
        if message.opcode() != Opcode::BootRequest || !is_ethernet || packet[COOKIE] != MAGIC {
            return None;
        }
        let mut options = BTreeMap::new();
        gather(&packet[COOKIE.end..], &mut options);
        let overload =
            options.get(&option::OVERLOAD).and_then(|value| value.first()).copied().unwrap_or(0);
        for (bit, field) in [(1, FILE), (2, SNAME)] {
            if overload & bit != 0 {
                gather(&packet[field], &mut options);
            }
        }
        Some(Self {
            kind: MessageType::from(*options.get(&option::MESSAGE_TYPE)?.first()?),
            xid: message.xid(),
            flags: message.flags().into(),
            ciaddr: message.ciaddr(),
            giaddr: message.giaddr(),
            mac: Mac::from_bytes(message.chaddr())?,
            options,
        })
    }

    pub(super) fn option(&self, code: u8) -> Option<&[u8]> {
        self.options.get(&code).map(Vec::as_slice)
    }

    pub(super) fn address(&self, code: u8) -> Option<Ipv4Addr> {
        <[u8; 4]>::try_from(self.option(code)?).ok().map(Ipv4Addr::from)
    }

    /// The first of them, where the option is a list.
    pub(super) fn number(&self, code: u8) -> Option<u16> {
        self.option(code)?.first_chunk().copied().map(u16::from_be_bytes)
    }

    pub(super) fn is_relayed(&self) -> bool {
        !self.giaddr.is_unspecified()
    }
}

/// An option may come in several parts, in any of three fields (RFC 3396).
pub(super) fn gather(field: &[u8], options: &mut BTreeMap<u8, Vec<u8>>) {
    for option in DhcpOptionIterator::new(field) {
        options.entry(option.code().into()).or_default().extend_from_slice(option.data());
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Reply {
    pub(super) kind: MessageType,
    pub(super) yiaddr: Ipv4Addr,
    pub(super) siaddr: Ipv4Addr,
    pub(super) file: Option<String>,
    /// The most needed first: those that do not fit are left out.
    pub(super) options: Vec<(u8, Vec<u8>)>,
}

impl Reply {
    pub(super) fn encode(&self, request: &Request) -> Vec<u8> {
        let (flags, ciaddr) = match self.kind {
            // The client's address is wrong, so a relay must broadcast (RFC 2131 section 4.3.2).
            MessageType::Nak => (request.flags | BROADCAST, Ipv4Addr::UNSPECIFIED),
            MessageType::Offer => (request.flags, Ipv4Addr::UNSPECIFIED),
            _ => (request.flags, request.ciaddr),
        };
        let mut packet = vec![Opcode::BootReply.into(), HType::Eth.into(), 6, 0];
        packet.extend(request.xid.to_be_bytes());
        packet.extend([0, 0]);
        packet.extend(flags.to_be_bytes());
        packet.extend(
            [ciaddr, self.yiaddr, self.siaddr, request.giaddr].iter().flat_map(Ipv4Addr::octets),
        );
        packet.extend(request.mac.bytes());
        packet.resize(FILE.start, 0);
        packet.extend(self.file.iter().flat_map(|file| file.bytes()).take(FILE.len() - 1));
        packet.resize(FILE.end, 0);
        packet.extend(MAGIC);

        // Some ROMs look for the message type in the first place only.
        packet.extend(encode_option(option::MESSAGE_TYPE, &[self.kind.into()]));
        let largest =
            usize::from(request.number(option::LARGEST_MESSAGE).unwrap_or(0).clamp(576, 1_500));
        for (code, value) in &self.options {
            let encoded = encode_option(*code, value);
            if packet.len() + encoded.len() < largest - IP_AND_UDP_HEADERS {
                packet.extend(encoded);
            }
        }
        // Last and byte for byte. The relay takes it out again (RFC 3046 section 2.2).
        if let Some(relay) = request.option(option::RELAY_AGENT) {
            packet.extend(encode_option(option::RELAY_AGENT, relay));
        }
        packet.push(255);
        packet.resize(packet.len().max(SHORTEST), 0);
        packet
    }
}

fn encode_option(code: u8, value: &[u8]) -> Vec<u8> {
    value.chunks(255).flat_map(|part| [&[code, part.len() as u8], part].concat()).collect()
}
