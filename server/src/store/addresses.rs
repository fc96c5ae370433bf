//! Who holds an address. The primary key is what gives each one holder.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use lariat_model::{HostName, Mac, Name};
use serde::{Deserialize, Serialize};

use super::{
    HostId, Result, Tx,
    sql::{args, json, text},
};

/// The machine that an address is reserved for, because it may still be using it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Former {
    pub(crate) name: HostName,
    pub(crate) macs: Vec<Mac>,
}

impl Tx {
    pub(super) async fn hold_address(
        &mut self,
        address: IpAddr,
        host: HostId,
        subnet: &Name,
    ) -> Result<()> {
        let sql = "INSERT INTO addresses (address, host_id, subnet) VALUES ($1, $2, $3)";
        self.run(sql, args![text(address), host, subnet.as_str()]).await?;
        self.run("DELETE FROM freed_addresses WHERE address = $1", args![text(address)])
            .await
            .map(drop)
    }

    pub(crate) async fn held_addresses(&mut self) -> Result<Vec<IpAddr>> {
        let sql = "SELECT address FROM addresses WHERE host_id IS NOT NULL";
        self.all(sql, args![], |row| row.text("address")).await
    }

    pub(crate) async fn holders_in(&mut self, subnet: &Name) -> Result<Vec<(IpAddr, HostName)>> {
        let sql = "SELECT address, name FROM addresses JOIN hosts ON hosts.id = host_id WHERE subnet = $1";
        self.all(sql, args![subnet.as_str()], |row| Ok((row.text("address")?, row.text("name")?)))
            .await
    }

    pub(crate) async fn reserved_addresses(&mut self) -> Result<BTreeMap<IpAddr, Former>> {
        let sql = "SELECT address, former FROM addresses WHERE host_id IS NULL";
        self.all(sql, args![], |row| Ok((row.text("address")?, row.json("former")?))).await
    }

    pub(crate) async fn reserve_address(&mut self, address: IpAddr, former: &Former) -> Result<()> {
        let sql = "INSERT INTO addresses (address, former) VALUES ($1, $2)";
        self.run(sql, args![text(address), json(former)]).await.map(drop)
    }

    /// Gives false if the address was not reserved.
    pub(crate) async fn unreserve_address(&mut self, address: IpAddr) -> Result<bool> {
        let sql = "DELETE FROM addresses WHERE address = $1 AND host_id IS NULL";
        Ok(self.run(sql, args![text(address)]).await? == 1)
    }

    pub(crate) async fn freed_addresses(&mut self) -> Result<BTreeMap<IpAddr, Timestamp>> {
        let sql = "SELECT address, freed_at FROM freed_addresses";
        self.all(sql, args![], |row| Ok((row.text("address")?, row.time("freed_at")?))).await
    }

    pub(crate) async fn mark_freed(&mut self, address: IpAddr, at: Timestamp) -> Result<()> {
        let sql = "INSERT INTO freed_addresses (address, freed_at) VALUES ($1, $2)
                   ON CONFLICT (address) DO UPDATE SET freed_at = excluded.freed_at";
        self.run(sql, args![text(address), at]).await.map(drop)
    }
}
