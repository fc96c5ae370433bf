//! Which NIC has an address on lease.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use lariat_model::Mac;

use super::{
    Result, Tx,
    sql::{args, text},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lease {
    pub(crate) address: Ipv4Addr,
    pub(crate) mac: Mac,
    pub(crate) expires_at: Timestamp,
}

impl Tx {
    pub(crate) async fn leases(&mut self, now: Timestamp) -> Result<Vec<Lease>> {
        self.all("SELECT * FROM leases WHERE expires_at > $1", args![now], |row| {
            let (address, mac) = (row.text("address")?, row.text("mac")?);
            Ok(Lease { address, mac, expires_at: row.time("expires_at")? })
        })
        .await
    }

    pub(super) async fn save_lease(&mut self, lease: &Lease) -> Result<()> {
        let sql = "INSERT INTO leases (address, mac, expires_at) VALUES ($1, $2, $3)
                   ON CONFLICT (address) DO UPDATE
                   SET mac = excluded.mac, expires_at = excluded.expires_at";
        self.run(sql, args![text(lease.address), text(lease.mac), lease.expires_at]).await.map(drop)
    }
}
