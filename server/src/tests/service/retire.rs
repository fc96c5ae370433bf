use lariat_ipmi::Power;
use serde_json::{Value, json};

use super::{ask, bmc, in_production};
use crate::tests::{
    on_both_databases,
    support::{Sim, TestServer, assert_says},
};

on_both_databases! {
    a_host_is_powered_off_and_then_revoked_and_its_addresses_freed,
    without_a_bmc_it_takes_the_operators_word_and_a_silent_agent,
    a_bmc_that_cannot_be_asked_retires_nothing_without_the_operators_word,
    a_protected_or_changed_host_keeps_its_power,
}

async fn used_addresses(server: &TestServer) -> Value {
    server.get("/v1/subnets/private").await.ok()["used"].clone()
}

async fn a_host_is_powered_off_and_then_revoked_and_its_addresses_freed(server: TestServer) {
    let sim = Sim::start(Power::Off).await;
    let installed = in_production(&server, json!({"bmc": bmc(&sim)})).await;
    // The address that it was installed with is reserved from here on.
    server.put_host(1, json!({"bmc": bmc(&sim), "pins": {"private": "198.18.11.77"}})).await.ok();
    let id = server.host("n1").await["id"].as_i64().unwrap();
    assert_eq!(used_addresses(&server).await, 2);

    // The operator is wrong, and the BMC knows better.
    let reply = ask(&server, "retire", json!({"already_off": true})).await.ok();
    assert_eq!(sim.actions().last().unwrap(), "power 0");
    assert_says(&reply["message"], &["its BMC says is off", "unplugged", "Remove n1 from"]);
    assert_says(&reply["freed"], &["198.18.11.10", "198.18.11.77", "2001:db8:11::10"]);
    assert_eq!(server.get("/v1/hosts/n1").await.status, 404);
    installed.check_in(&server, "production").await.refused(401, &["revoked"]);
    assert_eq!(used_addresses(&server).await, 0);
    server.put_host(2, json!({"pins": {"private": "198.18.11.77"}})).await.ok();

    let events = server.app().store.read().await.unwrap().events_after(id, 0, 1_000).await.unwrap();
    assert!(["built", "retired"].iter().all(|kind| events.iter().any(|it| it.kind == *kind)));
    server.put_host(1, json!({})).await.ok();
    assert_eq!(server.host("n1").await["needs_erase"], true);
}

async fn without_a_bmc_it_takes_the_operators_word_and_a_silent_agent(server: TestServer) {
    let installed = in_production(&server, json!({})).await;
    ask(&server, "retire", json!({})).await.refused(409, &["no BMC", "--already-off"]);
    ask(&server, "retire", json!({"already_off": true})).await.refused(409, &["may still run"]);
    installed.check_in(&server, "production").await.ok();

    server.skip_minutes(3);
    let reply = ask(&server, "retire", json!({"already_off": true})).await.ok();
    assert_says(&reply["message"], &["the operator says is off"]);
    assert_eq!(used_addresses(&server).await, 0);
}

async fn a_bmc_that_cannot_be_asked_retires_nothing_without_the_operators_word(server: TestServer) {
    let sim = Sim::start(Power::On).await;
    let mut wrong = bmc(&sim);
    wrong["password"] = "another".into();
    server.put_host(1, json!({"bmc": wrong, "installed": true})).await.ok();
    ask(&server, "retire", json!({})).await.refused(502, &["not retired", "--already-off"]);
    assert_eq!(used_addresses(&server).await, 1);
    ask(&server, "retire", json!({"already_off": true})).await.ok();
    assert_eq!(used_addresses(&server).await, 0);
}

async fn a_protected_or_changed_host_keeps_its_power(server: TestServer) {
    let sim = Sim::start(Power::On).await;
    server.put_host(1, json!({"bmc": bmc(&sim)})).await.ok();
    ask(&server, "retire", json!({"target": "old"})).await.refused(412, &["since you confirmed"]);
    server.put_host(1, json!({"bmc": bmc(&sim), "protected": true})).await.ok();
    ask(&server, "retire", json!({"already_off": true})).await.refused(409, &["is protected"]);
    assert!(sim.actions().is_empty());
}
