//! Attempts' tokens and agents' certificates.

use std::fs;

use lariat_model::agent::{files, routes};
use serde_json::json;

use super::{
    on_both_databases,
    support::{Node, Reply, TestServer, assert_says, eventually},
};

on_both_databases! {
    a_token_works_once_and_a_second_claimant_raises_the_alarm,
    each_attempt_voids_the_one_before,
    the_old_certificate_dies_at_leave_and_on_delete,
    an_expired_certificate_may_only_renew_itself,
    a_certificate_from_elsewhere_is_nobody,
    the_real_agent_checks_in_from_its_first_boot_config,
}

async fn a_token_works_once_and_a_second_claimant_raises_the_alarm(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    let mut first = Node::enrolled(&server, 1).await;
    first.enroll(&server).await.ok();

    let mut second = Node::new(1);
    second.fetch_token(&server).await;
    for _ in 0..2 {
        assert_eq!(second.enroll(&server).await.status, 401);
    }
    first.ask_leave(&server).await.refused(401, &["suspended"]);
    assert_says(&server.host("n1").await["build"]["failure"], &["two machines", "imitating"]);
    assert_eq!(
        server.timeline("n1").await.iter().filter(|kind| *kind == "second_claimant").count(),
        1
    );
}

async fn each_attempt_voids_the_one_before(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    let mut first = Node::enrolled(&server, 1).await;
    let second = Node::enrolled(&server, 1).await;
    assert_ne!(first.token, second.token);
    first.ask_leave(&server).await.refused(401, &["revoked"]);
    first.enroll(&server).await.refused(401, &["void"]);
    second.ask_leave(&server).await.ok();
}

async fn the_old_certificate_dies_at_leave_and_on_delete(server: TestServer) {
    let old = Node::built(&server, 1, json!({})).await;
    server.provision("n1", true).await;
    let new = Node::enrolled(&server, 1).await;
    old.check_in(&server, "production").await.ok();
    old.ask_leave(&server).await.refused(409, &["another build"]);
    old.report_installed(&server).await.refused(409, &["another build"]);
    assert_eq!(server.host("n1").await["state"], "building");

    new.ask_leave(&server).await.ok();
    old.check_in(&server, "production").await.refused(401, &["revoked"]);
    new.check_in(&server, "production").await.ok();
    server.delete("/v1/hosts/n1").await.ok();
    server.put_host(1, json!({})).await.ok();
    new.check_in(&server, "production").await.refused(401, &["revoked"]);
}

async fn an_expired_certificate_may_only_renew_itself(server: TestServer) {
    const DAY: i64 = 24 * 60;
    // Issued a hundred days ago, so that it has expired by the clock that TLS uses too.
    server.skip_minutes(-100 * DAY);
    let mut node = Node::built(&server, 1, json!({})).await;
    assert_eq!(node.check_in(&server, "production").await.ok()["renew"], false);
    server.skip_minutes(50 * DAY);
    assert_eq!(node.check_in(&server, "production").await.ok()["renew"], true);
    server.skip_minutes(50 * DAY);
    node.check_in(&server, "production").await.refused(403, &["expired"]);
    node.post(&server, routes::FACTS, json!({"facts": {"a": 1}})).await.refused(403, &["expired"]);
    node.post(&server, routes::RENEW, json!({"csr": Node::new(1).csr()}))
        .await
        .refused(409, &["key"]);
    node.renew(&server).await.ok();
    node.check_in(&server, "production").await.ok();
}

async fn a_certificate_from_elsewhere_is_nobody(server: TestServer) {
    let mut node = Node::built(&server, 1, json!({})).await;
    node.post(&server, "/v1/hosts/n1/provision", json!({"erase": true}))
        .await
        .refused(401, &["Bearer"]);
    Node::new(1).check_in(&server, "production").await.refused(401, &["certificate"]);
    assert_eq!(
        Reply::to(server.request(reqwest::Method::POST, routes::CHECK_IN)).await.status,
        404
    );

    node.certificate =
        Some(rcgen::CertificateParams::default().self_signed(&node.key).unwrap().pem());
    assert!(
        node.request(&server, routes::CHECK_IN)
            .json(&json!({"stage": "production"}))
            .send()
            .await
            .is_err()
    );
}

async fn the_real_agent_checks_in_from_its_first_boot_config(server: TestServer) {
    let node = Node::built(&server, 1, json!({})).await;
    let config = server.get("/v1/hosts/n1/render/ignition").await.ok();
    let root = tempfile::tempdir().unwrap();
    for (path, text) in [
        (files::CONFIG, Node::file(&config, files::CONFIG)),
        (files::CA, Node::file(&config, files::CA)),
        (files::KEY, node.key.serialize_pem()),
        (files::CERTIFICATE, node.certificate.clone().unwrap()),
    ] {
        let path = root.path().join(&path[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    let facts = eventually("the agent's facts", async || {
        Some(server.get("/v1/hosts/n1/facts").await.ok())
            .filter(|facts| !facts["updated_at"].is_null())
    });
    let facts = tokio::select! {
        facts = facts => facts,
        ended = lariat_agent::run(root.path()) => panic!("the agent ended: {ended:?}"),
    };
    assert_eq!(facts["facts"]["lifecycle_stage"], "production");
    assert!(
        facts["hardware"]["memory"].as_u64() > Some(0)
            && facts["hardware"]["cpus"].as_u64() > Some(0)
    );
    assert!(server.host("n1").await["build"]["first_check_in"].is_string());
}
