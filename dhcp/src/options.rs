//! A subnet's keys as DHCP options.

use std::net::IpAddr;

use lariat_model::{Domain, HostName, inventory::Subnet};

use crate::{
    Request,
    network::ipv4,
    wire::{Reply, option},
};

pub(crate) fn add_addressing(reply: &mut Reply, subnet: &Subnet) {
    reply.add(option::SUBNET_MASK, octets(&[subnet.cidr.netmask()]));
    reply.add(option::ROUTER, octets(subnet.gateway.as_slice()));
    reply.add(option::DNS, octets(&subnet.dns));
}

pub(crate) fn add_settings(
    reply: &mut Reply,
    request: &Request,
    subnet: &Subnet,
    domain: Option<&Domain>,
    name: Option<&HostName>,
) {
    if let Some(mtu) = subnet.mtu.filter(|_| request.asks_for(option::MTU)) {
        reply.add(option::MTU, mtu.to_be_bytes());
    }
    if request.asks_for(option::ROUTES) && !subnet.routes.is_empty() {
        reply.add(option::ROUTES, routes(subnet));
    }
    reply.add(option::NTP, octets(&subnet.ntp));
    reply.add(option::HOST_NAME, name.map_or("", HostName::as_str));
    reply.add(option::DOMAIN, domain.map_or("", Domain::as_str));
    if request.asks_for(option::SEARCH) && !subnet.search.is_empty() {
        // A client that has this list does not search option 15's domain.
        let others = subnet.search.iter().filter(|other| Some(*other) != domain);
        reply.add(option::SEARCH, search_list(domain.into_iter().chain(others)));
    }
}

/// The IPv4 ones, end to end.
fn octets(addresses: &[IpAddr]) -> Vec<u8> {
    addresses.iter().copied().filter_map(ipv4).flat_map(|address| address.octets()).collect()
}

/// RFC 3442. A client that takes these ignores option 3, so the default route is among them.
fn routes(subnet: &Subnet) -> Vec<u8> {
    let mut encoded = Vec::new();
    for route in &subnet.routes {
        let (bits, network) = (route.to.prefix_len(), octets(&[route.to.network()]));
        encoded.push(bits);
        encoded.extend(network.iter().take(bits.div_ceil(8).into()));
        encoded.extend(octets(&[route.via]));
    }
    if let Some(gateway) = subnet.gateway {
        encoded.push(0);
        encoded.extend(octets(&[gateway]));
    }
    encoded
}

/// RFC 3397, without the compression that it allows.
fn search_list<'a>(domains: impl Iterator<Item = &'a Domain>) -> Vec<u8> {
    let labels = domains.flat_map(|domain| domain.as_str().split('.').chain([""]));
    labels.flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes())).collect()
}
