//! Runs a statement on either database. Every column is a BIGINT or a TEXT, which both read alike.

use std::{fmt::Display, str::FromStr, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Any, Row as _, Transaction, any::AnyRow};

use super::{Dialect, Error, Outage, Result, Store, outages::Outages};

/// A PostgreSQL whose machine has lost its power never answers, and never hangs up. This is longer
/// than any writer holds a lock.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub(crate) struct Tx {
    inner: Transaction<'static, Any>,
    guard: Guard,
    has_written: bool,
    pub(super) dialect: Dialect,
    /// The webhooks, read at the transaction's first event.
    pub(super) subscribers: Option<Vec<super::webhooks::Subscriber>>,
}

impl Store {
    pub(super) async fn begin(&self, writes: bool) -> Result<Tx> {
        let (pool, begin) = match (self.dialect, writes) {
            (Dialect::Sqlite, false) => (&self.readers, "BEGIN"),
            (Dialect::Sqlite, true) => (&self.writers, "BEGIN IMMEDIATE"),
            (Dialect::Postgres, false) => {
                (&self.readers, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            }
            // A server that loses its power says no goodbye, and would keep its locks for hours.
            (Dialect::Postgres, true) => (
                &self.writers,
                "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL idle_in_transaction_session_timeout = '60s'",
            ),
        };
        let (dialect, outages) = (self.dialect, self.outages.clone());
        let mut guard = Guard { dialect, outages, has_failed: false };
        let inner = guard.watch(pool.begin_with(begin)).await?;
        Ok(Tx { inner, guard, has_written: false, dialect, subscribers: None })
    }
}

/// Every exchange of a transaction with its database passes through here.
struct Guard {
    dialect: Dialect,
    outages: Arc<Outages>,
    has_failed: bool,
}

impl Guard {
    async fn watch<T>(&mut self, exchange: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        // After a failure SQLite may have rolled back, and would commit each later statement by
        // itself. PostgreSQL would answer COMMIT with a rollback, and no error.
        if self.has_failed {
            let why = "an earlier statement of the transaction failed";
            return Err(sqlx::Error::Protocol(why.into()).into());
        }
        let answer = match self.dialect {
            Dialect::Sqlite => exchange.await,
            Dialect::Postgres => (tokio::time::timeout(LONGEST_SILENCE, exchange).await)
                .unwrap_or_else(|silence| Err(sqlx::Error::Io(silence.into()))),
        };
        answer.map_err(|error| {
            self.has_failed = true;
            let Some(outage) = Outage::of(&error) else { return error.into() };
            self.outages.failed(outage, &error);
            outage.into()
        })
    }
}

impl Tx {
    pub(crate) async fn commit(mut self) -> Result<()> {
        let committed = self.guard.watch(self.inner.commit()).await;
        if committed.is_ok() && self.has_written {
            self.guard.outages.written();
        }
        committed.map_err(|error| match error {
            Error::Outage(Outage::Away | Outage::Unwritable) => Outage::InDoubt.into(),
            other => other,
        })
    }

    /// For statements that are made at run time, and for migrations.
    pub(super) fn connection(&mut self) -> &mut sqlx::AnyConnection {
        &mut self.inner
    }

    /// Gives the number of rows that changed.
    pub(super) async fn run(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<u64> {
        let done = self.guard.watch(bind(sql, args).execute(&mut *self.inner)).await?;
        self.has_written |= done.rows_affected() > 0;
        Ok(done.rows_affected())
    }

    pub(super) async fn all<T, C: FromIterator<T>>(
        &mut self,
        sql: &'static str,
        args: Vec<Arg>,
        read: impl Fn(Row) -> Result<T>,
    ) -> Result<C> {
        // A row at a time. To free a whole fleet's at once leaves the heap in pieces, which slows
        // every allocation after it.
        let (mut rows, mut all) = (bind(sql, args).fetch(&mut *self.inner), Vec::new());
        while let Some(row) = self.guard.watch(rows.try_next()).await? {
            all.push(read(Row(row))?);
        }
        Ok(all.into_iter().collect())
    }

    pub(super) async fn first<T>(
        &mut self,
        sql: &'static str,
        args: Vec<Arg>,
        read: impl Fn(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all::<T, Vec<T>>(sql, args, read).await?.into_iter().next())
    }

    /// For a statement that always gives one number, named `n`.
    pub(super) async fn number(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<i64> {
        let number = self.first(sql, args, |row| row.int("n")).await?;
        number.ok_or(Error::Database(sqlx::Error::RowNotFound))
    }

    /// For tests, which look at what no query of the product does.
    #[cfg(test)]
    pub(crate) async fn raw_number(&mut self, sql: &'static str) -> i64 {
        self.number(sql, args![]).await.unwrap()
    }

    /// The database's clock in milliseconds, on which all of its servers agree.
    pub(crate) async fn clock(&mut self) -> Result<i64> {
        let sql = match self.dialect {
            Dialect::Sqlite => "SELECT CAST(unixepoch('subsec') * 1000 AS BIGINT) AS n",
            Dialect::Postgres => {
                "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS n"
            }
        };
        self.number(sql, args![]).await
    }
}

fn bind(
    sql: &'static str,
    args: Vec<Arg>,
) -> sqlx::query::Query<'static, Any, sqlx::any::AnyArguments> {
    // SQLite would take a missing argument for NULL.
    debug_assert!(!sql.contains(&format!("${}", args.len() + 1)), "too few arguments for {sql}");
    args.into_iter().fold(sqlx::query(sql), |query, arg| match arg {
        Arg::Int(number) => query.bind(number),
        Arg::Text(text) => query.bind(text),
    })
}

/// A NULL has a type too, which PostgreSQL checks.
pub(super) enum Arg {
    Int(Option<i64>),
    Text(Option<String>),
}

macro_rules! args {
    ($($arg:expr),* $(,)?) => { vec![$($crate::store::sql::Arg::from($arg)),*] };
}
pub(super) use args;

macro_rules! arg_from {
    ($($type:ty => $variant:ident($convert:expr)),+ $(,)?) => {$(
        impl From<Option<$type>> for Arg {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl From<$type> for Arg {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )+};
}

arg_from! {
    i64 => Int(i64::from),
    bool => Int(i64::from),
    Timestamp => Int(Timestamp::as_millisecond),
    &str => Text(String::from),
    String => Text(String::from),
}

pub(super) fn text(value: impl Display) -> String {
    value.to_string()
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

pub(super) struct Row(AnyRow);

impl Row {
    pub(super) fn int(&self, column: &'static str) -> Result<i64> {
        required(column, self.int_or_null(column)?)
    }

    pub(super) fn int_or_null(&self, column: &'static str) -> Result<Option<i64>> {
        Ok(self.0.try_get(column)?)
    }

    pub(super) fn flag(&self, column: &'static str) -> Result<bool> {
        Ok(self.int(column)? != 0)
    }

    pub(super) fn time(&self, column: &'static str) -> Result<Timestamp> {
        required(column, self.time_or_null(column)?)
    }

    pub(super) fn time_or_null(&self, column: &'static str) -> Result<Option<Timestamp>> {
        readable(column, self.int_or_null(column)?.map(Timestamp::from_millisecond))
    }

    pub(super) fn text<T: FromStr<Err: Display>>(&self, column: &'static str) -> Result<T> {
        required(column, self.text_or_null(column)?)
    }

    pub(super) fn text_or_null<T: FromStr<Err: Display>>(
        &self,
        column: &'static str,
    ) -> Result<Option<T>> {
        readable(column, self.0.try_get::<Option<String>, _>(column)?.map(|text| text.parse()))
    }

    pub(super) fn json<T: DeserializeOwned>(&self, column: &'static str) -> Result<T> {
        required(column, self.json_or_null(column)?)
    }

    pub(super) fn json_or_null<T: DeserializeOwned>(
        &self,
        column: &'static str,
    ) -> Result<Option<T>> {
        let text = self.0.try_get::<Option<String>, _>(column)?;
        readable(column, text.map(|text| serde_json::from_str(&text)))
    }
}

fn required<T>(column: &'static str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::Unreadable { column, cause: "it is NULL".into() })
}

fn readable<T, E: Display>(
    column: &'static str,
    value: Option<std::result::Result<T, E>>,
) -> Result<Option<T>> {
    value.transpose().map_err(|cause| Error::Unreadable { column, cause: cause.to_string() })
}
