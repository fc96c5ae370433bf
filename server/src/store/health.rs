//! The parts that each host has been seen with.

use lariat_model::health::Watch;

use super::{
    HostId, Result, Tx,
    sql::{args, json},
};

impl Tx {
    pub(crate) async fn watch(&mut self, host: HostId) -> Result<Option<Watch>> {
        let sql = "SELECT body FROM parts WHERE host_id = $1";
        self.first(sql, args![host], |row| row.json("body")).await
    }

    /// The host must be locked.
    pub(crate) async fn save_watch(&mut self, host: HostId, watch: &Watch) -> Result<()> {
        let sql = "INSERT INTO parts (host_id, body) VALUES ($1, $2)
                   ON CONFLICT (host_id) DO UPDATE SET body = excluded.body";
        self.run(sql, args![host, json(watch)]).await.map(drop)
    }
}
