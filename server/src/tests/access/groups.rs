//! What someone who is limited to a group sees, and may change.

use serde_json::{Value, json};

use super::{call, column, token};
use crate::tests::{
    on_both_databases,
    support::{PASSWORD, TestServer, host},
};

on_both_databases! {
    lists_and_the_overview_have_only_the_callers_groups,
    no_edit_reaches_into_another_group,
    an_operator_cannot_give_a_host_more_than_it_has,
}

/// `n1` is in `rack`, and `n2` in `db`. Gives a token for `rack`.
async fn two_groups(server: &TestServer, level: &str) -> String {
    let hosts = json!({"n1": host(1, json!({})), "n2": host(2, json!({"group": "db"}))});
    let groups = json!({"db": {"image": "local", "subnets": ["private"]}});
    let site = json!({"version": 1, "groups": groups, "hosts": hosts});
    server.post("/v1/apply?source=site", site).await.ok();
    token(server, &server.token(), json!({"name": "rack", "level": level, "groups": ["rack"]}))
        .await
}

async fn lists_and_the_overview_have_only_the_callers_groups(server: TestServer) {
    let rack = two_groups(&server, "viewer").await;
    server.post("/v1/rollouts", json!({"kind": "reinstall", "hosts": ["n2"]})).await.ok();
    let get = async |path: &str| call(&server, &rack, &format!("GET {path}"), Value::Null).await;
    assert_eq!(column(get("/v1/hosts").await, "name"), "n1");
    assert_eq!(column(get("/v1/hosts?q=group%3Ddb").await, "name"), "");
    assert_eq!(column(get("/v1/groups").await, "name"), "rack");
    assert_eq!(column(get("/v1/rollouts").await, "kind"), "");
    assert_eq!(column(server.get("/v1/rollouts").await, "kind"), "reinstall");
    for path in ["/v1/recap", "/v1/hosts.csv", "/api/hosts", "/v1/overview"] {
        let shown = get(path).await;
        assert!(shown.status == 200 && !shown.text.contains("n2"), "{path}: {}", shown.text);
    }
    assert_eq!(get("/v1/overview").await.ok()["counts"]["all"], 1);
    assert_eq!(server.get("/v1/overview").await.ok()["counts"]["all"], 2);

    server.put_host(1, json!({"group": "db"})).await.ok();
    assert_eq!(column(get("/v1/hosts").await, "name"), "");
}

async fn no_edit_reaches_into_another_group(server: TestServer) {
    let rack = two_groups(&server, "admin").await;
    let before = server.get("/v1/export").await.ok();
    let hosts = |hosts| json!({"version": 1, "hosts": hosts});
    for (route, body) in [
        ("PUT /v1/hosts/n1", host(1, json!({"group": "db"}))),
        ("PUT /v1/hosts/n2", host(2, json!({}))),
        ("POST /v1/apply", hosts(json!({"renamed": host(2, json!({}))}))),
        ("POST /v1/apply?source=site&prune=true", hosts(json!({"n1": host(1, json!({}))}))),
        ("POST /v1/apply", json!({"version": 1, "params": {"a": 1}})),
        ("POST /v1/power", json!({"hosts": ["n1", "n2"], "action": "off"})),
        ("POST /v1/rollouts", json!({"kind": "reinstall", "hosts": ["n1", "n2"]})),
    ] {
        let reply = call(&server, &rack, route, body).await;
        assert_eq!(reply.status, 403, "{route}: {}", reply.text);
    }
    assert_eq!(server.get("/v1/export").await.ok(), before);

    let applied = call(&server, &rack, "POST /v1/apply?source=site", hosts(json!({}))).await;
    assert_eq!(applied.ok()["prunable"], Value::Null, "it would name other groups' hosts");
    call(&server, &rack, "PUT /v1/hosts/n3", host(3, json!({}))).await.ok();
}

async fn an_operator_cannot_give_a_host_more_than_it_has(server: TestServer) {
    let rack = two_groups(&server, "operator").await;
    let bmc = |address: u8, password: Option<&str>| {
        let url = format!("ipmi://127.0.0.{address}:9");
        json!({"bmc": {"url": url, "username": "admin", "password": password}})
    };
    let put = async |keys| call(&server, &rack, "PUT /v1/hosts/n1", host(1, keys)).await;
    put(json!({"subnets": ["private"]})).await.refused(403, &["`roles` and `subnets`"]);
    put(json!({"protected": true})).await.ok();
    put(json!({})).await.refused(403, &["the level admin"]);
    let elsewhere = json!({"protected": true, "macs": ["02:00:00:00:77:77"]});
    put(elsewhere).await.refused(403, &["the level admin"]);
    let deleted = call(&server, &rack, "DELETE /v1/hosts/n1", Value::Null).await;
    deleted.refused(409, &["protected"]);

    server.put_host(1, bmc(2, Some(PASSWORD))).await.ok();
    put(bmc(2, None)).await.ok();
    put(bmc(3, None)).await.refused(403, &["give it again"]);
    put(bmc(3, Some("another"))).await.ok();

    let mut tx = server.app().store.write().await.unwrap();
    let id = tx.host_id_by_name(&"n1".parse().unwrap()).await.unwrap().unwrap();
    let account = serde_json::from_value(json!({"users": {"lariat": {"is_ours": true}}})).unwrap();
    tx.set_bmc_account(id, &account).await.unwrap();
    tx.commit().await.unwrap();
    put(bmc(4, Some("another"))).await.refused(403, &["that Lariat made"]);
}
