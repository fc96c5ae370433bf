//! What `bmc_setup` cannot do.

use std::collections::HashMap;

use lariat_model::{
    bmc_setup::{BmcSetup, Keys},
    inventory::{BmcUrl, Kind, Purpose},
};

use super::{Catalog, Draft, Faults, Problems};

pub(super) fn alone(setup: &BmcSetup, faults: &mut Faults) {
    let keys @ Keys { channel, rotate_days, .. } = &setup.keys();
    let name = keys.username();
    // OpenBMC makes a Unix user of it, and others are no laxer.
    faults.unless(
        name.len() <= 16
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
        "`bmc_setup.username` is a letter and up to 15 more letters, digits, `_` or `-`",
    );
    faults.unless(
        channel.is_none_or(|channel| (1..=11).contains(&channel)),
        "`bmc_setup.channel` is a number from 1 to 11",
    );
    faults.unless(
        *rotate_days != Some(0),
        "`bmc_setup.rotate_days` is at least 1; leave it out for never",
    );
}

/// Needs the hosts' BMCs to be settled.
pub(super) fn addresses(catalog: &Catalog, hosts: &[Draft<'_>], problems: &mut Problems) {
    let mut hosts_at = HashMap::<_, usize>::new();
    for url in hosts.iter().filter_map(|host| host.new.bmc_url.filter(BmcUrl::is_redfish)) {
        *hosts_at.entry(url.ip()).or_default() += 1;
    }
    for Draft { new, .. } in hosts {
        let Some(address) = new.bmc_url.map(|url| url.ip()) else { continue };
        if catalog.effective(&new.spec).bmc_setup.is_none() {
            continue;
        }
        let mut subnets = catalog.subnets.values().filter(|subnet| subnet.purpose == Purpose::Ipmi);
        let fault = match subnets.find(|subnet| subnet.cidr.contains(&address)) {
            _ if address.is_ipv6() => "it gives only IPv4 addresses",
            _ if hosts_at.get(&address) > Some(&1) => "other hosts share that BMC",
            None => "no subnet with `purpose: ipmi` holds it, to give the netmask",
            Some(subnet) if !subnet.usable().contains(address) => {
                "it is not an address for a machine"
            }
            Some(subnet) if subnet.is_in_pool(address) || subnet.sets_aside(address) => {
                "its subnet has another use for it"
            }
            Some(_) => continue,
        };
        let why = format!(
            "`bmc_setup` cannot give its BMC {address}, as {fault}; change that, or set `bmc_setup: false`"
        );
        problems.invalid(Kind::Host, &new.name, why);
    }
}
