//! From Provision to `built`, and every way of not getting there.

use lariat_model::agent::routes;
use reqwest::Method;
use serde_json::json;

use super::{
    on_both_databases,
    support::{Node, Reply, TestServer, assert_says, eventually, mac},
};

on_both_databases! {
    a_build_goes_to_built_and_its_first_check_in_is_recorded_apart,
    only_an_open_grant_boots_the_live_system,
    built_host_boots_from_disk_after_a_restart,
    a_machine_that_never_reports_boots_three_times_and_fails,
    a_step_that_is_overdue_fails_with_its_cause_and_remedy,
    a_machine_once_installed_needs_erase_even_under_another_name,
    a_protected_host_refuses_erase_and_delete,
    leave_rechecks_cancellation_the_deadline_and_protection,
    another_machine_is_refused_leave_until_the_old_one_is_forgotten,
    the_next_install_is_told_the_recorded_disk,
    a_failed_install_keeps_the_last_lines_and_can_be_tried_again,
    a_cancelled_live_system_reboots_into_the_old_one,
    a_grant_cannot_be_moved_to_another_machine_or_disk,
    a_build_goes_on_across_a_restart_at_each_step,
    a_check_in_from_disk_closes_a_build_whose_report_was_lost,
    the_writers_report_counts_after_an_outage_past_the_deadline,
    a_cancelled_install_that_boots_all_the_same_needs_erase,
    a_confirmation_does_not_carry_over_to_another_disk,
    two_clicks_open_one_build,
    with_the_database_away_nobody_gets_the_installer,
    an_agent_that_would_not_run_stops_the_build_before_it_boots,
}

async fn building(server: &TestServer) -> Node {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    Node::enrolled(server, 1).await
}

async fn a_build_goes_to_built_and_its_first_check_in_is_recorded_apart(server: TestServer) {
    let node = building(&server).await;
    let kernel = format!("/boot/files/{}/kernel", node.mac);
    assert_eq!(server.fetch(&kernel).await.text, "the kernel");
    let part = Reply::to(server.anonymous(Method::GET, &kernel).header("Range", "bytes=4-")).await;
    assert_eq!((part.status, part.text.as_str()), (206, "kernel"));
    assert_eq!(
        Reply::to(server.anonymous(Method::HEAD, &kernel)).await.headers["content-length"],
        "10"
    );

    assert_eq!(node.order(&server).await["type"], "install");
    node.report_installed(&server).await.refused(409, &["checking"]);
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
    node.report_installed(&server).await.ok();
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["build"]["first_check_in"]), (&json!("built"), &json!(null)));

    server.skip_minutes(21);
    assert_says(&server.host("n1").await["warning"], &["has not checked in"]);
    assert_eq!(node.check_in(&server, "production").await.ok()["order"]["type"], "wait");
    let host = server.host("n1").await;
    assert_eq!((&host["lifecycle_stage"], &host["warning"]), (&json!("production"), &json!(null)));

    let mut timeline = server.timeline("n1").await;
    timeline.retain(|kind| {
        !["waiting_for_power_button", "ignition_served", "http_requested"].contains(&kind.as_str())
    });
    assert_eq!(
        timeline.join(" "),
        "inventory_changed build_opened image_ready install_script_served agent_enrolled \
         leave_granted built first_check_in"
    );
}

async fn only_an_open_grant_boots_the_live_system(server: TestServer) {
    let node = Node::new(1);
    let assert_no_grant = async || {
        assert!(!node.boots_the_installer(&server).await);
        for path in
            [format!("/boot/ignition/{}", node.mac), format!("/boot/files/{}/kernel", node.mac)]
        {
            server.fetch(&path).await.refused(503, &["no build"]);
        }
    };
    assert_no_grant().await;
    server.put_host(1, json!({})).await.ok();
    server.put_host(2, json!({})).await.ok();
    server.provision("n2", false).await;
    assert_no_grant().await;

    server.provision("n1", false).await;
    Reply::to(server.anonymous(Method::HEAD, &format!("/boot/ipxe/{}", node.mac))).await.ok();
    assert_says(server.get("/v1/hosts/n1/render/ipxe").await.text, &["\nkernel "]);
    assert_eq!(server.host("n1").await["build"]["attempts"], 0);
    assert!(node.boots_the_installer(&server).await);
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    assert_no_grant().await;

    server.provision("n1", false).await;
    server.skip_minutes(241);
    assert_no_grant().await;
    assert!(!server.fetch("/boot/ipxe/nonsense").await.text.contains("kernel"));
}

async fn built_host_boots_from_disk_after_a_restart(mut server: TestServer) {
    let node = Node::built(&server, 1, json!({})).await;
    server.restart().await;
    assert_eq!(server.host("n1").await["state"], "built");
    assert!(!node.boots_the_installer(&server).await);
}

async fn a_machine_that_never_reports_boots_three_times_and_fails(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    for boot in 1..=5 {
        assert_eq!(Node::new(1).boots_the_installer(&server).await, boot <= 3);
    }
    let host = server.host("n1").await;
    assert_eq!(host["state"], "failed");
    assert_says(&host["build"]["failure"]["cause"], &["3 times"]);
}

async fn a_step_that_is_overdue_fails_with_its_cause_and_remedy(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    Node::new(1).boots_the_installer(&server).await;
    server.skip_minutes(31);
    let host = eventually("the failure", async || {
        Some(server.host("n1").await).filter(|host| host["state"] == "failed")
    });
    assert_says(
        &host.await["build"]["failure"],
        &["\"live\"", "did not call in 30 min", "console"],
    );
}

async fn a_machine_once_installed_needs_erase_even_under_another_name(server: TestServer) {
    Node::built(&server, 1, json!({})).await;
    server.put_host(2, json!({"installed": true})).await.ok();
    for number in [1, 2] {
        let (old, new) = (format!("/v1/hosts/n{number}"), format!("/v1/hosts/again{number}"));
        server.post(&format!("{old}/provision"), json!({})).await.refused(409, &["--erase"]);
        server.delete(&old).await.ok();
        server
            .put(&new, json!({"group": "rack", "macs": [mac(90 + number), mac(number)]}))
            .await
            .ok();
        server.post(&format!("{new}/provision"), json!({})).await.refused(409, &["--erase"]);
        assert_eq!(
            server.post(&format!("{new}/provision"), json!({"erase": true})).await.status,
            202
        );
    }
}

async fn a_protected_host_refuses_erase_and_delete(server: TestServer) {
    server.put_host(1, json!({"installed": true, "protected": true})).await.ok();
    server
        .post("/v1/hosts/n1/provision", json!({"erase": true}))
        .await
        .refused(409, &["protected"]);
    server.delete("/v1/hosts/n1").await.refused(409, &["protected"]);
    assert_eq!(server.host("n1").await["state"], "built");
}

async fn leave_rechecks_cancellation_the_deadline_and_protection(server: TestServer) {
    let node = building(&server).await;
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    node.ask_leave(&server).await.refused(409, &["cancelled"]);

    let node = building(&server).await;
    server.put_host(1, json!({"protected": true})).await.ok();
    node.ask_leave(&server).await.refused(409, &["protected"]);

    let node = building(&server).await;
    server.skip_minutes(11);
    let answer = async || Some(node.ask_leave(&server).await).filter(|it| it.status != 503);
    eventually("a final answer", answer).await.refused(409, &["failed"]);
    assert!(!server.timeline("n1").await.contains(&"leave_granted".into()));
}

async fn another_machine_is_refused_leave_until_the_old_one_is_forgotten(server: TestServer) {
    Node::built(&server, 1, json!({})).await;
    let ask_as = async |identity| {
        server.provision("n1", true).await;
        Node::enrolled(&server, 1).await.ask_leave_as(&server, identity).await
    };
    ask_as(json!({"macs": [mac(2)], "serial": "BOARD1"})).await.refused(409, &[&mac(2)]);
    ask_as(json!({"macs": [mac(1)], "serial": "BOARD2"})).await.refused(409, &["BOARD1", "BOARD2"]);
    assert_says(&server.host("n1").await["build"]["failure"]["remedy"], &["lariat host forget"]);
    server.post("/v1/hosts/n1/forget", json!({})).await.ok();
    ask_as(json!({"macs": [mac(1)], "serial": "BOARD2"})).await.ok();
}

async fn the_next_install_is_told_the_recorded_disk(server: TestServer) {
    let node = building(&server).await;
    let order = node.order(&server).await;
    assert_eq!((&order["erase"], &order["recorded_disk"]), (&json!(false), &json!(null)));
    node.ask_leave(&server).await.ok();
    let other_disk = json!({"identity": {"macs": [mac(1)]}, "disk": {"device": "/dev/sdb"}});
    node.post(&server, routes::LEAVE, other_disk).await.refused(409, &["another disk"]);

    // The machine restarts in the middle of the write.
    let node = Node::enrolled(&server, 1).await;
    assert_eq!(node.order(&server).await["begun_disk"]["serial"], "DISK1");
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();

    server.provision("n1", true).await;
    let order = Node::enrolled(&server, 1).await.order(&server).await;
    assert_eq!(
        (&order["recorded_disk"]["serial"], &order["begun_disk"]),
        (&json!("DISK1"), &json!(null))
    );
}

async fn a_failed_install_keeps_the_last_lines_and_can_be_tried_again(server: TestServer) {
    let node = building(&server).await;
    node.ask_leave(&server).await.ok();
    let log = format!("{}\x1b[2JNo space left", "writing\n".repeat(500));
    let report =
        json!({"result": "failed", "cause": "the installer failed", "remedy": "look", "log": log});
    node.post(&server, routes::REPORT, report).await.ok();

    let failure = server.host("n1").await["build"]["failure"].clone();
    let log = failure["log"].as_str().unwrap();
    assert_eq!((log.lines().count(), log.lines().last()), (40, Some(" [2JNo space left")));
    assert_eq!(
        (&failure["step"], &node.order(&server).await["type"]),
        (&json!("install"), &json!("wait"))
    );
    assert_eq!(server.provision("n1", false).await["state"], "building");
}

async fn a_cancelled_live_system_reboots_into_the_old_one(server: TestServer) {
    let old = Node::built(&server, 1, json!({})).await;
    server.provision("n1", true).await;
    let live = Node::enrolled(&server, 1).await;
    assert_eq!(old.order(&server).await["type"], "wait");
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    assert_eq!(live.order(&server).await["type"], "reboot");
    assert_eq!(server.host("n1").await["state"], "built");
    old.check_in(&server, "production").await.ok();
    server.post("/v1/hosts/n1/cancel", json!({})).await.refused(409, &["not building"]);
}

async fn a_grant_cannot_be_moved_to_another_machine_or_disk(server: TestServer) {
    building(&server).await;
    for keys in [json!({"macs": [mac(2)]}), json!({"disk": {"serial": "X"}}), json!({"bmc": {}})] {
        server.put_host(1, keys).await.refused(409, &["cancel the build"]);
    }
    let mut group = server.get("/v1/groups/rack").await.ok();
    group["disk"] = json!({"rotational": true});
    server.put("/v1/groups/rack", group).await.refused(409, &["n1", "disk"]);
    server.delete("/v1/hosts/n1").await.refused(409, &["cancel the build"]);
}

async fn a_build_goes_on_across_a_restart_at_each_step(mut server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.post("/v1/hosts/n1/provision", json!({})).await.ok();
    server.restart().await;
    server.settled("n1").await;
    let mut node = Node::new(1);
    assert!(node.boots_the_installer(&server).await);
    server.restart().await;
    node.fetch_token(&server).await;
    server.restart().await;
    node.enroll(&server).await.ok();
    server.restart().await;
    node.ask_leave(&server).await.ok();
    server.restart().await;
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["build"]["attempts"]), (&json!("built"), &json!(1)));
}

async fn a_check_in_from_disk_closes_a_build_whose_report_was_lost(server: TestServer) {
    let node = building(&server).await;
    node.check_in(&server, "production").await.refused(409, &["never installed"]);
    node.ask_leave(&server).await.ok();
    node.check_in(&server, "production").await.ok();
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["needs_erase"]), (&json!("built"), &json!(true)));
}

async fn the_writers_report_counts_after_an_outage_past_the_deadline(server: TestServer) {
    let node = building(&server).await;
    node.ask_leave(&server).await.ok();
    server.skip_minutes(61);
    eventually("the deadline", async || {
        (server.host("n1").await["state"] == "failed").then_some(())
    })
    .await;
    node.report_installed(&server).await.ok();
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["build"]["failure"]), (&json!("built"), &json!(null)));
    assert_eq!(server.timeline("n1").await.last().unwrap(), "built");
}

async fn a_cancelled_install_that_boots_all_the_same_needs_erase(server: TestServer) {
    let node = building(&server).await;
    node.ask_leave(&server).await.ok();
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    node.report_installed(&server).await.refused(409, &["cancelled"]);
    node.check_in(&server, "production").await.ok();
    server.post("/v1/hosts/n1/provision", json!({})).await.refused(409, &["--erase"]);
}

async fn a_confirmation_does_not_carry_over_to_another_disk(server: TestServer) {
    let confirmed =
        server.put_host(1, json!({"disk": {"serial": "OS"}})).await.ok()["target"].clone();
    let current =
        server.put_host(1, json!({"disk": {"serial": "DATA"}})).await.ok()["target"].clone();
    server
        .post("/v1/hosts/n1/provision", json!({"target": confirmed}))
        .await
        .refused(412, &["since you confirmed"]);
    server.post("/v1/hosts/n1/provision", json!({"target": current})).await.ok();
}

async fn two_clicks_open_one_build(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    let clicks = (0..8).map(|_| server.post("/v1/hosts/n1/provision", json!({})));
    let mut statuses: Vec<u16> =
        futures_util::future::join_all(clicks).await.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [202, 409, 409, 409, 409, 409, 409, 409]);
}

async fn with_the_database_away_nobody_gets_the_installer(server: TestServer) {
    let node = building(&server).await;
    server.app().store.close().await;
    for path in [
        format!("/boot/ipxe/{}", node.mac),
        format!("/boot/ignition/{}", node.mac),
        "/readyz".into(),
    ] {
        server.fetch(&path).await.refused(503, &["database"]);
    }
    assert_eq!(node.ask_leave(&server).await.status, 503);
    server.fetch("/healthz").await.ok();
}

async fn an_agent_that_would_not_run_stops_the_build_before_it_boots(server: TestServer) {
    std::fs::write(server.dir().join("agents/x86_64"), "#!/bin/sh\n").unwrap();
    server.put_host(1, json!({})).await.ok();
    let host = server.provision("n1", false).await;
    assert_says(
        &host["build"]["failure"],
        &["\"image\"", "not a Linux executable", "agents/x86_64"],
    );
}
