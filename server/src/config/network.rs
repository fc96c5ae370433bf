//! A node's network, as the `network` variable of its templates. See docs/networks.md.

use std::net::IpAddr;

use lariat_model::{
    Domain, Mac, Name,
    inventory::{self, Effective, Link, LinkKind, Route, Subnet},
};
use serde_json::{Value, json};

use super::distinct;
use crate::store::{Catalog, Declared};

pub(super) struct Network<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) host: &'a Declared,
    pub(super) effective: &'a Effective,
    pub(super) boot_mac: Option<Mac>,
}

/// One of the node's own addresses.
struct Address<'a> {
    name: &'a Name,
    subnet: &'a Subnet,
    address: IpAddr,
}

impl Address<'_> {
    fn with_prefix(&self) -> String {
        format!("{}/{}", self.address, self.subnet.cidr.prefix_len())
    }
}

impl Network<'_> {
    pub(super) fn boot_address(&self) -> Option<IpAddr> {
        self.boot().map(|boot| boot.address)
    }

    pub(super) fn context(&self) -> Value {
        let wiring = self.effective.network.as_deref();
        let subnets = || self.addresses().map(|own| own.subnet);
        let search: Vec<&Domain> =
            distinct(self.catalog.domain.iter().chain(subnets().flat_map(|subnet| &subnet.search)));
        json!({
            "mac": self.boot_mac,
            "ipv4": self.family(true, None),
            "ipv6": self.family(false, None),
            "ntp": distinct(subnets().flat_map(|subnet| &subnet.ntp)),
            "search": search,
            "mtu": subnets().filter_map(|subnet| subnet.mtu).min(),
            "links": wiring.map_or_else(Vec::new, |wiring| {
                self.links(wiring, wiring.stack(wiring.links().map(|link| link.name)))
            }),
            "boot": self.boot_link(),
            "live": wiring.filter(|wiring| wiring.live).and_then(|wiring| self.live(wiring)),
        })
    }

    /// In the order of the host's `subnets`.
    fn addresses(&self) -> impl Iterator<Item = Address<'_>> {
        self.effective.node_subnets(&self.catalog.subnets).filter_map(|(name, subnet)| {
            Some(Address { name, subnet, address: *self.host.addresses.get(name)? })
        })
    }

    fn addresses_of(&self, ipv4: bool) -> impl Iterator<Item = Address<'_>> {
        self.addresses().filter(move |own| own.address.is_ipv4() == ipv4)
    }

    fn boot(&self) -> Option<Address<'_>> {
        let (name, _) = self.effective.boot_subnet(&self.catalog.subnets)?;
        self.addresses().find(|own| own.name == name)
    }

    /// The address whose subnet gives the default route.
    fn way_out(&self, ipv4: bool) -> Option<Address<'_>> {
        let chosen =
            self.effective.network.as_ref().map_or(&[][..], |wiring| &wiring.default_route);
        let candidates = self.addresses_of(ipv4).filter(|own| own.subnet.gateway.is_some());
        candidates.min_by_key(|own| !chosen.contains(own.name))
    }

    /// Those that its link declares through this subnet, and then the subnet's to other networks.
    fn routes(&self, own: &Address<'_>) -> Vec<Route> {
        let link = self.effective.network.as_ref().and_then(|wiring| wiring.carrier(own.name));
        let declared = link.map_or(&[][..], |link| link.routes);
        let is_through = |route: &&Route| match route.via {
            IpAddr::V6(via) if via.is_unicast_link_local() => own.address.is_ipv6(),
            via => own.subnet.cidr.contains(&via),
        };
        let stands = |route: &&Route| declared.iter().all(|other| other.to != route.to);
        let inherited = own.subnet.routes.iter().filter(stands);
        declared.iter().filter(is_through).chain(inherited).copied().collect()
    }

    /// The address from which the node reaches `peer`.
    fn way_to(&self, peer: IpAddr) -> Option<Address<'_>> {
        let way_out = self.way_out(peer.is_ipv4()).map(|own| own.name);
        self.addresses_of(peer.is_ipv4()).max_by_key(|own| {
            let routed = self.routes(own).into_iter().map(|route| route.to);
            let matches = routed.chain([own.subnet.cidr]).filter(|to| to.contains(&peer));
            (matches.map(|to| to.prefix_len()).max(), Some(own.name) == way_out)
        })
    }

    /// What one link has of an address family, or with none what the whole node has.
    fn family(&self, ipv4: bool, link: Option<Link<'_>>) -> Value {
        let is_here = |own: &Address<'_>| link.is_none_or(|link| link.subnets.contains(own.name));
        let here = || self.addresses_of(ipv4).filter(is_here);
        // systemd-resolved asks a link's servers through that link alone, so a server goes on the
        // link that leads to it, whichever subnet names it.
        let dns = self.addresses().flat_map(|own| &own.subnet.dns).filter(|server| {
            server.is_ipv4() == ipv4
                && (link.is_none() || self.way_to(**server).is_some_and(|own| is_here(&own)))
        });
        json!({
            "addresses": here().map(|own| own.with_prefix()).collect::<Vec<_>>(),
            "gateway": self.way_out(ipv4).filter(is_here).and_then(|own| own.subnet.gateway),
            "dns": distinct(dns),
            "routes": distinct(here().flat_map(|own| self.routes(&own))),
        })
    }

    fn links(&self, wiring: &inventory::Network, links: Vec<Link<'_>>) -> Vec<Value> {
        links.into_iter().map(|link| self.link(wiring, link)).collect()
    }

    fn link(&self, wiring: &inventory::Network, link: Link<'_>) -> Value {
        let macs = &self.host.spec.macs;
        let mac = wiring.stack([link.name]).into_iter().find_map(|lower| match lower.kind {
            LinkKind::Ethernet(ethernet) => ethernet.nic.among(macs),
            _ => None,
        });
        let controller = wiring.controller(link.name);
        let is_primary = controller.is_some_and(|controller| {
            matches!(controller.kind, LinkKind::Bond(bond) if bond.primary.as_ref() == Some(link.name))
        });
        let vlans = wiring.vlans.iter().filter(|(_, vlan)| vlan.link == *link.name);
        let mut value = json!({
            "name": link.name,
            "kind": link.kind_name(),
            "uuid": uuid(wiring, link),
            "mac": mac,
            "mtu": wiring.mtu(link, &self.catalog.subnets),
            "controller": controller.map(|it| json!({"name": it.name, "kind": it.kind_name()})),
            "is_primary": is_primary,
            "vlans": vlans.map(|(name, _)| name).collect::<Vec<_>>(),
            "ipv4": self.family(true, Some(link)),
            "ipv6": self.family(false, Some(link)),
        });
        value[link.kind_name()] = match link.kind {
            LinkKind::Ethernet(_) => {
                json!({"nic": macs.iter().position(|&own| Some(own) == mac).map(|index| index + 1)})
            }
            LinkKind::Bond(bond) => json!({
                "interfaces": bond.interfaces,
                "mode": bond.mode(),
                "lacp_rate": bond.lacp_rate,
                "hash_policy": bond.hash_policy,
                "mii_monitor_ms": bond.mii_monitor_ms(),
                "primary": bond.primary,
            }),
            LinkKind::Vlan(vlan) => json!({
                "id": vlan.id,
                "link": vlan.link,
                "link_uuid": wiring.link(&vlan.link).map(|parent| uuid(wiring, parent)),
            }),
            LinkKind::Bridge(bridge) => json!({"interfaces": bridge.interfaces, "stp": bridge.stp}),
        };
        value
    }

    /// For an installer that sets up only the NIC that booted: the boot address, with its own
    /// subnet's gateway, and all that shares its link.
    fn boot_link(&self) -> Value {
        let (wiring, boot) = (self.effective.network.as_deref(), self.boot());
        let link = wiring.zip(boot.as_ref()).and_then(|(wiring, boot)| wiring.carrier(boot.name));
        let gateway = boot.as_ref().and_then(|boot| boot.subnet.gateway);
        let mut ipv4 = self.family(true, link);
        // The default route may be another link's, which such an installer does not make.
        if ipv4["gateway"].is_null() {
            ipv4["gateway"] = json!(gateway);
        }
        json!({
            "address": boot.as_ref().map(|boot| boot.address),
            "netmask": boot.as_ref().map(|boot| boot.subnet.cidr.netmask()),
            "gateway": gateway,
            "mtu": boot.as_ref().and_then(|boot| boot.subnet.mtu),
            "ipv4": ipv4,
            "ipv6": self.family(false, link),
        })
    }

    /// What the live system's initramfs needs to reach the server, and no more.
    fn live(&self, wiring: &inventory::Network) -> Option<Value> {
        let boot = self.boot()?;
        let top = wiring.carrier(boot.name)?;
        Some(json!({
            "links": self.links(wiring, wiring.stack([top.name])),
            "address": boot.address,
            "netmask": boot.subnet.cidr.netmask(),
            "gateway": boot.subnet.gateway,
            "routes": self.routes(&boot),
        }))
    }
}

/// NetworkManager's profiles name each other by UUID, which need differ only within one node.
fn uuid(wiring: &inventory::Network, link: Link<'_>) -> String {
    let number = wiring.links().take_while(|other| other.name != link.name).count();
    format!("6c617269-6174-8000-8000-{number:012x}")
}
