//! Who has each address of a subnet.

use std::{collections::BTreeMap, net::IpAddr};

use lariat_model::{
    Name,
    access::Level,
    lease::{AddressUse, LeaseKind, UsedAddress},
};

use crate::{App, Error, Result, access::Operator};

/// In the order of the addresses. What it leaves out is free.
pub async fn of(app: &App, operator: &Operator, name: &Name) -> Result<Vec<UsedAddress>> {
    operator.needs_site(Level::Viewer)?;
    let mut tx = app.store.read().await?;
    let subnet = tx.catalog().await?.subnets.remove(name);
    let subnet =
        subnet.ok_or_else(|| Error::NotFound(format!("there is no subnet named {name}")))?;
    // Of two uses of one address, the later stands.
    let mut map = BTreeMap::new();
    let mut add = |address: IpAddr, used_as, holder: String, host| {
        if subnet.cidr.contains(&address) {
            map.insert(address, UsedAddress { address, used_as, holder, host });
        }
    };
    for lease in tx.leases(app.now()).await? {
        let holder = match (lease.kind, lease.client.client_name) {
            (LeaseKind::Declined, _) => "a machine that took no lease".into(),
            (_, Some(name)) => format!("{name} ({})", lease.mac),
            (_, None) => lease.mac.to_string(),
        };
        add(lease.address.into(), AddressUse::Leased, holder, None);
    }
    let services = [
        (subnet.routes.iter().map(|route| route.via).collect(), "a router"),
        (subnet.ntp.clone(), "an NTP server"),
        (subnet.dns.clone(), "a DNS server"),
        (Vec::from_iter(subnet.gateway), "the gateway"),
        (crate::servers::addresses(app, &mut tx).await?, "another server"),
        (app.site.own_addresses(), "this server"),
    ];
    for (addresses, what) in services {
        addresses.into_iter().for_each(|it| add(it, AddressUse::Reserved, what.into(), None));
    }
    for (address, former) in tx.reserved_addresses().await? {
        add(address, AddressUse::Reserved, format!("last held by {}", former.name), None);
    }
    for (&address, what) in &subnet.reservations {
        add(address, AddressUse::Reserved, what.clone(), None);
    }
    for (address, host) in tx.holders_in(name).await? {
        add(address, AddressUse::Allocated, host.to_string(), Some(host));
    }
    Ok(map.into_values().collect())
}
