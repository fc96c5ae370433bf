//! Who is discovered, and what it may do.

use super::*;
use crate::{
    store::Declared,
    tests::{on_both_databases, support::assert_says},
};

on_both_databases! {
    a_stranger_reports_and_waits_also_across_restarts,
    only_the_holder_of_a_pool_lease_is_discovered_and_only_where_that_is_on,
    a_discovered_machine_can_read_nothing_but_its_own_orders,
    a_hosts_undeclared_nic_and_a_deleted_host_are_sent_to_their_disks,
    a_machine_that_was_cancelled_or_never_comes_up_is_left_to_its_disk_until_deleted,
    the_oldest_silent_machine_makes_room_and_no_other,
    a_live_system_that_always_hangs_is_given_up_or_can_be_cancelled,
    a_first_boot_template_that_needs_params_does_not_stop_a_discovery,
    discovery_that_could_not_work_is_refused_with_the_reason,
}

async fn a_stranger_reports_and_waits_also_across_restarts(mut server: TestServer) {
    turn_on(&server, json!({"console": "ttyS1"})).await.ok();
    let node = enrolled(&server, 6).await;
    report(&server, &node, 6, &["/dev/sda has partitions\x1b[2J"]).await;
    server.restart().await;
    assert_eq!(node.order(&server).await["type"], "wait");

    let machine = server.host(&name(6)).await;
    assert_eq!([&machine["state"], &machine["build"]["step"]], ["discovered", "waiting"]);
    assert_eq!(machine["macs"], json!([mac(6), mac(1_006)]));
    assert_eq!(
        (&machine["addresses"], &machine["effective"]["console"]),
        (&json!({}), &json!("ttyS1"))
    );
    let seen = &machine["discovered"];
    assert_eq!([&seen["address"], &seen["hardware"]["serial"]], ["127.0.9.6", "SN6"]);
    assert!(!seen["disks_in_use"][0].as_str().unwrap().contains('\x1b'));
    assert_eq!(names(&server, "state = discovered and model = r640").await, [name(6)]);
    assert_eq!(names(&server, "model = r740").await, [""; 0]);
    assert_eq!(
        server.put(&format!("/v1/hosts/{}", name(6)), machine.clone()).await.ok()["state"],
        "discovered"
    );

    // More often than a build may.
    for _ in 0..4 {
        discovered(&server, 6).await;
    }
    let again = server.host(&name(6)).await;
    assert_eq!((&again["id"], &again["discovered"]["disks_in_use"]), (&machine["id"], &json!([])));
    assert_eq!(node.check_in(&server, "bootstrap").await.status, 401);
    server.skip_minutes(6);
    assert_says(&server.host(&name(6)).await["warning"], &["silent"]);
}

async fn only_the_holder_of_a_pool_lease_is_discovered_and_only_where_that_is_on(
    server: TestServer,
) {
    turn_on(&server, json!(false)).await.ok();
    lease(&server, 1).await;
    assert!(!boots_live(&server, 1, 1).await);
    turn_on(&server, json!(true)).await.ok();
    assert!(
        !boots_live(&server, 2, 2).await
            && !boots_live(&server, 2, 1).await
            && !boots_live(&server, 1, 2).await
    );
    assert_eq!(names(&server, "").await, [""; 0]);

    let node = discovered(&server, 1).await;
    // Someone else's request ends nothing.
    assert!(!boots_live(&server, 1, 2).await);
    assert_eq!(node.order(&server).await["type"], "wait");
    turn_on(&server, json!(false)).await.ok();
    assert!(!boots_live(&server, 1, 1).await);
}

async fn a_discovered_machine_can_read_nothing_but_its_own_orders(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    server
        .put(
            "/v1/groups/discovered",
            json!({"params": {"secret": "s3cret"}, "bmc_setup": true, "subnets": ["mgmt"]}),
        )
        .await
        .ok();
    let mut node = enrolled(&server, 1).await;
    node.ask_leave(&server).await.refused(409, &["discovery"]);
    report(&server, &node, 1, &[]).await;
    node.ask_leave(&server).await.refused(409, &["discovery"]);
    node.report_installed(&server).await.refused(409, &["discovery"]);
    assert_eq!(node.renew(&server).await.status, 409);
    assert_eq!(node.check_in(&server, "production").await.status, 409);
    assert_eq!(node.order(&server).await, json!({"type": "wait"}));
    for route in ["/v1/adopt", "/v1/apply", "/v1/sign-in-links", "/api/hosts/facts"] {
        assert_eq!(node.post(&server, route, json!({})).await.status, 401, "{route}");
    }
    let large = json!({"facts": {"a": "a".repeat(300_000)}});
    node.post(&server, routes::FACTS, large).await.refused(413, &["until the machine is adopted"]);

    let machine = server.host(&name(1)).await;
    assert_eq!(
        (&machine["effective"]["params"], &machine["needs_erase"]),
        (&json!({}), &json!(false))
    );
    server
        .post(&format!("/v1/hosts/{}/provision", name(1)), json!({}))
        .await
        .refused(409, &["host adopt"]);
}

async fn a_hosts_undeclared_nic_and_a_deleted_host_are_sent_to_their_disks(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    server.put_host(1_001, json!({})).await.ok();
    let node = discovered(&server, 1).await;
    assert_eq!(node.order(&server).await["type"], "reboot");
    assert_says(&server.host(&name(1)).await["build"]["failure"], &["host n1001", &mac(1)]);
    assert!(!boots_live(&server, 1, 1).await);
    server.put_host(1_001, json!({"macs": [mac(1_001), mac(1)]})).await.ok();
    assert_eq!(names(&server, "").await, ["n1001"]);

    server.put_host(2, json!({"installed": true, "subnets": ["private"]})).await.ok();
    let address = server.host("n2").await["addresses"]["private"].clone();
    server.delete("/v1/hosts/n2").await.ok();
    lease(&server, 2).await;
    assert!(!boots_live(&server, 2, 2).await);
    server.delete(&format!("/v1/reserved-addresses/{}", address.as_str().unwrap())).await.ok();
    assert!(boots_live(&server, 2, 2).await);
}

async fn a_machine_that_was_cancelled_or_never_comes_up_is_left_to_its_disk_until_deleted(
    server: TestServer,
) {
    turn_on(&server, json!(true)).await.ok();
    let node = discovered(&server, 1).await;
    server.post(&format!("/v1/hosts/{}/cancel", name(1)), json!({})).await.ok();
    assert_eq!(node.order(&server).await["type"], "reboot");

    lease(&server, 2).await;
    for boot in 1..=4 {
        assert_eq!(boots_live(&server, 2, 2).await, boot <= 3);
    }
    for number in [1, 2] {
        assert!(!boots_live(&server, number, number).await);
        server.delete(&format!("/v1/hosts/{}", name(number))).await.ok();
        assert!(boots_live(&server, number, number).await);
    }
}

async fn the_oldest_silent_machine_makes_room_and_no_other(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    discovered(&server, 1).await;
    server.skip_minutes(1);
    let mut tx = server.app().store.write().await.unwrap();
    let seen = tx.machines().await.unwrap()[0].discovered.clone().unwrap();
    for number in 2_001..3_000 {
        let (name, spec) = lariat_model::discovery::stand_in(mac(number).parse().unwrap()).unwrap();
        let machine = Declared {
            name,
            spec,
            bmc_url: None,
            bmc_password: None,
            addresses: Default::default(),
        };
        tx.save_discovered(None, &machine, &seen, server.app().now()).await.unwrap();
    }
    tx.commit().await.unwrap();

    lease(&server, 2).await;
    assert!(!boots_live(&server, 2, 2).await);
    server.skip_minutes(25 * 60);
    enrolled(&server, 2).await;
    assert_eq!(server.get(&format!("/v1/hosts/{}", name(1))).await.status, 404);
    assert_eq!(server.app().store.read().await.unwrap().count_discovered().await.unwrap(), 1_000);
}

async fn discovery_that_could_not_work_is_refused_with_the_reason(server: TestServer) {
    let rule = |condition: &str, group: &str| json!({"rules": [{"match": condition, "name": "n{n}", "group": group}]});
    for (discovery, why) in [
        (json!("yes"), "true, false, or a map"),
        (json!({"imag": "local"}), "imag"),
        (json!({"image": "other"}), "no image named other"),
        (rule("cpus > 1", "other"), "no group named other"),
        (rule(" ", "rack"), "state = discovered"),
        (rule("colour = red", "rack"), "the fields are"),
    ] {
        turn_on(&server, discovery).await.refused(422, &[why]);
    }
    let no_pool = json!({"purpose": "private", "cidr": "127.0.9.0/24", "discovery": true});
    server.put("/v1/subnets/dock", no_pool).await.refused(422, &["`pool`"]);

    turn_on(&server, json!(true)).await.ok();
    let second = json!({"family": "fedora-coreos", "stream": "stable"});
    server.put("/v1/images/second", second).await.refused(409, &["local, second", "{image: NAME}"]);
}

async fn a_live_system_that_always_hangs_is_given_up_or_can_be_cancelled(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    let boots_and_hangs = async |number| {
        lease(&server, number).await;
        let is_live = boots_live(&server, number, number).await;
        server.skip_minutes(31);
        crate::provision::queue::look(server.app()).await.unwrap();
        is_live
    };
    for is_live in [true, true, true, false, false] {
        assert_eq!(boots_and_hangs(1).await, is_live);
    }
    assert!(boots_and_hangs(2).await);
    server.post(&format!("/v1/hosts/{}/cancel", name(2)), json!({})).await.ok();
    assert!(!boots_and_hangs(2).await);
}

async fn a_first_boot_template_that_needs_params_does_not_stop_a_discovery(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    let templates = server.dir().join("boot-templates");
    std::fs::create_dir_all(&templates).unwrap();
    std::fs::write(templates.join("first-boot.yaml"), "{{ host.params.rack }}").unwrap();
    discovered(&server, 1).await;
    server.put_host(9, json!({})).await.ok();
    assert_says(server.post("/v1/hosts/n9/provision", json!({})).await.text, &["first-boot.yaml"]);
}
