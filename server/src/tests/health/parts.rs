use lariat_model::agent::routes;
use serde_json::{Value, json};

use super::events;
use crate::{
    store::FactSource,
    tests::{
        on_both_databases,
        support::{Node, TestServer, assert_says, mac},
    },
};

on_both_databases! {
    a_missing_part_is_trouble_until_it_is_back,
    only_what_the_operator_has_seen_is_acknowledged,
    other_senders_raise_no_alarm_and_silence_none,
    facts_from_before_the_watch_are_its_baseline,
    neighbours_outlast_the_uploads_after_discovery,
}

fn facts(serials: &[&str]) -> Value {
    let disks =
        serials.iter().zip('a'..).map(|(s, name)| (format!("sd{name}"), json!({"serial": s})));
    json!({
        "lifecycle_stage": "production",
        "disks": Value::Object(disks.collect()),
        "networking": {"interfaces": {"eno1": {"mac": mac(1)}}},
    })
}

async fn in_production(server: &TestServer) -> Node {
    let node = Node::built(server, 1, json!({})).await;
    node.check_in(server, "production").await.ok();
    node
}

async fn upload(server: &TestServer, node: &Node, facts: Value) {
    node.post(server, routes::FACTS, json!({"facts": facts})).await.ok();
}

fn serials(list: &Value) -> Vec<&Value> {
    list["items"].as_array().unwrap().iter().map(|part| &part["serial"]).collect()
}

async fn missing(server: &TestServer) -> Value {
    server.get("/v1/hosts/n1/missing-parts").await.ok()
}

async fn a_missing_part_is_trouble_until_it_is_back(mut server: TestServer) {
    let node = in_production(&server).await;
    upload(&server, &node, facts(&["D1", "D2"])).await;
    upload(&server, &node, facts(&["D2"])).await;
    server.restart().await;
    upload(&server, &node, facts(&["D2"])).await;
    assert_eq!(serials(&missing(&server).await), ["D1"]);

    upload(&server, &node, facts(&["D2", "D1"])).await;
    assert_eq!(missing(&server).await["items"], json!([]));
    let told = events(&server, &["parts"]).await;
    let told: Vec<_> = told.iter().map(|event| json!([event["kind"], event["trouble"]])).collect();
    assert_eq!(told, [json!(["parts_missing", true]), json!(["parts_back", false])]);

    server.delete("/v1/hosts/n1").await.ok();
    let mut tx = server.app().store.read().await.unwrap();
    assert_eq!(tx.raw_number("SELECT count(*) AS n FROM parts").await, 0);
}

async fn only_what_the_operator_has_seen_is_acknowledged(server: TestServer) {
    let node = in_production(&server).await;
    upload(&server, &node, facts(&["D1", "D2", "D3"])).await;
    upload(&server, &node, facts(&["D2", "D3"])).await;
    let seen = json!({"up_to": missing(&server).await["items"][0]["since"]});
    server.skip_minutes(1);
    upload(&server, &node, facts(&["D3"])).await;

    let route = "/v1/hosts/n1/missing-parts/acknowledge";
    assert_eq!(serials(&server.post(route, seen).await.ok()), ["D1"]);
    upload(&server, &node, facts(&["D3"])).await;
    assert_eq!(serials(&server.post(route, json!({})).await.ok()), ["D2"]);
    assert_eq!(server.post(route, json!({})).await.ok()["items"], json!([]));
    let told = events(&server, &["parts_acknowledged"]).await;
    assert_eq!((told.len(), &told[0]["actor"]), (2, &json!("admin")));
    assert_says(&told[0]["message"], &["disk D1"]);
}

async fn other_senders_raise_no_alarm_and_silence_none(server: TestServer) {
    let node = in_production(&server).await;
    upload(&server, &node, facts(&["D1", "D2"])).await;
    upload(&server, &node, facts(&["D2"])).await;
    for disks in [&["D1", "D2", "D3"][..], &["D1"]] {
        server.post("/api/hosts/facts", json!({"name": "n1", "facts": facts(disks)})).await.ok();
    }
    assert_eq!(serials(&missing(&server).await), ["D1"]);
    assert_eq!(events(&server, &["parts"]).await.len(), 1);
}

async fn facts_from_before_the_watch_are_its_baseline(server: TestServer) {
    let node = in_production(&server).await;
    let mut tx = server.app().store.write().await.unwrap();
    let (id, old) = (tx.hosts().await.unwrap()[0].id, facts(&["D1", "D2"]));
    let now = server.app().now();
    tx.save_facts(id, FactSource::Agent, old.as_object().unwrap(), now).await.unwrap();
    tx.commit().await.unwrap();
    upload(&server, &node, facts(&["D2"])).await;
    assert_eq!(serials(&missing(&server).await), ["D1"]);
}

async fn neighbours_outlast_the_uploads_after_discovery(server: TestServer) {
    let node = in_production(&server).await;
    let neighbour = async |heard: Option<&str>| {
        let mut facts = facts(&["D1"]);
        if let Some(port) = heard {
            let said = json!({"system_name": "sw", "port_id": port, "local_mac": mac(1)});
            facts["lldp"] = json!({"eth0": said});
        }
        upload(&server, &node, facts).await;
        server.get("/v1/hosts/n1/facts").await.ok()["hardware"]["nics"][0]["neighbour"].clone()
    };
    assert_eq!(neighbour(Some("7")).await["port"], "7");
    assert_eq!(neighbour(None).await["port"], "7");
    assert_eq!(neighbour(Some("8")).await["port"], "8");
}
