//! A machine gets the kernel and the agent of its own architecture, or none.

use std::fs;

use lariat_model::{agent::routes, hash::sha256};
use serde_json::json;

use super::{
    on_both_databases,
    support::{Mirror, Node, TestServer, assert_says, content, mac},
};

on_both_databases! {
    a_machine_of_the_other_architecture_gets_the_files_that_its_build_began_with,
    a_machine_that_the_build_has_nothing_for_fails_it_and_says_what_to_set,
    the_architecture_is_as_declared_or_as_last_seen_and_is_checked_before_power_on,
}

/// The header of a static executable, which is all that the server reads.
fn add_arm_agent(server: &TestServer) -> Vec<u8> {
    let mut header = [&b"\x7fELF\x02\x01\x01"[..], &[0; 57]].concat();
    header[16..21].copy_from_slice(&[2, 0, 0xb7, 0, 1]);
    fs::write(server.dir().join("agents/aarch64"), &header).unwrap();
    header
}

async fn mirror_both(server: &TestServer) -> Mirror {
    let mirror = Mirror::start(server, false).await;
    let mut image = server.get("/v1/images/fcos").await.ok();
    image["architectures"] = json!(["x86_64", "aarch64"]);
    server.put("/v1/images/fcos", image).await.ok();
    mirror
}

async fn script(server: &TestServer, query: &str) -> String {
    server.fetch(&format!("/boot/ipxe/{}{query}", mac(1))).await.text
}

async fn kernel(server: &TestServer) -> String {
    server.fetch(&format!("/boot/files/{}/kernel", mac(1))).await.text
}

async fn a_machine_of_the_other_architecture_gets_the_files_that_its_build_began_with(
    server: TestServer,
) {
    let (mirror, agent) = (mirror_both(&server).await, add_arm_agent(&server));
    server.put_host(1, json!({"image": "fcos"})).await.ok();
    server.provision("n1", false).await;
    mirror.publish("44.2");
    assert_eq!(server.pull("fcos").await["releases"][1]["version"], "44.2");
    assert!(server.prune(json!({})).await.is_empty());

    assert_says(script(&server, "?arch=arm64").await, &["\nkernel "]);
    assert_eq!(kernel(&server).await, content("44.1-arm", "kernel"));
    let live = server.fetch(&format!("/boot/ignition/{}", mac(1))).await.text;
    assert_says(live, &[&sha256(agent).hex()]);

    // Now a URL that does not say could be either's.
    let asking = script(&server, "").await;
    assert!(asking.contains("?arch=${buildarch} ") && !asking.contains("\nkernel "), "{asking}");
    assert_eq!(server.host("n1").await["build"]["attempts"], 1);
    assert_says(
        script(&server, "?arch=i386").await,
        &["iseq ${buildarch} arm64 && goto other", "\nkernel "],
    );
    assert_eq!(kernel(&server).await, content("44.1", "kernel"));
}

async fn a_machine_that_the_build_has_nothing_for_fails_it_and_says_what_to_set(
    server: TestServer,
) {
    let _mirror = Mirror::start(&server, false).await;
    server.put_host(1, json!({"image": "fcos", "architecture": "x86_64"})).await.ok();
    let remedies = ["`architecture: aarch64`", "`architectures` of image fcos", "agents/aarch64"];
    for (query, phrases) in [("?arch=arm64", &remedies[..]), ("?arch=riscv64", &["riscv64"])] {
        server.provision("n1", false).await;
        assert!(!script(&server, query).await.contains("\nkernel "));
        assert_says(&server.host("n1").await["build"]["failure"], phrases);
        assert_eq!(server.fetch(&format!("/boot/files/{}/kernel", mac(1))).await.status, 503);
    }
}

async fn the_architecture_is_as_declared_or_as_last_seen_and_is_checked_before_power_on(
    server: TestServer,
) {
    server.put_host(1, json!({})).await.ok();
    script(&server, "?arch=arm64").await;
    assert_eq!(server.host("n1").await["seen_architecture"], "aarch64");
    let refusal = server.post("/v1/hosts/n1/provision", json!({})).await;
    refusal.refused(409, &["taken to be aarch64", "`architectures: [aarch64]`"]);

    let mut image = server.get("/v1/images/local").await.ok();
    image["architectures"] = json!(["aarch64"]);
    image["kernel"] = server.upload(&format!("{:514}HdrS", "")).await.into();
    server.put("/v1/images/arm", image).await.ok();
    server.put_host(1, json!({"image": "arm"})).await.ok();
    assert_says(&server.provision("n1", false).await["build"]["failure"], &["agents/aarch64"]);
    add_arm_agent(&server);
    assert_says(&server.provision("n1", false).await["build"]["failure"], &["built for x86_64"]);

    let node = Node::built(&server, 1, json!({"architecture": "x86_64"})).await;
    node.post(&server, routes::FACTS, json!({"facts": {"os": {"hardware": "x86_64"}}})).await.ok();
    assert_eq!(server.host("n1").await["seen_architecture"], "x86_64");
}
