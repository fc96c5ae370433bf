//! Asks a link who would answer a machine that boots there. No offer is taken up.

use std::net::Ipv4Addr;

use dhcproto::v4::{MessageType, Opcode};
use lariat_model::{Mac, text};

use crate::wire::{self, BROADCAST, FILE, Header, option};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offer {
    pub server: Ipv4Addr,
    /// A proxy gives none.
    pub gives_address: bool,
    pub boot_file: Option<String>,
}

/// As UEFI's, so that proxies answer too.
pub fn discover(mac: Mac, xid: u32) -> Vec<u8> {
    let header = Header { xid, flags: BROADCAST, addresses: [Ipv4Addr::UNSPECIFIED; 4], mac };
    let mut packet = header.encode(Opcode::BootRequest, MessageType::Discover);
    packet
        .extend(wire::encode_option(option::WISH_LIST, &[option::SUBNET_MASK, option::BOOT_FILE]));
    packet.extend(wire::encode_option(option::VENDOR_CLASS, b"PXEClient:Arch:00007:UNDI:003016"));
    packet.extend(wire::encode_option(option::ARCHITECTURE, &[0, 7]));
    wire::finish(packet)
}

/// None for all but an answer to [`discover`] with this `xid`.
pub fn offer(packet: &[u8], xid: u32) -> Option<Offer> {
    let (message, options) = wire::open(packet, Opcode::BootReply)?;
    let server = wire::address(options.get(&option::SERVER)?)?;
    let header = (!options.contains_key(&option::OVERLOAD)).then(|| &packet[FILE]);
    let file = options.get(&option::BOOT_FILE).map(Vec::as_slice).or(header);
    let file = file.and_then(|file| file.split(|&byte| byte == 0).next());
    let boot_file = file
        .filter(|file| !file.is_empty())
        .map(|file| text::line(&String::from_utf8_lossy(file), 128));
    let gives_address = !message.yiaddr().is_unspecified();
    (message.xid() == xid).then_some(Offer { server, gives_address, boot_file })
}
