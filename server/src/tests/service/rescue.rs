use lariat_ipmi::Power;
use lariat_model::service::routes;
use serde_json::json;

use super::{KEY, ask, awaits_boot, bmc, count, in_production, live};
use crate::tests::{
    on_both_databases,
    support::{Node, Sim, TestServer, assert_says},
};

on_both_databases! {
    a_rescue_has_the_keys_and_can_get_no_leave_to_write,
    a_rescue_ends_by_cancel_by_a_network_boot_or_by_a_check_in_from_disk,
    a_rescue_needs_keys_a_live_system_and_an_idle_host,
    a_protected_host_is_cycled_into_its_rescue,
}

async fn a_rescue_has_the_keys_and_can_get_no_leave_to_write(server: TestServer) {
    let installed = in_production(&server, json!({"ssh_keys": [KEY]})).await;
    let before = server.host("n1").await;
    let message = &ask(&server, "rescue", json!({})).await.ok()["message"];
    assert_says(message, &["ssh core@198.18.11.10", "lariat host cancel n1"]);
    awaits_boot(&server).await;
    // It has not been restarted yet, and that does not end the rescue.
    installed.check_in(&server, "production").await.ok();

    let node = Node::enrolled(&server, 1).await;
    assert_says(server.fetch(&format!("/boot/ignition/{}", node.mac)).await.text, &[KEY]);
    assert_eq!(node.order(&server).await["type"], "wait");
    node.ask_leave(&server).await.refused(409, &["booted for a rescue"]);
    let leave = json!({"identity": {"macs": [node.mac]}, "disks": [], "spared": []});
    node.post(&server, routes::WIPE_LEAVE, leave).await.refused(409, &["booted for a rescue"]);
    node.check_in(&server, "production").await.refused(409, &["never installed"]);
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["build"]["step"]), (&json!("rescuing"), &json!("waiting")));

    ask(&server, "cancel", json!({})).await.ok();
    assert_eq!(node.order(&server).await["type"], "reboot");
    installed.check_in(&server, "production").await.ok();
    let after = server.host("n1").await;
    for key in ["state", "built_from", "recorded_disk", "lifecycle_stage", "warning"] {
        assert_eq!(after[key], before[key], "{key}");
    }
}

async fn a_rescue_ends_by_cancel_by_a_network_boot_or_by_a_check_in_from_disk(server: TestServer) {
    let installed = in_production(&server, json!({"ssh_keys": [KEY]})).await;
    live(&server, "rescue", json!({})).await;
    ask(&server, "cancel", json!({})).await.ok();
    assert_eq!(server.host("n1").await["state"], "built");

    let node = live(&server, "rescue", json!({})).await;
    assert!(!node.boots_the_installer(&server).await);
    assert_eq!(server.host("n1").await["state"], "built");

    live(&server, "rescue", json!({})).await;
    installed.check_in(&server, "production").await.ok();
    assert_eq!(server.host("n1").await["state"], "built");
    assert_eq!(count(&server, "grant_ended").await, 3);
}

async fn a_rescue_needs_keys_a_live_system_and_an_idle_host(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    ask(&server, "rescue", json!({})).await.refused(409, &["no `ssh_keys`"]);

    let file = server.upload("an installer").await;
    let custom = json!({"family": "custom", "kernel": file, "initramfs": file, "installer_args": ["done={{ unattended.built_url }}"]});
    server.put("/v1/images/other", custom).await.ok();
    server.put_host(1, json!({"ssh_keys": [KEY], "image": "other"})).await.ok();
    ask(&server, "rescue", json!({})).await.refused(409, &["give --image"]);
    ask(&server, "rescue", json!({"image": "none"})).await.refused(422, &["no image named none"]);
    ask(&server, "rescue", json!({"target": "old"})).await.refused(412, &["since you confirmed"]);

    live(&server, "rescue", json!({"image": "local"})).await;
    for (action, body) in [
        ("rescue", json!({"image": "local"})),
        ("provision", json!({})),
        ("wipe", json!({"disks": ["DISK1"]})),
        ("replace", json!({"macs": ["02:00:00:00:00:09"]})),
        ("retire", json!({"already_off": true})),
    ] {
        ask(&server, action, body).await.refused(409, &["is in a rescue"]);
    }
}

async fn a_protected_host_is_cycled_into_its_rescue(server: TestServer) {
    let sim = Sim::start(Power::On).await;
    let keys = json!({"ssh_keys": [KEY], "bmc": bmc(&sim), "installed": true, "protected": true});
    server.put_host(1, keys).await.ok();
    let node = live(&server, "rescue", json!({})).await;
    assert_eq!(node.order(&server).await["type"], "wait");
    assert_eq!(sim.actions(), ["power 0", "boot pxe", "power 1"]);
}
