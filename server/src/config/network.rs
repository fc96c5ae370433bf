//! A node's network, as the `network` variable of its templates.

use std::net::IpAddr;

use lariat_model::{
    Mac,
    inventory::{Effective, Purpose, Subnet},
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

impl Network<'_> {
    /// The node's own addresses, without its BMC's, in the order of its `subnets`.
    fn node_addresses(&self) -> impl Iterator<Item = (&Subnet, IpAddr)> {
        let addresses = self.effective.subnets.iter().filter_map(|name| {
            Some((self.catalog.subnets.get(name)?, *self.host.addresses.get(name)?))
        });
        addresses.filter(|(subnet, _)| subnet.purpose != Purpose::Ipmi)
    }

    pub(super) fn boot_address(&self) -> Option<IpAddr> {
        let ipv4 = self.node_addresses().filter(|(_, address)| address.is_ipv4());
        ipv4.min_by_key(|(subnet, _)| (!subnet.answers_boots(), subnet.purpose))
            .map(|(_, address)| address)
    }

    pub(super) fn context(&self) -> Value {
        let ntp = distinct(self.node_addresses().flat_map(|(subnet, _)| &subnet.ntp));
        json!({"mac": self.boot_mac, "ipv4": self.family(true), "ipv6": self.family(false), "ntp": ntp})
    }

    fn family(&self, ipv4: bool) -> Value {
        let own = || self.node_addresses().filter(move |(_, address)| address.is_ipv4() == ipv4);
        let with_prefix = |(subnet, address): (&Subnet, IpAddr)| {
            format!("{address}/{}", subnet.cidr.prefix_len())
        };
        let dns = self.node_addresses().flat_map(|(subnet, _)| &subnet.dns);
        json!({
            "addresses": own().map(with_prefix).collect::<Vec<_>>(),
            "gateway": own().find_map(|(subnet, _)| subnet.gateway),
            "dns": distinct(dns.filter(|server| server.is_ipv4() == ipv4)),
        })
    }
}
