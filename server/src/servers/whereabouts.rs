//! The servers' addresses: those that machines are told, and those that no machine may be given.

use std::net::{IpAddr, SocketAddr};

use jiff::SignedDuration;
use lariat_model::inventory::AddressRange;

use crate::{
    App, Result,
    site::nearest_first,
    store::{Tx, servers::ServerRow},
};

/// Agents try a server that has been down for less than this.
const TOLD_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Every address of every server on the roster, without loopback's.
pub(crate) async fn addresses(app: &App, tx: &mut Tx) -> Result<Vec<IpAddr>> {
    let fellows = app.roster.others(tx.servers().await?);
    let theirs = fellows.into_iter().flat_map(|server| server.about.addresses);
    Ok(app.site.own_addresses().into_iter().chain(theirs).collect())
}

/// Whether any server has an interface to run DHCP on.
pub(crate) fn has_dhcp(app: &App) -> bool {
    !app.site.interfaces.is_empty()
        || app.roster.fellows().iter().any(|server| !server.about.interfaces.is_empty())
}

/// The HTTPS addresses of all servers, in the order for that machine to try them: this one's first.
pub(crate) fn for_agent(app: &App, machine: Option<IpAddr>) -> Vec<SocketAddr> {
    let (mut all, fellows) = (app.site.servers_for(machine), app.roster.fellows());
    for server in in_order(&fellows, machine) {
        for address in reachable(app, server, machine) {
            let address = SocketAddr::new(address, server.about.https_port);
            if !all.contains(&address) {
                all.push(address);
            }
        }
    }
    all
}

/// What would start that machine's boot URLs on each of the other live servers.
pub(crate) fn other_boot_urls(app: &App, machine: Option<IpAddr>) -> Vec<String> {
    let (own, fellows) = (app.site.boot_url(machine), app.roster.fellows());
    let url = |server: &ServerRow| {
        let address = *reachable(app, server, machine).first()?;
        Some(format!("http://{}", SocketAddr::new(address, server.about.http_port)))
    };
    let live = in_order(&fellows, machine).into_iter().filter(|server| server.is_live());
    live.filter_map(url).filter(|url| *url != own).collect()
}

/// Machines differ in which comes first, so that a dead server's are shared among the rest.
fn in_order(fellows: &[ServerRow], machine: Option<IpAddr>) -> Vec<&ServerRow> {
    let mut told: Vec<_> = fellows.iter().filter(|it| it.unseen_for < TOLD_FOR).collect();
    // A list for no machine in particular is pinned by its hash, and so must keep its order.
    if let Some(machine) = machine {
        let turn = AddressRange::number(machine).checked_rem(told.len() as u128).unwrap_or(0);
        told.rotate_left(turn as usize);
        told.sort_by_key(|server| !server.is_live());
    }
    told
}

/// A server that advertises loopback is there only for machines that are sent to loopback anyway.
fn reachable(app: &App, server: &ServerRow, machine: Option<IpAddr>) -> Vec<IpAddr> {
    let is_local = app.site.address_for(machine).is_loopback();
    let mut addresses = nearest_first(server.about.advertised.clone(), machine);
    addresses.retain(|address| is_local || !address.is_loopback());
    addresses
}
