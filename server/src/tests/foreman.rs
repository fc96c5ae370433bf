//! Foreman's routes. The command line's tests have the real Ansible and Puppet.

use lariat_ipmi::Power;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Node, PASSWORD, Reply, Sim, TestServer, assert_says, host},
};

on_both_databases! {
    hosts_are_listed_paged_and_searched_in_foremans_words,
    a_host_is_shown_by_id_or_name_with_its_facts_flattened,
    power_and_the_boot_device_take_foremans_words,
    a_puppet_report_is_counted_and_a_client_may_do_little_else,
}

async fn names(server: &TestServer, query: &[(&str, &str)]) -> String {
    let reply = Reply::to(server.request(Method::GET, "/api/v2/hosts").query(query)).await.ok();
    let names = reply["results"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    format!(
        "{} of {}: {}",
        reply["subtotal"],
        reply["total"],
        names.collect::<Vec<_>>().join(" ").replace(".example.com", "")
    )
}

async fn hosts_are_listed_paged_and_searched_in_foremans_words(server: TestServer) {
    let hosts = json!({
        "n1": host(1, json!({"params": {"rack": "a"}})),
        "n2": host(2, json!({"group": "db"})),
        "web": host(3, json!({})),
    });
    server.apply(json!({"groups": {"db": {}}, "hosts": hosts})).await.ok();
    server
        .post("/api/hosts/facts", json!({"name": "n2", "facts": {"os": {"name": "Debian"}}}))
        .await
        .ok();
    let report = json!({"config_report": {"host": "web", "status": {}}});
    server.post("/api/config_reports", report).await.ok();
    for (search, expected) in [
        ("", "3 of 3: n1 n2 web"),
        ("hostgroup = db", "1 of 3: n2"),
        ("name ~ n* && domain == example.com", "2 of 3: n1 n2"),
        ("name ^ (n1, web.example.com)", "2 of 3: n1 web"),
        ("hostgroup_title !^ (rack)", "1 of 3: n2"),
        ("facts.os::name = Debian or set? params.rack", "2 of 3: n1 n2"),
        ("os = debian and build = false and null? subnet", "1 of 3: n2"),
        ("last_report > \"35 minutes ago\"", "1 of 3: web"),
        ("last_report < 2001-01-01", "0 of 3: "),
    ] {
        assert_eq!(names(&server, &[("search", search)]).await, expected, "{search}");
    }
    assert_eq!(names(&server, &[("per_page", "2"), ("page", "2")]).await, "3 of 3: web");
    assert_eq!(
        names(&server, &[("per_page", "all"), ("order", "name DESC")]).await,
        "3 of 3: web n2 n1"
    );
    server.get("/api/hosts?search=colour=red").await.refused(422, &[r#""error":{"message""#]);
    server.get("/api/hosts?page=0").await.refused(422, &["`page`"]);
    server.fetch("/api/hosts").await.refused(401, &[]);
}

async fn a_host_is_shown_by_id_or_name_with_its_facts_flattened(server: TestServer) {
    let bmc = json!({"username": "admin", "password": PASSWORD});
    let id = server.put_host(1, json!({"bmc": bmc, "params": {"a": [1]}})).await.ok()["id"].clone();
    let shown = server.get(&format!("/api/hosts/{id}")).await.ok();
    assert_eq!(shown, server.get("/api/v2/hosts/n1.example.com").await.ok());
    assert_eq!(
        [&shown["ip"], &shown["ip6"], &shown["sp_ip"]],
        ["198.18.11.10", "2001:db8:11::10", "198.18.10.10"]
    );
    assert_eq!(shown["all_parameters"], json!([{"name": "a", "value": [1]}]));
    assert!(shown["interfaces"][1]["type"] == "bmc" && !shown.to_string().contains("password"));
    server.get("/api/hosts/n1.example.org").await.refused(404, &[]);

    server.post("/api/hosts/facts", json!({"name": "n1", "facts": {"a": {"b": 1}}})).await.ok();
    let page = async |page: u8| {
        server.get(&format!("/api/hosts/n1/facts?page={page}")).await.ok()["results"].clone()
    };
    assert_eq!(
        [page(1).await, page(2).await],
        [json!({"n1.example.com": {"a::b": "1"}}), json!({})]
    );
}

async fn power_and_the_boot_device_take_foremans_words(server: TestServer) {
    let sim = Sim::start(Power::Off).await;
    let bmc = json!({"url": format!("ipmi://{}", sim.address), "username": "admin", "password": PASSWORD});
    server.put_host(1, json!({"bmc": bmc})).await.ok();
    let power = async |host: &str, action: &str| {
        server.put(&format!("/api/hosts/{host}/power"), json!({"power_action": action})).await
    };
    assert_eq!(power("n1", "state").await.ok(), json!({"power": "off"}));
    assert_eq!(power("n1", "start").await.ok(), json!({"power": true}));
    assert_eq!(server.get("/api/hosts/n1/power").await.ok()["state"], "on");
    for device in ["pxe", "disk", "cdrom", "bios"] {
        server.put("/api/hosts/n1/boot", json!({"device": device})).await.ok();
    }
    assert_says(
        server.get("/v1/hosts/n1/events").await.text,
        &["boot from network", "boot from cdrom", "boot from setup"],
    );
    power("n1", "explode").await.refused(422, &["`power_action`"]);
    server.put_host(2, json!({})).await.ok();
    power("n2", "on").await.refused(422, &["BMC"]);
    assert_eq!(server.get("/api/hosts/n2/power").await.ok()["state"], "na");
}

async fn a_puppet_report_is_counted_and_a_client_may_do_little_else(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    let mut client = Node::new(9);
    let issued = server.post("/v1/clients/puppet", json!({"csr": client.csr()})).await.ok();
    client.certificate = issued["certificate"].as_str().map(String::from);
    let log = |level: &str, source: &str| json!({"log": {"level": level, "sources": {"source": source}, "messages": {"message": "m"}}});
    let report: Value = json!({"config_report": {
        "host": "n1.example.com", "reported_at": "2026-12-25 11:27:29 UTC",
        "status": {"applied": 1, "restarted": 1, "failed": 1, "failed_restarts": 0, "skipped": 2, "pending": 0},
        "metrics": {"resources": {"total": 9}, "time": {"total": 1.5}},
        "logs": [log("notice", "/File[a]"), log("info", "Puppet"), log("err", "/Exec[b]")],
    }});
    assert_eq!(client.post(&server, "/api/config_reports", report.clone()).await.status, 201);
    let stored = &server.get("/v1/hosts/n1/reports").await.ok()["items"][0];
    assert_eq!(
        [&stored["ok"], &stored["changed"], &stored["failed"], &stored["skipped"]],
        [4, 2, 1, 2]
    );
    assert_eq!([&stored["reporter"], &stored["items"][0]["resource"]], ["puppet", "/Exec[b]"]);

    let (http, request) = client.request(&server, "/api/hosts/n1/power").build_split();
    let url = request.unwrap().url().clone();
    Reply::to(http.put(url).json(&json!({"power_action": "off"})))
        .await
        .refused(403, &["send a token"]);
    client.check_in(&server, "production").await.refused(401, &[]);
    server.delete("/v1/clients/puppet").await.ok();
    client.post(&server, "/api/config_reports", report).await.refused(401, &["revoked"]);
}
