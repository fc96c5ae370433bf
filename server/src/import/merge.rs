//! Puts what a file says together with what is known. No I/O.
//!
//! It only adds to a known host: what the file leaves out stays, and so do `installed` and
//! `protected`, whatever the file says.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, SocketAddr},
};

use lariat_import::{At, BmcAddress, Listing, Machine, Place, Remark};
use lariat_model::{
    HostName, Mac, Name,
    import::{Format, ImportRequest},
    inventory::{BmcUrl, Host, Purpose, Subnet},
    lifecycle::HostState,
    text,
};

use crate::store::{Catalog, HostRow};

#[derive(Default)]
pub(super) struct Merged {
    pub(super) hosts: BTreeMap<HostName, Host>,
    pub(super) notes: Vec<Remark>,
    pub(super) faults: Vec<Remark>,
}

struct Merger<'a> {
    catalog: &'a Catalog,
    request: &'a ImportRequest,
    format: Format,
    by_name: HashMap<&'a HostName, &'a HostRow>,
    by_mac: HashMap<Mac, &'a HostRow>,
    merged: Merged,
}

pub(super) fn no_such_group(group: &Name) -> String {
    format!("there is no group named {group}: declare it, or choose one of `lariat group list`")
}

pub(super) fn merge(
    catalog: &Catalog,
    machines: &[HostRow],
    listing: &Listing,
    request: &ImportRequest,
) -> Merged {
    // A discovered machine has no keys to keep, and the planner knows it by its MAC.
    let known = || machines.iter().filter(|host| host.discovered.is_none());
    let macs = known().flat_map(|host| host.declared.spec.macs.iter().map(move |&mac| (mac, host)));
    let mut merger = Merger {
        catalog,
        request,
        format: listing.format,
        by_name: known().map(|host| (&host.declared.name, host)).collect(),
        by_mac: macs.collect(),
        merged: Merged::default(),
    };
    let mut taken = BTreeSet::new();
    for machine in &listing.machines {
        match merger.identify(machine) {
            Ok(Some(old)) if !taken.insert(old.id) => {
                let name = &old.declared.name;
                let why = format!("an earlier entry has another MAC of host {name}: list it once");
                merger.fault(&machine.name.place, why);
            }
            Ok(old) => merger.add(machine, old),
            Err(fault) => merger.merged.faults.push(fault),
        }
    }
    merger.merged
}

impl<'a> Merger<'a> {
    fn fault(&mut self, place: &Place, why: String) {
        self.merged.faults.push(place.remark(why));
    }

    fn note(&mut self, machine: &Machine, what: &str) {
        let At { value: name, place } = &machine.name;
        self.merged.notes.push(place.whole().remark(format!("{name} {what}")));
    }

    /// The known host that it is. A name and a MAC that disagree may be a slip of the pen, and to
    /// follow either would point the next build at another machine's disk.
    fn identify(&self, machine: &Machine) -> Result<Option<&'a HostRow>, Remark> {
        let At { value: name, place } = &machine.name;
        let named = self.by_name.get(name).copied();
        let owners =
            || machine.macs.iter().filter_map(|mac| Some((mac, *self.by_mac.get(&mac.value)?)));
        let other = owners().find(|(_, owner)| Some(owner.id) != named.map(|named| named.id));
        match (named, other) {
            (Some(old), None) if owners().next().is_none() && !machine.macs.is_empty() => {
                Err(place.remark(format!(
                    "host {name} is another machine, with {}: choose another name, or after a board \
                     swap run `lariat host replace {name}`",
                    text::list(&old.declared.spec.macs)
                )))
            }
            (named, None) => Ok(named),
            (named, Some((mac, owner))) => {
                let is_its = |mac: &At<Mac>| owner.declared.spec.macs.contains(&mac.value);
                let remedy = match named.is_none() && machine.macs.iter().all(is_its) {
                    true if self.request.rename => return Ok(Some(owner)),
                    true => format!("correct it, or give `--rename` to call that host {name}"),
                    false => "correct it, or rename or delete that host first".into(),
                };
                let (owner, At { value: mac, place }) = (&owner.declared.name, mac);
                Err(place.remark(format!("the MAC {mac} is already host {owner}'s: {remedy}")))
            }
        }
    }

    fn add(&mut self, machine: &Machine, old: Option<&HostRow>) {
        let blank = || Host::new(self.request.group.clone(), Vec::new());
        let mut host = old.map_or_else(blank, |old| old.declared.spec.clone());
        match &machine.group {
            Some(At { value, place }) if !self.catalog.groups.contains_key(value) => {
                let why = no_such_group(value) + "; a column under another heading is ignored";
                return self.fault(place, why);
            }
            Some(group) => host.group = group.value.clone(),
            None if host.group != self.request.group => {
                self.note(machine, &format!("stays in group {}", host.group));
            }
            None => {}
        }
        for mac in &machine.macs {
            if !host.macs.contains(&mac.value) {
                host.macs.push(mac.value);
            }
        }
        self.addresses(machine, old, &mut host);
        self.bmc(machine, old, &mut host);
        if let Some(serial) = &machine.disk_serial {
            host.disk.get_or_insert_default().serial = Some(serial.value.clone());
        }
        self.guards(machine, old, &mut host);
        if !host.macs.is_empty() {
            self.merged.hosts.insert(machine.name.value.clone(), host);
        }
    }

    fn subnets(&self, host: &Host) -> Vec<(&'a Name, &'a Subnet)> {
        let names = self.catalog.effective(host).subnets;
        names.iter().filter_map(|name| self.catalog.subnets.get_key_value(name)).collect()
    }

    fn addresses(&mut self, machine: &Machine, old: Option<&HostRow>, host: &mut Host) {
        let (subnets, mut given) = (self.subnets(host), BTreeMap::new());
        // The export lists a host's IPMI address among its others. Where it stands alone, or in a
        // DHCP server's file, the MAC beside it is a BMC's.
        let is_table = matches!(self.format, Format::Csv | Format::Xlsx);
        let has_own_subnet = subnets.iter().any(|(_, subnet)| subnet.purpose != Purpose::Ipmi);
        let may_be_ipmi = is_table && (machine.addresses.len() > 1 || !has_own_subnet);
        for &At { value: address, ref place } in &machine.addresses {
            let Some(&(name, subnet)) = subnets.iter().find(|(_, it)| it.cidr.contains(&address))
            else {
                self.fault(place, self.in_no_subnet(address, host, &subnets));
                continue;
            };
            let other = given.insert(name, address).filter(|&other| other != address);
            if let Some(other) = other {
                let why = format!("{address} and {other} are both in subnet {name}: keep one");
                self.fault(place, why);
            } else if subnet.purpose == Purpose::Ipmi && !may_be_ipmi {
                let why = format!(
                    "{address} is in subnet {name}, which is for BMCs: give it in a `BMC address` \
                     column, or in a DHCP server's file name the entry HOST-bmc"
                );
                self.fault(place, why);
            } else if old.and_then(|old| old.declared.addresses.get(name)) != Some(&address) {
                host.pins.insert(name.clone(), address);
            }
        }
    }

    fn in_no_subnet(&self, address: IpAddr, host: &Host, subnets: &[(&Name, &Subnet)]) -> String {
        let whose = match host.subnets {
            Some(_) => "this host".into(),
            None => format!("group {}", host.group),
        };
        let cidrs = text::list(subnets.iter().map(|(_, subnet)| subnet.cidr));
        let cidrs = if cidrs.is_empty() { "it has none" } else { &cidrs };
        let remedy = match self.catalog.subnets.iter().find(|(_, it)| it.cidr.contains(&address)) {
            Some((name, _)) => format!("add {name} to its `subnets`, or choose another group"),
            None => "declare one and add it to its `subnets`, or remove the address".into(),
        };
        format!("{address} is in no subnet of {whose} ({cidrs}): {remedy}")
    }

    fn bmc(&mut self, machine: &Machine, old: Option<&HostRow>, host: &mut Host) {
        let was = old.and_then(|old| old.declared.bmc_url);
        let url = machine.bmc.as_ref().map(|given| match (given.value, was) {
            (BmcAddress::Url(url), _) => url,
            (BmcAddress::Bare(ip), None) => ip.into(),
            // The protocol, the port and the system stay.
            (BmcAddress::Bare(ip), Some(BmcUrl::Ipmi(at))) => {
                BmcUrl::Ipmi(SocketAddr::new(ip, at.port()))
            }
            (BmcAddress::Bare(ip), Some(BmcUrl::Redfish(at, system))) => {
                BmcUrl::Redfish(SocketAddr::new(ip, at.port()), system)
            }
        });
        if let Some(url) = url.filter(|&url| Some(url) != was) {
            host.bmc.get_or_insert_default().url = Some(url);
            // A pin of the old address would contradict it.
            for (name, pin) in &mut host.pins {
                let is_old = Some(*pin) == was.map(|was| was.ip());
                if is_old
                    && self.catalog.subnets.get(name).is_some_and(|it| it.cidr.contains(&url.ip()))
                {
                    *pin = url.ip();
                }
            }
        }
        if let Some(mac) = &machine.bmc_mac {
            host.bmc.get_or_insert_default().mac = Some(mac.value);
        }
        if let Some(At { value: given, .. }) = &machine.bmc_username {
            let username = &mut host.bmc.get_or_insert_default().username;
            // A cell cannot have spaces around it.
            if username.as_deref().map(str::trim) != Some(given) {
                *username = Some(given.clone());
            }
        }
        if let Some(password) = &machine.bmc_password {
            host.bmc.get_or_insert_default().password = Some(password.value.clone());
        }
    }

    fn guards(&mut self, machine: &Machine, old: Option<&HostRow>, host: &mut Host) {
        let is_installed =
            old.is_some_and(|old| old.ever_installed || old.state() == HostState::Built);
        match machine.installed {
            Some(false) if is_installed => self.note(machine, "stays installed"),
            Some(true) if !is_installed => host.installed = true,
            // A wrong yes costs an `--erase`, and a wrong no may cost a disk.
            None if old.is_none() => host.installed = !self.request.new,
            _ => {}
        }
        match machine.protected {
            Some(false) if host.protected => self.note(machine, "stays protected"),
            Some(true) => host.protected = true,
            _ => {}
        }
    }
}
