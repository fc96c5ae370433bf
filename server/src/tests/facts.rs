//! Facts from Foreman's clients, and hosts that have gone silent.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Node, Reply, TestServer},
};

on_both_databases! {
    any_spelling_of_a_name_is_the_one_host,
    a_bad_upload_names_the_field_and_keeps_the_old_facts,
    ansible_adds_to_its_facts_and_facter_replaces_its_own,
    machines_with_the_same_placeholders_stay_two_hosts,
    a_built_host_is_inactive_after_thirty_silent_minutes,
}

async fn upload(server: &TestServer, body: Value) -> Reply {
    server.post("/api/hosts/facts", body).await
}

async fn facts(server: &TestServer) -> Value {
    server.get("/v1/hosts/n1/facts").await.ok()["facts"].clone()
}

async fn any_spelling_of_a_name_is_the_one_host(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    for name in ["N1.Example.COM", "n1.example.com", "n1"] {
        let request = server
            .anonymous(Method::POST, "/api/v2/hosts/facts")
            .basic_auth("any", Some(server.token()));
        let reply = Reply::to(request.json(&json!({"name": name, "facts": {"as": name}}))).await;
        assert_eq!((reply.status, &reply.ok()["name"]), (201, &json!("n1.example.com")));
        assert_eq!(facts(&server).await, json!({"as": name}));
    }
    for name in ["n2", "n1.example.org"] {
        upload(&server, json!({"name": name, "facts": {"a": 1}})).await.refused(422, &[name]);
    }
    assert_eq!(server.get("/v1/hosts").await.ok()["items"].as_array().unwrap().len(), 1);
}

async fn a_bad_upload_names_the_field_and_keeps_the_old_facts(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    upload(&server, json!({"name": "n1", "facts": {"nul": "a\0b"}})).await.ok();
    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    for (body, phrase) in [
        (json!({}), "`facts`"),
        (json!({"name": "n1", "facts": {}}), "`facts` is empty"),
        (json!({"name": "n1", "facts": [1]}), "`facts`"),
        (json!({"name": "n1", "facts": {"deep": deep}}), "nested"),
        (json!({"facts": {"a": 1}}), "`name`"),
    ] {
        upload(&server, body).await.refused(422, &[phrase]);
    }
    assert_eq!(facts(&server).await, json!({"nul": "a\0b"}));
}

async fn ansible_adds_to_its_facts_and_facter_replaces_its_own(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    for sent in [
        json!({"_type": "ansible", "ansible_facts": {"ansible_memtotal_mb": 1024}}),
        json!({"old": 1}),
        json!({"_type": "ansible", "ansible_facts": {"set_by_play": 1}}),
        json!({"new": 1}),
    ] {
        upload(&server, json!({"name": "n1", "facts": sent})).await.ok();
    }
    assert_eq!(
        facts(&server).await,
        json!({"ansible_memtotal_mb": 1024, "set_by_play": 1, "new": 1})
    );
    assert_eq!(server.get("/v1/hosts/n1/facts").await.ok()["hardware"]["memory"], 1 << 30);
}

async fn machines_with_the_same_placeholders_stay_two_hosts(server: TestServer) {
    for number in [1, 2] {
        server.put_host(number, json!({})).await.ok();
        server.provision(&format!("n{number}"), false).await;
        let node = Node::enrolled(&server, number).await;
        let uuid = "00000000-0000-0000-0000-000000000000";
        node.ask_leave_as(
            &server,
            json!({"macs": [node.mac], "serial": "0123456789", "uuid": uuid}),
        )
        .await
        .ok();
        node.report_installed(&server).await.ok();
    }
    assert_eq!(server.get("/v1/hosts?q=built").await.ok()["items"].as_array().unwrap().len(), 2);
}

async fn a_built_host_is_inactive_after_thirty_silent_minutes(server: TestServer) {
    let node = Node::built(&server, 1, json!({})).await;
    server.put_host(2, json!({})).await.ok();
    let inactive = async |name| server.host(name).await["inactive"] == true;
    node.check_in(&server, "production").await.ok();
    server.skip_minutes(28);
    assert!(!inactive("n1").await);
    server.skip_minutes(2);
    assert!(inactive("n1").await && !inactive("n2").await);
    node.check_in(&server, "production").await.ok();
    assert!(!inactive("n1").await);
}
