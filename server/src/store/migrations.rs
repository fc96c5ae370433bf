//! The migrations that this release has, and those that a database has had.

use rust_embed::Embed;
use sqlx::{
    AnyConnection, AssertSqlSafe, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use super::{Dialect, Error, Result};

#[derive(Embed)]
#[folder = "../migrations"]
struct Migrations;

fn all(dialect: Dialect) -> impl Iterator<Item = Migration> {
    let folder = match dialect {
        Dialect::Sqlite => "sqlite/",
        Dialect::Postgres => "postgres/",
    };
    Migrations::iter().filter_map(move |path| {
        let (version, name) = path.strip_prefix(folder)?.strip_suffix(".sql")?.split_once('_')?;
        let sql = String::from_utf8_lossy(&Migrations::get(&path)?.data).into_owned();
        let (name, sql) = (name.to_owned().into(), AssertSqlSafe(sql).into_sql_str());
        Some(Migration::new(version.parse().ok()?, name, MigrationType::Simple, sql, false))
    })
}

/// Runs those that are wanted and have not run. Within a transaction, they are part of it.
pub(super) async fn run(
    connection: &mut AnyConnection,
    dialect: Dialect,
    is_wanted: impl Fn(i64) -> bool,
) -> Result<()> {
    let wanted = all(dialect).filter(|migration| is_wanted(migration.version)).collect();
    let migrator = Migrator::with_migrations(wanted);
    migrator.run_direct(None, connection, false).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => Error::TooNew(version),
        other => Error::Migration(other),
    })
}

/// Writes nothing, and refuses a newer release's. None have run on a database that is not Lariat's.
pub(super) async fn applied(connection: &mut AnyConnection, dialect: Dialect) -> Result<Vec<i64>> {
    let has_table = match dialect {
        Dialect::Sqlite => "SELECT count(*) FROM sqlite_master WHERE name = '_sqlx_migrations'",
        Dialect::Postgres => "SELECT count(to_regclass('_sqlx_migrations'))",
    };
    if sqlx::query_scalar::<_, i64>(has_table).fetch_one(&mut *connection).await? == 0 {
        return Ok(Vec::new());
    }
    let sql = "SELECT version FROM _sqlx_migrations ORDER BY version";
    let versions: Vec<i64> = sqlx::query_scalar(sql).fetch_all(connection).await?;
    first_unknown(&versions).map_or(Ok(versions), |version| Err(Error::TooNew(version)))
}

pub(crate) fn first_unknown(versions: &[i64]) -> Option<i64> {
    let known: Vec<_> = all(Dialect::Sqlite).map(|migration| migration.version).collect();
    versions.iter().copied().find(|version| !known.contains(version))
}
