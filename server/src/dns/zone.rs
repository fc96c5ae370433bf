//! The inventory as zones: the domain, and the reverse zones of the subnets.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_proto::rr::{
    Name, RData,
    rdata::{NS, PTR, SOA},
};
use ipnet::IpNet;
use lariat_model::{HostName, inventory::Purpose};

use crate::directory::Directory;

pub(super) const TTL: u32 = 60;
/// Scripts add a host and look it up at once, often having looked just before.
pub(super) const NEGATIVE_TTL: u32 = 5;

// A host's name is one label, so no name of two can be a host's.
const BMCS: &str = "bmc";
const NAME_SERVER: [&str; 2] = ["ns", "lariat"];

/// A name in one of the zones.
pub(super) struct Place {
    pub(super) apex: Name,
    pub(super) soa: SOA,
    /// None if the name does not exist. One that only has names under it has an empty list.
    pub(super) records: Option<Vec<RData>>,
    /// Whether the inventory gives it an address or a host, so that no other server has a say.
    pub(super) is_taken: bool,
}

/// `server` is the address at which this server was asked.
pub(super) fn find(directory: &Directory, name: &Name, server: IpAddr) -> Option<Place> {
    let domain =
        Name::from_labels(directory.domain.as_ref()?.as_str().split('.').map(str::as_bytes));
    let domain = domain.ok()?;
    // No label of ours has a byte that is not ASCII, so what is lost here matches nothing.
    let labels: Vec<String> =
        name.iter().map(|label| String::from_utf8_lossy(label).to_ascii_lowercase()).collect();
    let labels: Vec<&str> = labels.iter().map(String::as_str).collect();
    let (depth, mut records) = if domain.zone_of(name) {
        let depth = domain.iter().count();
        (depth, forward(directory, &labels[..labels.len() - depth], server))
    } else {
        reverse(directory, &domain, &labels)?
    };

    let is_taken = records.as_ref().is_some_and(|records| !records.is_empty());
    let name_server = under(&domain, &NAME_SERVER)?;
    // Nothing transfers these zones, so the serial and the three timers mean nothing.
    let mailbox = under(&domain, &["hostmaster"])?;
    let soa = SOA::new(name_server.clone(), mailbox, 1, 3_600, 600, 86_400, NEGATIVE_TTL);
    if labels.len() == depth {
        let own = [RData::SOA(soa.clone()), RData::NS(NS(name_server))];
        records.get_or_insert_default().extend(own);
    }
    Some(Place { apex: name.trim_to(depth), soa, records, is_taken })
}

/// None if that is longer than a name may be.
fn under(domain: &Name, labels: &[&str]) -> Option<Name> {
    Name::from_labels(labels.iter().map(|label| label.as_bytes()).chain(domain)).ok()
}

/// `labels` are those before the domain.
fn forward(directory: &Directory, labels: &[&str], server: IpAddr) -> Option<Vec<RData>> {
    let held = |host: &str| directory.addresses.get(&host.parse::<HostName>().ok()?);
    let addresses = match *labels {
        [label] => match held(label) {
            Some(held) => own_addresses(directory, held),
            None => {
                let has_bmcs = || directory.holders.values().any(|holder| holder.is_bmc);
                (label == NAME_SERVER[1] || label == BMCS && has_bmcs()).then(Vec::new)?
            }
        },
        [host, BMCS] => {
            let addresses: Vec<_> = serving(directory, held(host)?, Purpose::Ipmi).collect();
            (!addresses.is_empty()).then_some(addresses)?
        }
        _ => (labels == NAME_SERVER).then(|| vec![server])?,
    };
    Some(addresses.into_iter().map(RData::from).collect())
}

/// In each family, the private addresses or else the public ones. A client tries any address that
/// it is given, and cluster traffic must not stray onto the public network.
fn own_addresses(directory: &Directory, held: &[IpAddr]) -> Vec<IpAddr> {
    let private: Vec<_> = serving(directory, held, Purpose::Private).collect();
    let public = serving(directory, held, Purpose::Public)
        .filter(|public| private.iter().all(|private| private.is_ipv4() != public.is_ipv4()));
    private.iter().copied().chain(public).collect()
}

fn serving(
    directory: &Directory,
    held: &[IpAddr],
    purpose: Purpose,
) -> impl Iterator<Item = IpAddr> {
    held.iter().copied().filter(move |address| {
        let mut subnets = directory.subnets.iter();
        subnets.any(|(_, subnet)| subnet.purpose == purpose && subnet.cidr.contains(address))
    })
}

/// How many labels the zone's apex has, and the name's records.
///
/// A subnet that ends within a label is as many zones as fill it: a /22 is four /24s, and a /26 is
/// 64 zones of one address. The zone around it would take in addresses that are someone else's.
fn reverse(
    directory: &Directory,
    domain: &Name,
    labels: &[&str],
) -> Option<(usize, Option<Vec<RData>>)> {
    let (prefix, is_whole_name) = prefix(labels)?;
    let (_, subnet) = directory.subnets.iter().find(|(_, subnet)| subnet.cidr.contains(&prefix))?;
    let bits_a_label = if prefix.addr().is_ipv4() { 8 } else { 4 };
    let depth = 2 + usize::from(subnet.cidr.prefix_len().div_ceil(bits_a_label));
    let records = if !is_whole_name {
        None
    } else if prefix.prefix_len() < prefix.max_prefix_len() {
        directory.holders.keys().any(|address| prefix.contains(address)).then(Vec::new)
    } else {
        directory.holders.get(&prefix.addr()).map(|holder| {
            let host = holder.name.as_str();
            let name = under(domain, &[host, BMCS][..1 + usize::from(holder.is_bmc)]);
            name.map(|name| RData::PTR(PTR(name))).into_iter().collect()
        })
    };
    Some((depth, records))
}

/// The network that the end of a reverse name stands for, and whether that was all of the name.
/// hickory's parser refuses a name that goes on, and takes `010` for `10`.
fn prefix(labels: &[&str]) -> Option<(IpNet, bool)> {
    let (digits, is_ipv4) = match labels {
        [digits @ .., "in-addr", "arpa"] => (digits, true),
        [digits @ .., "ip6", "arpa"] => (digits, false),
        _ => return None,
    };
    let (bits, most) = if is_ipv4 { (8, 4) } else { (4, 32) };
    let value = |label: &&str| match is_ipv4 {
        true => label.parse::<u8>().ok().filter(|octet| octet.to_string() == *label),
        false => u8::from_str_radix(label, 16).ok().filter(|_| label.len() == 1),
    };
    let (mut number, mut length) = (0, 0);
    for value in digits.iter().rev().take(most).map_while(value) {
        length += bits;
        number |= u128::from(value) << (128 - length);
    }
    let address = match is_ipv4 {
        true => IpAddr::V4(Ipv4Addr::from_bits((number >> 96) as u32)),
        false => IpAddr::V6(Ipv6Addr::from_bits(number)),
    };
    Some((IpNet::new(address, length).ok()?, usize::from(length / bits) == digits.len()))
}
