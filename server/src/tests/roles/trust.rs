//! What one host's certificate can have.

use super::*;
use crate::tests::on_both_databases;

on_both_databases! {
    a_host_reads_only_its_own_config_and_secrets,
    only_what_a_hosts_own_roles_declare_is_signed,
    a_report_is_cleaned_and_grants_nothing,
    a_role_that_is_taken_away_takes_its_secrets_even_while_another_waits,
}

/// `n1` has a role with a secret and a certificate, and `n2` another.
async fn two_hosts(server: &TestServer) -> [Node; 2] {
    let secret = with(files(&[("/etc/key", "{{ secrets.key }}")]), certificate(json!({})));
    let roles = json!({"secret": secret, "plain": certificate(json!({"usages": ["client"]}))});
    server.apply(json!({"roles": roles, "secrets": {"key": "hunter2-hunter2"}})).await.ok();
    [
        Node::built(server, 1, json!({"roles": ["secret"]})).await,
        Node::built(server, 2, json!({"roles": ["plain"]})).await,
    ]
}

async fn subject(server: &TestServer, node: &Node) -> Value {
    revision(server, node).await.ok()["parts"][1]["certificates"][0]["subject"].clone()
}

async fn sign(server: &TestServer, node: &Node, subject: &Value) -> Reply {
    node.post(server, routes::SIGN, json!({"subject": subject, "csr": node.csr()})).await
}

async fn a_host_reads_only_its_own_config_and_secrets(server: TestServer) {
    let [first, second] = two_hosts(&server).await;
    let theirs = revision(&server, &first).await.ok();
    let asked = json!({"host": "n1", "id": theirs["id"], "revision": theirs["id"]});
    let own = second.post(&server, routes::REVISION, asked).await.ok();
    assert_eq!(
        (&own["parts"][1]["role"], &own["parts"][1]["nodes"]),
        (&json!("plain"), &json!([]))
    );
    for route in ["/api/hosts/facts", "/api/config_reports", "/v1/apply"] {
        second.post(&server, route, json!({})).await.refused(401, &[]);
    }
    revision(&server, &Node::new(3)).await.refused(401, &["client certificate"]);
    assert_ne!(server.post(routes::REVISION, json!({})).await.status, 200);
    server.delete("/v1/hosts/n1").await.ok();
    revision(&server, &first).await.refused(401, &["revoked"]);
}

async fn only_what_a_hosts_own_roles_declare_is_signed(server: TestServer) {
    let [first, mut second] = two_hosts(&server).await;
    let own = subject(&server, &second).await;
    let changes = [
        json!({"names": ["n1.example.com"]}),
        json!({"usages": ["server"]}),
        json!({"organization": "system:masters"}),
        json!({"days": 3_650}),
    ];
    for wanted in
        changes.map(|it| with(own.clone(), it)).into_iter().chain([subject(&server, &first).await])
    {
        sign(&server, &second, &wanted).await.refused(409, &["none of this host's roles"]);
    }
    let signed = sign(&server, &second, &own).await.ok();
    server.put_host(2, json!({})).await.ok();
    sign(&server, &second, &own).await.refused(409, &[]);

    // The server trusts a role's CA for nothing, even for the agent's own key.
    second.certificate = signed["certificate"].as_str().map(String::from);
    assert!(second.request(&server, routes::REVISION).send().await.is_err());
}

async fn a_report_is_cleaned_and_grants_nothing(server: TestServer) {
    let [first, second] = two_hosts(&server).await;
    let theirs = config(&server).await["target"].clone();
    let item = json!({"status": "failed", "role": "a", "resource": "\x1b[2J", "message": "hunter2-hunter2", "diff": "-hunter2-hunter2"});
    let run = json!({
        "revision": theirs, "applied": theirs, "outcome": "failed", "milliseconds": 1,
        "ok": 0, "changed": 0, "failed": 600, "skipped": 0, "items": vec![item; 600],
    });
    second.post(&server, routes::RUN, run).await.ok();
    let reports = server.get("/v1/hosts/n2/reports").await;
    assert!(!reports.text.contains("hunter2") && !reports.text.contains("u001b"));
    assert_eq!(reports.ok()["items"][0]["items"].as_array().unwrap().len(), 500);
    sign(&server, &second, &subject(&server, &first).await).await.refused(409, &[]);
    assert_eq!(server.get("/v1/hosts/n1/reports").await.ok()["items"], json!([]));
}

async fn a_role_that_is_taken_away_takes_its_secrets_even_while_another_waits(server: TestServer) {
    let [node, _] = two_hosts(&server).await;
    declare(&server, "waits", files(&[("/etc/a", "{{ facts.unsent }}")])).await.ok();
    server.put_host(1, json!({"roles": ["secret", "waits"]})).await.ok();
    assert_eq!(revision(&server, &node).await.ok()["parts"][1]["role"], "secret");
    server.put_host(1, json!({"roles": ["waits"]})).await.ok();
    revision(&server, &node).await.refused(409, &["not been rendered"]);
}
