//! A database as it stands at one moment, which is neither migrated nor written to.

use futures_util::Stream;

use super::{Cell, Place, Table, tables_after};
use crate::store::{Dialect, Error, Result, Store, Tx, migrations};

pub(crate) struct Snapshot {
    /// Its database may have had no more than the first migration.
    pub(crate) tx: Tx,
    /// Those that have run. None have on a database that is not Lariat's.
    pub(crate) migrations: Vec<i64>,
}

impl Snapshot {
    /// Gives `work` a snapshot, unless the database is a newer release's.
    pub(crate) async fn with<T, E: From<Error>>(
        place: Place<'_>,
        work: impl AsyncFnOnce(Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let has_log = match place {
            Place::Sqlite(file) => {
                let mut log = file.as_os_str().to_owned();
                log.push("-wal");
                std::path::Path::new(&log).exists()
            }
            Place::Postgres(_) => false,
        };
        // The last writer to close folds the log into the file, and removes it. A reader does
        // neither, so it would leave one behind where there was none.
        let store = place.connect(if has_log { "ro" } else { "rw" }).await?;
        let done = match Self::begin(&store).await {
            Ok(snapshot) => work(snapshot).await,
            Err(error) => Err(error.into()),
        };
        store.close().await;
        done
    }

    /// The migrations that it has had, unless it is a newer release's.
    pub(crate) async fn level(place: Place<'_>) -> Result<Vec<i64>> {
        Self::with(place, async |snapshot| Ok(snapshot.migrations)).await
    }

    async fn begin(store: &Store) -> Result<Self> {
        let mut tx = store.read().await?.without_time_limits().await?;
        let migrations = migrations::applied(tx.connection(), store.dialect).await?;
        Ok(Self { tx, migrations })
    }

    pub(crate) async fn tables(&mut self) -> Result<Vec<Table>> {
        let mut tables = tables_after(&self.migrations).await?;
        for table in &mut tables {
            let Some(column) = table.id_column() else { continue };
            let query = match self.tx.dialect {
                Dialect::Sqlite => sqlx::query_scalar(
                    "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = $1",
                )
                .bind(table.name.clone()),
                Dialect::Postgres => sqlx::query_scalar(
                    "SELECT coalesce(
                         pg_sequence_last_value(pg_get_serial_sequence($1, $2)::regclass), 0)",
                )
                .bind(table.name.clone())
                .bind(column.to_owned()),
            };
            table.last_id = Some(query.fetch_one(self.tx.connection()).await?);
        }
        Ok(tables)
    }

    pub(crate) fn rows<'a>(
        &'a mut self,
        table: &'a Table,
    ) -> impl Stream<Item = Result<Vec<Cell>>> + Unpin + 'a {
        table.rows(self.tx.connection())
    }
}
