//! What may be wrong in one subnet.

use lariat_model::inventory::Subnet;

use super::Faults;

/// More would not fit a DHCP reply.
const MOST_SERVERS: usize = 8;

pub(super) fn faults(subnet: &Subnet) -> Faults {
    let (cidr, mut faults) = (subnet.cidr, Faults::default());
    let is_unicast = !cidr.network().is_multicast() && !cidr.network().is_unspecified();
    faults.unless(is_unicast, format!("{cidr} is not a network that hosts can be on"));
    if let Some(gateway) = subnet.gateway {
        let link_local = matches!(gateway, std::net::IpAddr::V6(v6) if v6.is_unicast_link_local());
        let fits = subnet.usable().contains(gateway) || (link_local && cidr.network().is_ipv6());
        faults.unless(fits, format!("the gateway {gateway} is not a usable address of {cidr}"));
    }
    if let Some(range) = subnet.range {
        let fits = cidr.contains(&range.first) && cidr.contains(&range.last);
        faults.unless(fits, format!("the range {range} is not inside {cidr}"));
    }
    let dhcp_fits = !subnet.serves_dhcp() || cidr.network().is_ipv4();
    faults
        .unless(dhcp_fits, "`dhcp: serve` is for IPv4; nodes get their IPv6 addresses statically");
    faults.at_most("dns", subnet.dns.len(), MOST_SERVERS, "servers");
    faults.at_most("ntp", subnet.ntp.len(), MOST_SERVERS, "servers");
    faults
}
