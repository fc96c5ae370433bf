//! Which NIC has an address on lease. An address has one row, so the table is no larger than the
//! subnets, whatever clients do.

use std::{collections::BTreeMap, fmt::Write, net::IpAddr};

use jiff::Timestamp;
use lariat_model::lease::ClientNotes;
pub(crate) use lariat_model::lease::Lease;

use super::{
    Dialect, Result, Tx,
    sql::{Row, args, json},
};

/// `$rows` reads a JSON array. The `WHERE` keeps SQLite from taking `ON` for a join's.
macro_rules! upsert_from {
    ($rows:literal) => {
        concat!(
            "INSERT INTO leases (address, mac, kind, expires_at, client)
             SELECT value ->> 0, value ->> 1, value ->> 2, CAST(value ->> 3 AS BIGINT), value ->> 4
             FROM ", $rows, " WHERE true
             ON CONFLICT (address) DO UPDATE SET mac = excluded.mac, kind = excluded.kind,
                 expires_at = excluded.expires_at, client = excluded.client"
        )
    };
}

impl Tx {
    /// Also those that have ended, which say where a machine was and which address was used last.
    pub(crate) async fn all_leases(&mut self) -> Result<Vec<Lease>> {
        self.all("SELECT * FROM leases", args![], lease).await
    }

    pub(crate) async fn leases(&mut self, now: Timestamp) -> Result<Vec<Lease>> {
        self.all("SELECT * FROM leases WHERE expires_at > $1", args![now], lease).await
    }

    pub(crate) async fn pool_leases(&mut self, now: Timestamp) -> Result<BTreeMap<IpAddr, Lease>> {
        let sql = "SELECT * FROM leases WHERE expires_at > $1 AND kind = 'pool'";
        self.all(sql, args![now], |row| lease(row).map(|it| (it.address.into(), it))).await
    }

    /// In one statement: one a lease would spend more time between threads than in the database.
    pub(super) async fn save_leases(&mut self, leases: Vec<&Lease>) -> Result<()> {
        // The last of each address. PostgreSQL changes a row only once in a statement.
        let leases: BTreeMap<_, _> = leases.into_iter().map(|it| (it.address, it)).collect();
        let mut rows = String::new();
        for Lease { address, mac, kind, expires_at, client } in leases.into_values() {
            let client = Some(client).filter(|client| **client != ClientNotes::default());
            let (ends, client) = (expires_at.as_millisecond(), json(&client));
            _ = write!(rows, r#",["{address}","{mac}","{kind}",{ends},{client}]"#);
        }
        let Some(rows) = rows.strip_prefix(',') else { return Ok(()) };
        let sql = match self.dialect {
            Dialect::Sqlite => upsert_from!("json_each($1)"),
            Dialect::Postgres => upsert_from!("jsonb_array_elements(CAST($1 AS jsonb))"),
        };
        self.run(sql, args![format!("[{rows}]")]).await.map(drop)
    }
}

fn lease(row: Row) -> Result<Lease> {
    Ok(Lease {
        address: row.text("address")?,
        mac: row.text("mac")?,
        kind: row.text("kind")?,
        expires_at: row.time("expires_at")?,
        client: row.json_or_null("client")?.unwrap_or_default(),
    })
}
