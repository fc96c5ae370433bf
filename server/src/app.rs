//! All that an operation needs.

use std::{ops::Deref, path::PathBuf, sync::Arc};

use jiff::Timestamp;
use lariat_model::{HostName, text};
use tokio::sync::{Mutex, Notify};

use crate::{
    Error, Result,
    blobs::Blobs,
    bmc, console,
    counters::Counters,
    directory,
    executable::Executables,
    inventory,
    pki::Ca,
    power, roles, servers,
    site::Site,
    store::{HostId, HostRow, Journal, Store, Tx},
    timeline,
    vault::Vault,
};

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    pub(crate) data_dir: PathBuf,
    pub(crate) started_at: Timestamp,
    /// The variables that a Git repository may read.
    pub(crate) sync_env: Vec<String>,
    pub(crate) site: Site,
    pub(crate) store: Store,
    pub(crate) journal: Journal,
    pub(crate) blobs: Blobs,
    pub(crate) vault: Vault,
    pub(crate) ca: Arc<Ca>,
    pub(crate) bmcs: bmc::Queues,
    pub(crate) power: power::Fleet,
    pub(crate) consoles: console::Hub,
    pub(crate) executables: Executables,
    pub(crate) directory: directory::Cache,
    pub(crate) census: Mutex<inventory::census::Census>,
    pub(crate) subnet_use: Mutex<inventory::SubnetUse>,
    pub(crate) upkeep: roles::Upkeep,
    pub(crate) roster: servers::Roster,
    pub(crate) counters: Counters,
    pub(crate) exchanges: timeline::RateLimit,
    /// Saves the worker its wait when there is a new build or pull.
    pub(crate) work_waiting: Notify,
    #[cfg(test)]
    pub(crate) skipped_seconds: std::sync::atomic::AtomicI64,
}

impl App {
    pub(crate) fn new(
        (data_dir, sync_env): (PathBuf, Vec<String>),
        site: Site,
        store: Store,
        blobs: Blobs,
        vault: Vault,
        ca: Ca,
        power: power::Fleet,
    ) -> Self {
        Self(Arc::new(Parts {
            data_dir,
            started_at: Timestamp::now(),
            sync_env,
            site,
            journal: Journal::start(store.clone()),
            store,
            blobs,
            vault,
            ca: Arc::new(ca),
            bmcs: Default::default(),
            power,
            consoles: Default::default(),
            executables: Default::default(),
            directory: Default::default(),
            census: Default::default(),
            subnet_use: Default::default(),
            upkeep: Default::default(),
            roster: Default::default(),
            counters: Default::default(),
            exchanges: Default::default(),
            work_waiting: Notify::new(),
            #[cfg(test)]
            skipped_seconds: Default::default(),
        }))
    }

    /// For whoever has just committed a new build.
    pub(crate) fn announce_work(&self) {
        self.directory.doubt();
        self.work_waiting.notify_one();
    }

    /// To the millisecond, as it is stored.
    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now().as_millisecond();
        #[cfg(test)]
        let now = now + self.skipped_seconds.load(std::sync::atomic::Ordering::SeqCst) * 1_000;
        Timestamp::from_millisecond(now).unwrap_or_default()
    }
}

impl Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub(crate) fn no_such_host(name: &HostName) -> Error {
    Error::NotFound(format!("there is no host named {name}: `lariat host list` shows them"))
}

pub(crate) async fn host_named(tx: &mut Tx, name: &HostName) -> Result<HostRow> {
    let id = tx.host_id_by_name(name).await?.ok_or_else(|| no_such_host(name))?;
    tx.host(id).await?.ok_or_else(|| no_such_host(name))
}

/// As [`host_named`], for a transaction that will change the host.
pub(crate) async fn lock_host_named(tx: &mut Tx, name: &HostName) -> Result<HostRow> {
    let id = tx.host_id_by_name(name).await?.ok_or_else(|| no_such_host(name))?;
    tx.lock_host(id).await?.ok_or_else(|| no_such_host(name))
}

/// The first host with one of these short or full names, as other tools write them.
pub(crate) async fn host_known_as(tx: &mut Tx, names: &[&str]) -> Result<Option<HostId>> {
    let domain = tx.catalog().await?.domain;
    for name in names.iter().map(|name| name.trim_end_matches('.')) {
        let (short, rest) =
            name.split_once('.').map_or((name, None), |(short, rest)| (short, Some(rest)));
        // The same short name in another domain is another machine.
        let is_ours = rest
            .zip(domain.as_ref())
            .is_none_or(|(rest, ours)| rest.eq_ignore_ascii_case(ours.as_str()));
        if let (true, Ok(short)) = (is_ours, short.parse::<HostName>())
            && let Some(id) = tx.host_id_by_name(&short).await?
        {
            return Ok(Some(id));
        }
    }
    Ok(None)
}

/// For an upload, which adds no host.
pub(crate) async fn lock_host_known_as(tx: &mut Tx, names: &[&str]) -> Result<HostRow> {
    let unknown = || {
        let name = text::line(names.last().unwrap_or(&""), 255);
        Error::Invalid(format!(
            "`name`: there is no host named {name}; add it to the inventory first"
        ))
    };
    let id = host_known_as(tx, names).await?.ok_or_else(unknown)?;
    tx.lock_host(id).await?.ok_or_else(unknown)
}
