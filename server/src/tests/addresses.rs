//! An address has one holder, and changes only when the operator changes it.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Database, Node, TestServer, host, mac},
};

on_both_databases! {
    each_host_gets_one_number_in_all_its_subnets,
    a_full_subnet_is_named_and_leaves_nothing_half_allocated,
    edits_move_no_address_that_the_operator_did_not,
    a_deleted_host_that_may_be_running_keeps_its_addresses_until_released,
    a_bmc_url_cannot_be_another_machines_address,
    an_address_follows_a_nic_to_its_new_host,
    hosts_added_at_once_share_no_address,
    the_servers_own_address_is_never_given,
}

async fn each_host_gets_one_number_in_all_its_subnets(server: TestServer) {
    let hosts = json!({
        "n9": host(9, json!({})),
        "n10": host(10, json!({"bmc": {"url": "ipmi://198.18.10.10"}})),
        "n11": host(11, json!({"bmc": {}})),
        "n69": host(69, json!({"pins": {"private": "198.18.11.69"}})),
    });
    server.apply(json!({"hosts": hosts})).await.ok();
    for (name, n) in [("n10", 10), ("n9", 11), ("n11", 12), ("n69", 69)] {
        let expected = json!({
            "mgmt": format!("198.18.10.{n}"), "private": format!("198.18.11.{n}"), "public": format!("2001:db8:11::{n}"),
        });
        assert_eq!(server.host(name).await["addresses"], expected);
    }
    assert_eq!(server.host("n11").await["bmc_url"], "ipmi://198.18.10.12:623");
    let subnet = server.get("/v1/subnets/private").await.ok();
    assert_eq!((&subnet["used"], &subnet["capacity"]), (&json!(4), &json!(190)));
}

async fn a_full_subnet_is_named_and_leaves_nothing_half_allocated(server: TestServer) {
    server
        .put("/v1/subnets/link", json!({"purpose": "private", "cidr": "198.18.9.0/31"}))
        .await
        .ok();
    let keys = json!({"subnets": ["public", "link"]});
    server.put_host(1, keys.clone()).await.ok();
    server.put_host(2, keys.clone()).await.ok();
    server.put_host(3, keys).await.refused(409, &["subnet link", "full", "n3"]);
    assert_eq!(server.get("/v1/subnets/public").await.ok()["used"], 2);
}

async fn edits_move_no_address_that_the_operator_did_not(server: TestServer) {
    let before =
        server.put_host(1, json!({"pins": {"private": "198.18.11.50"}})).await.ok()["addresses"]
            .clone();
    server.put_host(1, json!({"macs": [mac(7)]})).await.ok();
    let subnet = |keys: &str| {
        serde_json::from_str::<Value>(&format!(r#"{{"purpose": "private", {keys}}}"#)).unwrap()
    };
    let put = async |keys| server.put("/v1/subnets/private", subnet(keys)).await;
    put(r#""cidr": "198.18.11.0/24", "range": "198.18.11.100-198.18.11.110""#).await.ok();
    put(r#""cidr": "198.18.11.128/25""#).await.refused(409, &["n1", "198.18.11.50"]);
    put(r#""cidr": "198.18.11.0/24", "gateway": "198.18.11.50""#).await.refused(409, &["gateway"]);
    assert_eq!(server.host("n1").await["addresses"], before);

    let moved =
        server.put_host(1, json!({"pins": {"private": "198.18.11.60"}})).await.ok()["addresses"]
            .clone();
    assert_eq!((&moved["private"], &moved["mgmt"]), (&json!("198.18.11.60"), &before["mgmt"]));
}

async fn a_deleted_host_that_may_be_running_keeps_its_addresses_until_released(server: TestServer) {
    Node::built(&server, 1, json!({})).await;
    server.put_host(2, json!({})).await.ok();
    server.delete("/v1/hosts/n1").await.ok();
    server.delete("/v1/hosts/n2").await.ok();
    assert_eq!(
        server.get("/v1/subnets/private").await.ok()["reserved"],
        json!({"198.18.11.10": "n1"})
    );

    let private = async |number, keys| {
        server.put_host(number, keys).await.ok()["addresses"]["private"].clone()
    };
    let pin = json!({"pins": {"private": "198.18.11.10"}});
    assert_eq!(private(3, json!({})).await, "198.18.11.12");
    server
        .put_host(4, pin.clone())
        .await
        .refused(409, &["reserved", "n1", "lariat subnet release"]);

    // The same machine gets them back, and loses one again when it is pinned elsewhere.
    assert_eq!(private(1, json!({})).await, "198.18.11.10");
    server.put_host(1, json!({"pins": {"private": "198.18.11.99"}})).await.ok();
    server.put_host(4, pin.clone()).await.refused(409, &["reserved"]);
    server.delete("/v1/reserved-addresses/198.18.11.99").await.refused(404, &["not reserved"]);
    server.delete("/v1/reserved-addresses/198.18.11.10").await.ok();
    assert_eq!(private(4, pin).await, "198.18.11.10");
}

async fn a_bmc_url_cannot_be_another_machines_address(server: TestServer) {
    server.put_host(1, json!({"installed": true})).await.ok();
    let keys = json!({"subnets": ["private"], "bmc": {"url": "ipmi://198.18.10.10"}});
    server.put_host(2, keys.clone()).await.refused(409, &["host n1's BMC"]);
    server.delete("/v1/hosts/n1").await.ok();
    server.put_host(2, keys.clone()).await.refused(409, &["host n1's BMC"]);
    server.put_host(1, keys).await.ok();
}

async fn an_address_follows_a_nic_to_its_new_host(server: TestServer) {
    server.put_host(1, json!({"macs": [mac(1), mac(2)], "installed": true})).await.ok();
    let pin = |address: &str| json!({"pins": {"private": address}});
    let hosts = json!({"n1": host(1, pin("198.18.11.99")), "n2": host(2, pin("198.18.11.10"))});
    server.apply(json!({"hosts": hosts})).await.ok();
    assert_eq!(server.get("/v1/subnets/private").await.ok()["reserved"], json!({}));
}

async fn add_at_once(servers: &[&TestServer]) {
    let puts = (0..40).map(|n| servers[usize::from(n) % servers.len()].put_host(n + 1, json!({})));
    let hosts: Vec<Value> = join_all(puts).await.iter().map(|reply| reply.ok()).collect();
    let addresses = hosts.iter().flat_map(|host| host["addresses"].as_object().unwrap().values());
    assert_eq!(addresses.map(Value::to_string).collect::<BTreeSet<_>>().len(), 120);
}

async fn hosts_added_at_once_share_no_address(server: TestServer) {
    add_at_once(&[&server]).await;
}

#[tokio::test]
async fn two_servers_on_one_postgres_share_no_address() {
    let server = TestServer::start(Database::Postgres).await;
    add_at_once(&[&server, &server.twin().await]).await;
}

async fn the_servers_own_address_is_never_given(mut server: TestServer) {
    server.config.advertise = vec!["198.18.11.10".parse().unwrap()];
    server.restart().await;
    assert_eq!(server.put_host(1, json!({})).await.ok()["addresses"]["private"], "198.18.11.11");
    server
        .put_host(2, json!({"pins": {"private": "198.18.11.10"}}))
        .await
        .refused(409, &["server's own"]);
}
