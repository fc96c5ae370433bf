//! The subnets that the server's own interfaces suggest.

use std::net::IpAddr;

use if_addrs::IfAddr;
use ipnet::IpNet;
use lariat_model::access::Level;

use crate::{App, Result, access::Operator};

pub struct Proposal {
    pub interface: String,
    pub address: IpAddr,
    pub cidr: IpNet,
    /// It was named by `--interface`, so DHCP and TFTP run there.
    pub is_served: bool,
}

/// Those that no subnet overlaps yet. Machines boot over IPv4, so that comes first.
pub async fn proposals(app: &App, operator: &Operator) -> Result<Vec<Proposal>> {
    operator.needs_site(Level::Admin)?;
    let declared = app.store.read().await?.catalog().await?.subnets;
    let found = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let proposals = found.filter(|it| !it.is_loopback() && !it.is_link_local()).filter_map(|it| {
        let prefix = match &it.addr {
            IfAddr::V4(address) => address.prefixlen,
            IfAddr::V6(address) => address.prefixlen,
        };
        let (address, cidr) = (it.ip(), IpNet::new(it.ip(), prefix).ok()?.trunc());
        let is_new =
            !declared.values().any(|old| old.cidr.contains(&cidr) || cidr.contains(&old.cidr));
        let is_served =
            address.is_ipv4() && app.site.interfaces.iter().any(|own| own.name == it.name);
        (is_new && prefix < cidr.max_prefix_len()).then_some(Proposal {
            interface: it.name,
            address,
            cidr,
            is_served,
        })
    });
    let mut proposals: Vec<_> = proposals.collect();
    proposals.sort_by_key(|it| (!it.is_served, it.cidr));
    proposals.dedup_by_key(|it| it.cidr);
    Ok(proposals)
}
