//! Lariat's DHCP with clients, a relay and other servers that we did not write.

mod clients;
mod explain;
mod leases;
mod other_servers;
mod packets;
#[cfg(feature = "slow")]
mod two_servers;

use std::time::Duration;

use anyhow::Result;
use lariat_tests::{Network, Server};
use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(90);

fn mac(number: u8) -> String {
    format!("52:54:00:00:00:{number:02x}")
}

/// Network 10.`number`.0.0/24, served and with a pool, unless `keys` say otherwise.
fn subnet(number: u8, keys: Value) -> Value {
    let at = |host: u8| format!("10.{number}.0.{host}");
    let mut subnet = json!({
        "purpose": "private", "cidr": format!("{}/24", at(0)), "gateway": at(1), "dhcp": "serve",
        "range": format!("{}-{}", at(10), at(199)), "pool": format!("{}-{}", at(200), at(209)),
    });
    for (key, value) in keys.as_object().into_iter().flatten() {
        subnet[key] = value.clone();
    }
    subnet
}

/// `node01` and `node02`, with MACs 1 and 2, are on the subnet `private`.
fn server_with(network: &Network, private: Value) -> Result<Server> {
    let server = Server::start(network)?;
    let host = |number| json!({"group": "rack", "macs": [mac(number)]});
    server.apply(&json!({
        "version": 1,
        "subnets": {"private": private},
        "groups": {"rack": {"subnets": ["private"]}},
        "hosts": {"node01": host(1), "node02": host(2)},
    }))?;
    Ok(server)
}
