//! DHCP as the operator sees it: who has which lease, and the settings for someone else's server.

use lariat_model::{
    Name,
    access::Level,
    inventory::Subnet,
    lease::{LeaseKind, LeaseView, OtherServer},
};
use serde_json::json;

use crate::{App, Error, Result, access::Operator, directory, loaders::LOADERS, templates};

const LONGEST_SEARCH: usize = 2_000;

/// Those that have not ended, in the order of their addresses. `search` is looked for in each field.
pub async fn list(
    app: &App,
    operator: &Operator,
    subnet: Option<&Name>,
    search: &str,
) -> Result<Vec<LeaseView>> {
    operator.needs_site(Level::Viewer)?;
    if search.len() > LONGEST_SEARCH {
        return Err(Error::Invalid(format!("a search has {LONGEST_SEARCH} bytes at most")));
    }
    let directory = directory::current(app).await;
    let only = subnet.map(|name| subnet_named(&directory.subnets, name)).transpose()?;
    let mut leases = app.store.read().await?.leases(app.now()).await?;
    leases.sort_unstable_by_key(|lease| lease.address);

    let has = |subnet: &Subnet, address| subnet.cidr.contains(&std::net::IpAddr::V4(address));
    let wanted = leases.into_iter().filter(|lease| only.is_none_or(|it| has(it, lease.address)));
    let views = wanted.map(|mut lease| {
        let nic = directory.nics.get(&lease.mac);
        // Rows from before leases had a kind all say `host`.
        if lease.kind == LeaseKind::Host && nic.is_some_and(|nic| nic.is_bmc) {
            lease.kind = LeaseKind::Bmc;
        }
        let subnet = directory.subnets.iter().find(|(_, subnet)| has(subnet, lease.address));
        let (subnet, host) = (subnet.map(|it| it.0.clone()), nic.map(|nic| nic.name.clone()));
        LeaseView { lease, subnet, host }
    });
    let search = search.trim().to_lowercase();
    Ok(views.filter(|view| search.is_empty() || mentions(view, &search)).collect())
}

fn mentions(LeaseView { lease, subnet, host }: &LeaseView, text: &str) -> bool {
    let notes = &lease.client;
    let fields = [
        Some(lease.address.to_string()),
        Some(lease.mac.to_string()),
        Some(lease.kind.to_string()),
        subnet.as_ref().map(Name::to_string),
        host.as_ref().map(ToString::to_string),
        notes.client_name.clone(),
        notes.vendor_class.clone(),
        notes.port(),
    ];
    text.parse() == Ok(lease.mac)
        || fields.iter().flatten().any(|field| field.to_lowercase().contains(text))
}

/// What `server` needs to send the machines of a subnet to Lariat. It names no host, so it holds as
/// hosts come and go: a machine with no open build is sent on to its disk.
pub(crate) async fn other_servers_config(
    app: &App,
    operator: &Operator,
    name: &Name,
    server: OtherServer,
) -> Result<String> {
    operator.needs_site(Level::Viewer)?;
    let directory = directory::current(app).await;
    let subnet = subnet_named(&directory.subnets, name)?;
    let near = subnet.cidr.network();
    if near.is_ipv6() {
        return Err(Error::Conflict(format!("subnet {name} is IPv6, and machines boot over IPv4")));
    }
    if app.site.address_for(Some(near)).is_loopback() {
        let remedy = "start it with --interface, which it also needs for TFTP";
        return Err(Error::Conflict(format!("the server has no address for machines: {remedy}")));
    }
    let loaders = LOADERS.iter().flat_map(|loader| {
        loader.architectures.iter().map(|&number| {
            json!({
                "architecture": number,
                "architecture_hex": format!("0x{number:04x}"),
                "name": loader.name,
                // The numbers from 15 to 20 are for UEFI's HTTP boot.
                "by_http": (15..=20).contains(&number),
                "for_ipxe_rom": loader.for_ipxe_rom,
            })
        })
    });
    let context = json!({
        "subnet": {"name": name, "cidr": subnet.cidr, "range": subnet.allocatable(), "pool": subnet.pool},
        "server": {"url": app.site.boot_url(Some(near)), "tftp": app.site.tftp_address_for(near)},
        "loaders": loaders.collect::<Vec<_>>(),
    });
    templates::render(&app.data_dir, &format!("dhcp-{server}.conf"), &context)
        .map_err(Error::Conflict)
}

fn subnet_named<'a>(subnets: &'a [(Name, Subnet)], name: &Name) -> Result<&'a Subnet> {
    let found = subnets.iter().find(|(known, _)| known == name).map(|(_, subnet)| subnet);
    found.ok_or_else(|| Error::NotFound(format!("there is no subnet named {name}")))
}
