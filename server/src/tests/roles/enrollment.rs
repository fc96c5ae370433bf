//! Machines that already run. The lab runs the command itself.

use lariat_model::{agent::routes, hash::sha256};

use super::*;
use crate::tests::on_both_databases;

on_both_databases! {
    a_token_works_once_on_the_right_machine_and_ends_the_old_agent,
    an_old_token_and_a_host_that_is_building_are_refused,
}

async fn invited(server: &TestServer) -> Node {
    let command = server.post("/v1/hosts/n1/enroll", json!({})).await.ok()["command"].to_string();
    assert!(command.contains(&sha256(server.fetch("/boot/enroll.sh").await.text).hex()));
    let token = command.split("then echo ").nth(1).unwrap()[..64].to_owned();
    Node { token, ..Node::new(1) }
}

async fn join(server: &TestServer, node: &Node, mac: &str) -> Reply {
    node.post(
        server,
        routes::JOIN,
        json!({"token": node.token, "csr": node.csr(), "identity": {"macs": [mac]}}),
    )
    .await
}

async fn a_token_works_once_on_the_right_machine_and_ends_the_old_agent(server: TestServer) {
    let (old, mut new) = (Node::built(&server, 1, json!({})).await, invited(&server).await);
    join(&server, &new, "02:00:00:00:99:99").await.refused(409, &["this is not n1"]);
    old.check_in(&server, "production").await.ok();
    new.certificate =
        join(&server, &new, &new.mac).await.ok()["certificate"].as_str().map(String::from);
    new.check_in(&server, "production").await.ok();
    assert_eq!(new.order(&server).await["type"], "wait");
    old.check_in(&server, "production").await.refused(401, &["revoked"]);
    join(&server, &Node { token: new.token, ..Node::new(1) }, &new.mac)
        .await
        .refused(401, &["used or expired"]);
}

async fn an_old_token_and_a_host_that_is_building_are_refused(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    let late = invited(&server).await;
    server.skip_minutes(61);
    join(&server, &late, &late.mac).await.refused(401, &["expired"]);

    let node = invited(&server).await;
    server.provision("n1", false).await;
    join(&server, &node, &node.mac).await.refused(409, &["cancel it first"]);
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    join(&server, &node, &node.mac).await.ok();
    let host = server.host("n1").await;
    assert_eq!((&host["state"], &host["needs_erase"]), (&json!("built"), &json!(true)));
}
