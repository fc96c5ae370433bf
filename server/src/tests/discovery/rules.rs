//! Adoption with nobody at the keyboard.

use super::*;
use crate::tests::{on_both_databases, support::assert_says};

on_both_databases! {
    the_first_rule_that_matches_adopts_and_installs_only_if_it_says_so,
    a_rule_never_installs_on_a_machine_that_may_hold_data,
    a_rule_that_cannot_be_followed_leaves_the_machine_with_the_reason,
    a_machine_with_a_hosts_disk_is_not_adopted_by_a_rule,
}

async fn install_all(server: &TestServer, name: &str) {
    let rule =
        json!({"match": "state = discovered", "name": name, "group": "rack", "install": true});
    turn_on(server, json!({"rules": [rule]})).await.ok();
}

async fn the_first_rule_that_matches_adopts_and_installs_only_if_it_says_so(server: TestServer) {
    turn_on(&server, json!(true)).await.ok();
    discovered(&server, 9).await;
    let rules = json!([
        {"match": "model = R140", "name": "db-{serial}", "group": "rack"},
        {"match": "port ~ gi1/0/ and model != R340", "name": "{switch}-{port}", "group": "rack", "install": true},
    ]);
    turn_on(&server, json!({"rules": rules})).await.ok();
    for (number, order) in [(1, "wait"), (2, "install"), (3, "wait")] {
        assert_eq!(discovered(&server, number).await.order(&server).await["type"], order);
    }
    assert_eq!(names(&server, "state = ready").await, ["db-sn1"]);
    assert_eq!(names(&server, "state = building").await, ["sw-a1-02"]);
    // A new rule leaves alone what was already waiting.
    assert_eq!(names(&server, "state = discovered").await, [name(3), name(9)]);
    server.delete("/v1/groups/rack").await.refused(409, &["subnet dock still uses it"]);
}

async fn a_rule_never_installs_on_a_machine_that_may_hold_data(server: TestServer) {
    install_all(&server, "n{n}").await;
    let used = enrolled(&server, 1).await;
    report(&server, &used, 1, &["/dev/sdb has signatures: xfs"]).await;
    server.put_host(1_002, json!({"installed": true, "subnets": []})).await.ok();
    server.delete("/v1/hosts/n1002").await.ok();
    let installed_before = discovered(&server, 2).await;

    for (node, name, why) in
        [(used, "n1", "/dev/sdb has"), (installed_before, "n2", "installed before")]
    {
        assert_eq!(node.order(&server).await["type"], "wait");
        assert_eq!(server.host(name).await["state"], "ready");
        assert_says(server.get(&format!("/v1/hosts/{name}/events")).await.text, &[why]);
    }
}

async fn a_rule_that_cannot_be_followed_leaves_the_machine_with_the_reason(server: TestServer) {
    install_all(&server, "only").await;
    discovered(&server, 1).await;
    assert_eq!(discovered(&server, 2).await.order(&server).await["type"], "wait");
    assert_says(&server.host(&name(2)).await["discovered"]["note"], &["rule 1", "only is taken"]);
}

async fn a_machine_with_a_hosts_disk_is_not_adopted_by_a_rule(server: TestServer) {
    // It was installed on DISK1, which machine 1 reports.
    Node::built(&server, 50, json!({})).await;
    install_all(&server, "n{n}").await;
    discovered(&server, 1).await;
    assert_says(
        &server.host(&name(1)).await["discovered"]["note"],
        &["lariat host replace n50 --mac"],
    );
}
