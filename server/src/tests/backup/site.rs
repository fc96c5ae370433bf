//! A site that has rows in every table. A migration that adds a table adds its rows here.

use std::fs;

use axum::Router;
use jiff::SignedDuration;
use lariat_model::{agent, explain::Stranger, hash::sha256, lease::LeaseKind, revision::routes};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{
    access,
    store::{Lease, Write},
    tests::{
        roles::{files, with},
        rollouts::comes_to,
        support::{Mirror, Node, TestServer, eventually, mac},
    },
};

pub(super) const TEXT: &str = "quote ' \" backslash \\ newline \n tab \t ünï 🐎 $1";

/// `n1` and `n2` are in production, with a rollout that has reached `n1`. `n3` is building, `n4` is
/// to be enrolled, and `n5` is a spare. Gives `n1`.
pub(in crate::tests) async fn furnish(server: &TestServer) -> Node {
    for (name, text) in [("files/motd", "hello"), ("ipxe/undionly.kpxe", "a loader")] {
        fs::create_dir_all(server.dir().join(name).parent().unwrap()).unwrap();
        fs::write(server.dir().join(name), text).unwrap();
    }
    fs::write(server.dir().join("boot-templates/disk.ipxe"), "#!ipxe\n# ours\nexit 1\n").unwrap();
    let node = roles_and_hosts(server).await;
    people(server).await;
    outside(server).await;
    traffic(server).await;
    node
}

pub(super) async fn declare_role(server: &TestServer, motd: &str) {
    let texts = [
        ("/etc/motd", motd),
        ("/etc/password", "{{ secrets.password }}"),
        ("/etc/shared.pub", "{{ shared_keys.shared.public }}"),
    ];
    let web = json!({"ca": "web", "usages": ["server"], "certificate": "/etc/web.pem", "key": "/etc/web.key"});
    let role =
        with(files(&texts), json!({"shared_keys": ["shared"], "certificates": {"web": web}}));
    let secrets = json!({"password": {"value": "a role's secret"}});
    server.apply(json!({"secrets": secrets, "roles": {"a": role}})).await.ok();
}

pub(super) async fn assignment(server: &TestServer, node: &Node) -> Value {
    node.post(server, routes::WATCH, json!({"known": null})).await.ok()
}

/// A check-in, and a run that went well.
pub(super) async fn report(server: &TestServer, node: &Node, revision: &Value) {
    let run = json!({
        "revision": revision, "applied": revision, "outcome": "ok",
        "ok": 1, "changed": 0, "failed": 0, "skipped": 0, "milliseconds": 1, "items": [],
    });
    node.check_in(server, "production").await.ok();
    node.post(server, routes::RUN, run).await.ok();
}

async fn roles_and_hosts(server: &TestServer) -> Node {
    declare_role(server, "first").await;
    let tool = json!({"file": server.upload("a tool").await});
    server.apply(json!({"params": {"text": TEXT}, "artifacts": {"tool": tool}})).await.ok();
    server.upload("not yet declared").await;
    let mut nodes = Vec::new();
    for number in [1, 2] {
        let keys = json!({"roles": ["a"], "rollout": {"max_down": 1, "timeout": "1h"}});
        let node = Node::built(server, number, keys).await;
        let facts = json!({"lifecycle_stage": "production", "disks": {"sda": {"serial": "DISK1"}}});
        node.post(server, agent::routes::FACTS, json!({"facts": facts})).await.ok();
        report(server, &node, &assignment(server, &node).await["target"]).await;
        nodes.push(node);
    }
    server.post("/v1/roles/a/restart", json!({})).await.ok();
    comes_to(server, 1, "running: changing waiting").await;

    server.put_host(3, json!({})).await.ok();
    server.provision("n3", false).await;
    server.put_host(4, json!({})).await.ok();
    server.post("/v1/hosts/n4/enroll", json!({})).await.ok();
    server
        .put_host(5, json!({"bmc": {"username": "admin", "password": "a BMC's secret"}}))
        .await
        .ok();
    server.put_host(6, json!({})).await.ok();
    server.delete("/v1/hosts/n6").await.ok();
    nodes.swap_remove(0)
}

async fn people(server: &TestServer) {
    let ada = json!({"level": "operator", "password": "ada's long password"});
    server.put("/v1/users/ada", ada).await.ok();
    let guess =
        access::sign_in_with_password(server.app(), "ada", "a guess", [192, 0, 2, 1].into());
    assert!(guess.await.is_err());
    server.post("/v1/tokens", json!({"name": "ci", "level": "viewer"})).await.ok();
    server.post("/v1/sign-in-links", json!({})).await.ok();
    server.post("/v1/clients/puppet", json!({"csr": Node::new(0).csr()})).await.ok();
}

/// Nothing here is due when the site is opened again, so that it calls on nobody.
async fn outside(server: &TestServer) {
    let _mirror = Mirror::start(server, false).await;
    server.pull("fcos").await;

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, Router::new().fallback(async || ())).await });
    let hook = json!({"url": url, "secret": "whsec_bm90LWEtcmVhbC1zZWNyZXQtYXQtYWxsLTAxMjM0NTY=", "events": ["kernel_panic"]});
    server.put("/v1/webhooks/chat", hook).await.ok();
    assert_eq!(server.post("/v1/webhooks/chat/ping", json!({})).await.ok()["state"], "delivered");

    server.put("/v1/sync", json!({"url": "/nonexistent/fleet.git"})).await.ok();
    eventually("the look", async || {
        (server.get("/v1/sync").await.ok()["state"] == "failed").then_some(())
    })
    .await;
}

/// What needs a DHCP socket, a BMC or a repository is written as the server would write it.
async fn traffic(server: &TestServer) {
    let (app, now) = (server.app(), server.app().now());
    let lease = Lease {
        address: [198, 18, 11, 10].into(),
        mac: mac(1).parse().unwrap(),
        kind: LeaseKind::Host,
        expires_at: now + SignedDuration::from_hours(1),
        client: Default::default(),
    };
    app.journal.commit(Write::Lease(lease)).await.unwrap();
    let (mac, network) = (mac(99).parse().unwrap(), [198, 18, 11, 1].into());
    let stranger = Stranger { mac, client: "UEFI".into(), network, at: now };
    app.journal.commit(Write::Stranger(Box::new(stranger))).await.unwrap();

    let mut tx = app.store.write().await.unwrap();
    let build = tx.host(1).await.unwrap().unwrap().build.unwrap();
    tx.begin_console_record(build.id, 1, &build.progress).await.unwrap();
    tx.add_to_console_record(build.id, b"login: \xff").await.unwrap();
    tx.end_console_record(build.id, now).await.unwrap();
    tx.set_console_session(5, Some(7)).await.unwrap();
    tx.grant_artifact(1, sha256("a tool")).await.unwrap();
    tx.abort_commit(&"c".repeat(40)).await.unwrap();
    tx.commit().await.unwrap();
}
