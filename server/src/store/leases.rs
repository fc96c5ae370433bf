//! Which NIC has an address on lease. An address has one row, so the table is no larger than the
//! subnets, whatever clients do.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
};

use jiff::Timestamp;
use lariat_model::lease::ClientNotes;
pub(crate) use lariat_model::lease::Lease;

use super::{
    Dialect, Result, Tx,
    sql::{Row, args, json, text},
};

/// `$rows` reads a JSON array, `$2` is the time and `$3` the count of savings. The first `WHERE`
/// keeps SQLite from taking `ON` for a join's. The second gives a leased address one holder, however
/// many servers deal it out.
macro_rules! upsert_from {
    ($rows:literal) => {
        concat!(
            "INSERT INTO leases (address, mac, kind, expires_at, client, saved_in)
             SELECT value ->> 0, value ->> 1, value ->> 2, CAST(value ->> 3 AS BIGINT), value ->> 4,
                 $3
             FROM ", $rows, " WHERE true
             ON CONFLICT (address) DO UPDATE SET mac = excluded.mac, kind = excluded.kind,
                 expires_at = excluded.expires_at, client = excluded.client,
                 saved_in = excluded.saved_in
             WHERE leases.mac = excluded.mac OR leases.expires_at <= $2"
        )
    };
}

impl Tx {
    /// Also those that have ended, which say where a machine was and which address was used last.
    pub(crate) async fn all_leases(&mut self) -> Result<Vec<Lease>> {
        self.all("SELECT * FROM leases", args![], lease).await
    }

    /// The count of savings, and the leases saved since it was `known`, oldest first. A count that
    /// has gone back, as after a failover, gives them all.
    pub(crate) async fn leases_since(&mut self, known: Option<i64>) -> Result<(i64, Vec<Lease>)> {
        let sql = "SELECT value AS n FROM counters WHERE name = 'leases'";
        let count = self.number(sql, args![]).await?;
        if known == Some(count) {
            return Ok((count, Vec::new()));
        }
        let sql = "SELECT * FROM leases WHERE saved_in > $1 ORDER BY saved_in, expires_at";
        let after = known.filter(|&known| known < count).unwrap_or(-1);
        Ok((count, self.all(sql, args![after], lease).await?))
    }

    pub(crate) async fn leases(&mut self, now: Timestamp) -> Result<Vec<Lease>> {
        self.all("SELECT * FROM leases WHERE expires_at > $1", args![now], lease).await
    }

    /// Those that a machine may be relying on. A host's own is its firmware's or its live system's,
    /// and a host that may be running has its addresses reserved.
    pub(crate) async fn standing_leases(
        &mut self,
        now: Timestamp,
    ) -> Result<BTreeMap<IpAddr, Lease>> {
        let sql = "SELECT * FROM leases WHERE expires_at > $1 AND kind IN ('pool', 'bmc')";
        self.all(sql, args![now], |row| lease(row).map(|it| (it.address.into(), it))).await
    }

    /// Saves them in order. Gives, by their place, the leases that stood in the way of any. One that
    /// comes with a count of savings is dropped if its address has been saved since: a release that
    /// was held up must not end the lease that another server has given meanwhile.
    pub(super) async fn save_leases(
        &mut self,
        leases: &[(&Lease, Option<i64>)],
    ) -> Result<BTreeMap<usize, Lease>> {
        let (mut rivals, mut distinct) = (BTreeMap::new(), BTreeMap::new());
        // The row stays locked until the commit, so savings become visible in the order of counts.
        let sql =
            "UPDATE counters SET value = value + 1 WHERE name = 'leases' RETURNING value AS n";
        let count = match self.dialect {
            Dialect::Postgres if !leases.is_empty() => self.number(sql, args![]).await?,
            _ => 0,
        };
        for (place, &(lease, known)) in leases.iter().enumerate() {
            let sql = "SELECT count(*) AS n FROM leases WHERE address = $1 AND saved_in > $2 AND saved_in < $3";
            if let Some(known) = known
                && self.number(sql, args![text(lease.address), known, count]).await? > 0
            {
                continue;
            }
            // PostgreSQL changes a row only once in a statement.
            if distinct.contains_key(&lease.address) {
                rivals.extend(self.save_distinct(std::mem::take(&mut distinct), count).await?);
            }
            distinct.insert(lease.address, (place, lease));
        }
        if !distinct.is_empty() {
            rivals.extend(self.save_distinct(distinct, count).await?);
        }
        Ok(rivals)
    }

    /// In one statement: one a lease would spend more time between threads than in the database.
    async fn save_distinct(
        &mut self,
        leases: BTreeMap<Ipv4Addr, (usize, &Lease)>,
        count: i64,
    ) -> Result<Vec<(usize, Lease)>> {
        let rows = leases.values().map(|(_, Lease { address, mac, kind, expires_at, client })| {
            let client = Some(client).filter(|client| **client != ClientNotes::default());
            (address, mac, kind, expires_at.as_millisecond(), client)
        });
        let sql = match self.dialect {
            Dialect::Sqlite => upsert_from!("json_each($1)"),
            Dialect::Postgres => upsert_from!("jsonb_array_elements(CAST($1 AS jsonb))"),
        };
        let rows = json(&rows.collect::<Vec<_>>());
        let saved = self.run(sql, args![rows, Timestamp::now(), count]).await?;

        let mut rivals = Vec::new();
        for (address, (place, own)) in leases.iter().filter(|_| saved < leases.len() as u64) {
            let sql = "SELECT * FROM leases WHERE address = $1 AND mac <> $2";
            let rival = self.first(sql, args![text(address), text(own.mac)], lease).await?;
            rivals.extend(rival.map(|rival| (*place, rival)));
        }
        Ok(rivals)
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
