//! Chooses addresses. It works on a copy, and the database's constraint has the last word.
//!
//! The work grows with the addresses in use and never with a subnet's size.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
};

use ipnet::IpNet;
use jiff::Timestamp;
use lariat_model::inventory::{AddressRange, Subnet};

pub(crate) struct Allocator {
    taken: BTreeSet<IpAddr>,
    freed: BTreeMap<IpAddr, Timestamp>,
    /// Where the last search in these subnets ended. Addresses are only ever taken here, so the
    /// next can begin there, and a thousand hosts cost a thousand steps.
    cursors: HashMap<Vec<IpNet>, u128>,
}

/// The index of a subnet that has no address left.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Full(pub(crate) usize);

impl Allocator {
    pub(crate) fn new(taken: BTreeSet<IpAddr>, freed: BTreeMap<IpAddr, Timestamp>) -> Self {
        Self { taken, freed, cursors: HashMap::new() }
    }

    /// One address in each of `wanted`, with the same host number where that is free: the number
    /// of `held`, an address that the host already has, or else the lowest that is free in all.
    pub(crate) fn allocate(
        &mut self,
        wanted: &[&Subnet],
        held: Option<(&Subnet, IpAddr)>,
    ) -> Result<Vec<IpAddr>, Full> {
        let mut number = match held {
            Some((subnet, address)) => number_of(subnet, address),
            None => self.lowest_fresh(wanted),
        };
        let mut addresses = Vec::new();
        for (index, subnet) in wanted.iter().enumerate() {
            let address = (number.and_then(|number| address_of(subnet, number)))
                .filter(|&address| self.is_fresh(subnet, address))
                .or_else(|| self.any_in(subnet))
                .ok_or(Full(index))?;
            number = number.or(number_of(subnet, address));
            addresses.push(address);
        }
        self.taken.extend(&addresses);
        Ok(addresses)
    }

    fn is_free(&self, subnet: &Subnet, address: IpAddr) -> bool {
        subnet.allocatable().contains(address)
            && !self.taken.contains(&address)
            && !subnet.is_in_pool(address)
            && !subnet.sets_aside(address)
    }

    /// Free, and not lately someone else's: ARP caches and firewall rules outlive a host.
    fn is_fresh(&self, subnet: &Subnet, address: IpAddr) -> bool {
        self.is_free(subnet, address) && !self.freed.contains_key(&address)
    }

    fn lowest_fresh(&mut self, subnets: &[&Subnet]) -> Option<u128> {
        let key: Vec<IpNet> = subnets.iter().map(|subnet| subnet.cidr).collect();
        let start = self.cursors.get(&key).copied();
        let mut number =
            start.or_else(|| subnets.iter().map(|subnet| first_number(subnet)).max())?;
        let found = loop {
            let in_range = |subnet: &&Subnet| {
                address_of(subnet, number).filter(|&address| address <= subnet.allocatable().last)
            };
            let Some(addresses) = subnets.iter().map(in_range).collect::<Option<Vec<_>>>() else {
                break None;
            };
            if subnets.iter().zip(addresses).all(|(subnet, address)| self.is_fresh(subnet, address))
            {
                break Some(number);
            }
            number += 1;
        };
        self.cursors.insert(key, number);
        found
    }

    fn any_in(&mut self, subnet: &Subnet) -> Option<IpAddr> {
        let range = subnet.allocatable();
        let numbered = self.lowest_fresh(&[subnet]).and_then(|number| address_of(subnet, number));
        // A small IPv6 range runs out of addresses whose digits are all decimal.
        let unnumbered = || {
            let mut all = range.numbers().map(|number| range.address(number));
            all.find(|&address| self.is_fresh(subnet, address))
        };
        let longest_freed = || {
            let free = self.freed.iter().filter(|(address, _)| self.is_free(subnet, **address));
            free.min_by_key(|(_, at)| **at).map(|(address, _)| *address)
        };
        numbered.or_else(unnumbered).or_else(longest_freed)
    }
}

/// Host 69 is `.69` in IPv4 and `::69` in IPv6, where its decimal digits are read as hex.
fn address_of(subnet: &Subnet, number: u128) -> Option<IpAddr> {
    let offset = match subnet.cidr {
        IpNet::V4(_) => number,
        IpNet::V6(_) => u128::from_str_radix(&number.to_string(), 16).ok()?,
    };
    let address = AddressRange::number(subnet.cidr.network()).checked_add(offset)?;
    (address <= AddressRange::number(subnet.cidr.broadcast()))
        .then(|| subnet.usable().address(address))
}

fn number_of(subnet: &Subnet, address: IpAddr) -> Option<u128> {
    let offset =
        AddressRange::number(address).checked_sub(AddressRange::number(subnet.cidr.network()))?;
    if address.is_ipv4() { Some(offset) } else { format!("{offset:x}").parse().ok() }
}

/// The lowest host number that is not below the subnet's range, by bisection.
fn first_number(subnet: &Subnet) -> u128 {
    let (first, mut low, mut high) = (subnet.allocatable().first, 0, 10_u128.pow(32));
    while low < high {
        let middle = low.midpoint(high);
        match address_of(subnet, middle) {
            Some(address) if address < first => low = middle + 1,
            _ => high = middle,
        }
    }
    low
}

#[cfg(test)]
mod tests;
