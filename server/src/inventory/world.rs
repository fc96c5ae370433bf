//! The inventory as it stands, read for an edit.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use lariat_model::{
    Digest, Name,
    inventory::Role,
    lifecycle::{Grant, HostState},
    plan::Source,
};

use crate::{
    App, Result, roles, servers,
    store::{Book, Catalog, Declared, Former, HostId, HostRow, Lease, Sources, Tx},
};

pub(super) struct World {
    pub(super) catalog: Catalog,
    pub(super) book: Book,
    pub(super) built_in: BTreeMap<Name, Role>,
    pub(super) sources: Sources,
    pub(super) now: Timestamp,
    pub(super) hosts: Vec<Known>,
    /// Not of the inventory, but they hold names and MACs.
    pub(super) discovered: Vec<Known>,
    pub(super) reserved: BTreeMap<IpAddr, Former>,
    pub(super) freed: BTreeMap<IpAddr, Timestamp>,
    /// Some may be from a pool that has since moved, or for a host that has since been deleted.
    pub(super) leased: BTreeMap<IpAddr, Lease>,
    pub(super) own_addresses: Vec<IpAddr>,
}

/// All that an edit asks about a host. The rest of its row is as large again, and an edit holds
/// one of these for the whole fleet.
pub(super) struct Known {
    pub(super) id: HostId,
    pub(super) declared: Declared,
    pub(super) source: Option<Source>,
    pub(super) state: HostState,
    pub(super) busy_with: Option<Grant>,
    pub(super) ever_installed: bool,
    pub(super) may_be_running: bool,
    /// Lariat has made a user on its BMC.
    pub(super) has_made_login: bool,
    pub(super) wanted: Option<Digest>,
}

impl From<HostRow> for Known {
    fn from(host: HostRow) -> Self {
        let has_booted = host.build.as_ref().is_some_and(|build| build.progress.attempts > 0);
        Self {
            id: host.id,
            state: host.state(),
            busy_with: host.busy_with().map(|build| build.progress.grant),
            ever_installed: host.ever_installed,
            may_be_running: host.ever_installed || has_booted || host.last_seen.is_some(),
            has_made_login: host.bmc_account.is_some_and(|account| !account.users.is_empty()),
            wanted: host.config.wanted,
            declared: host.declared,
            source: host.source,
        }
    }
}

impl World {
    pub(super) async fn read(app: &App, tx: &mut Tx) -> Result<Self> {
        Self::read_with(app, tx, |_| true).await
    }

    /// With only those of the inventory's hosts that `keep` takes. It is shown each.
    pub(super) async fn read_with(
        app: &App,
        tx: &mut Tx,
        mut keep: impl FnMut(&Known) -> bool,
    ) -> Result<Self> {
        let (mut hosts, mut discovered) = (Vec::new(), Vec::new());
        let sort = |machine: HostRow| match Known::from(machine) {
            machine if machine.state == HostState::Discovered => discovered.push(machine),
            host => hosts.extend(Some(host).filter(&mut keep)),
        };
        tx.each_machine(sort).await?;
        Ok(Self {
            catalog: tx.catalog().await?,
            book: tx.book().await?,
            built_in: roles::built_in(app)?,
            sources: tx.sources().await?,
            now: app.now(),
            hosts,
            discovered,
            reserved: tx.reserved_addresses().await?,
            freed: tx.freed_addresses().await?,
            leased: tx.standing_leases(app.now()).await?,
            own_addresses: servers::addresses(app, tx).await?,
        })
    }
}
