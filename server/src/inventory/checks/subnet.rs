//! What may be wrong in one subnet.

use std::{net::IpAddr, ops::RangeInclusive};

use lariat_model::{
    inventory::{Purpose, Route, Subnet},
    text,
};

use super::{Faults, all_differ};

/// More would not fit a DHCP reply.
const MOST_SERVERS: usize = 8;
const MOST_ROUTES: usize = 32;
const MOST_RESERVATIONS: usize = 4_096;
/// With the inventory's own, the six that older resolvers read.
const MOST_DOMAINS: usize = 5;
/// The server keeps each address in memory.
const LARGEST_POOL: u128 = 65_536;
const LEASE_SECONDS: RangeInclusive<u32> = 30..=31 * 24 * 60 * 60;

pub(super) fn faults(subnet: &Subnet) -> Faults {
    let (cidr, mut faults) = (subnet.cidr, Faults::default());
    let is_unicast = !cidr.network().is_multicast() && !cidr.network().is_unspecified();
    faults.unless(is_unicast, format!("{cidr} is not a network that hosts can be on"));
    if let Some(gateway) = subnet.gateway {
        let fits = can_be_router(subnet, gateway);
        faults.unless(fits, format!("the gateway {gateway} is not a usable address of {cidr}"));
    }
    for (key, range) in [("range", subnet.range), ("pool", subnet.pool)] {
        let Some(range) = range else { continue };
        let fits = cidr.contains(&range.first) && cidr.contains(&range.last);
        faults.unless(fits, format!("the {key} {range} is not inside {cidr}"));
    }
    reservations(subnet, &mut faults);
    dhcp(subnet, &mut faults);
    routes(subnet, &mut faults);
    if let Some(mtu) = subnet.mtu {
        // RFC 2131 section 2, and RFC 8200 section 5.
        let least = if cidr.network().is_ipv4() { 576 } else { 1_280 };
        faults.unless(mtu >= least, format!("`mtu` is {mtu}, and must be {least} or more"));
    }
    if let Some(vlan) = subnet.vlan {
        faults.unless((1..=4_094).contains(&vlan), "`vlan` is a number from 1 to 4094");
        let why = "`vlan` is for the BMCs of an IPMI subnet; a node's VLANs go under `network`";
        faults.unless(subnet.purpose == Purpose::Ipmi, why);
    }
    faults.at_most("search", subnet.search.len(), MOST_DOMAINS, "domains");
    faults.at_most("dns", subnet.dns.len(), MOST_SERVERS, "servers");
    faults.at_most("ntp", subnet.ntp.len(), MOST_SERVERS, "servers");
    faults
}

fn reservations(subnet: &Subnet, faults: &mut Faults) {
    faults.at_most("reservations", subnet.reservations.len(), MOST_RESERVATIONS, "addresses");
    for (address, what) in subnet.reservations.iter().take(MOST_RESERVATIONS) {
        let why = format!(
            "`reservations` has {address}, which is not a usable address of {}",
            subnet.cidr
        );
        faults.unless(subnet.usable().contains(*address), why);
        let why = format!(
            "`reservations` must say what {address} is, in one line of 100 characters at most"
        );
        faults.unless(!what.is_empty() && text::line(what, 100) == *what, why);
    }
}

fn dhcp(subnet: &Subnet, faults: &mut Faults) {
    let is_ipv4 = subnet.cidr.network().is_ipv4();
    if let Some(mode) = subnet.dhcp.filter(|_| subnet.answers_boots()) {
        let why = format!("`dhcp: {mode}` is for IPv4; nodes get their IPv6 addresses statically");
        faults.unless(is_ipv4, why);
    }
    // Without `dhcp: serve` it is another server's, which hosts are only kept out of.
    if let Some(pool) = subnet.pool.filter(|_| subnet.serves_dhcp()) {
        let why = format!("`pool` has {} addresses, and may have {LARGEST_POOL}", pool.size());
        faults.unless(pool.size() <= LARGEST_POOL, why);
    }
    let (least, most) = LEASE_SECONDS.into_inner();
    faults.unless(
        subnet.lease_seconds.is_none_or(|seconds| LEASE_SECONDS.contains(&seconds)),
        format!("`lease_seconds` is a number from {least} to {most}"),
    );
}

fn routes(subnet: &Subnet, faults: &mut Faults) {
    faults.at_most("routes", subnet.routes.len(), MOST_ROUTES, "routes");
    let cidr = subnet.cidr;
    for &Route { to, via } in subnet.routes.iter().take(MOST_ROUTES) {
        let is_same_family = to.network().is_ipv4() == cidr.network().is_ipv4();
        faults.unless(is_same_family, format!("the route to {to} is not of the family of {cidr}"));
        faults.unless(
            to.prefix_len() > 0,
            format!("the route to {to} is the default: give it as `gateway`"),
        );
        let why =
            format!("the route to {to} goes via {via}, which is not a usable address of {cidr}");
        faults.unless(can_be_router(subnet, via), why);
    }
    let destinations: Vec<_> = subnet.routes.iter().map(|route| route.to).collect();
    faults.unless(all_differ(&destinations), "`routes` has two for one network");
}

fn can_be_router(subnet: &Subnet, address: IpAddr) -> bool {
    let is_link_local = matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
    subnet.usable().contains(address) || (is_link_local && subnet.cidr.network().is_ipv6())
}
