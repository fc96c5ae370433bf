use lariat_model::{agent, service::routes};
use serde_json::{Value, json};

use super::{ask, count, in_production, live};
use crate::tests::{
    on_both_databases,
    support::{Node, Reply, TestServer, assert_says},
};

on_both_databases! {
    a_wipe_of_the_systems_disk_revokes_it_at_leave_and_ends_ready_but_needing_erase,
    a_wipe_of_data_disks_leaves_the_host_built_even_after_a_failed_try,
    a_system_on_an_unknown_disk_is_taken_to_be_wiped,
    a_wipe_that_loses_its_power_is_flagged_and_ends_when_the_spared_system_is_back,
    leave_is_for_exactly_the_confirmed_list,
    a_request_names_each_disk_and_spares_a_protected_host,
    leave_is_refused_to_another_machine_and_once_protected_or_cancelled,
    a_wipe_goes_on_after_a_reboot_and_a_server_restart_and_stops_when_cancelled,
}

async fn wiping(server: &TestServer, disks: &[&str]) -> Node {
    live(server, "wipe", json!({"disks": disks})).await
}

async fn leave(server: &TestServer, node: &Node, wiped: &[&str], spared: &[&str]) -> Reply {
    let disks = |serials: &[&str]| -> Value {
        serials.iter().map(|it| json!({"device": "/dev/sdx", "serial": it, "size": 512})).collect()
    };
    let identity = json!({"macs": [node.mac], "serial": "BOARD1"});
    let leave = json!({"identity": identity, "disks": disks(wiped), "spared": disks(spared)});
    node.post(server, routes::WIPE_LEAVE, leave).await
}

/// For each disk, whether it is wiped.
async fn report(server: &TestServer, node: &Node, wiped: &[bool]) -> Reply {
    let result = |&is_wiped: &bool| match is_wiped {
        true => json!({"result": "wiped", "checked": 512}),
        false => json!({"result": "failed", "error": "writing failed at byte 0"}),
    };
    let results: Value = wiped.iter().map(result).collect();
    node.post(server, routes::WIPE_REPORT, json!({"results": results})).await
}

async fn a_wipe_of_the_systems_disk_revokes_it_at_leave_and_ends_ready_but_needing_erase(
    server: TestServer,
) {
    let installed = in_production(&server, json!({})).await;
    let node = wiping(&server, &["DISK1", "DATA"]).await;
    let order = node.order(&server).await;
    assert_eq!((&order["disks"], &order["method"]), (&json!(["DISK1", "DATA"]), &json!("full")));
    assert_eq!(order["identity"]["serial"], "BOARD1");
    installed.check_in(&server, "production").await.ok();

    for _ in 0..2 {
        leave(&server, &node, &["DISK1", "DATA"], &[]).await.ok();
    }
    installed.check_in(&server, "production").await.refused(401, &["revoked"]);
    for _ in 0..2 {
        report(&server, &node, &[true, true]).await.ok();
    }
    assert_eq!(node.order(&server).await["type"], "power_off");
    node.check_in(&server, "production").await.refused(409, &["never installed"]);

    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["needs_erase"]), (&json!("ready"), &json!(true)));
    assert_eq!((&host["built_from"], &host["lifecycle_stage"]), (&Value::Null, &Value::Null));
    assert_eq!(count(&server, "wipe_leave_granted").await, 1);
    assert_eq!(count(&server, "disk_wiped").await, 2);
    assert!(!node.boots_the_installer(&server).await);
    ask(&server, "provision", json!({})).await.refused(409, &["--erase"]);
}

async fn a_wipe_of_data_disks_leaves_the_host_built_even_after_a_failed_try(server: TestServer) {
    let installed = in_production(&server, json!({})).await;
    let node = wiping(&server, &["A", "B"]).await;
    leave(&server, &node, &["A", "B"], &["DISK1"]).await.ok();
    for _ in 0..2 {
        report(&server, &node, &[true, false]).await.ok();
    }
    let host = server.host("n1").await;
    assert_eq!(host["state"], "failed");
    assert_says(&host["build"]["failure"]["cause"], &["1 of 2 disks", "(B, ", "at byte 0"]);
    assert_eq!(
        (count(&server, "disk_wiped").await, count(&server, "disk_not_wiped").await),
        (1, 1)
    );
    assert_eq!(node.order(&server).await["type"], "wait");

    let node = wiping(&server, &["B"]).await;
    leave(&server, &node, &["B"], &["A", "DISK1"]).await.ok();
    report(&server, &node, &[true]).await.ok();
    assert_eq!(node.order(&server).await["type"], "reboot");
    installed.check_in(&server, "production").await.ok();
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["built_from"]["image"]), (&json!("built"), &json!("local")));
}

async fn a_system_on_an_unknown_disk_is_taken_to_be_wiped(server: TestServer) {
    server.put_host(1, json!({"installed": true})).await.ok();
    let node = wiping(&server, &["A"]).await;
    leave(&server, &node, &["A"], &["B"]).await.ok();
    report(&server, &node, &[true]).await.ok();
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["needs_erase"]), (&json!("ready"), &json!(true)));
    let again = ask(&server, "wipe", json!({"disks": ["B"]})).await.ok();
    assert_says(&again["message"], &["Remove `installed`"]);
}

async fn leave_is_for_exactly_the_confirmed_list(server: TestServer) {
    let installed = in_production(&server, json!({})).await;
    let node = wiping(&server, &["A", "B"]).await;
    for other in [&["A"][..], &["A", "DISK1"], &["A", "B", "DISK1"], &[]] {
        leave(&server, &node, other, &[]).await.refused(409, &["the wipe is of A, B"]);
    }
    leave(&server, &installed, &["A", "B"], &[]).await.refused(409, &["another build"]);
    node.ask_leave(&server).await.refused(409, &["booted for a wipe"]);
    report(&server, &node, &[]).await.refused(409, &["no leave"]);
    installed.check_in(&server, "production").await.ok();

    leave(&server, &node, &["A", "B"], &["DISK1"]).await.ok();
    report(&server, &node, &[true]).await.refused(422, &["each of the 2 disks"]);
    node.report_installed(&server).await.refused(409, &["booted for a wipe"]);
    assert_eq!(server.host("n1").await["state"], "wiping");
}

async fn a_request_names_each_disk_and_spares_a_protected_host(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    for (body, why) in [
        (json!({}), "disks"),
        (json!({"disks": ["A"], "all": true}), "all"),
        (json!({"disks": []}), "1 to 256 disks"),
        (json!({"disks": ["A", "A"]}), "named twice"),
        (json!({"disks": ["/dev/sda"]}), "serial number or WWN"),
        (json!({"disks": ["A\n"]}), "one line"),
    ] {
        ask(&server, "wipe", body).await.refused(422, &[why]);
    }
    server.put_host(1, json!({"protected": true})).await.ok();
    ask(&server, "wipe", json!({"disks": ["A"]})).await.refused(409, &["is protected"]);
    assert_eq!(server.host("n1").await["build"], Value::Null);
}

async fn leave_is_refused_to_another_machine_and_once_protected_or_cancelled(server: TestServer) {
    let installed = in_production(&server, json!({})).await;
    let node = wiping(&server, &["DISK1"]).await;
    let identity = json!({"macs": [node.mac], "serial": "BOARD2"});
    let other = json!({"identity": identity, "disks": [{"serial": "DISK1"}], "spared": []});
    node.post(&server, routes::WIPE_LEAVE, other).await.refused(409, &["BOARD2"]);

    let node = wiping(&server, &["DISK1"]).await;
    ask(&server, "cancel", json!({})).await.ok();
    leave(&server, &node, &["DISK1"], &[]).await.refused(409, &["cancelled"]);
    assert_eq!(node.order(&server).await["type"], "reboot");

    let node = wiping(&server, &["GONE"]).await;
    let refusal = json!({"result": "failed", "cause": "no such disk", "remedy": "look"});
    node.post(&server, agent::routes::REPORT, refusal).await.ok();

    let node = wiping(&server, &["DISK1"]).await;
    server.put_host(1, json!({"protected": true})).await.ok();
    leave(&server, &node, &["DISK1"], &[]).await.refused(409, &["protected"]);

    assert_eq!(server.host("n1").await["state"], "built");
    installed.check_in(&server, "production").await.ok();
}

async fn a_wipe_goes_on_after_a_reboot_and_a_server_restart_and_stops_when_cancelled(
    mut server: TestServer,
) {
    in_production(&server, json!({})).await;
    let first = wiping(&server, &["DISK1"]).await;
    leave(&server, &first, &["DISK1"], &[]).await.ok();
    server.restart().await;
    // Longer than an install may take.
    server.skip_minutes(3 * 24 * 60);
    assert_eq!(first.order(&server).await["type"], "wipe");

    let second = Node::enrolled(&server, 1).await;
    report(&server, &first, &[true]).await.refused(401, &["revoked"]);
    assert_eq!(second.order(&server).await["begun"], true);
    leave(&server, &second, &["DISK1"], &[]).await.ok();

    ask(&server, "cancel", json!({})).await.ok();
    assert_eq!(second.order(&server).await["type"], "wait");
    report(&server, &second, &[true]).await.ok();
    assert_eq!(count(&server, "disk_wiped").await, 1);
    assert_eq!(server.host("n1").await["state"], "failed");
}

async fn a_wipe_that_loses_its_power_is_flagged_and_ends_when_the_spared_system_is_back(
    server: TestServer,
) {
    let installed = in_production(&server, json!({})).await;
    let node = wiping(&server, &["A"]).await;
    leave(&server, &node, &["A"], &["DISK1"]).await.ok();
    server.skip_minutes(30);
    assert_says(&server.host("n1").await["warning"], &["live system has been silent"]);

    installed.check_in(&server, "production").await.ok();
    let host = server.host("n1").await;
    assert_eq!([&host["state"], &host["build"]["outcome"]], ["built", "failed"]);
    assert!(!node.boots_the_installer(&server).await);
}
