//! What may be wrong in a `network`: in its links alone, and on a host with its NICs and subnets.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
};

use lariat_model::{
    Mac, Name,
    inventory::{Bond, BondMode, Effective, Link, LinkKind, Network, Nic, Purpose, Route, Subnet},
};

use super::{Faults, MOST_SUBNETS, all_differ};
use crate::store::Catalog;

const MOST_LINKS: usize = 64;
const MOST_ROUTES: usize = 16;
const ETHERNET_MTU: u16 = 1500;
/// RFC 791, and RFC 8200 section 5.
const LEAST_MTU: u16 = 576;
const LEAST_IPV6_MTU: u16 = 1280;
/// What the install script's other arguments leave of the kernel line's 2,048 bytes.
const KERNEL_LINE_ROOM: usize = 1600;

/// What needs no host to see. The other checks take it that this has found nothing.
pub(super) fn alone(network: &Network) -> Faults {
    let mut faults = Faults::default();
    faults.at_most("network", network.links().count(), MOST_LINKS, "links");
    faults.at_most("default_route", network.default_route.len(), 2, "subnets");
    for link in network.links() {
        let mut own = Faults::default();
        own.at_most("interfaces", link.ports().len(), MOST_LINKS, "items");
        own.at_most("subnets", link.subnets.len(), MOST_SUBNETS, "items");
        own.at_most("routes", link.routes.len(), MOST_ROUTES, "items");
        faults.about(link, own);
    }
    if !faults.0.is_empty() {
        return faults;
    }
    faults.unless(
        network.links().any(|link| !link.subnets.is_empty()),
        "no link of `network` has `subnets`, so the node would have no address",
    );

    let (mut names, mut carriers, mut controllers, mut tags) =
        (BTreeSet::new(), HashMap::new(), HashMap::new(), HashMap::new());
    for link in network.links() {
        let mut own = link_alone(network, link);
        own.unless(names.insert(link.name), "another link has that name");
        for subnet in link.subnets {
            let other = carriers.insert(subnet, link);
            own.0.extend(other.map(|other| format!("subnet {subnet} is already on {other}")));
        }
        for port in link.ports() {
            let other = controllers.insert(port, link);
            own.0.extend(other.map(|other| format!("{port} is already in {other}")));
        }
        if let LinkKind::Vlan(vlan) = link.kind {
            let other = tags.insert((&vlan.link, vlan.id), link);
            own.0.extend(other.map(|other| format!("{other} has the same `id` and `link`")));
        }
        faults.about(link, own);
    }
    faults
}

impl Faults {
    fn about(&mut self, link: Link<'_>, own: Self) {
        self.0.extend(own.0.into_iter().map(|fault| format!("{link}: {fault}")));
    }
}

fn link_alone(network: &Network, link: Link<'_>) -> Faults {
    let mut faults = Faults::default();
    for name in link.lower() {
        let Some(lower) = network.link(name) else {
            faults.0.push(format!("there is no link named {name}; a NIC goes under `ethernets`"));
            continue;
        };
        match (link.kind, lower.kind, network.controller(name)) {
            (LinkKind::Bond(_), LinkKind::Ethernet(_), _) => {}
            (LinkKind::Bond(_), ..) => faults.0.push(format!("{lower} is not an ethernet")),
            (LinkKind::Bridge(_), LinkKind::Bridge(_), _) => {
                faults.0.push(format!("{lower} cannot be in a bridge"));
            }
            (LinkKind::Vlan(_), _, Some(bond @ Link { kind: LinkKind::Bond(_), .. })) => {
                faults.0.push(format!("{name} is in {bond}: make that the `link`"));
            }
            _ => {}
        }
    }
    faults.unless(
        network.stack(link.lower()).iter().all(|lower| lower.name != link.name),
        "it stands on itself: the links form a loop",
    );
    if let Some(controller) = network.controller(link.name) {
        faults.unless(
            link.subnets.is_empty() && link.routes.is_empty(),
            format!("it is in {controller}: move its `subnets` and `routes` there"),
        );
        faults.unless(
            link.mtu.is_none() || !matches!(controller.kind, LinkKind::Bond(_)),
            format!("it is in {controller}: move its `mtu` there"),
        );
    }
    faults
        .unless(link.mtu.is_none_or(|mtu| mtu >= LEAST_MTU), format!("`mtu` is under {LEAST_MTU}"));
    for Route { to, via } in link.routes {
        faults.unless(
            to.prefix_len() > 0,
            format!(
                "{to} is a default route: give its subnet a `gateway`, and see `default_route`"
            ),
        );
        faults.unless(
            to.addr().is_ipv4() == via.is_ipv4(),
            format!("the route to {to} is via {via}, of the other address family"),
        );
    }
    let destinations: Vec<_> = link.routes.iter().map(|route| route.to).collect();
    faults.unless(all_differ(&destinations), "`routes` has two to one network");
    match link.kind {
        LinkKind::Ethernet(_) => {}
        LinkKind::Vlan(vlan) => {
            faults.unless((1..=4094).contains(&vlan.id), "`id` must be from 1 to 4094");
        }
        LinkKind::Bond(_) | LinkKind::Bridge(_) if link.ports().is_empty() => {
            faults.0.push("`interfaces` is empty".into());
        }
        LinkKind::Bond(bond) => bond_options(bond, &mut faults),
        LinkKind::Bridge(_) => {}
    }
    faults
}

/// An option that its mode has no use for is a sign that the mode is not the one meant.
fn bond_options(bond: &Bond, faults: &mut Faults) {
    use BondMode::{ActiveBackup, Alb, Lacp, Tlb, Xor};
    for (key, is_set, modes) in [
        ("lacp_rate", bond.lacp_rate.is_some(), &[Lacp][..]),
        ("hash_policy", bond.hash_policy.is_some(), &[Lacp, Xor, Tlb]),
        ("primary", bond.primary.is_some(), &[ActiveBackup, Tlb, Alb]),
    ] {
        let (mode, wanted) = (bond.mode(), lariat_model::text::list(modes));
        faults.unless(
            !is_set || modes.contains(&mode),
            format!("`{key}` does nothing in mode {mode}; it is for {wanted}"),
        );
    }
    faults.unless(
        bond.primary.as_ref().is_none_or(|primary| bond.interfaces.contains(primary)),
        "`primary` is not one of its `interfaces`",
    );
    faults.unless(bond.mii_monitor_ms() > 0, "with `mii_monitor_ms: 0` it would never fail over");
}

/// `macs` is none for a group.
pub(super) fn nics(network: &Network, macs: Option<&[Mac]>) -> Faults {
    let (mut faults, mut taken) = (Faults::default(), Vec::new());
    for link in network.links() {
        let LinkKind::Ethernet(ethernet) = link.kind else { continue };
        let found = macs.and_then(|macs| ethernet.nic.among(macs));
        let nic = found.map_or(ethernet.nic, Nic::Mac);
        let twin = taken.iter().find(|(other, _)| *other == nic);
        let fault = match (ethernet.nic, macs.filter(|_| found.is_none()), twin) {
            (Nic::Mac(_), ..) if macs.is_none() => {
                Some("a group names a NIC by its position in `macs`, as in `nic: 1`".into())
            }
            (Nic::Mac(mac), Some(_), _) => Some(format!("{mac} is not in the host's `macs`")),
            (Nic::Position(position), Some(macs), _) => {
                Some(format!("it is NIC {position}, and the host's `macs` has {}", macs.len()))
            }
            (.., twin) => twin.map(|(_, other)| format!("it is the same NIC as {other}")),
        };
        faults.0.extend(fault.map(|fault| format!("{link}: {fault}")));
        taken.push((nic, link));
    }
    faults
}

/// What is wrong between a host's or a group's `network`, or the lack of one, and its `subnets`.
pub(super) fn subnets(keys: &Effective, catalog: &Catalog) -> Faults {
    let mut faults = Faults::default();
    let own: BTreeMap<&Name, &Subnet> = keys.node_subnets(&catalog.subnets).collect();
    let Some(network) = &keys.network else {
        let mtu = own.values().filter_map(|subnet| subnet.mtu).min();
        ipv6_fits(mtu.unwrap_or(ETHERNET_MTU), own, &mut faults);
        return faults;
    };
    for name in own.keys().filter(|name| network.carrier(name).is_none()) {
        faults
            .0
            .push(format!("subnet {name} is on no link of `network`: add it to one's `subnets`"));
    }
    let mut families = BTreeSet::new();
    for name in &network.default_route {
        match own.get(name).and_then(|subnet| subnet.gateway) {
            Some(gateway) => faults.unless(
                families.insert(gateway.is_ipv4()),
                "`default_route` has two subnets of one address family",
            ),
            None => faults.0.push(format!(
                "`default_route` has {name}, which must be on a link and have a `gateway`"
            )),
        }
    }

    let mut mtus = HashMap::new();
    for link in network.stack(network.links().map(|link| link.name)) {
        let lower = link.lower().iter().filter_map(|name| Some((*mtus.get(name)?, name))).min();
        // Left alone, a VLAN or a bridge follows what is beneath it.
        let set = network.mtu(link, &catalog.subnets);
        let mtu = set.or(lower.map(|(mtu, _)| mtu)).unwrap_or(ETHERNET_MTU);
        mtus.insert(link.name, mtu);

        let mut link_faults = addresses(link, mtu, keys, catalog);
        if let Some((most, name)) = lower.filter(|(most, _)| mtu > *most) {
            link_faults.0.push(format!("its MTU of {mtu} is above {name}'s {most}: raise that"));
        }
        faults.about(link, link_faults);
    }
    if network.live {
        live(network, keys, catalog, &mut faults);
    }
    faults
}

fn addresses(link: Link<'_>, mtu: u16, keys: &Effective, catalog: &Catalog) -> Faults {
    let mut faults = Faults::default();
    // One that does not exist has been reported as such.
    let subnets = || link.subnets.iter().filter_map(|name| catalog.subnets.get_key_value(name));
    for (name, subnet) in subnets() {
        faults.unless(
            subnet.purpose != Purpose::Ipmi,
            format!("subnet {name} is for IPMI, so its address is the BMC's and on no link"),
        );
        faults.unless(
            keys.subnets.contains(name),
            format!("there is no address for it in {name}: add that to the outer `subnets`"),
        );
        if let Some(most) = subnet.mtu.filter(|most| mtu > *most) {
            faults.0.push(format!("its MTU of {mtu} is above the {most} of subnet {name}"));
        }
    }
    ipv6_fits(mtu, subnets(), &mut faults);
    for Route { to, via } in link.routes {
        let is_link_local = matches!(via, IpAddr::V6(via) if via.is_unicast_link_local());
        let reaches = |(_, subnet): (_, &Subnet)| {
            subnet.usable().contains(*via) || (is_link_local && subnet.cidr.addr().is_ipv6())
        };
        faults.unless(
            subnets().any(reaches),
            format!("the route to {to} is via {via}, which is on none of its `subnets`"),
        );
    }
    faults
}

fn ipv6_fits<'a>(
    mtu: u16,
    subnets: impl IntoIterator<Item = (&'a Name, &'a Subnet)>,
    faults: &mut Faults,
) {
    for (name, _) in subnets.into_iter().filter(|(_, subnet)| subnet.cidr.addr().is_ipv6()) {
        faults.unless(
            mtu >= LEAST_IPV6_MTU,
            format!("an MTU of {mtu} is under the {LEAST_IPV6_MTU} that IPv6 subnet {name} needs"),
        );
    }
}

/// The links beneath the boot address must be such as `network.ipxe` can put on the kernel line.
fn live(network: &Network, keys: &Effective, catalog: &Catalog, faults: &mut Faults) {
    let Some((name, subnet)) = keys.boot_subnet(&catalog.subnets) else {
        return faults.0.push("`live: true` needs an IPv4 subnet to install over".into());
    };
    let Some(top) = network.carrier(name) else { return };
    // The most that `ip=` takes, and each `rd.route=`.
    let mut length = 80 + 60 * (subnet.routes.len() + top.routes.len());
    for link in network.stack([top.name]) {
        length += match link.kind {
            LinkKind::Ethernet(_) => 45,
            LinkKind::Bond(_) => 110,
            LinkKind::Vlan(vlan) => {
                let stem = link.name.as_str().trim_end_matches(|c: char| c.is_ascii_digit());
                let (digits, id) = (&link.name.as_str()[stem.len()..], vlan.id);
                faults.unless(
                    digits == id.to_string(),
                    format!("{link}: with `live: true`, dracut reads its id from its name: call it vlan{id}"),
                );
                40
            }
            LinkKind::Bridge(bridge) => {
                // The initramfs runs no spanning tree, so two ports could loop the network.
                faults.unless(
                    bridge.interfaces.len() == 1,
                    format!("{link}: with `live: true`, it may have only one of `interfaces`"),
                );
                40
            }
        };
    }
    let image = keys.image.as_ref().and_then(|name| catalog.images.get(name));
    let args = image.iter().flat_map(|image| &image.kernel_args).chain(&keys.kernel_args);
    let args: usize = args.map(|arg| arg.as_str().len() + 1).sum();
    faults.unless(
        length + args <= KERNEL_LINE_ROOM,
        format!(
            "the kernel line has room for {KERNEL_LINE_ROOM} bytes, and `live: true` takes up to \
             {length} beside {args} of `kernel_args`: use fewer arguments or routes"
        ),
    );
}
