//! A DHCP server lists NICs, where Lariat wants machines. This puts together those of one.

use std::collections::HashMap;

use lariat_model::HostName;

use crate::{BmcAddress, Listing, Machine};

const BMC_SUFFIXES: [&str; 7] = ["bmc", "ipmi", "idrac", "drac", "ilo", "imm", "oob"];

pub(crate) fn join(listing: &mut Listing) {
    join_nics(listing);
    join_bmcs(listing);
}

/// A name that comes again with another network's address is one more NIC. With two addresses in
/// one subnet it is more likely a copied entry, which the server refuses.
fn join_nics(listing: &mut Listing) {
    let mut known: HashMap<HostName, usize> = HashMap::new();
    for nic in std::mem::take(&mut listing.machines) {
        let first = known.get(&nic.name.value).map(|&index| &mut listing.machines[index]);
        let has_address = |machine: &Machine| !machine.addresses.is_empty();
        match first.filter(|it| it.domain == nic.domain && has_address(it) && has_address(&nic)) {
            Some(first) => {
                let note = format!("taken for more of {}, in {}", nic.name.value, first.name.place);
                listing.notes.push(nic.name.place.remark(note));
                first.macs.extend(nic.macs);
                first.addresses.extend(nic.addresses);
            }
            None => {
                known.entry(nic.name.value.clone()).or_insert(listing.machines.len());
                listing.machines.push(nic);
            }
        }
    }
}

/// `node01-ipmi` beside `node01` is that machine's BMC.
fn join_bmcs(listing: &mut Listing) {
    let names = listing.machines.iter().enumerate();
    let known: HashMap<String, usize> =
        names.map(|(index, machine)| (machine.name.value.to_string(), index)).collect();
    let mut is_bmc = vec![false; listing.machines.len()];
    for (index, is_bmc) in is_bmc.iter_mut().enumerate() {
        let Machine { name, macs, addresses, .. } = &listing.machines[index];
        let stem =
            name.value.as_str().rsplit_once('-').filter(|(_, end)| BMC_SUFFIXES.contains(end));
        if let Some((stem, _)) = stem
            && !BMC_SUFFIXES.iter().any(|suffix| stem.ends_with(&format!("-{suffix}")))
            && let Some(&owner) = known.get(stem)
            && let ([mac], [address], None) =
                (&macs[..], &addresses[..], &listing.machines[owner].bmc)
        {
            listing.notes.push(name.place.remark(format!("taken for the BMC of {stem}")));
            let (mac, address) =
                (mac.clone(), address.place.holds(BmcAddress::Bare(address.value)));
            let owner = &mut listing.machines[owner];
            (owner.bmc, owner.bmc_mac, *is_bmc) = (Some(address), Some(mac), true);
        }
    }
    let mut is_bmc = is_bmc.into_iter();
    listing.machines.retain(|_| is_bmc.next() == Some(false));
}
