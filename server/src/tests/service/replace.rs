use lariat_model::service::routes;
use serde_json::{Value, json};

use super::{KEY, ask, count, in_production, live};
use crate::tests::{
    on_both_databases,
    support::{Node, Reply, TestServer, assert_says, eventually, mac},
};

on_both_databases! {
    a_new_board_keeps_all_but_the_macs_and_what_was_seen_of_the_old_one,
    network_files_go_only_to_the_installed_system_in_a_declared_machine,
    macs_in_the_hosts_network_follow_or_the_swap_is_refused,
    a_swap_that_is_refused_changes_nothing,
}

async fn files(server: &TestServer, node: &Node, macs: &[u16], through: Option<u16>) -> Reply {
    files_for(server, node, "networkmanager", macs, through).await
}

async fn files_for(
    server: &TestServer,
    node: &Node,
    daemon: &str,
    macs: &[u16],
    through: Option<u16>,
) -> Reply {
    let macs: Vec<_> = macs.iter().copied().map(mac).collect();
    let identity = json!({"macs": macs, "serial": "BOARD2"});
    let request = json!({"identity": identity, "daemon": daemon, "mac": through.map(mac)});
    node.post(server, routes::NETWORK, request).await
}

async fn a_new_board_keeps_all_but_the_macs_and_what_was_seen_of_the_old_one(server: TestServer) {
    let installed = in_production(&server, json!({})).await;
    let facts = json!({"facts": {"firmware": "bios", "os": {"hardware": "x86_64"}}});
    installed.post(&server, lariat_model::agent::routes::FACTS, facts).await.ok();
    let before = server.host("n1").await;
    assert_eq!(before["seen_architecture"], "x86_64");

    let reply = ask(&server, "replace", json!({"macs": [mac(7)]})).await.ok();
    assert_says(&reply["message"], &["its agent moves", "Change `macs` in the inventory file"]);
    let after = server.host("n1").await;
    for key in ["id", "addresses", "state", "recorded_disk", "built_from", "needs_erase"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    assert_eq!((&after["macs"], &after["seen_architecture"]), (&json!([mac(7)]), &Value::Null));
    let row = server.app().store.read().await.unwrap().hosts().await.unwrap().remove(0);
    assert_eq!((row.firmware, row.record.serial), (None, None));
    installed.check_in(&server, "production").await.ok();
    assert_eq!(count(&server, "hardware_replaced").await, 1);

    server.provision("n1", true).await;
    assert!(!installed.boots_the_installer(&server).await);
    let board = Node::enrolled(&server, 7).await;
    board.ask_leave_as(&server, json!({"macs": [mac(7)], "serial": "BOARD2"})).await.ok();
}

async fn network_files_go_only_to_the_installed_system_in_a_declared_machine(server: TestServer) {
    let installed = in_production(&server, json!({"ssh_keys": [KEY]})).await;
    let rescuer = live(&server, "rescue", json!({})).await;
    files(&server, &rescuer, &[1], None).await.refused(409, &["never installed"]);
    ask(&server, "cancel", json!({})).await.ok();
    files(&server, &Node::new(1), &[1], None).await.refused(401, &["client certificate"]);
    files(&server, &installed, &[7, 8], Some(8)).await.refused(409, &["lariat host replace n1"]);
    files(&server, &installed, &[1], None).await.refused(409, &["serial number is BOARD2"]);
    eventually("the refusals on the timeline", async || {
        (count(&server, "network_files_refused").await == 2).then_some(())
    })
    .await;

    ask(&server, "replace", json!({"macs": [mac(7), mac(8)]})).await.ok();
    for (present, through, chosen) in
        [(&[7, 8][..], Some(8), 8), (&[7, 8], None, 7), (&[8, 9], Some(9), 8)]
    {
        let sent = files(&server, &installed, present, through).await.ok();
        assert_eq!(sent["files"].as_object().unwrap().len(), 1);
        let nic = format!("mac-address={}", mac(chosen));
        assert_says(&sent["files"]["lariat.nmconnection"], &[&nic, "address1=198.18.11.10/24"]);
    }
    let sent = files_for(&server, &installed, "networkd", &[7], None).await.ok();
    assert_eq!(sent["files"].as_object().unwrap().len(), 1);
    assert_says(&sent["files"]["20-lariat.network"], &[&format!("PermanentMACAddress={}", mac(7))]);
}

async fn macs_in_the_hosts_network_follow_or_the_swap_is_refused(server: TestServer) {
    let network = json!({
        "ethernets": {"a": {"nic": mac(1)}, "b": {"nic": mac(2)}},
        "bonds": {"bond0": {"interfaces": ["a", "b"], "subnets": ["private", "public"]}},
    });
    let installed =
        in_production(&server, json!({"macs": [mac(1), mac(2)], "network": network})).await;
    let unclear = ask(&server, "replace", json!({"macs": [mac(7)]})).await;
    unclear.refused(422, &["`network.ethernets.a`", "one new MAC for each"]);

    let reply = ask(&server, "replace", json!({"macs": [mac(2), mac(7)]})).await.ok();
    assert_says(&reply["message"], &["Change `macs`, `network` in"]);
    let sent = files(&server, &installed, &[2, 7], None).await.ok();
    for (link, nic) in [("a", 7), ("b", 2), ("bond0", 7)] {
        assert_says(&sent["files"][format!("lariat-{link}.nmconnection")], &[&mac(nic)]);
    }
}

async fn a_swap_that_is_refused_changes_nothing(server: TestServer) {
    server
        .put_host(1, json!({"bmc": {"mac": mac(50), "username": "a", "password": "b"}}))
        .await
        .ok();
    server.put_host(2, json!({})).await.ok();
    let before = server.host("n1").await;
    for (body, status, why) in [
        (json!({"macs": [mac(7)]}), 422, "give --bmc-mac, or --keep-bmc"),
        (json!({"macs": [mac(7)], "bmc_mac": mac(51), "keep_bmc": true}), 422, "not both"),
        (json!({"macs": [], "keep_bmc": true}), 422, "macs"),
        (json!({"macs": [mac(2)], "keep_bmc": true}), 409, "n2"),
    ] {
        ask(&server, "replace", body).await.refused(status, &[why]);
    }
    assert_eq!(server.host("n1").await, before);

    ask(&server, "replace", json!({"macs": [mac(7)], "bmc_mac": mac(51)})).await.ok();
    let after = server.host("n1").await;
    assert_eq!((&after["bmc"]["mac"], &after["bmc_url"]), (&json!(mac(51)), &before["bmc_url"]));
    assert_eq!(after["bmc"]["password"], before["bmc"]["password"]);
}
