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
mod enrollments;
mod events;
mod facts;
pub(crate) mod health;
mod hosts;
mod images;
mod journal;
mod leases;
pub(crate) mod power;
mod reports;
mod revisions;
mod role_keys;
mod roles;
mod rollouts;
pub(crate) mod service;
mod sources;
mod sql;
mod strangers;
mod sync;
mod users;
pub(crate) mod webhooks;

use std::{path::Path, time::Duration};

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
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
pub(crate) use revisions::{HostConfig, LastRendering, LastRun, RunNotes, StoredRevision};
pub(crate) use role_keys::{Counters, SharedKey, StoredAuthority};
pub(crate) use roles::{Book, StoredSecret};
pub(crate) use rollouts::{Seat, SeatTerms};
use rust_embed::Embed;
pub(crate) use sources::Sources;
pub(crate) use sql::Tx;
use sqlx::{
    AnyPool, AssertSqlSafe, SqlSafeStr,
    any::AnyPoolOptions,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};
pub(crate) use sync::StoredSync;
pub(crate) use users::{Attempts, StoredOidc, UserRow};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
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
}

#[derive(Embed)]
#[folder = "../migrations"]
struct Migrations;

impl Store {
    /// The caller must be the only process that uses the file.
    pub(crate) async fn sqlite(file: &Path, owner: String) -> Result<Self> {
        let path = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let url = format!("sqlite:{path}?mode=rwc");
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
        let store = Self { dialect: Dialect::Sqlite, readers, writers, owner }.migrated().await?;
        // Whoever holds a claim is dead, so there is no need to wait for it to expire.
        store.expire_all_claims().await?;
        Ok(store)
    }

    pub(crate) async fn postgres(url: &str, owner: String) -> Result<Self> {
        let pool = pool(16).connect_lazy(url)?;
        // The pool would retry until its time is up, and then say only that.
        sqlx::Connection::close(<sqlx::AnyConnection as sqlx::Connection>::connect(url).await?)
            .await?;
        Self { dialect: Dialect::Postgres, readers: pool.clone(), writers: pool, owner }
            .migrated()
            .await
    }

    async fn migrated(self) -> Result<Self> {
        let folder = match self.dialect {
            Dialect::Sqlite => "sqlite/",
            Dialect::Postgres => "postgres/",
        };
        let migrations = Migrations::iter().filter_map(|path| {
            let (version, name) =
                path.strip_prefix(folder)?.strip_suffix(".sql")?.split_once('_')?;
            let sql = String::from_utf8_lossy(&Migrations::get(&path)?.data).into_owned();
            let (name, sql) = (name.to_owned().into(), AssertSqlSafe(sql).into_sql_str());
            Some(Migration::new(version.parse().ok()?, name, MigrationType::Simple, sql, false))
        });
        match Migrator::with_migrations(migrations.collect()).run(&self.writers).await {
            Ok(()) => {}
            Err(MigrateError::VersionMissing(version)) => return Err(Error::TooNew(version)),
            Err(other) => return Err(Error::Migration(other)),
        }
        let mut tx = self.write().await?;
        tx.list_earlier_versions().await?;
        tx.commit().await.map(|()| self)
    }

    /// A consistent view of the database, which ends when it is dropped.
    pub(crate) async fn read(&self) -> Result<Tx> {
        let begin = match self.dialect {
            Dialect::Sqlite => "BEGIN",
            Dialect::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        };
        Ok(Tx::new(self.readers.begin_with(begin).await?, self.dialect))
    }

    /// A transaction that is rolled back unless it is committed. On PostgreSQL others run beside
    /// it, so take [`Tx::lock_inventory`] or [`Tx::lock_host`] before reading what decides a write.
    pub(crate) async fn write(&self) -> Result<Tx> {
        let begin = match self.dialect {
            Dialect::Sqlite => "BEGIN IMMEDIATE",
            Dialect::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED",
        };
        Ok(Tx::new(self.writers.begin_with(begin).await?, self.dialect))
    }

    pub(crate) async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

fn pool(size: u32) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(20))
}
