//! Gives every host its addresses. One that a host has changes only when the operator says so.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use lariat_model::{
    HostName, Mac, Name,
    inventory::{BmcUrl, Kind, Purpose, Subnet},
};

use super::{
    matching::Draft,
    problems::Problems,
    world::{Known, World},
};
use crate::{
    ipam::{Allocator, Full},
    store::{Catalog, Declared, Former},
};

/// What happens to the addresses that no host will hold, or that none held.
#[derive(Default)]
pub(super) struct Moves {
    pub(super) reserved: BTreeMap<IpAddr, Former>,
    pub(super) freed: BTreeSet<IpAddr>,
    /// Reserved ones that their machine gets back.
    pub(super) reclaimed: BTreeSet<IpAddr>,
}

type Subnets<'a> = Vec<(&'a Name, &'a Subnet)>;

pub(super) fn assign(
    world: &World,
    catalog: &Catalog,
    drafts: &mut [Draft<'_>],
    deleted: &[&Known],
    problems: &mut Problems,
) -> Moves {
    let subnets: Vec<Subnets<'_>> =
        drafts.iter().map(|draft| subnets_of(catalog, &draft.new)).collect();
    for (draft, subnets) in drafts.iter_mut().zip(&subnets) {
        draft.new.addresses = chosen(world, draft, subnets, problems);
    }
    let mut moves = let_go(drafts, deleted);
    let holders = claim(world, drafts, &mut moves, problems);
    for Draft { new, .. } in &*drafts {
        if let Some((bmc, other)) = foreign_bmc(world, catalog, &moves, &holders, new) {
            let why = format!("`bmc.url` is {bmc}, the address of host {other}'s BMC");
            problems.clash(Kind::Host, &new.name, why);
        }
        if let Some((bmc, name)) = pooled_bmc(catalog, new) {
            let why = format!(
                "`bmc.url` is {bmc}, in the pool of subnet {name}, and could become another \
                 machine's; give the BMC an address outside it"
            );
            problems.clash(Kind::Host, &new.name, why);
        }
    }

    let taken = (holders.keys().chain(world.reserved.keys()).chain(moves.reserved.keys()))
        .chain(world.leased.keys())
        .chain(&world.own_addresses)
        .copied()
        .chain(drafts.iter().filter_map(|draft| given_bmc(&draft.new)));
    let just_freed = moves.freed.iter().map(|&address| (address, jiff::Timestamp::MAX));
    let mut allocator = Allocator::new(
        taken.collect(),
        world.freed.clone().into_iter().chain(just_freed).collect(),
    );
    for (Draft { new, .. }, subnets) in drafts.iter_mut().zip(&subnets) {
        allocate(&mut allocator, new, subnets, problems);
        settle_bmc(catalog, new, subnets, problems);
    }
    moves
}

/// Gives each chosen address to its host, unless it is another machine's, and says who holds what.
fn claim<'a>(
    world: &World,
    drafts: &'a [Draft<'_>],
    moves: &mut Moves,
    problems: &mut Problems,
) -> BTreeMap<IpAddr, &'a HostName> {
    let mut holders = BTreeMap::new();
    // Those who already hold an address go first, so that the newcomer is the one to be told.
    let mut claims: Vec<_> = (drafts.iter())
        .flat_map(|draft| {
            draft
                .new
                .addresses
                .values()
                .map(move |&address| (held(draft.old, address), draft, address))
        })
        .collect();
    claims.sort_by_key(|(already_held, ..)| !already_held);
    for (already_held, Draft { new, .. }, address) in claims {
        let reservation = world.reserved.get(&address).or(moves.reserved.get(&address)).cloned();
        let why = match (holders.insert(address, &new.name), reservation) {
            (Some(other), _) => format!("{address} is already host {other}'s"),
            (None, Some(former)) if !is_same_machine(&former, new) => format!(
                "{address} is reserved, because {} may still be running with it; if not, run \
                 `lariat subnet release {address}`",
                former.name
            ),
            (None, Some(_)) => {
                moves.reserved.remove(&address);
                moves.reclaimed.insert(address);
                continue;
            }
            (None, None) if !already_held && world.own_addresses.contains(&address) => {
                format!("{address} is the server's own address")
            }
            (None, None) => match world.leased.get(&address) {
                Some(lease) if !already_held && !is_its_nic(new, lease.mac) => format!(
                    "{address} is leased to {} until {}: wait, or choose another",
                    lease.mac, lease.expires_at
                ),
                _ => continue,
            },
        };
        problems.clash(Kind::Host, &new.name, why);
    }
    holders
}

/// The address in `bmc.url` and whose it is, if it is another machine's in an IPMI subnet. The power
/// commands would reach that machine, whether or not this host is on the subnet.
fn foreign_bmc<'a>(
    world: &'a World,
    catalog: &Catalog,
    moves: &'a Moves,
    holders: &BTreeMap<IpAddr, &'a HostName>,
    host: &Declared,
) -> Option<(IpAddr, &'a HostName)> {
    let bmc = given_bmc(host)?;
    let is_for_bmcs =
        |subnet: &Subnet| subnet.purpose == Purpose::Ipmi && subnet.cidr.contains(&bmc);
    if host.addresses.values().any(|&own| own == bmc) || !catalog.subnets.values().any(is_for_bmcs)
    {
        return None;
    }
    let former = world.reserved.get(&bmc).or(moves.reserved.get(&bmc));
    let former = former.filter(|former| !is_same_machine(former, host)).map(|former| &former.name);
    let holder = holders.get(&bmc).copied().filter(|&holder| *holder != host.name);
    Some((bmc, holder.or(former)?))
}

fn pooled_bmc<'a>(catalog: &'a Catalog, host: &Declared) -> Option<(IpAddr, &'a Name)> {
    // One that is the host's own is refused as a pin.
    let bmc = given_bmc(host).filter(|bmc| !host.addresses.values().any(|own| own == bmc))?;
    let mut served = catalog.subnets.iter().filter(|(_, subnet)| subnet.serves_dhcp());
    served.find(|(_, subnet)| subnet.is_in_pool(bmc)).map(|(name, _)| (bmc, name))
}

/// The address in `bmc.url`.
fn given_bmc(host: &Declared) -> Option<IpAddr> {
    Some(host.spec.bmc.as_ref()?.url?.ip())
}

fn subnets_of<'a>(catalog: &'a Catalog, host: &Declared) -> Subnets<'a> {
    let names = catalog.effective(&host.spec).subnets;
    names.iter().filter_map(|name| catalog.subnets.get_key_value(name)).collect()
}

fn held(host: Option<&Known>, address: IpAddr) -> bool {
    host.is_some_and(|host| host.declared.addresses.values().any(|&held| held == address))
}

fn is_same_machine(former: &Former, host: &Declared) -> bool {
    former.macs.iter().any(|mac| host.spec.macs.contains(mac))
}

fn is_its_nic(host: &Declared, mac: Mac) -> bool {
    host.spec.macs.contains(&mac) || host.spec.bmc.as_ref().is_some_and(|bmc| bmc.mac == Some(mac))
}

/// The addresses that need no allocating: pinned, already held, or reserved for this machine.
fn chosen(
    world: &World,
    draft: &Draft<'_>,
    subnets: &Subnets<'_>,
    problems: &mut Problems,
) -> BTreeMap<Name, IpAddr> {
    let Declared { name: host, spec, addresses: held, .. } = &draft.new;
    for pinned in spec.pins.keys().filter(|pinned| !subnets.iter().any(|(name, _)| name == pinned))
    {
        problems.invalid(
            Kind::Host,
            host,
            format!("`pins` names {pinned}, which is not among its subnets"),
        );
    }
    let bmc = given_bmc(&draft.new);

    let mut addresses = BTreeMap::new();
    for &(name, subnet) in subnets {
        let bmc =
            bmc.filter(|address| subnet.purpose == Purpose::Ipmi && subnet.cidr.contains(address));
        let pin = spec.pins.get(name).copied().or(bmc);
        let reserved = || {
            let mut inside = world.reserved.range(subnet.cidr.network()..=subnet.cidr.broadcast());
            inside
                .find(|(_, former)| is_same_machine(former, &draft.new))
                .map(|(address, _)| *address)
        };
        let Some(address) = pin.or(held.get(name).copied()).or_else(reserved) else { continue };
        addresses.insert(name.clone(), address);

        let cidr = subnet.cidr;
        if let Some(bmc) = bmc.filter(|&bmc| bmc != address) {
            problems.invalid(
                Kind::Host,
                host,
                format!("`bmc.url` says {bmc}, but `pins.{name}` says {address}"),
            );
        } else if subnet.gateway == Some(address) {
            problems.clash(Kind::Host, host, format!("{address} is the gateway of subnet {name}"));
        } else if let Some(what) = subnet.reservations.get(&address) {
            let why = format!(
                "`reservations` has {address} for {what}, and host {host} would have it too"
            );
            problems.clash(Kind::Subnet, name, why);
        } else if subnet.is_in_pool(address) {
            let why = format!("{address} is in the pool of subnet {name}; move one of the two");
            problems.clash(Kind::Host, host, why);
        } else if subnet.usable().contains(address) {
        } else if pin.is_some() {
            problems.invalid(
                Kind::Host,
                host,
                format!("{address} is not a usable address of subnet {name} ({cidr})"),
            );
        } else {
            let why = format!(
                "host {host} has {address}, which {cidr} leaves out; pin it to a new address"
            );
            problems.clash(Kind::Subnet, name, why);
        }
    }
    addresses
}

/// An installed system has its addresses set statically, and goes on using them whatever the
/// inventory says. So they are reserved, and only those of a machine that never ran are freed.
fn let_go(drafts: &[Draft<'_>], deleted: &[&Known]) -> Moves {
    let mut moves = Moves::default();
    let kept = drafts.iter().filter_map(|draft| Some((draft.old?, Some(&draft.new))));
    for (old, new) in kept.chain(deleted.iter().map(|&old| (old, None))) {
        for &address in old.declared.addresses.values() {
            if new.is_some_and(|new| new.addresses.values().any(|&kept| kept == address)) {
                continue;
            }
            if old.may_be_running {
                let (name, macs) = (old.declared.name.clone(), old.declared.spec.macs.clone());
                moves.reserved.insert(address, Former { name, macs });
            } else {
                moves.freed.insert(address);
            }
        }
    }
    moves
}

fn allocate(
    allocator: &mut Allocator,
    host: &mut Declared,
    subnets: &Subnets<'_>,
    problems: &mut Problems,
) {
    let (settled, wanted): (Subnets<'_>, Subnets<'_>) =
        subnets.iter().partition(|(name, _)| host.addresses.contains_key(name));
    if wanted.is_empty() {
        return;
    }
    // The node's own IPv4 address is the one that people know it by.
    let leader = settled.iter().min_by_key(|(_, subnet)| {
        (subnet.cidr.network().is_ipv6(), subnet.purpose == Purpose::Ipmi)
    });
    let leader = leader.and_then(|&(name, subnet)| Some((subnet, *host.addresses.get(name)?)));
    match allocator.allocate(&wanted.iter().map(|&(_, subnet)| subnet).collect::<Vec<_>>(), leader)
    {
        Ok(addresses) => {
            host.addresses.extend(wanted.iter().map(|&(name, _)| name.clone()).zip(addresses))
        }
        Err(Full(index)) => {
            let why =
                format!("it is full, so host {} gets no address; widen it or free one", host.name);
            problems.clash(Kind::Subnet, wanted[index].0, why);
        }
    }
}

fn settle_bmc(
    catalog: &Catalog,
    host: &mut Declared,
    subnets: &Subnets<'_>,
    problems: &mut Problems,
) {
    let ipmi = subnets.iter().find(|(_, subnet)| subnet.purpose == Purpose::Ipmi);
    let allocated =
        ipmi.and_then(|(name, _)| host.addresses.get(name)).map(|&address| BmcUrl::from(address));
    let has_bmc = host.spec.bmc.is_some() || catalog.effective(&host.spec).bmc_setup.is_some();
    host.bmc_url = host.spec.bmc.as_ref().and_then(|bmc| bmc.url).or(allocated).filter(|_| has_bmc);
    if has_bmc && host.bmc_url.is_none() && ipmi.is_none() {
        problems.invalid(
            Kind::Host,
            &host.name,
            "its BMC has no address: give `bmc.url`, or a subnet for IPMI",
        );
    }
}
