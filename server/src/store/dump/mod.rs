//! All the rows of a database, read out and loaded in, in a form that is the same for both.

mod loader;
mod snapshot;

use std::path::Path;

use futures_util::{Stream, StreamExt};
pub(crate) use loader::{Loaded, Loader};
use serde::{Deserialize, Serialize};
pub(crate) use snapshot::Snapshot;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row, any::AnyRow};

use super::{Dialect, Result, Store, Tx, migrations, sql::args};

/// Their rows mean something only to the processes and the database that made them.
const TRANSIENT: [&str; 4] = ["claims", "host_changes", "server_tokens", "servers"];

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Sqlite(&'a Path),
    Postgres(&'a str),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) columns: Vec<Column>,
    /// The highest that it has handed out, even to a row that is gone.
    pub(crate) last_id: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    name: String,
    #[serde(rename = "type")]
    kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    /// A number that the database hands out.
    Id,
    Bigint,
    Text,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cell {
    Null,
    Bigint(i64),
    Text(String),
}

impl Place<'_> {
    /// With one connection, and not migrated. `mode` is for SQLite.
    async fn connect(self, mode: &str) -> Result<Store> {
        let (dialect, url) = match self {
            Self::Sqlite(file) => (Dialect::Sqlite, super::sqlite_url(file, mode)),
            Self::Postgres(url) => (Dialect::Postgres, url.into()),
        };
        let pool = super::pool(1).connect_lazy(&url)?;
        super::try_once(&url).await?;
        Ok(Store::new(dialect, pool.clone(), pool, String::new()))
    }
}

impl Table {
    fn id_column(&self) -> Option<&str> {
        self.columns.iter().find(|column| column.kind == Kind::Id).map(|it| it.name.as_str())
    }

    fn column_list(&self) -> String {
        let quoted = self.columns.iter().map(|column| format!("\"{}\"", column.name));
        quoted.collect::<Vec<_>>().join(", ")
    }

    fn rows<'a>(
        &'a self,
        connection: &'a mut AnyConnection,
    ) -> impl Stream<Item = Result<Vec<Cell>>> + Unpin + 'a {
        let sql = format!("SELECT {} FROM \"{}\"", self.column_list(), self.name);
        sqlx::query(AssertSqlSafe(sql)).fetch(connection).map(|row| self.cells(&row?))
    }

    fn cells(&self, row: &AnyRow) -> Result<Vec<Cell>> {
        let cell = |(at, column): (usize, &Column)| -> Result<Cell> {
            let cell = match column.kind {
                Kind::Text => row.try_get::<Option<String>, _>(at)?.map(Cell::Text),
                Kind::Id | Kind::Bigint => row.try_get::<Option<i64>, _>(at)?.map(Cell::Bigint),
            };
            Ok(cell.unwrap_or(Cell::Null))
        };
        self.columns.iter().enumerate().map(cell).collect()
    }
}

/// The tables that these migrations make, found by running them in memory. So none can be
/// forgotten, and none that another program keeps in the same database is taken for Lariat's.
async fn tables_after(versions: &[i64]) -> Result<Vec<Table>> {
    let mut scratch = AnyConnection::connect("sqlite::memory:").await?;
    migrations::run(&mut scratch, Dialect::Sqlite, |version| versions.contains(&version)).await?;
    let sql = "SELECT tables.name, columns.name, columns.type
               FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
               WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*'
                 AND tables.name <> '_sqlx_migrations'
               ORDER BY tables.name, columns.cid";
    let columns: Vec<(String, String, String)> =
        sqlx::query_as(sql).fetch_all(&mut scratch).await?;
    let column = |(_, name, kind): &(String, String, String)| {
        let kind = match kind.as_str() {
            "INTEGER" => Kind::Id,
            "BIGINT" => Kind::Bigint,
            _ => Kind::Text,
        };
        Column { name: name.clone(), kind }
    };
    let tables = columns.chunk_by(|one, next| one.0 == next.0).map(|columns| Table {
        name: columns[0].0.clone(),
        columns: columns.iter().map(column).collect(),
        last_id: None,
    });
    Ok(tables.filter(|table| !TRANSIENT.contains(&table.name.as_str())).collect())
}

impl Tx {
    /// A whole site takes as long as it takes, and so do the files that go with it.
    async fn without_time_limits(mut self) -> Result<Self> {
        if self.dialect == Dialect::Postgres {
            self.run("SET LOCAL statement_timeout = 0", args![]).await?;
            self.run("SET LOCAL idle_in_transaction_session_timeout = 0", args![]).await?;
        }
        Ok(self)
    }

    /// Sessions, sign-in links and enrolment tokens.
    pub(crate) async fn forget_passes_and_enrollments(&mut self) -> Result<()> {
        self.run("DELETE FROM passes", args![]).await?;
        self.run("DELETE FROM enrollments", args![]).await.map(drop)
    }

    pub(crate) async fn skip_inventory_counts(&mut self, count: i64) -> Result<()> {
        let sql = "UPDATE counters SET value = value + $1 WHERE name = 'inventory'";
        self.run(sql, args![count]).await.map(drop)
    }
}
