//! DHCPv4 packets (RFC 2131).
//!
//! Options are read raw, with dhcproto's borrowed decoder: its owned one drops every option after
//! one that it dislikes, such as a Latin-1 host name.

mod reply;
mod request;

use std::{collections::BTreeMap, net::Ipv4Addr, ops::Range};

use dhcproto::v4::{
    HType, MAGIC, MessageType, Opcode,
    borrowed::{DhcpOptionIterator, Message},
};
use lariat_model::Mac;
pub(crate) use reply::Reply;
pub use request::Request;

/// RFC 2132's numbers, and later ones.
pub(crate) mod option {
    pub(crate) const SUBNET_MASK: u8 = 1;
    pub(crate) const ROUTER: u8 = 3;
    pub(crate) const DNS: u8 = 6;
    pub(crate) const HOST_NAME: u8 = 12;
    pub(crate) const DOMAIN: u8 = 15;
    pub(crate) const MTU: u8 = 26;
    pub(crate) const NTP: u8 = 42;
    pub(crate) const VENDOR: u8 = 43;
    pub(crate) const REQUESTED_ADDRESS: u8 = 50;
    pub(crate) const LEASE_TIME: u8 = 51;
    pub(crate) const OVERLOAD: u8 = 52;
    pub(crate) const MESSAGE_TYPE: u8 = 53;
    pub(crate) const SERVER: u8 = 54;
    pub(crate) const WISH_LIST: u8 = 55;
    pub(crate) const MESSAGE: u8 = 56;
    pub(crate) const LARGEST_MESSAGE: u8 = 57;
    pub(crate) const VENDOR_CLASS: u8 = 60;
    pub(crate) const CLIENT_ID: u8 = 61;
    pub(crate) const BOOT_FILE: u8 = 67;
    pub(crate) const USER_CLASS: u8 = 77;
    pub(crate) const RELAY_AGENT: u8 = 82;
    pub(crate) const ARCHITECTURE: u8 = 93;
    pub(crate) const MACHINE_ID: u8 = 97;
    pub(crate) const SEARCH: u8 = 119;
    pub(crate) const ROUTES: u8 = 121;
    pub(crate) const IPXE: u8 = 175;
}

/// Inside option 82.
pub(crate) mod relay {
    pub(crate) const CIRCUIT_ID: u8 = 1;
    pub(crate) const REMOTE_ID: u8 = 2;
    /// RFC 3527. Where all leaves of a fabric share a gateway address, `giaddr` is a loopback's.
    pub(crate) const LINK_SELECTION: u8 = 5;
    pub(crate) const SERVER_OVERRIDE: u8 = 11;
}

const SNAME: Range<usize> = 44..108;
pub(crate) const FILE: Range<usize> = 108..236;
const COOKIE: Range<usize> = 236..240;
/// The fields that may hold options, each with its bit in option 52, in the order of RFC 3396.
const OVERLOADS: [(u8, Range<usize>); 2] = [(1, FILE), (2, SNAME)];
pub(crate) const BROADCAST: u16 = 0x8000;
const END: u8 = 255;
/// Relays and old ROMs drop what is shorter than a BOOTP packet (RFC 1542 section 2.1).
const SHORTEST: usize = 300;

pub(crate) type Options = BTreeMap<u8, Vec<u8>>;

/// None for all that is not a DHCP packet of this direction, to or from an Ethernet NIC.
pub(crate) fn open(packet: &[u8], direction: Opcode) -> Option<(Message<'_>, Options)> {
    let message = Message::new(packet).ok()?;
    // The decoder trusts `hlen`, and panics past 16.
    let is_ethernet = message.htype() == HType::Eth && message.hlen() == 6;
    if message.opcode() != direction || !is_ethernet || *packet.get(COOKIE)? != MAGIC {
        return None;
    }
    let mut options = Options::new();
    gather(&packet[COOKIE.end..], &mut options);
    let overload = options.get(&option::OVERLOAD).and_then(|value| value.first()).copied();
    for (bit, field) in OVERLOADS {
        if overload.unwrap_or(0) & bit != 0 {
            gather(&packet[field], &mut options);
        }
    }
    Some((message, options))
}

/// An option may come in several parts, in any of three fields (RFC 3396).
fn gather(field: &[u8], options: &mut Options) {
    for option in DhcpOptionIterator::new(field) {
        options.entry(option.code().into()).or_default().extend_from_slice(option.data());
    }
}

pub(crate) fn suboption(mut all: &[u8], wanted: u8) -> Option<&[u8]> {
    while let [code, length, rest @ ..] = all {
        let (value, next) = rest.split_at_checked((*length).into())?;
        if *code == wanted {
            return Some(value);
        }
        all = next;
    }
    None
}

pub(crate) fn address(value: &[u8]) -> Option<Ipv4Addr> {
    <[u8; 4]>::try_from(value).ok().map(Ipv4Addr::from)
}

pub(crate) struct Header {
    pub(crate) xid: u32,
    pub(crate) flags: u16,
    /// `ciaddr`, `yiaddr`, `siaddr` and `giaddr`.
    pub(crate) addresses: [Ipv4Addr; 4],
    pub(crate) mac: Mac,
}

impl Header {
    /// The packet up to its message type, which some ROMs look for in the first place only.
    pub(crate) fn encode(&self, direction: Opcode, kind: MessageType) -> Vec<u8> {
        let mut packet = Vec::with_capacity(576);
        packet.extend([direction.into(), HType::Eth.into(), 6, 0]);
        packet.extend(self.xid.to_be_bytes());
        packet.extend([0, 0]);
        packet.extend(self.flags.to_be_bytes());
        packet.extend(self.addresses.iter().flat_map(Ipv4Addr::octets));
        packet.extend(self.mac.bytes());
        packet.resize(COOKIE.start, 0);
        packet.extend(MAGIC);
        packet.extend([option::MESSAGE_TYPE, 1, kind.into()]);
        packet
    }
}

/// In parts if it is long (RFC 3396), and not at all if it is empty.
pub(crate) fn encode_option(code: u8, value: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::with_capacity(value.len() + 2);
    for part in value.chunks(255) {
        encoded.extend([code, part.len() as u8]);
        encoded.extend_from_slice(part);
    }
    encoded
}

pub(crate) fn finish(mut packet: Vec<u8>) -> Vec<u8> {
    packet.push(END);
    packet.resize(packet.len().max(SHORTEST), 0);
    packet
}
