//! An index of the inventory in memory, from which DHCP and DNS answer. It may be a second behind
//! another server's writes, so no install is decided from it.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::{
        Arc, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use lariat_dhcp::Nic;
use lariat_model::{
    Domain, HostName, Mac, Name,
    inventory::{LocalBoot, Purpose, Subnet},
};
use tokio::sync::Mutex;

use crate::{
    App, Result,
    store::{Catalog, HostId, HostRow, Tx},
};

#[derive(Debug, Default)]
pub(crate) struct Directory {
    pub(crate) revision: Option<i64>,
    pub(crate) domain: Option<Domain>,
    pub(crate) subnets: Vec<(Name, Subnet)>,
    pub(crate) nics: HashMap<Mac, Nic>,
    pub(crate) holders: HashMap<IpAddr, Holder>,
    /// Each host's addresses, its BMC's among them.
    pub(crate) addresses: HashMap<HostName, Vec<IpAddr>>,
    /// No host's, and not for a pool: the server's own addresses, and those that are reserved.
    pub(crate) withheld: HashSet<IpAddr>,
}

#[derive(Debug, Clone)]
pub(crate) struct Holder {
    pub(crate) host: HostId,
    pub(crate) name: HostName,
    pub(crate) is_bmc: bool,
}

impl Directory {
    pub(crate) fn new(catalog: Catalog, hosts: &[HostRow]) -> Self {
        let (mut nics, mut holders, mut addresses) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for host in hosts {
            let declared = &host.declared;
            let skips_ipxe = host.open_build().is_none() && skips_ipxe_when_idle(&catalog, host);
            let nic = |is_bmc: bool| Nic {
                host: host.id,
                name: declared.name.clone(),
                is_bmc,
                skips_ipxe,
                addresses: (declared.addresses.iter())
                    .filter_map(|(subnet, address)| match (catalog.subnets.get(subnet)?, address) {
                        (subnet, IpAddr::V4(address))
                            if (subnet.purpose == Purpose::Ipmi) == is_bmc =>
                        {
                            Some(*address)
                        }
                        _ => None,
                    })
                    .collect(),
            };
            nics.extend(declared.spec.macs.iter().map(|&mac| (mac, nic(false))));
            nics.extend(
                declared.spec.bmc.as_ref().and_then(|bmc| bmc.mac).map(|mac| (mac, nic(true))),
            );
            holders.extend(declared.addresses.iter().map(|(subnet, &address)| {
                let is_bmc =
                    catalog.subnets.get(subnet).is_some_and(|it| it.purpose == Purpose::Ipmi);
                (address, Holder { host: host.id, name: declared.name.clone(), is_bmc })
            }));
            addresses.insert(declared.name.clone(), declared.addresses.values().copied().collect());
        }
        let subnets = catalog.subnets.into_iter().collect();
        Self { domain: catalog.domain, subnets, nics, holders, addresses, ..Self::default() }
    }
}

fn skips_ipxe_when_idle(catalog: &Catalog, host: &HostRow) -> bool {
    catalog.effective(&host.declared.spec).local_boot == Some(LocalBoot::Firmware)
}

/// For a transaction that opens or closes the host's build, which changes what few hosts are offered.
pub(crate) async fn build_toggled(tx: &mut Tx, host: &HostRow) -> Result<()> {
    if skips_ipxe_when_idle(&tx.catalog().await?, host) {
        tx.mark_directory_changed().await?;
    }
    Ok(())
}

#[derive(Default)]
pub(crate) struct Cache {
    current: Mutex<Arc<Directory>>,
    is_fresh: AtomicBool,
    /// The address that each host last took from another DHCP server.
    borrowed: std::sync::Mutex<HashMap<HostId, IpAddr>>,
}

impl Cache {
    /// Has the next reader see whether the inventory has changed.
    pub(crate) fn doubt(&self) {
        self.is_fresh.store(false, Ordering::SeqCst);
    }

    pub(crate) fn saw(&self, host: HostId, address: IpAddr) {
        let mut borrowed = self.borrowed.lock().unwrap_or_else(PoisonError::into_inner);
        borrowed.retain(|_, other| *other != address);
        borrowed.insert(host, address);
    }
}

/// Whose timeline a download from this address belongs on.
pub(crate) async fn host_at(app: &App, address: IpAddr) -> Option<HostId> {
    let holder = current(app).await.holders.get(&address).map(|holder| holder.host);
    let borrowed = app.directory.borrowed.lock().unwrap_or_else(PoisonError::into_inner);
    holder.or_else(|| borrowed.iter().find(|(_, seen)| **seen == address).map(|(host, _)| *host))
}

/// While the database is away this is the last directory that was read.
pub(crate) async fn current(app: &App) -> Arc<Directory> {
    let mut current = app.directory.current.lock().await;
    if !app.directory.is_fresh.swap(true, Ordering::SeqCst)
        && let Ok(Some(newer)) = newer_than(app, current.revision).await
    {
        *current = Arc::new(newer);
    }
    current.clone()
}

/// Picks up what other servers have written.
pub(crate) async fn refresh(app: &App) -> Result<()> {
    let revision = app.store.read().await?.directory_revision().await?;
    if app.directory.current.lock().await.revision != Some(revision) {
        app.directory.doubt();
    }
    Ok(())
}

async fn newer_than(app: &App, known: Option<i64>) -> Result<Option<Directory>> {
    let mut tx = app.store.read().await?;
    let revision = Some(tx.directory_revision().await?);
    if revision == known {
        return Ok(None);
    }
    let reserved = tx.reserved_addresses().await?.into_keys();
    let withheld = reserved.chain(app.site.own_addresses()).collect();
    let directory = Directory::new(tx.catalog().await?, &tx.hosts().await?);
    Ok(Some(Directory { revision, withheld, ..directory }))
}
