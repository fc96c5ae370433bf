//! Machines that tried to boot, and that no host accounts for.

use jiff::Timestamp;
use lariat_model::explain::Stranger;

use super::{
    Result, Tx,
    sql::{Row, args, text},
};

const KEPT: i64 = 10_000;

impl Tx {
    pub(super) async fn add_stranger(
        &mut self,
        Stranger { mac, client, network, at }: &Stranger,
    ) -> Result<()> {
        let sql = "INSERT INTO strangers (mac, client, network, at) VALUES ($1, $2, $3, $4)";
        self.run(sql, args![text(mac), client.as_str(), text(network), *at]).await.map(drop)
    }

    /// Oldest first.
    pub(crate) async fn strangers_since(&mut self, start: Timestamp) -> Result<Vec<Stranger>> {
        let read = |row: Row| {
            let (mac, client) = (row.text("mac")?, row.text("client")?);
            Ok(Stranger { mac, client, network: row.text("network")?, at: row.time("at")? })
        };
        self.all(
            "SELECT * FROM strangers WHERE at >= $1 ORDER BY at LIMIT 1000",
            args![start],
            read,
        )
        .await
    }

    pub(crate) async fn trim_strangers(&mut self) -> Result<()> {
        let sql = "DELETE FROM strangers
                   WHERE at < (SELECT at FROM strangers ORDER BY at DESC LIMIT 1 OFFSET $1)";
        self.run(sql, args![KEPT]).await.map(drop)
    }
}
