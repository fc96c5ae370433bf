//! Which hosts have been written to, on any server. Triggers keep the list.

use super::{Dialect, HostId, Result, Tx, sql::args};

impl Tx {
    /// No change that this transaction cannot see has a lower stamp.
    pub(crate) async fn change_mark(&mut self) -> Result<i64> {
        let sql = match self.dialect {
            Dialect::Sqlite => {
                "SELECT coalesce(max(seq), 0) + 1 AS n FROM sqlite_sequence WHERE name = 'host_changes'"
            }
            Dialect::Postgres => "SELECT txid_snapshot_xmin(txid_current_snapshot()) AS n",
        };
        self.number(sql, args![]).await
    }

    /// Each with whether its facts have changed. None if the list no longer reaches back so far.
    pub(crate) async fn hosts_changed_from(
        &mut self,
        mark: i64,
    ) -> Result<Option<Vec<(HostId, bool)>>> {
        if mark < self.change_counter("host_changes_kept").await? {
            return Ok(None);
        }
        let sql = "SELECT host_id, max(of_facts) AS of_facts FROM host_changes WHERE stamp >= $1 GROUP BY host_id";
        self.all(sql, args![mark], |row| Ok((row.int("host_id")?, row.flag("of_facts")?)))
            .await
            .map(Some)
    }

    /// Removes what was there at the last trim.
    pub(crate) async fn trim_host_changes(&mut self) -> Result<()> {
        let mark = self.change_mark().await?;
        let due = self.change_counter("host_changes_due").await?;
        // A dump that is restored brings stamps from another cluster's future.
        let last = if due > mark { i64::MAX } else { due };
        self.run("DELETE FROM host_changes WHERE stamp < $1", args![last]).await?;
        let sql = "UPDATE counters SET value = $2 WHERE name = $1";
        self.run(sql, args!["host_changes_kept", due.min(mark + 1)]).await?;
        self.run(sql, args!["host_changes_due", mark]).await.map(drop)
    }

    async fn change_counter(&mut self, name: &str) -> Result<i64> {
        self.number("SELECT value AS n FROM counters WHERE name = $1", args![name]).await
    }
}
