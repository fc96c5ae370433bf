//! Discovery. Strangers call from loopback addresses, which the subnet `dock` has as its pool.

mod adoption;
mod arrival;
mod rules;

use std::net::Ipv4Addr;

use jiff::SignedDuration;
use lariat_model::{agent::routes, lease::LeaseKind};
use reqwest::Client;
use serde_json::{Value, json};

use super::support::{Node, Reply, TestServer, eventually, mac};
use crate::store::{Lease, Write};

async fn turn_on(server: &TestServer, discovery: Value) -> Reply {
    let dock = json!({
        "purpose": "private", "cidr": "127.0.9.0/24", "dhcp": "serve",
        "pool": "127.0.9.1-127.0.9.99", "discovery": discovery,
    });
    server.apply(json!({"subnets": {"dock": dock}})).await
}

/// What machine `number` is called until it is adopted.
fn name(number: u8) -> String {
    format!("mac0200000000{number:02x}")
}

async fn lease(server: &TestServer, number: u8) {
    let lease = Lease {
        address: [127, 0, 9, number].into(),
        mac: mac(number.into()).parse().unwrap(),
        kind: LeaseKind::Pool,
        expires_at: server.app().now() + SignedDuration::from_hours(1),
        client: Default::default(),
    };
    server.app().journal.commit(Write::Lease(lease)).await.unwrap();
}

/// Asks as iPXE would, from the address of machine `from`, until it is told to wait no longer.
async fn boots_live(server: &TestServer, number: u8, from: u8) -> bool {
    let client = Client::builder().no_proxy().tls_certs_only([]);
    let client = client.local_address(Some(Ipv4Addr::new(127, 0, 9, from).into())).build().unwrap();
    let url = format!(
        "http://127.0.0.1:{}/boot/ipxe/{}",
        server.app().site.http_port,
        mac(number.into())
    );
    let script = eventually("the image", async || {
        Some(Reply::to(client.get(&url)).await.text).filter(|script| !script.contains("preparing"))
    });
    let script = script.await;
    assert!(script.starts_with("#!ipxe\n"), "{script}");
    script.contains("\nkernel ")
}

/// Boots a stranger as far as its agent's first orders.
async fn enrolled(server: &TestServer, number: u8) -> Node {
    lease(server, number).await;
    assert!(boots_live(server, number, number).await);
    let mut node = Node::new(number.into());
    node.fetch_token(server).await;
    node.enroll(server).await.ok();
    node
}

/// Has a second NIC, whose number is 1,000 higher.
async fn report(server: &TestServer, node: &Node, number: u8, disks_in_use: &[&str]) {
    assert_eq!(node.order(server).await["type"], "survey");
    let facts = json!({
        "dmi": {"product": {"name": format!("R{number}40"), "serial_number": format!("SN{number}")}},
        "disks": {"sda": {"serial": format!("DISK{number}")}},
        "networking": {"interfaces": {"eno1": {"mac": node.mac}}},
        "lldp": {"eno1": {"system_name": "sw-a1", "port_id": format!("Gi1/0/{number}")}},
    });
    node.post(server, routes::FACTS, json!({"facts": facts})).await.ok();
    let macs = [mac(1_000 + u16::from(number)), node.mac.clone()];
    let survey = json!({"identity": {"macs": macs}, "disks_in_use": disks_in_use});
    node.post(server, routes::SURVEY, survey).await.ok();
}

/// A stranger with blank disks, which has reported.
async fn discovered(server: &TestServer, number: u8) -> Node {
    let node = enrolled(server, number).await;
    report(server, &node, number, &[]).await;
    node
}

async fn names(server: &TestServer, search: &str) -> Vec<String> {
    let hosts = server.get(&format!("/v1/hosts?q={search}")).await.ok();
    hosts["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|host| host["name"].as_str().unwrap().into())
        .collect()
}
