//! Every lease, and the pools that follow from them and from the inventory.

use std::{collections::HashMap, net::Ipv4Addr};

use ipnet::IpNet;
use jiff::Timestamp;
use lariat_model::{inventory::Subnet, lease::Lease};

use crate::{Network, network::ipv4, pool::Pool};

#[derive(Debug, Default)]
pub struct Leases {
    /// The last of each address, ended or not.
    latest: HashMap<Ipv4Addr, Lease>,
    pools: Vec<(IpNet, Pool)>,
    /// Of the network that `pools` were made for.
    revision: Option<i64>,
    place: (usize, usize),
}

impl FromIterator<Lease> for Leases {
    fn from_iter<I: IntoIterator<Item = Lease>>(leases: I) -> Self {
        let latest = leases.into_iter().map(|lease| (lease.address, lease)).collect();
        Self { latest, ..Self::default() }
    }
}

impl Leases {
    pub(crate) fn current(&self, address: Ipv4Addr, now: Timestamp) -> Option<&Lease> {
        self.latest.get(&address).filter(|lease| lease.expires_at > now)
    }

    /// For what this server grants, and what it learns that another has. Gives the lease back.
    pub fn record(&mut self, lease: Lease) -> Lease {
        self.pools.iter_mut().for_each(|(_, pool)| pool.record(&lease));
        self.latest.insert(lease.address, lease.clone());
        lease
    }

    /// Has this server begin in a part of each pool where no other does, so that two seldom offer
    /// one address to two machines. It has `before` of its `fellows` ahead of it.
    pub fn share(&mut self, before: usize, fellows: usize) {
        if std::mem::replace(&mut self.place, (before, fellows)) != self.place {
            self.revision = None;
        }
    }

    pub(crate) fn pool(&self, subnet: &Subnet) -> Option<&Pool> {
        self.pools.iter().find(|(cidr, _)| *cidr == subnet.cidr).map(|(_, pool)| pool)
    }

    pub(crate) fn pool_mut(&mut self, subnet: &Subnet) -> Option<&mut Pool> {
        self.pools.iter_mut().find(|(cidr, _)| *cidr == subnet.cidr).map(|(_, pool)| pool)
    }

    /// Makes the pools anew if the inventory has changed. Offers are forgotten, and leases are not.
    pub(crate) fn fit(&mut self, network: &Network<'_>) {
        if self.revision.replace(network.revision) == Some(network.revision) {
            return;
        }
        let served = network.subnets.iter().map(|(_, it)| it).filter(|it| it.serves_dhcp());
        let pools = served.filter_map(|subnet| {
            let range = subnet.pool?.overlap(subnet.usable());
            let addresses = (range.numbers().map(|number| range.address(number)))
                .filter(|&address| !subnet.sets_aside(address))
                .filter_map(ipv4)
                .filter(|&address| !(network.is_taken)(address));
            Some((subnet.cidr, Pool::new(addresses, self.place)))
        });
        self.pools = pools.collect();

        // Oldest first, so that a machine which has had several addresses keeps the last.
        let mut leases: Vec<&Lease> = self.latest.values().collect();
        leases.sort_unstable_by_key(|lease| lease.expires_at);
        for lease in leases {
            self.pools.iter_mut().for_each(|(_, pool)| pool.record(lease));
        }
    }
}
