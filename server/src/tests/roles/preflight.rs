//! What roles require of a host, and of each other.

use lariat_model::agent::routes::FACTS;

use super::*;
use crate::tests::{
    on_both_databases,
    support::{assert_says, host},
};

on_both_databases! {
    all_complaints_are_told_and_nothing_changes,
    a_machine_that_proves_too_small_is_not_installed,
    a_preflight_that_breaks_off_has_not_passed,
    roles_come_after_those_that_they_name,
}

const MEMORY: &str = "{% if facts.memory is defined and facts.memory.system.total_bytes < 100 %}\n\
                      {{ host.name }} has too little memory\n{% endif %}";

async fn all_complaints_are_told_and_nothing_changes(server: TestServer) {
    let even = "{{ 'an even number' if roles.odd | length is even }}\n\
                {{ 'a clash' if subnets.private.cidr | overlaps(params.range) }}";
    // To want a fact that has not come must not make a complaint into a wait.
    let odd = with(
        files(&[("/etc/a", "{{ facts.unsent }}")]),
        json!({"preflight": even, "defaults": {"range": "0.0.0.0/0"}}),
    );
    let roles = json!({"odd": odd, "big": {"preflight": MEMORY}});
    let keys = json!({"roles": ["odd", "big"]});
    let hosts = json!({"n1": host(1, keys.clone()), "n2": host(2, keys.clone())});
    let said = ["hosts n1, n2: role odd: an even number", "role odd: a clash"];
    server.apply(json!({"roles": roles, "hosts": hosts})).await.refused(422, &said);
    server.get("/v1/hosts/n1").await.refused(404, &[]);

    let (hosts, params) = (json!({"n1": host(1, keys)}), json!({"range": "192.0.2.0/24"}));
    server.apply(json!({"roles": roles, "hosts": hosts, "params": params})).await.ok();
    assert_eq!(config(&server).await["state"], "waiting");
}

async fn a_machine_that_proves_too_small_is_not_installed(server: TestServer) {
    declare(&server, "big", json!({"preflight": MEMORY})).await.ok();
    server.put_host(1, json!({"roles": ["big"]})).await.ok();
    for (bytes, order) in [(99, "wait"), (100, "install")] {
        server.provision("n1", false).await;
        let node = Node::enrolled(&server, 1).await;
        let facts = json!({"facts": {"memory": {"system": {"total_bytes": bytes}}}});
        node.post(&server, FACTS, facts).await.ok();
        assert_eq!(node.order(&server).await["type"], order);
        if order == "wait" {
            assert_says(
                &server.host("n1").await["build"]["failure"],
                &["n1 has too little memory"],
            );
            node.ask_leave(&server).await.refused(409, &[]);
        }
    }
}

async fn a_preflight_that_breaks_off_has_not_passed(server: TestServer) {
    declare(&server, "a", json!({"preflight": "{{ facts.unsent.size }}"})).await.ok();
    server.put_host(1, json!({"roles": ["a"]})).await.ok();
    server.provision("n1", false).await;
    assert_eq!(Node::enrolled(&server, 1).await.order(&server).await["type"], "wait");
    assert_says(&server.host("n1").await["build"]["failure"], &["`preflight`", "not defined"]);
}

async fn roles_come_after_those_that_they_name(server: TestServer) {
    let after = |names: &[&str]| json!({"check": "true", "after": names});
    let roles = json!({"a": after(&["b"]), "b": after(&["c"]), "c": after(&[]), "d": after(&[])});
    server.apply(json!({"roles": roles})).await.ok();
    let node = Node::built(&server, 1, json!({"roles": ["d", "a", "c"]})).await;
    let parts = revision(&server, &node).await.ok()["parts"].take();
    let order: Value = parts.as_array().unwrap()[1..].iter().map(|it| it["role"].clone()).collect();
    assert_eq!(order, json!(["d", "c", "a"]));

    declare(&server, "c", after(&["a"])).await.refused(422, &["a after b after c after a"]);
    server.delete("/v1/roles/b").await.refused(422, &["there is no role named b"]);
}
