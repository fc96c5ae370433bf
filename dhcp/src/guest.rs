//! A machine that is no host gets an address from the pool, and something to boot only where the
//! subnet has `discovery`.

use dhcproto::v4::MessageType;
use jiff::Timestamp;
use lariat_model::{inventory::Subnet, lease::LeaseKind};

use crate::{Answer, Leases, Request, Silence, exchange::Exchange, wire::option};

/// Short, so that machines which only passed through soon leave room.
const LEASE_SECONDS: u32 = 60 * 60;
const DECLINED_FOR_SECONDS: u32 = 60 * 60;

/// Of several subnets on one link: the one that the request is about, else the one where the
/// machine has been before, else the first with room, and among those one with `discovery`.
pub(crate) fn best_pool<'a>(
    subnets: impl Iterator<Item = &'a Subnet>,
    request: &Request,
    leases: &Leases,
    now: Timestamp,
) -> Option<&'a Subnet> {
    subnets.min_by_key(|subnet| {
        let pool = leases.pool(subnet);
        (
            request.kind == MessageType::Discover || !subnet.is_in_pool(request.subject().into()),
            pool.and_then(|pool| pool.lease_of(request.mac)).is_none(),
            pool.and_then(|pool| pool.longest_free(now)).is_none(),
            subnet.discovery().is_none(),
        )
    })
}

pub(crate) fn answer(exchange: &Exchange<'_>, leases: &mut Leases) -> Result<Answer, Silence> {
    let &Exchange { request, network, subnet, now, .. } = exchange;
    let is_chosen = exchange.is_chosen()?;
    let (mac, subject) = (request.mac, request.subject());
    let seconds = subnet.lease_seconds.unwrap_or(LEASE_SECONDS);
    let grant = |kind, address| {
        let mut reply = exchange.grant(kind, address, seconds);
        if subnet.discovery().is_some() {
            exchange.lead_to_script(&mut reply, address);
        }
        exchange.add_settings(&mut reply, None);
        exchange.send(&reply)
    };
    let pool = leases.pool_mut(subnet).ok_or(Silence::UnknownMac)?;
    let own = pool.lease_of(mac);
    // A machine that took two servers' offers in turn has two leases, and may be using either.
    let is_own = own == Some(subject) || pool.holder(subject, now) == Some(mac);

    match request.kind {
        MessageType::Discover => {
            let address = pool.offer(mac, request.address(option::REQUESTED_ADDRESS), now);
            let address = address.ok_or(Silence::PoolFull { on: exchange.server() })?;
            Ok(grant(MessageType::Offer, address))
        }
        // RFC 2131 section 4.3.2.
        MessageType::Request => {
            let has_another = own.is_some_and(|own| !pool.is_free(own, now));
            let is_available = is_own || (pool.is_free(subject, now) && !has_another);
            let is_rebooting = !is_chosen && request.ciaddr.is_unspecified();
            let is_ours = (network.is_taken)(subject)
                || (network.subnet_of(subject))
                    .is_some_and(|it| it.serves_dhcp() && it.is_in_pool(subject.into()));
            if is_available && (is_own || !is_rebooting) {
                let lease = leases.record(exchange.lease(subject, LeaseKind::Pool, seconds));
                Ok(Answer { lease: Some(lease), ..grant(MessageType::Ack, subject) })
            } else if !is_available && (is_chosen || is_ours) {
                Ok(exchange.refuse(format!("{subject} is not free for it on this network")))
            } else {
                // It may be another server's lease, which a NAK would take from it.
                Err(Silence::NotOurLease(subject))
            }
        }
        MessageType::Inform => exchange.inform(None),
        MessageType::Release if is_own => {
            let lease = leases.record(exchange.lease(subject, LeaseKind::Pool, 0));
            Ok(Answer { lease: Some(lease), ..Answer::default() })
        }
        MessageType::Decline if is_own => {
            let seconds = if pool.may_set_aside(now) { DECLINED_FOR_SECONDS } else { 0 };
            let lease = leases.record(exchange.lease(subject, LeaseKind::Declined, seconds));
            Ok(Answer { lease: Some(lease), ..Answer::default() })
        }
        MessageType::Release | MessageType::Decline => Err(Silence::NotOurLease(subject)),
        _ => Err(Silence::NotForServers),
    }
}
