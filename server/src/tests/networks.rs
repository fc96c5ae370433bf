//! The `network` key: what it renders, and what is refused. The lab's `node_networks` scenario
//! gives such files to the real NetworkManager and systemd-networkd.

mod refusals;
mod rendering;

use serde_json::{Value, json};

use super::support::{Database, Reply, TestServer, mac};

/// An LACP bond under a bridge, a VLAN for storage, and an external NIC.
fn wiring() -> Value {
    json!({
        "ethernets": {
            "lan1": {"nic": 1},
            "lan2": {"nic": 2},
            "wan": {"nic": 3, "subnets": ["external", "public"]},
        },
        "bonds": {
            "bond0": {
                "interfaces": ["lan2", "lan1"], "mtu": 9000,
                "mode": "802.3ad", "lacp_rate": "fast", "hash_policy": "layer3+4",
            },
        },
        "vlans": {
            "bond0.20": {
                "id": 20, "link": "bond0", "subnets": ["storage"],
                "routes": [{"to": "198.19.0.0/16", "via": "198.18.20.254"}],
            },
        },
        "bridges": {"br0": {"interfaces": ["bond0"], "subnets": ["private"], "mtu": 1500}},
        "default_route": ["external"],
    })
}

/// [`wiring`], with the value at each path replaced. A null takes a key back to its default.
fn wiring_with(edits: &[(&str, Value)]) -> Value {
    let mut network = wiring();
    for (path, value) in edits {
        *path.split('/').fold(&mut network, |within, key| &mut within[key]) = value.clone();
    }
    network
}

/// Its host `n1` has three NICs, and is in the group `wired`.
async fn server() -> TestServer {
    let server = TestServer::start(Database::Sqlite).await;
    let subnets = json!({
        "storage": {"purpose": "private", "cidr": "198.18.20.0/24", "mtu": 9000, "dns": ["198.19.0.53"]},
        "external": {"purpose": "public", "cidr": "198.18.30.0/24", "gateway": "198.18.30.1"},
    });
    server.apply(json!({"subnets": subnets})).await.ok();
    put_group(&server, wiring()).await.ok();
    put_host(&server, json!({})).await.ok();
    server
}

async fn put_group(server: &TestServer, network: Value) -> Reply {
    let subnets = ["mgmt", "private", "storage", "external", "public"];
    let group = json!({"image": "local", "subnets": subnets, "network": network});
    server.put("/v1/groups/wired", group).await
}

async fn put_host(server: &TestServer, mut keys: Value) -> Reply {
    keys["group"] = "wired".into();
    keys["macs"] = json!([mac(1), mac(2), mac(3)]);
    server.put_host(1, keys).await
}
