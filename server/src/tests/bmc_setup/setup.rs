//! The server's side of a set-up.

use lariat_model::bmc_setup::routes;
use serde_json::{Value, json};

use super::{account, found, keys, make_user, opens, ordered, power, set_up};
use crate::{
    bmc_setup::upkeep,
    tests::{
        on_both_databases,
        support::{PASSWORD, TestServer, assert_says},
    },
};

on_both_databases! {
    a_proven_login_goes_before_the_declared_one_and_is_in_no_reply,
    the_agent_is_given_the_subnets_netmask_gateway_and_vlan,
    a_login_that_is_refused_ends_the_set_up_and_the_build_goes_on,
    a_user_that_lariat_did_not_make_is_left_alone,
    an_address_at_which_another_bmc_answers_is_not_given,
    another_machine_is_given_no_password,
    a_set_up_survives_a_restart_of_the_server,
    a_proof_that_the_agent_did_not_hear_is_taken_back,
    an_agent_that_goes_silent_leaves_a_warning_and_the_old_login,
    an_agent_too_old_for_the_order_still_installs,
}

async fn a_proven_login_goes_before_the_declared_one_and_is_in_no_reply(server: TestServer) {
    let (sim, password) = set_up(&server, json!(true)).await;
    let status = account(&server).await;
    assert_eq!(
        [&status["username"], &status["origin"], &status["setup"]],
        ["lariat", "generated", "done"]
    );
    for route in ["", "/events", "/facts", "/render/ignition"] {
        assert!(!server.get(&format!("/v1/hosts/n1{route}")).await.text.contains(&password));
    }
    assert!(opens(&sim, "admin", PASSWORD).await);

    let mut stale = keys(&sim, json!(true));
    stale["bmc"]["password"] = "no-longer-right".into();
    server.put_host(1, stale).await.ok();
    power(&server, "n1").await.ok();
    assert_says(server.post("/v1/hosts/n1/bmc/forget", json!({})).await.ok(), &["as admin"]);
    power(&server, "n1").await.refused(502, &["password"]);
}

async fn the_agent_is_given_the_subnets_netmask_gateway_and_vlan(server: TestServer) {
    let (node, _sim) = ordered(&server, json!({"username": "ops", "channel": 8})).await;
    let expected = json!({
        "username": "ops", "channel": 8,
        "address": "127.0.10.5", "netmask": "255.255.255.0", "gateway": "127.0.10.1", "vlan": 30,
    });
    assert_eq!(node.post(&server, routes::BEGIN, found()).await.ok()["settings"], expected);
}

async fn a_login_that_is_refused_ends_the_set_up_and_the_build_goes_on(server: TestServer) {
    let (node, sim) = ordered(&server, json!(true)).await;
    node.post(&server, routes::BEGIN, found()).await.ok();
    make_user(&sim, "Not-as-sent").await;
    assert_eq!(node.post(&server, routes::PROVE, Value::Null).await.ok()["result"], "not_yet");
    node.post(&server, routes::PROVE, Value::Null).await.refused(409, &["login was refused"]);
    node.post(&server, routes::END, put_back()).await.ok();

    assert_says(&server.host("n1").await["warning"], &["not set up", "lariat host bmc setup n1"]);
    assert_eq!(account(&server).await["username"], "admin");
    power(&server, "n1").await.ok();
    assert_eq!(node.order(&server).await["type"], "install");
}

fn put_back() -> Value {
    json!({"result": "failed", "cause": "put back", "remedy": "look", "password_may_stand": false})
}

async fn a_user_that_lariat_did_not_make_is_left_alone(server: TestServer) {
    let (node, sim) = ordered(&server, json!({"username": "operator"})).await;
    node.post(&server, routes::BEGIN, found()).await.refused(409, &["was not made for this host"]);
    assert_says(&server.host("n1").await["warning"], &["bmc_setup.take_over"]);

    server.put_host(1, keys(&sim, json!({"username": "operator", "take_over": true}))).await.ok();
    assert!(node.post(&server, routes::BEGIN, found()).await.ok()["password"].is_string());
}

async fn an_address_at_which_another_bmc_answers_is_not_given(server: TestServer) {
    let (node, _rival) = ordered(&server, json!(true)).await;
    let mut found = found();
    found["addresses"] = json!(["0.0.0.0"]);
    found["guid"] = "99999999445566778899aabbccddeeff".into();
    node.post(&server, routes::BEGIN, found).await.refused(409, &["another BMC already answers"]);
    let off = server.post("/v1/hosts/n1/power", json!({"action": "off"})).await;
    off.refused(502, &["another machine's"]);
}

async fn another_machine_is_given_no_password(server: TestServer) {
    let (node, _sim) = ordered(&server, json!(true)).await;
    let mut found = found();
    found["identity"]["macs"] = json!(["02:00:00:00:99:99"]);
    assert_eq!(node.post(&server, routes::BEGIN, found).await.status, 409);
    assert_eq!(account(&server).await["setup"], "failed");
}

async fn a_set_up_survives_a_restart_of_the_server(mut server: TestServer) {
    let (node, sim) = ordered(&server, json!(true)).await;
    let assignment = node.post(&server, routes::BEGIN, found()).await.ok();
    server.restart().await;
    make_user(&sim, assignment["password"].as_str().unwrap()).await;
    assert_eq!(node.post(&server, routes::PROVE, Value::Null).await.ok()["result"], "proven");
    assert_eq!(account(&server).await["proven"], true);
}

async fn a_proof_that_the_agent_did_not_hear_is_taken_back(server: TestServer) {
    let (node, sim) = ordered(&server, json!(true)).await;
    let assignment = node.post(&server, routes::BEGIN, found()).await.ok();
    make_user(&sim, assignment["password"].as_str().unwrap()).await;
    node.post(&server, routes::PROVE, Value::Null).await.ok();
    node.post(&server, routes::END, put_back()).await.ok();
    let status = account(&server).await;
    assert_eq!([&status["username"], &status["setup"]], ["admin", "failed"]);
}

async fn an_agent_that_goes_silent_leaves_a_warning_and_the_old_login(server: TestServer) {
    let (node, _sim) = ordered(&server, json!(true)).await;
    node.post(&server, routes::BEGIN, found()).await.ok();
    let rotation = server.post("/v1/hosts/n1/bmc/rotate", json!({})).await;
    rotation.refused(409, &["being set up"]);
    server.skip_minutes(11);
    upkeep::look(server.app()).await.unwrap();
    assert_eq!(account(&server).await["setup"], "failed");
    power(&server, "n1").await.ok();
}

async fn an_agent_too_old_for_the_order_still_installs(server: TestServer) {
    let (node, _sim) = ordered(&server, json!(true)).await;
    server.skip_minutes(1);
    assert_eq!(node.order(&server).await["type"], "install");
}
