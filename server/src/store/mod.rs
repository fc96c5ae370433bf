//! The database: SQLite or PostgreSQL, with each query written once. SQL lives only here.

mod access;
mod addresses;
pub(crate) mod artifacts;
pub(crate) mod bmc_accounts;
mod builds;
mod catalog;
mod changes;
mod claims;
mod clients;
pub(crate) mod consoles;
mod credentials;
mod discovered;
pub(crate) mod dump;
mod enrollments;
mod events;
mod facts;
pub(crate) mod health;
mod hosts;
mod images;
mod journal;
mod leases;
pub(crate) mod metrics;
pub(crate) mod migrations;
mod outages;
pub(crate) mod power;
mod reports;
mod revisions;
mod role_keys;
mod roles;
mod rollouts;
pub(crate) mod servers;
pub(crate) mod service;
mod sources;
mod sql;
mod strangers;
mod sync;
mod users;
pub(crate) mod webhooks;

use std::{path::Path, sync::Arc, time::Duration};

pub(crate) use access::{Holder, Pass, TokenRow};
pub(crate) use addresses::Former;
pub(crate) use builds::{BuildRow, Spare, Terms};
pub(crate) use catalog::Catalog;
pub(crate) use credentials::Credential;
pub(crate) use events::NewEvent;
pub(crate) use facts::FactSource;
pub(crate) use hosts::{Declared, HostId, HostRow, Record};
pub(crate) use images::{Holdings, VersionId};
pub(crate) use journal::{Journal, Write};
pub(crate) use leases::Lease;
pub(crate) use outages::Outage;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
pub(crate) use revisions::{HostConfig, LastRendering, LastRun, RunNotes, StoredRevision};
pub(crate) use role_keys::{Counters, SharedKey, StoredAuthority};
pub(crate) use roles::{Book, StoredSecret};
pub(crate) use rollouts::{Seat, SeatTerms};
pub(crate) use sources::Sources;
pub(crate) use sql::Tx;
use sqlx::{AnyConnection, AnyPool, Connection, any::AnyPoolOptions, migrate::MigrateError};
pub(crate) use sync::StoredSync;
pub(crate) use users::{Attempts, StoredOidc, UserRow};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Outage(#[from] Outage),
    #[error("a stored `{column}` cannot be read: {cause}")]
    Unreadable { column: &'static str, cause: String },
    #[error("a newer Lariat wrote this database (migration {0}): upgrade, or restore a backup")]
    TooNew(i64),
    #[error(transparent)]
    Migration(MigrateError),
    #[error("the database is not keeping up with writes")]
    Backlog,
    #[error("another server has taken over {0}")]
    ClaimLost(String),
    /// Of rows that are being loaded.
    #[error("{0}")]
    Unfit(String),
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub(crate) struct Store {
    dialect: Dialect,
    readers: AnyPool,
    /// On SQLite one connection, so that writers queue here and not on the file's lock.
    writers: AnyPool,
    /// This process, as the owner of claims.
    owner: String,
    held: Arc<claims::Held>,
    pub(crate) outages: Arc<outages::Outages>,
}

impl Store {
    fn new(dialect: Dialect, readers: AnyPool, writers: AnyPool, owner: String) -> Self {
        Self { dialect, readers, writers, owner, held: Arc::default(), outages: Arc::default() }
    }

    /// The caller must be the only process that uses the file.
    pub(crate) async fn sqlite(file: &Path, owner: String) -> Result<Self> {
        let url = sqlite_url(file, "rwc");
        let pool = |size| {
            // A file does not hang up, and each test is a trip to the connection's thread and back.
            pool(size).test_before_acquire(false).after_connect(|connection, _| {
                let pragmas =
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";
                Box::pin(async move {
                    sqlx::Executor::execute(connection, pragmas).await?;
                    Ok(())
                })
            })
        };
        let writers = pool(1).connect(&url).await?;
        let readers = pool(4).connect_lazy(&url)?;
        let store = Self::new(Dialect::Sqlite, readers, writers, owner).migrated().await?;
        // Whoever holds a claim is dead, so there is no need to wait for it to expire.
        store.expire_all_claims().await?;
        Ok(store)
    }

    pub(crate) async fn postgres(url: &str, owner: String) -> Result<Self> {
        let pool = pool(16).connect_lazy(url)?;
        try_once(url).await?;
        Self::new(Dialect::Postgres, pool.clone(), pool, owner).migrated().await
    }

    async fn migrated(self) -> Result<Self> {
        migrations::run(&mut *self.writers.acquire().await?, self.dialect, |_| true).await?;
        let mut tx = self.write().await?;
        tx.list_earlier_versions().await?;
        tx.commit().await.map(|()| self)
    }

    /// A consistent view of the database, which ends when it is dropped.
    pub(crate) async fn read(&self) -> Result<Tx> {
        self.begin(false).await
    }

    /// A transaction that is rolled back unless it is committed. On PostgreSQL others run beside
    /// it, so take [`Tx::lock_inventory`] or [`Tx::lock_host`] before reading what decides a write.
    pub(crate) async fn write(&self) -> Result<Tx> {
        self.begin(true).await
    }

    pub(crate) async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

fn sqlite_url(file: &Path, mode: &str) -> String {
    let path = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    format!("sqlite:{path}?mode={mode}")
}

/// A pool would retry until its time is up, and then say only that.
async fn try_once(url: &str) -> Result<()> {
    Ok(AnyConnection::connect(url).await?.close().await?)
}

fn pool(size: u32) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(20))
}
