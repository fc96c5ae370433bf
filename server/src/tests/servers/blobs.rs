//! Images, artifacts and agents reach every server.

use std::fs;

use lariat_model::{agent::routes, hash::sha256};

use super::*;
use crate::tests::support::{Mirror, content, mac};

async fn comes_to_have(server: &TestServer, content: &str) {
    eventually(content, async || server.has_blob(content).then_some(())).await;
}

async fn file(server: &TestServer, name: &str) -> String {
    let path = format!("/boot/files/{}/{name}", mac(1));
    eventually(name, async || Some(server.fetch(&path).await).filter(|it| it.status == 200))
        .await
        .text
}

#[tokio::test]
async fn what_is_uploaded_to_one_is_applied_on_another_and_outlives_the_first() {
    let (mut first, second) = pair().await;
    let tool = first.upload("a tool").await;
    second.apply(json!({"artifacts": {"tool": {"file": tool}}})).await.ok();
    assert_eq!(second.get("/v1/artifacts/tool").await.ok()["state"], "ready");
    eventually("all files on both", async || {
        let list = first.get("/v1/servers").await.ok();
        list["items"].as_array().unwrap().iter().all(|it| it["files_lacking"] == 0).then_some(())
    })
    .await;
    first.stop().await;
    assert!(second.has_blob("a tool"));
    Node::built(&second, 1, json!({})).await;
    assert_eq!(second.host("n1").await["state"], "built");
}

#[tokio::test]
async fn a_file_that_is_missing_is_fetched_when_asked_for_and_never_a_damaged_one() {
    let (first, second) = pair().await;
    first.put_host(1, json!({})).await.ok();
    first.provision("n1", false).await;
    assert!(Node::new(1).boots_the_installer(&second).await);
    let path = |server: &TestServer| server.app().blobs.path(sha256("the rootfs"));
    let rootfs = format!("/boot/files/{}/rootfs", mac(1));
    comes_to_have(&second, "the rootfs").await;
    fs::remove_file(path(&second)).unwrap();
    assert_eq!(second.fetch(&rootfs).await.text, "the rootfs");

    fs::write(path(&first), "bit rot").unwrap();
    fs::remove_file(path(&second)).unwrap();
    let reply = second.fetch(&rootfs).await;
    // A copy that was under way when the file was damaged may still arrive whole.
    assert!(reply.status == 503 || reply.text == "the rootfs", "{reply:?}");
}

#[tokio::test]
async fn a_build_waits_for_the_server_that_has_its_files_and_fails_only_if_that_is_long_gone() {
    let mut first = TestServer::start(Database::Postgres).await;
    first.put_host(1, json!({})).await.ok();
    first.stop().await;
    let second = first.twin().await;
    second.post("/v1/hosts/n1/provision", json!({})).await.ok();
    let build = second.app().store.read().await.unwrap().open_builds().await.unwrap().remove(0);
    let waits = crate::provision::steps::take_step(second.app(), &build).await.unwrap_err();
    assert_says(waits, &["image local has yet to come from"]);
    assert_eq!(second.host("n1").await["state"], "building");
    first.resume().await.unwrap();
    assert_eq!(second.settled("n1").await["build"]["step"], "boot");

    comes_to_have(&second, "the kernel").await;
    second.put_host(2, json!({})).await.ok();
    first.stop().await;
    long_after_their_stop(&second).await;
    fs::remove_file(second.app().blobs.path(sha256("the kernel"))).unwrap();
    let failed = second.provision("n2", false).await;
    assert_says(&failed["build"]["failure"], &["only on server", "which is down"]);
}

#[tokio::test]
async fn an_image_comes_from_upstream_once_and_again_only_if_its_server_is_down() {
    let (mut first, mut second) = pair().await;
    let mirror = Mirror::start(&first, false).await;
    first.pull("fcos").await;
    for server in [&first, &second] {
        assert_eq!(server.get("/v1/images/fcos").await.ok()["release"]["version"], "44.1");
        comes_to_have(server, &content("44.1", "rootfs")).await;
    }
    assert_eq!(mirror.requests_for("rootfs").len(), 1);

    second.stop().await;
    mirror.publish("44.2");
    first.pull("fcos").await;
    first.put_host(1, json!({"image": "fcos"})).await.ok();
    first.provision("n1", false).await;
    assert!(Node::new(1).boots_the_installer(&first).await);
    first.stop().await;
    second.resume().await.unwrap();
    assert_eq!(file(&second, "rootfs").await, content("44.2", "rootfs"));
    assert_eq!(mirror.requests_for("44.2-live-rootfs").len(), 2);
}

#[tokio::test]
async fn a_prune_on_one_reaches_a_server_that_was_down_and_nothing_comes_back() {
    let (first, mut second) = pair().await;
    let (mirror, old) = (Mirror::start(&first, false).await, content("44.1", "rootfs"));
    first.pull("fcos").await;
    comes_to_have(&first, &old).await;
    comes_to_have(&second, &old).await;
    second.stop().await;
    mirror.publish("44.2");
    first.pull("fcos").await;
    assert_eq!(first.prune(json!({})).await, ["44.1"]);

    second.resume().await.unwrap();
    comes_to_have(&second, &content("44.2", "rootfs")).await;
    assert!(servers::copy_from_fellows(first.app()).await.unwrap());
    assert!(!second.has_blob(&old) && !first.has_blob(&old));
    assert!(second.has_blob("the kernel"));
}

#[tokio::test]
async fn a_server_without_an_agent_uses_anothers_and_replaces_none_that_another_gave() {
    let (mut first, second) = pair().await;
    let [old, new] = ["/bin/true", "/bin/false"].map(|path| sha256(fs::read(path).unwrap()));
    let node = Node::built(&first, 1, json!({})).await;
    let offer = async |digest| {
        let executable = json!({"architecture": "x86_64", "digest": digest});
        let check_in = json!({"stage": "production", "executable": executable});
        node.post(&second, routes::CHECK_IN, check_in).await.ok()["update"]["digest"].clone()
    };
    eventually("the first's agent to be known", async || {
        servers::is_fellows_agent(second.app(), old).then_some(())
    })
    .await;

    fs::write(second.dir().join("agents/x86_64"), "no executable").unwrap();
    assert_eq!(offer(sha256("ancient")).await, json!(old));
    fs::copy("/bin/false", second.dir().join("agents/x86_64")).unwrap();
    assert_eq!([offer(sha256("ancient")).await, offer(old).await], [json!(new), Value::Null]);
    first.stop().await;
    long_after_their_stop(&second).await;
    assert_eq!(offer(old).await, json!(new));
}
