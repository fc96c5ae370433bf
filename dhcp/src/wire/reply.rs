//! What the server sends, fitted to the size that the client can take.

use std::net::Ipv4Addr;

use dhcproto::v4::{MessageType, Opcode};

use super::{BROADCAST, END, FILE, Header, OVERLOADS, Request, encode_option, finish, option};

const IP_AND_UDP_HEADERS: usize = 28;
/// Option 52, and the end mark.
const TRAILER: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reply {
    pub(crate) kind: MessageType,
    pub(crate) yiaddr: Ipv4Addr,
    pub(crate) siaddr: Ipv4Addr,
    pub(crate) file: Option<String>,
    /// Encoded, and the most needed first: those that do not fit are left out.
    pub(crate) options: Vec<Vec<u8>>,
}

impl Reply {
    pub(crate) fn new(kind: MessageType) -> Self {
        let nowhere = Ipv4Addr::UNSPECIFIED;
        Self { kind, yiaddr: nowhere, siaddr: nowhere, file: None, options: Vec::new() }
    }

    /// An empty value is not sent.
    pub(crate) fn add(&mut self, code: u8, value: impl AsRef<[u8]>) {
        self.options.push(encode_option(code, value.as_ref()));
    }

    /// With `may_overload`, options that do not fit go into the header's unused fields.
    pub(crate) fn encode(&self, request: &Request, may_overload: bool) -> Vec<u8> {
        let (flags, ciaddr) = match self.kind {
            // The client's address is wrong, so a relay must broadcast (RFC 2131 section 4.3.2).
            MessageType::Nak => (request.flags | BROADCAST, Ipv4Addr::UNSPECIFIED),
            // A relay could not send it to `yiaddr`: a proxy's offer has none.
            MessageType::Offer if self.yiaddr.is_unspecified() => {
                (request.flags | BROADCAST, Ipv4Addr::UNSPECIFIED)
            }
            MessageType::Offer => (request.flags, Ipv4Addr::UNSPECIFIED),
            _ => (request.flags, request.ciaddr),
        };
        let addresses = [ciaddr, self.yiaddr, self.siaddr, request.giaddr];
        let header = Header { xid: request.xid, flags, addresses, mac: request.mac };
        let mut packet = header.encode(Opcode::BootReply, self.kind);
        let file = self.file.iter().flat_map(|file| file.bytes()).take(FILE.len() - 1);
        packet[FILE].iter_mut().zip(file).for_each(|(place, byte)| *place = byte);

        let largest = request.number(option::LARGEST_MESSAGE).unwrap_or(0).clamp(576, 1_500);
        let room = usize::from(largest) - IP_AND_UDP_HEADERS - TRAILER;
        let mut spare = OVERLOADS.map(|(bit, field)| (bit, field, Vec::<u8>::new()));
        for option in &self.options {
            if packet.len() + option.len() <= room {
                packet.extend(option);
            } else if may_overload && self.file.is_none() {
                let roomy = spare.iter_mut().find(|it| it.2.len() + option.len() < it.1.len());
                roomy.into_iter().for_each(|(_, _, held)| held.extend(option));
            }
        }
        let mut overload = 0;
        for (bit, field, mut held) in spare.into_iter().filter(|(_, _, held)| !held.is_empty()) {
            held.push(END);
            packet[field][..held.len()].copy_from_slice(&held);
            overload |= bit;
        }
        if overload != 0 {
            packet.extend([option::OVERLOAD, 1, overload]);
        }
        // Last and byte for byte. The relay takes it out again (RFC 3046 section 2.2).
        let relay = request.option(option::RELAY_AGENT).unwrap_or_default();
        packet.extend(encode_option(option::RELAY_AGENT, relay));
        finish(packet)
    }
}
