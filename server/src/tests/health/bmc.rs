use std::{fs, net::Ipv4Addr};

use lariat_ipmi::Power;
use reqwest::Method;
use serde_json::{Value, json};

use super::events;
use crate::tests::{
    on_both_databases,
    support::{PASSWORD, Reply, Sim, TestServer, assert_says},
};

on_both_databases! {
    sensors_come_with_units_thresholds_and_conditions,
    the_event_log_is_cleared_only_by_who_has_read_all_of_it,
    the_light_and_a_reset_are_events_of_their_operator,
    a_bmc_that_is_another_machines_is_not_changed,
    bad_requests_are_refused_before_the_bmc_is_asked,
    a_bmc_that_two_hosts_share_is_not_spoken_to_over_ipmi,
}

const CHANGES: &[&str] = &["event_log", "identify", "bmc_reset"];

async fn machine(server: &TestServer, username: &str) -> Sim {
    let hardware = include_str!("../../../../ipmi/tests/bmc/health/hardware.emu");
    let sim = Sim::start_with(Ipv4Addr::LOCALHOST.into(), Power::On, |dir| {
        let usual = fs::read_to_string(dir.join("sim.emu")).unwrap();
        fs::write(dir.join("sim.emu"), usual + hardware).unwrap();
    })
    .await;
    let url = format!("ipmi://{}", sim.address);
    let bmc = json!({"url": url, "username": username, "password": PASSWORD});
    server.put_host(1, json!({"bmc": bmc})).await.ok();
    sim
}

async fn get(server: &TestServer, route: &str) -> Reply {
    server.get(&format!("/v1/hosts/n1/{route}")).await
}

async fn post(server: &TestServer, route: &str, body: Value) -> Reply {
    server.post(&format!("/v1/hosts/n1/{route}"), body).await
}

async fn sensors_come_with_units_thresholds_and_conditions(server: TestServer) {
    let _sim = machine(&server, "operator").await;
    let sensors = get(&server, "sensors").await.ok();
    let none = json!({"non_critical": null, "critical": null, "non_recoverable": null});
    let hot = json!({
        "name": "CPU Temp", "kind": "Temperature", "condition": "critical",
        "value": 91.0, "unit": "°C", "states": ["Above the critical threshold"], "lower": none,
        "upper": {"non_critical": 75.0, "critical": 85.0, "non_recoverable": 100.0},
    });
    assert_eq!(sensors["items"][1], hot);
    assert_eq!(sensors["items"][7]["condition"], "unavailable");
    assert_eq!(get(&server, "sensors").await.ok(), sensors);
}

async fn the_event_log_is_cleared_only_by_who_has_read_all_of_it(server: TestServer) {
    let _sim = machine(&server, "operator").await;
    let newest = get(&server, "event-log?limit=2").await.ok();
    assert_eq!([&newest["count"], &newest["percent_full"]], [3, 15]);
    assert_eq!((&newest["entries"][1]["sensor"], &newest["mark"]), (&json!("PSU 2"), &json!(null)));

    let mark = get(&server, "event-log").await.ok()["mark"].clone();
    post(&server, "event-log/clear", json!({"mark": "other"})).await.refused(409, &["changed"]);
    assert_eq!(post(&server, "event-log/clear", json!({"mark": mark})).await.ok()["cleared"], 3);
    post(&server, "event-log/clear", json!({"mark": mark})).await.refused(409, &["changed"]);
    assert_eq!(get(&server, "event-log").await.ok()["entries"], json!([]));
    let told = events(&server, CHANGES).await;
    assert_eq!((told.len(), &told[0]["actor"]), (1, &json!("admin")));
    assert_says(&told[0]["message"], &["Cleared 3 entries"]);
}

async fn the_light_and_a_reset_are_events_of_their_operator(server: TestServer) {
    let sim = machine(&server, "admin").await;
    let request = json!({"light": "on", "seconds": 30});
    assert_eq!(post(&server, "identify", request.clone()).await.ok(), request);
    assert_says(sim.actions().concat(), &["identify 30"]);
    // It has the privilege, and ipmi_sim has no such command.
    post(&server, "reset-bmc", json!({})).await.refused(502, &["code 0xc1"]);
    let told = events(&server, CHANGES).await;
    let messages: Vec<_> = told.iter().map(|event| &event["message"]).collect();
    assert_eq!(messages, ["Switched the identify light on for 30 s", "Asked the BMC to restart"]);
    assert!(told.iter().all(|event| event["actor"] == "admin"));
}

async fn a_bmc_that_is_another_machines_is_not_changed(server: TestServer) {
    let sim = machine(&server, "admin").await;
    let mut tx = server.app().store.write().await.unwrap();
    let mut host = tx.hosts().await.unwrap().remove(0);
    host.record.bmc_guid = Some("0123456789abcdef0123456789abcdef".into());
    tx.set_record(host.id, &host.record).await.unwrap();
    tx.commit().await.unwrap();

    for (route, body) in [
        ("event-log/clear", json!({"unread": true})),
        ("identify", json!({"light": "on"})),
        ("reset-bmc", json!({})),
    ] {
        post(&server, route, body).await.refused(502, &["another machine's"]);
    }
    assert_eq!(get(&server, "event-log").await.ok()["count"], 3);
    assert!(sim.actions().is_empty() && events(&server, CHANGES).await.is_empty());
}

async fn bad_requests_are_refused_before_the_bmc_is_asked(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    get(&server, "sensors").await.refused(409, &["n1 has no BMC"]);
    server.get("/v1/hosts/n2/sensors").await.refused(404, &["n2"]);
    for limit in ["0", "10001", "many"] {
        get(&server, &format!("event-log?limit={limit}")).await.refused(422, &["1 to 10000"]);
    }
    for body in [json!({}), json!({"mark": "m", "unread": true})] {
        post(&server, "event-log/clear", body).await.refused(422, &["`mark`", "`unread: true`"]);
    }
    for (light, seconds) in [("on", 0), ("on", 256), ("off", 5)] {
        let body = json!({"light": light, "seconds": seconds});
        post(&server, "identify", body).await.refused(422, &["1 to 255"]);
    }
    let anonymous = server.anonymous(Method::POST, "/v1/hosts/n1/reset-bmc");
    assert_eq!(Reply::to(anonymous).await.status, 401);
}

async fn a_bmc_that_two_hosts_share_is_not_spoken_to_over_ipmi(server: TestServer) {
    for system in [1, 2] {
        let url = format!("redfish://127.0.0.1:9/redfish/v1/Systems/{system}");
        let bmc = json!({"url": url, "username": "admin", "password": PASSWORD});
        server.put_host(system, json!({"bmc": bmc})).await.ok();
    }
    for (route, body) in [("identify", json!({"light": "on"})), ("bmc/rotate", json!({}))] {
        server.post(&format!("/v1/hosts/n1/{route}"), body).await.refused(409, &["with n2"]);
    }
}
