//! Declaring subnets, images, groups and hosts.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Node, PASSWORD, Reply, TestServer, assert_says, host, mac},
};

on_both_databases! {
    get_then_put_changes_nothing,
    a_stale_etag_is_refused,
    apply_is_all_or_nothing_and_reports_every_problem,
    clashes_are_refused_by_name,
    bad_input_names_its_field,
    what_is_in_use_cannot_be_deleted,
    the_same_macs_under_a_new_name_are_a_rename,
    a_password_is_sealed_never_shown_and_kept_when_left_out,
    lists_are_paged_and_searched,
}

async fn get_then_put_changes_nothing(server: TestServer) {
    let bmc = json!({"username": "admin", "password": PASSWORD});
    server
        .put_host(2, json!({"bmc": bmc, "disk": {"min_size": "1TB"}, "params": {"a": [1]}}))
        .await
        .ok();
    Node::built(&server, 1, json!({})).await;
    let before = (server.timeline("n1").await.len(), server.timeline("n2").await.len());
    for path in ["subnets/private", "images/local", "groups/rack", "hosts/n1", "hosts/n2"] {
        let path = format!("/v1/{path}");
        let got = server.get(&path).await;
        let put = server.request(Method::PUT, &path).header("If-Match", &got.headers["etag"]);
        let put = Reply::to(put.body(got.text.clone())).await;
        assert_eq!(
            (put.status, &put.text, &put.headers["etag"]),
            (200, &got.text, &got.headers["etag"])
        );
    }
    assert_eq!((server.timeline("n1").await.len(), server.timeline("n2").await.len()), before);
}

async fn a_stale_etag_is_refused(server: TestServer) {
    let etag = server.put_host(1, json!({})).await.headers["etag"].clone();
    server.put_host(1, json!({"protected": true})).await.ok();
    let put = server.request(Method::PUT, "/v1/hosts/n1").header("If-Match", etag);
    Reply::to(put.json(&host(1, json!({})))).await.refused(412, &["n1", "read it again"]);
    assert_eq!(server.host("n1").await["protected"], true);
}

async fn apply_is_all_or_nothing_and_reports_every_problem(server: TestServer) {
    let mut inventory = json!({
        "subnets": {"extra": {"purpose": "private", "cidr": "198.18.12.0/24"}},
        "hosts": {"a": host(1, json!({})), "b": host(2, json!({"group": "nope"})), "c": host(1, json!({}))},
    });
    server
        .apply(inventory.clone())
        .await
        .refused(422, &["host b: there is no group named nope", "host c: the MAC"]);
    assert_eq!(server.get("/v1/subnets/extra").await.status, 404);
    assert_eq!(server.get("/v1/hosts").await.ok()["items"], json!([]));

    inventory["hosts"] = json!({"a": host(1, json!({}))});
    assert_eq!(server.apply(inventory.clone()).await.ok()["changes"].as_array().unwrap().len(), 2);
    assert_eq!(server.apply(inventory).await.ok()["changes"], json!([]));
}

async fn clashes_are_refused_by_name(server: TestServer) {
    let first = json!({"macs": ["02:00:0A:BB:CC:0D"], "bmc": {"url": "ipmi://127.0.0.1:9"}});
    assert_eq!(server.put_host(1, first).await.status, 201);
    for (keys, phrase) in [
        (json!({"macs": ["02-00-0a-bb-cc-0d"]}), "02:00:0a:bb:cc:0d"),
        (json!({"macs": [mac(2), "02000abbcc0d"]}), "02:00:0a:bb:cc:0d"),
        (json!({"bmc": {"mac": "02000abbcc0d"}}), "02:00:0a:bb:cc:0d"),
        (json!({"pins": {"private": "198.18.11.10"}}), "198.18.11.10"),
        (json!({"bmc": {"url": "ipmi://198.18.10.10"}}), "198.18.10.10"),
        (json!({"bmc": {"url": "ipmi://127.0.0.1:9"}}), "BMC"),
    ] {
        server.put_host(2, keys).await.refused(409, &[phrase, "host n1"]);
    }
    for cidr in ["198.18.11.128/25", "198.18.0.0/16", "2001:db8::/32"] {
        server
            .put("/v1/subnets/new", json!({"purpose": "private", "cidr": cidr}))
            .await
            .refused(409, &["overlaps", "new"]);
    }
}

async fn bad_input_names_its_field(server: TestServer) {
    for (keys, phrase) in [
        (json!({"macs": ["02:00"]}), "macs[0]"),
        (json!({"macs": []}), "`macs` is empty"),
        (json!({"protect": true}), "unknown field `protect`"),
        (json!({"roles": ["motd"]}), "`roles`"),
        (json!({"kernel_args": ["a\nshell"]}), "kernel_args[0]"),
        (json!({"disk": {}}), "selects nothing"),
        (json!({"pins": {"private": "10.0.0.1"}}), "not a usable address"),
        (json!({"pins": {"private": "198.18.11.255"}}), "not a usable address"),
        (json!({"pins": {"other": "10.0.0.1"}}), "not among its subnets"),
        (json!({"bmc": {"password": {"file": "/etc/shadow"}}}), "only `lariat apply` reads"),
        (json!({"subnets": ["private"], "bmc": {}}), "BMC has no address"),
    ] {
        server.put_host(1, keys).await.refused(422, &[phrase]);
    }
    let subnet = json!({"purpose": "private", "cidr": "10.0.0.5/24"});
    server.put("/v1/subnets/a", subnet).await.refused(422, &["did you mean 10.0.0.0/24"]);
    let image = json!({"family": "fedora-coreos", "kernel": "/etc/shadow", "initramfs": "a", "rootfs": "b"});
    server.put("/v1/images/a", image).await.refused(422, &["the API does not read them"]);
    let reply = server.put("/v1/hosts/a.b", host(1, json!({}))).await;
    reply.refused(422, &["short name"]);
    assert_eq!(reply.headers["content-type"], "application/problem+json");
}

async fn what_is_in_use_cannot_be_deleted(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.delete("/v1/subnets/private").await.refused(409, &["group rack still uses it"]);
    server.delete("/v1/images/local").await.refused(409, &["group rack still uses it"]);
    server.delete("/v1/groups/rack").await.refused(409, &["host n1 still uses it"]);
    for path in ["hosts/n1", "groups/rack", "images/local", "subnets/private"] {
        assert_eq!(server.delete(&format!("/v1/{path}")).await.status, 204);
        assert_eq!(server.delete(&format!("/v1/{path}")).await.status, 404);
    }
}

async fn the_same_macs_under_a_new_name_are_a_rename(server: TestServer) {
    let node = Node::built(&server, 1, json!({})).await;
    server.put_host(2, json!({})).await.ok();
    let machine = |host: Value| [&host["id"], &host["state"], &host["addresses"]].map(Value::clone);
    let before = machine(server.host("n1").await);

    let renamed = server.apply(json!({"hosts": {"web": host(1, json!({}))}})).await.ok();
    assert_says(renamed, &["renamed", "\"was\":\"n1\""]);
    assert_eq!(
        (machine(server.host("web").await), server.get("/v1/hosts/n1").await.status),
        (before.clone(), 404)
    );

    server
        .apply(json!({"hosts": {"n2": host(1, json!({}))}}))
        .await
        .refused(409, &["another machine's"]);
    server
        .apply(json!({"hosts": {"n2": host(1, json!({})), "web": host(2, json!({}))}}))
        .await
        .ok();
    assert_eq!(machine(server.host("n2").await), before);

    server.put("/v1/hosts/db", server.host("n2").await).await.ok();
    assert_eq!(machine(server.host("db").await), before);
    node.check_in(&server, "production").await.ok();
}

async fn a_password_is_sealed_never_shown_and_kept_when_left_out(server: TestServer) {
    let with = |password: Value| json!({"hosts": {"n1": host(1, json!({"bmc": {"username": "a", "password": password}}))}});
    let sealed = async || {
        let host = server.app().store.read().await.unwrap().hosts().await.unwrap().remove(0);
        assert!(!format!("{host:?}").contains(PASSWORD));
        host.declared.bmc_password.unwrap()
    };
    server.apply(with(json!(PASSWORD))).await.ok();
    let first = sealed().await;
    for same in [json!(PASSWORD), json!("********"), json!(null)] {
        assert_eq!(server.apply(with(same)).await.ok()["changes"], json!([]));
    }
    for path in
        ["", "/n1", "/n1/events", "/n1/render/ignition", "/n1/render/live", "/n1/render/install"]
    {
        assert!(!server.get(&format!("/v1/hosts{path}")).await.text.contains(PASSWORD));
    }
    server.apply(with(json!("another"))).await.ok();
    assert_ne!(sealed().await, first);
}

async fn lists_are_paged_and_searched(server: TestServer) {
    let hosts = (1..=5).map(|n| (format!("n{n}"), host(n, json!({"params": {"odd": n % 2 == 1}}))));
    server.apply(json!({"hosts": Value::from_iter(hosts)})).await.ok();
    let page = async |query: &str| {
        let page = server.get(&format!("/v1/hosts?{query}")).await.ok();
        let names: Vec<_> =
            page["items"].as_array().unwrap().iter().map(|host| host["name"].clone()).collect();
        json!([names, page["next"]])
    };
    assert_eq!(page("limit=2&q=params.odd%3Dtrue").await, json!([["n1", "n3"], "n3"]));
    assert_eq!(page("limit=2&q=params.odd%3Dtrue&cursor=n3").await, json!([["n5"], null]));
    assert_eq!(page("limit=5").await[1], json!(null));
    server.get("/v1/hosts?limit=1001").await.refused(422, &["1 to 1000"]);
    server.get("/v1/hosts?q=colour%3Dred").await.refused(422, &["the fields are"]);
}
