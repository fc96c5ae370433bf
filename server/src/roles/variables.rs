//! The variables of roles' templates. Users' roles depend on them: see docs/roles.md.

use std::collections::BTreeMap;

use lariat_model::{
    Name,
    inventory::{Effective, Subnet},
};
use serde_json::{Value, json};

use crate::{
    config,
    store::{Catalog, HostRow},
};

/// What any role may know of a host. It has no facts, which are only that machine's word.
pub(super) fn host(catalog: &Catalog, host: &HostRow, keys: &Effective) -> Value {
    let declared = &host.declared;
    let address_in = |(subnet, _): (&Name, _)| declared.addresses.get(subnet);
    json!({
        "name": declared.name,
        "domain": catalog.domain,
        "fqdn": declared.name.fqdn(catalog.domain.as_ref()),
        "group": declared.spec.group,
        "roles": keys.roles,
        "macs": declared.spec.macs,
        "subnets": keys.subnets,
        "addresses": declared.addresses,
        "own_addresses": keys.node_subnets(&catalog.subnets).filter_map(address_in).collect::<Vec<_>>(),
        "address": keys.boot_subnet(&catalog.subnets).and_then(address_in),
        "params": keys.params,
    })
}

/// Those that differ from host to host, but for its facts.
pub(super) fn own(
    catalog: &Catalog,
    row: &HostRow,
    keys: &Effective,
) -> [(&'static str, Value); 3] {
    let network = config::network_of(catalog, &row.declared, keys);
    [("host", host(catalog, row, keys)), ("params", json!(keys.params)), ("network", network)]
}

pub(super) fn subnets(catalog: &Catalog) -> Value {
    let keys = |Subnet { cidr, purpose, gateway, dns, ntp, .. }: &Subnet| json!({"cidr": cidr, "purpose": purpose, "gateway": gateway, "dns": dns, "ntp": ntp});
    catalog.subnets.iter().map(|(name, subnet)| (name.to_string(), keys(subnet))).collect()
}

/// Lists are in the order of the hosts' names. A group or a role with no hosts has an empty one.
pub(super) fn fleet<'a>(
    catalog: &Catalog,
    roles: impl Iterator<Item = &'a Name>,
    rows: &[HostRow],
) -> [(&'static str, Value); 3] {
    let mut by_group: BTreeMap<_, _> =
        catalog.groups.keys().map(|it| (it.clone(), Vec::new())).collect();
    let mut by_role: BTreeMap<_, _> = roles.map(|name| (name.clone(), Vec::new())).collect();
    let mut by_name = BTreeMap::new();
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|row| &row.declared.name);
    for row in rows {
        let keys = catalog.effective(&row.declared.spec);
        let peer = host(catalog, row, &keys);
        by_group.entry(row.declared.spec.group.clone()).or_default().push(peer.clone());
        keys.roles.into_iter().for_each(|role| by_role.entry(role).or_default().push(peer.clone()));
        by_name.insert(&row.declared.name, peer);
    }
    [("groups", json!(by_group)), ("roles", json!(by_role)), ("hosts", json!(by_name))]
}
