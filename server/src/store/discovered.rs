//! Machines that are not adopted. Each is a row of `hosts`, so that it has a timeline, facts and a
//! credential as hosts do, and keeps its id when it becomes one.

use std::net::IpAddr;

use jiff::Timestamp;
use lariat_model::{Mac, discovery::Sighting};

use super::{
    Declared, HostId, Result, Tx,
    sql::{args, json, text},
};

impl Tx {
    /// The inventory must be locked.
    pub(crate) async fn save_discovered(
        &mut self,
        id: Option<HostId>,
        machine: &Declared,
        sighting: &Sighting,
        now: Timestamp,
    ) -> Result<HostId> {
        if let Some(id) = id {
            self.vacate_host(id).await?;
        }
        let id = self.save_host(id, machine, now).await?;
        let sql =
            "UPDATE hosts SET discovered = $2, last_seen = $3, last_seen_from = $4 WHERE id = $1";
        self.run(sql, args![id, json(sighting), now, text(sighting.address)]).await.map(|_| id)
    }

    pub(crate) async fn count_discovered(&mut self) -> Result<i64> {
        self.number("SELECT count(*) AS n FROM hosts WHERE discovered IS NOT NULL", args![]).await
    }

    /// Deletes the one that has been silent longest, if that is since before `since`.
    pub(crate) async fn evict_discovered(&mut self, since: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM hosts WHERE id IN (
                       SELECT id FROM hosts WHERE discovered IS NOT NULL AND last_seen < $1
                       ORDER BY last_seen LIMIT 1)";
        Ok(self.run(sql, args![since]).await? > 0)
    }

    pub(crate) async fn has_pool_lease(
        &mut self,
        mac: Mac,
        address: IpAddr,
        now: Timestamp,
    ) -> Result<bool> {
        let sql = "SELECT count(*) AS n FROM leases
                   WHERE address = $1 AND mac = $2 AND kind = 'pool' AND expires_at > $3";
        Ok(self.number(sql, args![text(address), text(mac), now]).await? > 0)
    }
}
