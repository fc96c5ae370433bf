//! What only `/metrics` asks.

use std::{collections::BTreeSet, net::IpAddr};

use jiff::Timestamp;

use super::{Result, Tx, sql::args};

impl Tx {
    /// Those that a pool cannot give out now, since they are leased or were declined.
    pub(crate) async fn addresses_out_of_pools(
        &mut self,
        now: Timestamp,
    ) -> Result<BTreeSet<IpAddr>> {
        let sql =
            "SELECT address FROM leases WHERE expires_at > $1 AND kind IN ('pool', 'declined')";
        self.all(sql, args![now], |row| row.text("address")).await
    }

    pub(crate) async fn first_client_expiry(&mut self) -> Result<Option<Timestamp>> {
        let sql = "SELECT expires_at FROM clients ORDER BY expires_at LIMIT 1";
        self.first(sql, args![], |row| row.time("expires_at")).await
    }
}
