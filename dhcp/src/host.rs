//! A host, or its BMC, gets the address that the inventory gave it, and no other.

use std::net::Ipv4Addr;

use dhcproto::v4::MessageType;
use lariat_model::{
    Mac,
    event::Event,
    lease::{Lease, LeaseKind},
};

use crate::{Answer, Leases, Nic, Silence, client::Client, exchange::Exchange, wire::option};

/// Only firmware, live systems and BMCs hold these: an installed node's addresses are static.
const LEASE_SECONDS: u32 = 12 * 60 * 60;

pub(crate) fn answer(
    exchange: &Exchange<'_>,
    nic: &Nic,
    address: Ipv4Addr,
    leases: &mut Leases,
) -> Result<Answer, Silence> {
    let &Exchange { request, network, subnet, client, now, .. } = exchange;
    exchange.is_chosen()?;
    let (mac, seconds) = (request.mac, subnet.lease_seconds.unwrap_or(LEASE_SECONDS));
    let (kind, name) = match nic.is_bmc {
        true => (LeaseKind::Bmc, None),
        false => (LeaseKind::Host, Some(&nic.name)),
    };
    let grant = |kind| {
        let mut reply = exchange.grant(kind, address, seconds);
        // UEFI takes an offer that says "PXEClient" for a proxy's, so that is not echoed here.
        exchange.add_boot_file(&mut reply, nic, address);
        if matches!(client, Client::Ipxe(_)) && reply.file.is_some() {
            // Saves iPXE two seconds of waiting for a proxy's offer.
            reply.add(option::IPXE, [0xb0, 1, 1]);
        }
        exchange.add_settings(&mut reply, name);
        reply
    };

    let held = leases.current(address, now).map(|lease| (lease.mac, lease.kind));
    let is_sibling = |other: Mac| network.nics.get(&other).is_some_and(|it| it.host == nic.host);
    let rival = match held.filter(|&(holder, _)| holder != mac) {
        Some((other, LeaseKind::Pool)) => Some(Silence::HeldByStranger(other)),
        // Firmware runs only after a restart, when no other NIC of the machine has an address.
        Some((other, _)) if client == Client::Other && is_sibling(other) => {
            Some(Silence::HeldByOtherNic(other))
        }
        _ => None,
    };
    let is_giving_up =
        held.is_some_and(|(holder, _)| holder == mac) && request.subject() == address;
    let mut give_up = || is_giving_up.then(|| leases.record(exchange.lease(address, kind, 0)));

    match (request.kind, rival) {
        (MessageType::Discover, Some(rival)) => Err(rival),
        (MessageType::Discover, None) => {
            let offer = grant(MessageType::Offer);
            let (client, file) = (client.to_string(), offer.file.clone());
            let mut events = vec![Event::DhcpOffered { mac, address, client, file }];
            events.extend(exchange.unknown_architecture());
            Ok(Answer { events, ..exchange.send(&offer) })
        }
        (MessageType::Request, Some(rival)) => Ok(exchange.refuse(rival.to_string())),
        (MessageType::Request, None) if request.subject() != address => {
            Ok(exchange.refuse(format!("it asked for {}, and has {address}", request.subject())))
        }
        (MessageType::Request, None) => Ok(Answer {
            displaced: (leases.current(address, now).filter(|held| held.mac != mac))
                .map(|held| Lease { expires_at: now, ..held.clone() }),
            lease: Some(leases.record(exchange.lease(address, kind, seconds))),
            events: vec![Event::DhcpAcknowledged { mac, address }],
            firmware: client.firmware().filter(|_| !nic.is_bmc),
            ..exchange.send(&grant(MessageType::Ack))
        }),
        (MessageType::Inform, _) => exchange.inform(name),
        (MessageType::Release, _) => Ok(Answer { lease: give_up(), ..Answer::default() }),
        // There is no other address to give it, so all that can be done is to tell the operator.
        (MessageType::Decline, _) => Ok(Answer {
            lease: give_up(),
            events: vec![Event::DhcpDeclined { mac, address }],
            ..Answer::default()
        }),
        _ => Err(Silence::NotForServers),
    }
}
