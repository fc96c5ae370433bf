//! Fills an empty database, in one transaction that holds its migrations too.

use futures_util::TryStreamExt;
use lariat_model::hash::sha256;
use sqlx::{AssertSqlSafe, migrate::Migrate};

use super::{Cell, Kind, Place, Table, tables_after};
use crate::store::{
    Dialect, Error, Result, Store, Tx, migrations,
    sql::{args, json},
};

const ROWS_A_STATEMENT: usize = 64;
const BYTES_A_STATEMENT: usize = 1 << 20;

pub(crate) struct Loader {
    tx: Tx,
    store: Store,
    tables: Vec<(Table, Tally)>,
    /// The statements that put triggers and foreign keys back.
    resumptions: Vec<String>,
    batch: Batch,
}

/// At this release's level, and not yet committed.
pub(crate) struct Loaded {
    pub(crate) tx: Tx,
    pub(crate) rows: u64,
    store: Store,
}

#[derive(Default)]
struct Batch {
    table: usize,
    rows: Vec<Vec<Cell>>,
    bytes: usize,
}

/// The same for the same rows, in any order.
#[derive(Default, PartialEq)]
struct Tally {
    rows: u64,
    sum: u128,
}

impl Tally {
    /// Gives the row's size.
    fn add(&mut self, row: &[Cell]) -> usize {
        let text = json(&row);
        let hash = sha256(&text).0;
        self.rows += 1;
        self.sum = self.sum.wrapping_add(u128::from_le_bytes(std::array::from_fn(|at| hash[at])));
        text.len()
    }
}

impl Loader {
    /// None if Lariat has used the database. `tables` must be those that `versions` make.
    pub(crate) async fn begin(
        place: Place<'_>,
        versions: &[i64],
        tables: &[Table],
    ) -> Result<Option<Self>> {
        let store = place.connect("rw").await?;
        let expected = tables_after(versions).await?;
        let shape = |table: &Table| (table.name.clone(), table.columns.clone());
        if !expected.iter().map(shape).eq(tables.iter().map(shape)) {
            return Err(Error::Unfit("the tables are not those that its migrations make".into()));
        }
        if store.dialect == Dialect::Sqlite {
            // The file is thrown away if this fails, and no journal must be left beside it.
            sqlx::raw_sql("PRAGMA journal_mode = MEMORY").execute(&store.writers).await?;
        }
        let mut tx = store.write().await?.without_time_limits().await?;
        // Held until the connection closes, so a server that starts meanwhile waits for the end.
        tx.connection().lock().await.map_err(Error::Migration)?;
        if !migrations::applied(tx.connection(), store.dialect).await?.is_empty() {
            return Ok(None);
        }
        migrations::run(tx.connection(), store.dialect, |version| versions.contains(&version))
            .await?;
        let tables = tables.iter().map(|table| (table.clone(), Tally::default())).collect();
        let (resumptions, batch) = Default::default();
        let mut loader = Self { tx, store, tables, resumptions, batch };
        loader.suspend().await?;
        // Migrations put in rows of their own.
        for table in expected {
            loader.execute(format!("DELETE FROM \"{}\"", table.name)).await?;
        }
        Ok(Some(loader))
    }

    /// Rows may then come in any order, and none sets off a trigger a second time.
    async fn suspend(&mut self) -> Result<()> {
        let pairs = match self.store.dialect {
            Dialect::Sqlite => {
                "SELECT 'DROP TRIGGER ' || name, sql FROM sqlite_master WHERE type = 'trigger'
                 UNION ALL SELECT 'PRAGMA defer_foreign_keys = ON', 'SELECT 1'"
            }
            // The transaction's own tables are the ones that it holds this lock on.
            Dialect::Postgres => {
                "WITH own AS (
                     SELECT oid::regclass AS name FROM pg_class WHERE relkind = 'r' AND oid IN (
                         SELECT relation FROM pg_locks
                         WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock'))
                 SELECT format('ALTER TABLE %s DISABLE TRIGGER USER', name),
                        format('ALTER TABLE %s ENABLE TRIGGER USER', name) FROM own
                 UNION ALL
                 SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', name, conname),
                        format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname,
                               pg_get_constraintdef(pg_constraint.oid))
                 FROM pg_constraint JOIN own ON conrelid = name WHERE contype = 'f'"
            }
        };
        let pairs: Vec<(String, String)> =
            sqlx::query_as(pairs).fetch_all(self.tx.connection()).await?;
        for (suspension, resumption) in pairs {
            self.execute(suspension).await?;
            self.resumptions.push(resumption);
        }
        Ok(())
    }

    /// `table` is a place in the list that [`Self::begin`] was given.
    pub(crate) async fn add(&mut self, table: usize, row: Vec<Cell>) -> Result<()> {
        let is_full = self.batch.rows.len() == ROWS_A_STATEMENT;
        if table != self.batch.table || is_full || self.batch.bytes > BYTES_A_STATEMENT {
            self.flush().await?;
        }
        let (Table { name, columns, .. }, tally) = &mut self.tables[table];
        let fits = |(cell, kind): (&Cell, Kind)| match cell {
            Cell::Null => kind != Kind::Id,
            Cell::Bigint(_) => kind != Kind::Text,
            Cell::Text(_) => kind == Kind::Text,
        };
        if row.len() != columns.len() || !row.iter().zip(columns.iter().map(|it| it.kind)).all(fits)
        {
            return Err(Error::Unfit(format!("a row of `{name}` does not match its columns")));
        }
        self.batch.table = table;
        self.batch.bytes += tally.add(&row);
        self.batch.rows.push(row);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let Batch { table, rows, .. } = std::mem::take(&mut self.batch);
        if rows.is_empty() {
            return Ok(());
        }
        let (table, _) = &self.tables[table];
        let width = table.columns.len();
        let places: Vec<_> = (1..=rows.len() * width).map(|at| format!("${at}")).collect();
        let values: Vec<_> = places.chunks(width).map(|row| row.join(", ")).collect();
        let overriding = match self.store.dialect {
            Dialect::Sqlite => "",
            Dialect::Postgres => "OVERRIDING SYSTEM VALUE",
        };
        let (name, columns, values) = (&table.name, table.column_list(), values.join("), ("));
        let sql = format!("INSERT INTO \"{name}\" ({columns}) {overriding} VALUES ({values})");
        let mut query = sqlx::query(AssertSqlSafe(sql));
        for (cell, column) in rows.into_iter().flatten().zip(table.columns.iter().cycle()) {
            query = match (cell, column.kind) {
                (Cell::Bigint(number), _) => query.bind(number),
                (Cell::Text(text), _) => query.bind(text),
                (Cell::Null, Kind::Text) => query.bind(None::<String>),
                (Cell::Null, _) => query.bind(None::<i64>),
            };
        }
        let done = query.execute(self.tx.connection()).await;
        done.map(drop).map_err(|error| Error::Unfit(format!("`{name}` was not loaded: {error}")))
    }

    /// Reads every row back, and then runs the migrations that are left.
    pub(crate) async fn finish(mut self) -> Result<Loaded> {
        self.flush().await?;
        let tables = std::mem::take(&mut self.tables);
        for (table, given) in &tables {
            if self.tally(table).await? != *given {
                let why = format!("`{}` does not read back as it was written", table.name);
                return Err(Error::Unfit(why));
            }
            self.set_last_id(table).await?;
        }
        for resumption in std::mem::take(&mut self.resumptions) {
            self.execute(resumption).await?;
        }
        migrations::run(self.tx.connection(), self.store.dialect, |_| true).await?;
        let Self { mut tx, store, .. } = self;
        // They count in the other database's stamps.
        tx.run("UPDATE counters SET value = 0 WHERE name LIKE 'host_changes_%'", args![]).await?;
        tx.list_earlier_versions().await?;
        Ok(Loaded { tx, rows: tables.iter().map(|(_, tally)| tally.rows).sum(), store })
    }

    async fn tally(&mut self, table: &Table) -> Result<Tally> {
        let (mut rows, mut tally) = (table.rows(self.tx.connection()), Tally::default());
        while let Some(row) = rows.try_next().await? {
            tally.add(&row);
        }
        Ok(tally)
    }

    async fn set_last_id(&mut self, table: &Table) -> Result<()> {
        let last = table.last_id.filter(|last| *last > 0);
        let Some((column, last)) = table.id_column().zip(last) else { return Ok(()) };
        let name = &table.name;
        self.execute(match self.store.dialect {
            Dialect::Sqlite => format!(
                "DELETE FROM sqlite_sequence WHERE name = '{name}';
                 INSERT INTO sqlite_sequence (name, seq) VALUES ('{name}', {last})"
            ),
            Dialect::Postgres => {
                format!("SELECT setval(pg_get_serial_sequence('{name}', '{column}'), {last})")
            }
        })
        .await
    }

    /// Every name in `sql` comes from the migrations.
    async fn execute(&mut self, sql: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(self.tx.connection()).await?;
        Ok(())
    }
}

impl Loaded {
    pub(crate) async fn commit(self) -> Result<()> {
        let committed = self.tx.commit().await;
        self.store.close().await;
        committed
    }
}
