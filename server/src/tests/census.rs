//! The host list is answered from memory, which must follow the database.

use serde_json::json;

use super::{
    on_both_databases,
    support::{Database, Node, TestServer, column, host},
};

on_both_databases! {
    the_list_follows_adds_edits_renames_and_deletes,
    a_search_follows_facts_reports_builds_and_the_clock,
    the_list_is_right_after_changes_that_it_missed_were_trimmed,
}

async fn found(server: &TestServer, search: &str) -> String {
    column(server.get(&format!("/v1/hosts?q={search}")).await, "name")
}

async fn upload(server: &TestServer, name: &str, os: &str) {
    server
        .post("/api/hosts/facts", json!({"name": name, "facts": {"os": {"name": os}}}))
        .await
        .ok();
}

async fn the_list_follows_adds_edits_renames_and_deletes(server: TestServer) {
    assert_eq!(found(&server, "").await, "");
    server.put_host(2, json!({})).await.ok();
    server.put_host(1, json!({"params": {"row": "a"}})).await.ok();
    assert_eq!(found(&server, "").await, "n1 n2");
    assert_eq!(found(&server, "params.row=a").await, "n1");

    server.put_host(1, json!({"params": {"row": "b"}})).await.ok();
    assert_eq!(found(&server, "params.row=a").await, "");
    let group = json!({"image": "local", "subnets": ["private"], "params": {"row": "a"}});
    server.put("/v1/groups/rack", group).await.ok();
    assert_eq!(found(&server, "params.row=a").await, "n2");

    server.apply(json!({"hosts": {"db": host(2, json!({}))}})).await.ok();
    assert_eq!(found(&server, "").await, "db n1");
    assert_eq!(column(server.get("/v1/hosts?limit=1&cursor=db").await, "name"), "n1");
    server.delete("/v1/hosts/db").await.ok();
    assert_eq!(found(&server, "").await, "n1");
    assert_eq!(server.get("/v1/groups/rack").await.ok()["hosts"], 1);
}

async fn a_search_follows_facts_reports_builds_and_the_clock(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.put_host(2, json!({})).await.ok();
    upload(&server, "n1", "Debian").await;
    assert_eq!(found(&server, "os=debian").await, "n1");
    upload(&server, "n1", "Fedora").await;
    upload(&server, "n2", "Debian").await;
    assert_eq!(found(&server, "os=debian").await, "n2");
    server.put_host(2, json!({"params": {"row": "a"}})).await.ok();
    assert_eq!(found(&server, "os=debian").await, "n2");
    assert_eq!(found(&server, "facts.os.name=fedora").await, "n1");

    let report = json!({"config_report": {"host": "n2", "status": {}}});
    server.post("/api/config_reports", report).await.ok();
    assert_eq!(found(&server, "last_report>2001-01-01").await, "n2");

    server.provision("n1", false).await;
    assert_eq!(found(&server, "state=building").await, "n1");
    let node = Node::enrolled(&server, 1).await;
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
    assert_eq!(found(&server, "state=built and inactive=false").await, "n1");
    server.skip_minutes(31);
    assert_eq!(found(&server, "inactive=true").await, "n1");
    let overview = server.get("/v1/overview").await.ok();
    assert_eq!([&overview["attention"][0]["name"], &overview["builds"][0]["host"]], ["n1"; 2]);
    node.check_in(&server, "production").await.ok();
    super::support::eventually("the check-in to count", async || {
        found(&server, "inactive=true").await.is_empty().then_some(())
    })
    .await;
}

async fn the_list_is_right_after_changes_that_it_missed_were_trimmed(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    assert_eq!(found(&server, "").await, "n1");
    server.put_host(2, json!({})).await.ok();
    server.delete("/v1/hosts/n1").await.ok();
    for _ in 0..2 {
        let mut tx = server.app().store.write().await.unwrap();
        tx.trim_host_changes().await.unwrap();
        tx.commit().await.unwrap();
    }
    assert_eq!(found(&server, "").await, "n2");
}

#[tokio::test]
async fn the_list_follows_another_servers_writes() {
    let server = TestServer::start(Database::Postgres).await;
    let twin = server.twin().await;
    server.put_host(1, json!({})).await.ok();
    assert_eq!(found(&twin, "os=debian").await, "");
    upload(&server, "n1", "Debian").await;
    assert_eq!(found(&twin, "os=debian").await, "n1");
    server.delete("/v1/hosts/n1").await.ok();
    assert_eq!(found(&twin, "").await, "");
}
