//! ProxyDHCP (PXE 2.1, section 2.2.3): another server gives the address, and this says what to boot.

use std::net::Ipv4Addr;

use dhcproto::v4::MessageType;
use lariat_model::event::Event;

use crate::{
    Answer, Nic, Silence,
    client::Client,
    exchange::Exchange,
    network::{ipv4, within},
    wire::{self, option},
};

/// Inside option 43.
const DISCOVERY_CONTROL: u8 = 6;
const BOOT_ITEM: u8 = 71;
const END: u8 = 255;
/// Boot the file that the offer names, with no menu and no search for a boot server.
const JUST_BOOT: u8 = 8;

pub(crate) fn answer(exchange: &Exchange<'_>, nic: &Nic) -> Result<Answer, Silence> {
    let &Exchange { request, arrival, subnet, client, .. } = exchange;
    let borrowed = Some(request.subject())
        .filter(|&address| request.kind == MessageType::Request && within(subnet, address));
    let kind = match request.kind {
        MessageType::Discover if !arrival.on_proxy_port => MessageType::Offer,
        MessageType::Request | MessageType::Inform if arrival.on_proxy_port => MessageType::Ack,
        // It is the other server's to answer, and says which address the machine takes.
        MessageType::Request => return Ok(Answer { borrowed, ..Answer::default() }),
        _ => return Err(Silence::NothingToBoot),
    };

    let mut reply = exchange.bare(kind);
    let near = ipv4(subnet.cidr.network()).unwrap_or(Ipv4Addr::UNSPECIFIED);
    exchange.add_boot_file(&mut reply, nic, near);
    let Some(file) = reply.file.clone() else {
        let event = exchange.unknown_architecture().ok_or(Silence::NothingToBoot)?;
        return Ok(Answer { events: vec![event], ..Answer::default() });
    };
    if !matches!(client, Client::HttpBoot(_)) {
        reply.add(option::VENDOR_CLASS, b"PXEClient");
    }
    if let Some(uuid) = request.option(option::MACHINE_ID).filter(|uuid| uuid.len() == 17) {
        reply.add(option::MACHINE_ID, uuid);
    }
    let item = request.option(option::VENDOR).and_then(|all| wire::suboption(all, BOOT_ITEM));
    match (kind, client, item) {
        // UEFI gets no such shortcut, which some firmware mishandles. It asks again on port 4011.
        (MessageType::Offer, Client::Pxe(0) | Client::WeakIpxe(0), _) => {
            reply.add(option::VENDOR, [DISCOVERY_CONTROL, 1, JUST_BOOT, END]);
        }
        (MessageType::Ack, _, Some(&[a, b, c, d])) => {
            reply.add(option::VENDOR, [BOOT_ITEM, 4, a, b, c, d, END]);
        }
        _ => {}
    }
    let proxied = Event::DhcpProxied { mac: request.mac, client: client.to_string(), file };
    let (events, firmware) = (vec![proxied], client.firmware());
    Ok(Answer { events, firmware, borrowed, ..exchange.send(&reply) })
}
