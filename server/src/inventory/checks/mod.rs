//! What may not be declared: alone, together, or about a machine in its present state.

mod artifact;
mod bmc;
mod bmc_setup;
mod discovery;
mod image;
mod network;
pub(super) mod roles;
mod subnet;

use std::collections::{BTreeSet, HashMap};

use lariat_model::{
    Digest, Name,
    inventory::{
        Effective, Group, Host, Inventory, KernelArg, Kind, Network, Params, Purpose, Subnet,
    },
};

use super::{matching::Draft, problems::Problems};
use crate::{inventory::world::Known, store::Catalog};

const MOST_MACS: usize = 32;
const MOST_SUBNETS: usize = 16;
const MOST_SSH_KEYS: usize = 256;
const LARGEST_PARAMS: usize = 64 << 10;
/// For an image's and for a host's. With Lariat's own they fit the kernel's 2,048.
const LONGEST_KERNEL_ARGS: usize = 700;

/// Collects what is wrong with one thing.
#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn unless(&mut self, fine: bool, fault: impl Into<String>) {
        if !fine {
            self.0.push(fault.into());
        }
    }

    fn at_most(&mut self, key: &str, count: usize, most: usize, unit: &str) {
        self.unless(count <= most, format!("`{key}` has {count} {unit}, and may have {most}"));
    }

    fn report(self, problems: &mut Problems, kind: Kind, name: &impl std::fmt::Display) {
        self.0.into_iter().for_each(|fault| problems.invalid(kind, name, fault));
    }
}

pub(super) fn each_alone(
    declared: &Inventory,
    has_blob: impl Fn(Digest) -> bool,
    problems: &mut Problems,
) {
    for (name, spec) in &declared.subnets {
        subnet::faults(spec).report(problems, Kind::Subnet, name);
        discovery::faults(spec).report(problems, Kind::Subnet, name);
    }
    for (name, spec) in &declared.images {
        image::faults(spec, &has_blob).report(problems, Kind::Image, name);
    }
    for (name, spec) in &declared.artifacts {
        artifact::faults(spec, &has_blob).report(problems, Kind::Artifact, name);
    }
    for (name, spec) in &declared.roles {
        roles::faults(name, spec).report(problems, Kind::Role, name);
    }
    for (name, spec) in &declared.groups {
        group_keys(&spec.alone()).report(problems, Kind::Group, name);
    }
    for (name, spec) in &declared.hosts {
        host(spec).report(problems, Kind::Host, name);
    }
}

fn kernel_args(args: &[KernelArg], faults: &mut Faults) {
    let length = args.iter().map(|arg| arg.as_str().len() + 1).sum();
    faults.at_most("kernel_args", length, LONGEST_KERNEL_ARGS, "bytes");
}

fn params(key: &str, params: &Params, faults: &mut Faults) {
    // Not by `json!`, whose copy of what may be far too large is many times the text.
    let size = serde_json::to_string(params).map_or(usize::MAX, |json| json.len());
    faults.at_most(key, size, LARGEST_PARAMS, "bytes");
    let is_deep = params.values().any(|value| crate::facts::is_deeper_than(value, 16));
    faults.unless(!is_deep, format!("`{key}` is nested more than 16 deep"));
}

fn group_keys(keys: &Effective) -> Faults {
    let mut faults = Faults::default();
    faults.at_most("subnets", keys.subnets.len(), MOST_SUBNETS, "items");
    faults.unless(all_differ(&keys.subnets), "`subnets` names one twice");
    faults.at_most("ssh_keys", keys.ssh_keys.len(), MOST_SSH_KEYS, "keys");
    params("params", &keys.params, &mut faults);
    roles::group_keys(keys, &mut faults);
    faults.0.extend(keys.rollout.as_ref().and_then(|it| it.check().err()).map(String::from));
    kernel_args(&keys.kernel_args, &mut faults);
    keys.bmc_setup.iter().for_each(|setup| bmc_setup::alone(setup, &mut faults));
    faults.0.extend(keys.network.iter().flat_map(|wiring| network::alone(wiring).0));
    faults.0.extend(keys.disk.as_ref().and_then(|disk| disk.check().err()).map(String::from));
    faults
}

fn host(host: &Host) -> Faults {
    let mut faults = group_keys(&host.effective(&Group::default()));
    faults.unless(!host.macs.is_empty(), "`macs` is empty: a machine is known by them");
    faults.at_most("macs", host.macs.len(), MOST_MACS, "items");
    faults.unless(all_differ(&host.macs), "`macs` has one twice");
    host.bmc.iter().for_each(|spec| bmc::alone(spec, &mut faults));
    faults
}

fn all_differ<T: Ord>(items: &[T]) -> bool {
    items.iter().collect::<BTreeSet<_>>().len() == items.len()
}

pub(super) fn together(
    before: &Catalog,
    after: &Catalog,
    hosts: &[Draft<'_>],
    problems: &mut Problems,
) {
    // Two prefixes that overlap are nested, so in order the outer one is followed by an inner one.
    let mut subnets: Vec<(&Name, &Subnet)> = after.subnets.iter().collect();
    subnets.sort_by_key(|(_, subnet)| subnet.cidr);
    for [(outer_name, outer), (name, inner)] in subnets.array_windows() {
        if outer.cidr.contains(&inner.cidr) {
            let why = format!("{} overlaps {} of subnet {outer_name}", inner.cidr, outer.cidr);
            problems.clash(Kind::Subnet, name, why);
        }
    }

    let mut references = References { before, after, problems };
    discovery::references(&mut references);
    for (name, group) in &after.groups {
        references.group_keys(Kind::Group, name.as_str(), &group.image, &group.subnets);
        references.network(Kind::Group, name.as_str(), group.network.as_deref());
    }
    for Draft { new, .. } in hosts {
        references.one(Kind::Host, new.name.as_str(), Kind::Group, &new.spec.group);
        references.group_keys(Kind::Host, new.name.as_str(), &new.spec.image, &new.spec.subnets);
        references.network(Kind::Host, new.name.as_str(), new.spec.network.as_deref());
    }
    networks(after, hosts, problems);

    let mut holders = HashMap::new();
    for Draft { new, .. } in hosts {
        let bmc_mac = new.spec.bmc.as_ref().and_then(|bmc| bmc.mac);
        for mac in new.spec.macs.iter().copied().chain(bmc_mac) {
            match holders.insert(mac, &new.name) {
                Some(other) if *other != new.name => {
                    problems.clash(
                        Kind::Host,
                        &new.name,
                        format!("the MAC {mac} is also host {other}'s"),
                    );
                }
                Some(_) if Some(mac) == bmc_mac => {
                    problems.invalid(
                        Kind::Host,
                        &new.name,
                        format!("{mac} is in both `macs` and `bmc.mac`"),
                    );
                }
                _ => {}
            }
        }
    }
}

/// Every host is looked at, since an edit to its group, a subnet or an image may be what breaks it.
fn networks(catalog: &Catalog, hosts: &[Draft<'_>], problems: &mut Problems) {
    let is_sound = |wiring: &Network| network::alone(wiring).0.is_empty();
    // A group's fault is told once, and not again for each of its hosts.
    let mut sound_groups = BTreeSet::new();
    for (name, group) in &catalog.groups {
        if !group.network.as_deref().is_none_or(is_sound) {
            continue;
        }
        let mut faults = Faults::default();
        faults.0.extend(group.network.iter().flat_map(|wiring| network::nics(wiring, None).0));
        // Without `subnets`, it leaves them to its hosts.
        if group.subnets.is_some() {
            faults.0.extend(network::subnets(&group.alone(), catalog).0);
        }
        if faults.0.is_empty() {
            sound_groups.insert(name);
        }
        faults.report(problems, Kind::Group, name);
    }
    for Draft { new, .. } in hosts {
        let own = new.spec.network.as_deref();
        if own.map_or(sound_groups.contains(&new.spec.group), is_sound) {
            let keys = catalog.effective(&new.spec);
            if let Some(wiring) = &keys.network {
                network::nics(wiring, Some(&new.spec.macs)).report(problems, Kind::Host, &new.name);
            }
            network::subnets(&keys, catalog).report(problems, Kind::Host, &new.name);
        }
    }
}

struct References<'a> {
    before: &'a Catalog,
    after: &'a Catalog,
    problems: &'a mut Problems,
}

impl References<'_> {
    fn group_keys(
        &mut self,
        kind: Kind,
        name: &str,
        image: &Option<Name>,
        subnets: &Option<Vec<Name>>,
    ) {
        image.iter().for_each(|image| self.one(kind, name, Kind::Image, image));
        subnets.iter().flatten().for_each(|subnet| self.one(kind, name, Kind::Subnet, subnet));
        let declared = subnets.iter().flatten().filter_map(|subnet| self.after.subnets.get(subnet));
        if declared.filter(|subnet| subnet.purpose == Purpose::Ipmi).count() > 1 {
            self.problems.invalid(kind, name, "`subnets` has two for IPMI, and a host has one BMC");
        }
    }

    fn network(&mut self, kind: Kind, name: &str, network: Option<&Network>) {
        for subnet in network.into_iter().flat_map(Network::links).flat_map(|link| link.subnets) {
            self.one(kind, name, Kind::Subnet, subnet);
        }
    }

    fn one(&mut self, kind: Kind, name: &str, wanted_kind: Kind, wanted: &Name) {
        let known: Box<dyn Iterator<Item = &Name>> = match wanted_kind {
            Kind::Subnet => Box::new(self.after.subnets.keys()),
            Kind::Image => Box::new(self.after.images.keys()),
            _ => Box::new(self.after.groups.keys()),
        };
        let has = |catalog: &Catalog| match wanted_kind {
            Kind::Subnet => catalog.subnets.contains_key(wanted),
            Kind::Image => catalog.images.contains_key(wanted),
            _ => catalog.groups.contains_key(wanted),
        };
        match (has(self.before), has(self.after)) {
            (_, true) => {}
            (true, false) => {
                self.problems.clash(wanted_kind, wanted, format!("{kind} {name} still uses it"))
            }
            (false, false) => {
                let meant = self.problems.suggestion(wanted.as_str(), known.map(Name::as_str));
                self.problems.invalid(
                    kind,
                    name,
                    format!("there is no {wanted_kind} named {wanted}{meant}"),
                );
            }
        }
    }
}

/// Needs the hosts' addresses and BMCs to be settled.
pub(super) fn machines(
    before: &Catalog,
    after: &Catalog,
    hosts: &[Draft<'_>],
    deleted: &[&Known],
    problems: &mut Problems,
) {
    bmc::one_host_each(hosts, problems);
    bmc_setup::addresses(after, hosts, problems);
    for Draft { old, new, .. } in hosts {
        // A grant is for the machine and the disk that the operator confirmed, and no other.
        if let Some((known, grant)) = old.and_then(|old| Some((old, old.busy_with?))) {
            let (old, state, noun) = (&known.declared, known.state, grant.noun());
            for (what, same) in [
                ("MACs", old.spec.macs == new.spec.macs),
                ("BMC", old.bmc_url == new.bmc_url),
                ("addresses", old.addresses == new.addresses),
                ("disk", before.effective(&old.spec).disk == after.effective(&new.spec).disk),
            ] {
                if !same {
                    let why = format!(
                        "its {what} cannot change while it is {state}; cancel the {noun} first"
                    );
                    problems.clash(Kind::Host, &new.name, why);
                }
            }
        }
    }
    for host in deleted {
        let name = &host.declared.name;
        if host.declared.spec.protected {
            problems.clash(
                Kind::Host,
                name,
                "it is protected; remove `protected` before deleting it",
            );
        } else if let Some(grant) = host.busy_with {
            let (state, noun) = (host.state, grant.noun());
            problems.clash(
                Kind::Host,
                name,
                format!("it is {state}; cancel the {noun} before deleting it"),
            );
        }
    }
}
