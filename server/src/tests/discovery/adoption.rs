//! From a discovered machine to a host.

use super::*;
use crate::tests::{
    on_both_databases,
    support::{PASSWORD, Sim, assert_says},
};

on_both_databases! {
    an_adopted_machine_is_installed_in_the_boot_that_it_is_in,
    many_are_numbered_in_order_and_all_or_none,
    a_file_that_declares_the_mac_adopts_the_machine_and_installs_nothing,
    another_image_or_a_silent_live_system_needs_another_boot,
    a_machine_that_was_installed_before_needs_erase,
    a_machine_with_a_hosts_disk_is_not_erased,
    a_confirmation_does_not_carry_over_to_another_disk,
    a_mac_that_a_stranger_only_claims_gives_it_nothing,
    a_declared_bmc_has_to_boot_the_machine_itself,
}

async fn adopt(server: &TestServer, numbers: &[u8], keys: Value) -> Reply {
    let machines: Vec<String> = numbers.iter().map(|&number| name(number)).collect();
    let mut request = json!({"machines": machines, "name": "n{n}", "group": "rack"});
    request.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    server.post("/v1/adopt", request).await
}

async fn an_adopted_machine_is_installed_in_the_boot_that_it_is_in(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    let node = discovered(&server, 7).await;
    let id = server.host(&name(7)).await["id"].clone();
    let adopted = adopt(&server, &[7], json!({"disk": {"serial": "DISK7"}})).await.ok();
    assert_eq!(adopted["hosts"][0]["addresses"]["private"], "198.18.11.10");

    let order = node.order(&server).await;
    assert_eq!([&order["type"], &order["selector"]["serial"]], ["install", "DISK7"]);
    assert_eq!(order["erase"], false);
    assert_eq!(Node::file(&order["ignition"], "/etc/hostname"), "n1.example.com\n");
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
    node.check_in(&server, "production").await.ok();

    let host = server.host("n1").await;
    assert_eq!(
        [&host["id"], &host["state"], &host["discovered"]],
        [&id, &json!("built"), &Value::Null]
    );
    assert_eq!(host["built_from"]["image"], "local");
    let timeline = server.timeline("n1").await;
    assert_eq!(timeline.iter().filter(|kind| kind.ends_with("script_served")).count(), 1);
    assert_says(timeline.join(" "), &["discovered", "surveyed", "adopted", "first_check_in"]);
    assert!(!boots_live(&server, 7, 7).await);
}

async fn many_are_numbered_in_order_and_all_or_none(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    server.put("/v1/hosts/n2", json!({"group": "rack", "macs": [mac(99)]})).await.ok();
    for number in [1, 2] {
        discovered(&server, number).await;
    }
    enrolled(&server, 3).await;
    let before = names(&server, "").await;
    for (numbers, keys, status, why) in [
        (&[1, 3][..], json!({}), 409, "has not reported"),
        (&[1, 4], json!({}), 404, "no host named"),
        (&[1, 1], json!({}), 422, "twice"),
        (&[], json!({}), 422, "is empty"),
        (&[1, 2], json!({"name": "db"}), 409, "db is taken"),
        (&[1, 2], json!({"name": "db{x}"}), 422, "name pattern"),
        (&[1, 2], json!({"group": "none"}), 422, "no group named none"),
        (&[1], json!({"machines": ["n2"]}), 409, "a host already"),
    ] {
        adopt(&server, numbers, keys).await.refused(status, &[why]);
    }
    let plan = adopt(&server, &[2, 1], json!({"dry_run": true})).await.ok();
    assert_eq!(names(&server, "").await, before);

    let done = adopt(&server, &[2, 1], json!({})).await.ok();
    for (place, (was, new)) in [(2, "n1"), (1, "n3")].into_iter().enumerate() {
        let host = &done["hosts"][place];
        assert_eq!([&host["was"], &host["name"]], [&name(was), new]);
        assert_eq!(host["addresses"], plan["hosts"][place]["addresses"]);
    }
    assert_eq!(names(&server, "state = building").await, ["n1", "n3"]);
}

async fn a_file_that_declares_the_mac_adopts_the_machine_and_installs_nothing(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    let (first, second) = (discovered(&server, 1).await, discovered(&server, 2).await);
    let host = |number| json!({"group": "rack", "macs": [mac(number)]});
    server.apply(json!({"hosts": {"n1": host(1), "n2": host(2)}})).await.ok();
    assert_eq!(names(&server, "state = ready").await, ["n1", "n2"]);
    assert_eq!(first.order(&server).await["type"], "wait");
    first.ask_leave(&server).await.refused(409, &["discovery"]);

    // It is not building, so it can be edited, and then installed where it waits.
    server.put_host(1, json!({"disk": {"serial": "DISK1"}})).await.ok();
    server.post("/v1/hosts/n1/provision", json!({})).await.ok();
    assert_eq!(first.order(&server).await["type"], "install");

    assert!(!second.boots_the_installer(&server).await);
    assert_eq!(server.provision("n2", false).await["build"]["step"], "boot");
}

async fn another_image_or_a_silent_live_system_needs_another_boot(server: TestServer) {
    turn_on(&server, json!({"image": "local"})).await.ok();
    let mut other = json!({"family": "fedora-coreos"});
    for file in ["kernel", "initramfs", "rootfs"] {
        other[file] = server.upload(&format!("another {file}")).await.into();
    }
    let group = json!({"image": "other", "subnets": ["private"]});
    server.apply(json!({"images": {"other": other}, "groups": {"other": group}})).await.ok();
    let node = discovered(&server, 1).await;
    discovered(&server, 2).await;

    let reply = adopt(&server, &[1], json!({"group": "other"})).await.ok();
    assert_says(&reply["hosts"][0]["provision"]["message"], &["restarts once"]);
    server.settled("n1").await;
    assert_eq!(node.order(&server).await["type"], "reboot");
    assert_eq!(node.ask_leave(&server).await.status, 409);
    assert_eq!(Node::enrolled(&server, 1).await.order(&server).await["type"], "install");

    server.skip_minutes(4);
    let reply = adopt(&server, &[2], json!({})).await.ok();
    assert_says(&reply["hosts"][0]["provision"]["message"], &["power it on"]);
}

async fn a_machine_that_was_installed_before_needs_erase(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    server.put_host(1_001, json!({"installed": true, "subnets": []})).await.ok();
    server.delete("/v1/hosts/n1001").await.ok();
    let node = discovered(&server, 1).await;
    adopt(&server, &[1], json!({})).await.refused(409, &["--erase"]);
    assert_eq!(server.host(&name(1)).await["state"], "discovered");
    adopt(&server, &[1], json!({"erase": true})).await.ok();
    assert_eq!(node.order(&server).await["erase"], true);
}

async fn a_machine_with_a_hosts_disk_is_not_erased(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    Node::built(&server, 50, json!({})).await;
    discovered(&server, 1).await;
    adopt(&server, &[1], json!({"erase": true})).await.refused(409, &["host replace n50"]);
    server.post(&format!("/v1/hosts/{}/cancel", name(1)), json!({})).await.ok();
    let plan = adopt(&server, &[1], json!({"dry_run": true})).await.ok();
    let warnings = ["n50 was installed on", "may be in service", "no address in dock"];
    assert_says(&plan["hosts"][0]["warnings"], &warnings);
}

async fn a_confirmation_does_not_carry_over_to_another_disk(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    discovered(&server, 2).await;
    let confirmed = async || {
        let plan = adopt(&server, &[2], json!({"dry_run": true, "erase": true})).await.ok();
        json!({"erase": true, "target": plan["target"]})
    };
    let before = confirmed().await;
    let rack =
        json!({"image": "local", "subnets": ["mgmt", "private", "public"], "disk": {"model": "X"}});
    server.put("/v1/groups/rack", rack).await.ok();
    adopt(&server, &[2], before).await.refused(412, &["since you confirmed"]);
    adopt(&server, &[2], confirmed().await).await.ok();
}

async fn a_mac_that_a_stranger_only_claims_gives_it_nothing(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    let (claimant, edited) = (discovered(&server, 1).await, discovered(&server, 2).await);
    server.put_host(1_001, json!({})).await.ok();
    assert_eq!(server.provision("n1001", false).await["build"]["step"], "boot");
    assert_eq!(claimant.check_in(&server, "bootstrap").await.status, 401);

    server.put_host(2, json!({})).await.ok();
    server.put_host(2, json!({"macs": [mac(77)]})).await.ok();
    assert_eq!(server.provision("n2", false).await["build"]["step"], "boot");
    assert!(!edited.check_in(&server, "bootstrap").await.text.contains("install"));
}

async fn a_declared_bmc_has_to_boot_the_machine_itself(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    discovered(&server, 2).await;
    let sim = Sim::start(lariat_ipmi::Power::On).await;
    let url = format!("ipmi://{}", sim.address);
    let bmc = json!({"url": url, "username": "admin", "password": PASSWORD});
    server.put_host(2, json!({"bmc": bmc})).await.ok();
    server.provision("n2", false).await;
    assert_eq!(sim.actions(), ["power 0", "boot pxe", "power 1"]);
}
