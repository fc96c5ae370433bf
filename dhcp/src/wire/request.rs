//! What a client sent.

use std::net::Ipv4Addr;

use dhcproto::v4::{MessageType, Opcode};
use lariat_model::{Mac, lease::ClientNotes};

use super::{Options, option, relay};

/// Of each thing that a client or a relay says, so that a lease takes little room.
const LONGEST_NOTE: usize = 64;

#[derive(Debug, Clone)]
pub struct Request {
    pub mac: Mac,
    pub(crate) kind: MessageType,
    pub(crate) xid: u32,
    pub(crate) flags: u16,
    pub(crate) ciaddr: Ipv4Addr,
    pub(crate) giaddr: Ipv4Addr,
    options: Options,
}

impl Request {
    /// None for all that is not a DHCP client's packet from an Ethernet NIC.
    pub fn decode(packet: &[u8]) -> Option<Self> {
        let (message, options) = super::open(packet, Opcode::BootRequest)?;
        Some(Self {
            mac: Mac::from_bytes(message.chaddr())?,
            kind: MessageType::from(*options.get(&option::MESSAGE_TYPE)?.first()?),
            xid: message.xid(),
            flags: message.flags().into(),
            ciaddr: message.ciaddr(),
            giaddr: message.giaddr(),
            options,
        })
    }

    pub(crate) fn option(&self, code: u8) -> Option<&[u8]> {
        self.options.get(&code).map(Vec::as_slice)
    }

    pub(crate) fn address(&self, code: u8) -> Option<Ipv4Addr> {
        super::address(self.option(code)?)
    }

    /// The first of them, where the option is a list.
    pub(crate) fn number(&self, code: u8) -> Option<u16> {
        self.option(code)?.first_chunk().copied().map(u16::from_be_bytes)
    }

    pub(crate) fn asks_for(&self, code: u8) -> bool {
        self.option(option::WISH_LIST).is_some_and(|wishes| wishes.contains(&code))
    }

    /// The address that the client wants, keeps or gives up (RFC 2131, table 5).
    pub(crate) fn subject(&self) -> Ipv4Addr {
        self.address(option::REQUESTED_ADDRESS).unwrap_or(self.ciaddr)
    }

    pub(crate) fn is_relayed(&self) -> bool {
        !self.giaddr.is_unspecified()
    }

    fn relay_option(&self, code: u8) -> Option<&[u8]> {
        super::suboption(self.option(option::RELAY_AGENT)?, code)
    }

    /// Only a relay is believed: a client could write option 82 itself.
    pub(crate) fn relay_address(&self, code: u8) -> Option<Ipv4Addr> {
        super::address(self.relay_option(code).filter(|_| self.is_relayed())?)
    }

    pub(crate) fn notes(&self) -> ClientNotes {
        ClientNotes {
            client_name: self.option(option::HOST_NAME).and_then(note),
            vendor_class: self.option(option::VENDOR_CLASS).and_then(note),
            circuit_id: self.relay_option(relay::CIRCUIT_ID).and_then(note),
            remote_id: self.relay_option(relay::REMOTE_ID).and_then(note),
        }
    }
}

/// As it stands if it is printable ASCII, and else in hex, as many switches' ids are not.
fn note(value: &[u8]) -> Option<String> {
    let value = &value[..value.len().min(LONGEST_NOTE)];
    // RFC 2132 section 2 has receivers put up with a final NUL.
    match value.strip_suffix(&[0]).unwrap_or(value) {
        [] => None,
        text if text.iter().all(|byte| (b' '..=b'~').contains(byte)) => {
            Some(String::from_utf8_lossy(text).into_owned())
        }
        _ => Some(format!("0x{}", hex::encode(value))),
    }
}
