//! An index of the inventory in memory, from which DHCP and DNS answer. It may be a second behind
//! another server's writes, so no install is decided from it.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use lariat_dhcp::Nic;
use lariat_model::{
    Domain, HostName, Mac, Name,
    inventory::{LocalBoot, Purpose, Subnet},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{
    App, Result, servers,
    store::{Catalog, Declared, HostId, HostRow, Tx},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long DHCP and DNS wait for the database after a write, in all. A client asks again after four.
const PATIENCE: Duration = Duration::from_secs(2);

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
    fn add(&mut self, catalog: &Catalog, host: &HostRow) {
        if host.discovered.is_some() {
            return;
        }
        let Declared { name, spec, addresses, .. } = &host.declared;
        let is_bmcs = |subnet| catalog.subnets.get(subnet).map(|it| it.purpose == Purpose::Ipmi);
        let skips_ipxe = host.open_build().is_none() && skips_ipxe_when_idle(catalog, host);
        let nic = |is_bmc: bool| {
            let own = addresses.iter().filter_map(|(subnet, address)| match address {
                IpAddr::V4(address) if is_bmcs(subnet) == Some(is_bmc) => Some(*address),
                _ => None,
            });
            Nic { host: host.id, name: name.clone(), is_bmc, skips_ipxe, addresses: own.collect() }
        };
        self.nics.extend(spec.macs.iter().map(|&mac| (mac, nic(false))));
        self.nics.extend(spec.bmc.as_ref().and_then(|bmc| bmc.mac).map(|mac| (mac, nic(true))));
        self.holders.extend(addresses.iter().map(|(subnet, &address)| {
            let is_bmc = is_bmcs(subnet) == Some(true);
            (address, Holder { host: host.id, name: name.clone(), is_bmc })
        }));
        self.addresses.insert(name.clone(), addresses.values().copied().collect());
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
    state: watch::Sender<State>,
    /// The address that each host last took from another DHCP server, both ways.
    borrowed: Mutex<(HashMap<HostId, IpAddr>, HashMap<IpAddr, HostId>)>,
}

#[derive(Default)]
struct State {
    directory: Arc<Directory>,
    /// How often it has been doubted, and how many of those doubts the database has answered.
    doubts: u64,
    settled: u64,
    /// When readers stop waiting for that answer.
    patience_ends: Option<Instant>,
}

impl Cache {
    /// Has the next reader see whether the inventory has changed.
    pub(crate) fn doubt(&self) {
        self.state.send_modify(|state| {
            state.doubts += 1;
            state.patience_ends.get_or_insert(Instant::now() + PATIENCE);
        });
    }

    pub(crate) fn saw(&self, host: HostId, address: IpAddr) {
        let (by_host, by_address) =
            &mut *self.borrowed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(last) =
            by_host.insert(host, address).filter(|it| by_address.get(it) == Some(&host))
        {
            by_address.remove(&last);
        }
        by_address.insert(address, host);
    }
}

/// Whose timeline a download from this address belongs on.
pub(crate) async fn host_at(app: &App, address: IpAddr) -> Option<HostId> {
    let holder = current(app).await.holders.get(&address).map(|holder| holder.host);
    let borrowed = app.directory.borrowed.lock().unwrap_or_else(PoisonError::into_inner);
    holder.or_else(|| borrowed.1.get(&address).copied())
}

/// With this server's own writes in it. While the database is away, the last that was read.
pub(crate) async fn current(app: &App) -> Arc<Directory> {
    let mut state = app.directory.state.subscribe();
    _ = state.wait_for(|state| state.directory.revision.is_some()).await;
    let State { doubts, patience_ends, .. } = *state.borrow();
    if let Some(end) = patience_ends.filter(|&end| Instant::now() < end) {
        _ = timeout_at(end, state.wait_for(|state| state.settled >= doubts)).await;
    }
    state.borrow().directory.clone()
}

/// Runs for as long as the server does, and so picks up what other servers have written.
pub(crate) async fn keep_fresh(app: &App) {
    let mut seen = app.directory.state.subscribe();
    loop {
        let (doubts, known) = {
            let state = seen.borrow();
            (state.doubts, state.directory.revision)
        };
        // The database's trouble has been logged, and the next look tries again.
        let Ok(newer) = newer_than(app, known).await else {
            sleep(LOOK_EVERY).await;
            continue;
        };
        app.directory.state.send_modify(|state| {
            state.directory = newer.map_or_else(|| state.directory.clone(), Arc::new);
            state.settled = doubts;
            state.patience_ends = (state.doubts > doubts).then(|| Instant::now() + PATIENCE);
        });
        _ = timeout(LOOK_EVERY, seen.wait_for(|state| state.doubts > doubts)).await;
    }
}

async fn newer_than(app: &App, known: Option<i64>) -> Result<Option<Directory>> {
    let mut tx = app.store.read().await?;
    let revision = Some(tx.directory_revision().await?);
    if revision == known {
        return Ok(None);
    }
    let (catalog, mut directory) = (tx.catalog().await?, Directory::default());
    tx.each_machine(|machine| directory.add(&catalog, &machine)).await?;
    let reserved = tx.reserved_addresses().await?.into_keys();
    let withheld = reserved.chain(servers::addresses(app, &mut tx).await?).collect();
    let (domain, subnets) = (catalog.domain, catalog.subnets.into_iter().collect());
    Ok(Some(Directory { revision, domain, subnets, withheld, ..directory }))
}
