//! Artifacts, from a role's template to a node's files.

use std::{fs, process::Command};

use lariat_model::hash::sha256;
use reqwest::Method;

use super::{agent::Agent, *};
use crate::tests::{
    artifacts::{at, comes_to},
    on_both_databases,
    support::{Mirror, assert_says},
};

on_both_databases! {
    a_node_gets_an_artifact_whole_and_by_its_members,
    nothing_is_written_until_the_server_has_mirrored_it,
    a_member_that_cannot_be_had_is_named_and_nothing_is_written,
    a_host_fetches_only_what_its_own_roles_name,
    only_another_file_changes_a_revision_and_one_in_use_is_not_deleted,
    the_file_before_is_kept_while_a_rollout_has_not_reached_a_host,
}

/// A role with a file at each path, from that part of the artifact `tools`.
fn taking(files: &[(&str, &str)]) -> Value {
    let lines = files.iter().map(|(path, member)| {
        format!("    - {{path: {path}, contents: {{source: \"{{{{ artifacts.tools.source }}}}{member}\"}}}}\n")
    });
    let butane =
        format!("variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n{}", lines.collect::<String>());
    json!({"butane": butane, "template": true})
}

async fn upload(server: &TestServer, bytes: impl AsRef<[u8]>) {
    let (file, bytes) = (sha256(&bytes), bytes.as_ref().to_vec());
    Reply::to(server.request(Method::PUT, &format!("/v1/blobs/{file}")).body(bytes)).await.ok();
    server.put("/v1/artifacts/tools", json!({"file": file})).await.ok();
}

/// As the real `tar` packs it.
fn archive() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let script = "mkdir -p v1/bin v1/doc && echo one >v1/bin/one && echo two >v1/bin/two
                  echo manual >v1/doc/two && ln -s one v1/bin/link
                  echo packed | gzip >v1/doc/notes.gz && tar -czf - ./v1";
    let packed = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(packed.status.success());
    packed.stdout
}

async fn fetch(server: &TestServer, node: &Node, text: &str) -> Reply {
    node.post(server, routes::ARTIFACT, json!({"digest": sha256(text)})).await
}

async fn claim_to_run(server: &TestServer, node: &Node, revision: &Value) {
    let run = json!({
        "revision": revision, "applied": revision, "outcome": "ok",
        "ok": 1, "changed": 0, "failed": 0, "skipped": 0, "milliseconds": 1, "items": [],
    });
    node.post(server, routes::RUN, run).await.ok();
}

async fn a_node_gets_an_artifact_whole_and_by_its_members(server: TestServer) {
    let packed = archive();
    upload(&server, &packed).await;
    let members =
        [("/a/all", ""), ("/a/one", "#one"), ("/a/two", "#bin/two"), ("/a/too", "#/v1/bin/two")];
    let mut role = taking(&members);
    let notes = "    - {path: /a/notes, contents: {source: '{{ artifacts.tools.source }}#notes.gz', compression: gzip}}\n";
    role["butane"] = (role["butane"].as_str().unwrap().to_owned() + notes).into();
    let agent = Agent::with(&server, role).await;
    assert_eq!(agent.run().await["outcome"], "changed");
    assert_eq!(fs::read(agent.path("/a/all")).unwrap(), packed);
    let texts = ["one", "two", "too", "notes"].map(|name| agent.read(&format!("/a/{name}")));
    assert_eq!(texts.concat(), "one\ntwo\ntwo\npacked\n");

    // Drift is healed from the node's own copy, and the text is in no report.
    fs::remove_file(server.app().blobs.path(sha256(packed))).unwrap();
    fs::write(agent.path("/a/one"), "mine\n").unwrap();
    let run = agent.run().await;
    assert_eq!((&run["changed"], &run["items"][0]["diff"]), (&json!(1), &Value::Null));
    assert_eq!(agent.read("/a/one"), "one\n");

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rendered(&server, "n1", "config").await.to_string()).unwrap();
    assert!(Command::new("ignition-validate").arg(file.path()).output().unwrap().status.success());
}

async fn nothing_is_written_until_the_server_has_mirrored_it(server: TestServer) {
    let (mirror, app) = (Mirror::start(&server, false).await, server.app().clone());
    let another_download = app.blobs.downloading.lock().await;
    server.put("/v1/artifacts/tools", at(&mirror, "tools", "real")).await.ok();
    let mut role = taking(&[("/a/tool", "")]);
    role["butane"] = (role["butane"].as_str().unwrap().to_owned()
        + "    - {path: /a/other, contents: {inline: a}}\n")
        .into();
    let agent = Agent::with(&server, role).await;
    let run = agent.run().await;
    assert_says(
        &run["items"],
        &["/a/tool", "artifact tools: the server has not finished mirroring"],
    );
    assert_eq!((&run["outcome"], &run["applied"]), (&json!("waiting"), &Value::Null));

    mirror.write("tools", "forged");
    drop(another_download);
    comes_to(&server, "tools", "failed").await;
    let run = agent.run().await;
    assert_says(&run["items"], &["cannot mirror it: `lariat artifact show tools`"]);
    assert!(run["outcome"] == "failed" && !run.to_string().contains(&mirror.url), "{run}");
    assert!(!agent.path("/a").exists());

    mirror.write("tools", "real");
    server.skip_minutes(60);
    comes_to(&server, "tools", "ready").await;
    agent.run().await;
    assert_eq!(agent.read("/a/tool") + &agent.read("/a/other"), "reala");
}

async fn a_member_that_cannot_be_had_is_named_and_nothing_is_written(server: TestServer) {
    upload(&server, archive()).await;
    let members = [("/a/a", "#one"), ("/a/b", "#two"), ("/a/c", "#link"), ("/a/d", "#three")];
    let agent = Agent::with(&server, taking(&members)).await;
    let phrases = [
        "/v1/doc/two",
        "in it match two",
        "/v1/bin/link in it is a link to one",
        "artifact tools: it has no file three",
    ];
    assert_says(&agent.run().await["items"], &phrases);
    // The same answer shows that it is not fetched again.
    fs::remove_dir_all(server.dir().join("blobs/sha256")).unwrap();
    assert_says(&agent.run().await["items"], &phrases);
    assert!(!agent.path("/a").exists());
}

async fn a_host_fetches_only_what_its_own_roles_name(server: TestServer) {
    upload(&server, "first").await;
    declare(&server, "a", taking(&[("/a", "")])).await.ok();
    let own = Node::built(&server, 1, json!({"roles": ["a"]})).await;
    let other = Node::built(&server, 2, json!({})).await;
    server.put_host(3, json!({"roles": ["a"]})).await.ok();
    let first = config(&server).await["target"].clone();
    assert_eq!(fetch(&server, &own, "first").await.text, "first");
    fetch(&server, &own, "the kernel").await.refused(409, &["none of this host's roles"]);
    claim_to_run(&server, &other, &first).await;
    fetch(&server, &other, "first").await.refused(409, &["none of this host's roles"]);

    claim_to_run(&server, &own, &first).await;
    server.put_host(1, json!({})).await.ok();
    assert_eq!(fetch(&server, &own, "first").await.text, "first", "it may have to roll back");
    claim_to_run(&server, &own, &config(&server).await["target"]).await;
    fetch(&server, &own, "first").await.refused(409, &["none of this host's roles"]);

    server.put_host(1, json!({"roles": ["a"]})).await.ok();
    fs::write(server.app().blobs.path(sha256("first")), "damaged").unwrap();
    fetch(&server, &own, "first").await.refused(404, &["has lost it"]);
}

async fn only_another_file_changes_a_revision_and_one_in_use_is_not_deleted(server: TestServer) {
    upload(&server, "first").await;
    declare(&server, "a", taking(&[("/a", "")])).await.ok();
    server.put_host(1, json!({"roles": ["a"]})).await.ok();
    let first = config(&server).await["target"].clone();
    let mirror = Mirror::start(&server, false).await;
    let artifacts = json!({"tools": at(&mirror, "a", "first"), "spare": at(&mirror, "b", "spare")});
    server.apply(json!({"artifacts": artifacts})).await.ok();
    assert_eq!(config(&server).await["target"], first);
    upload(&server, "second").await;
    assert_ne!(config(&server).await["target"], first);

    let phrases = ["artifact tools: a host's roles still use it", "host n1: role a"];
    server.delete("/v1/artifacts/tools").await.refused(409, &phrases);
    assert_eq!(server.delete("/v1/artifacts/spare").await.status, 204);
    let early = with(taking(&[("/a", "")]), json!({"stage": "bootstrap"}));
    declare(&server, "a", early).await.refused(422, &["a role of the production stage"]);
    for (file, phrase) in [(("/boot/a", ""), "under /boot"), (("/a", "#../a"), "after `#`")] {
        declare(&server, "a", taking(&[file])).await.refused(422, &[phrase]);
    }
}

async fn the_file_before_is_kept_while_a_rollout_has_not_reached_a_host(server: TestServer) {
    upload(&server, "first").await;
    declare(&server, "a", taking(&[("/a", "")])).await.ok();
    let mut nodes = Vec::new();
    for number in [1, 2] {
        let keys = json!({"roles": ["a"], "rollout": {"max_down": 1}});
        nodes.push(Node::built(&server, number, keys).await);
        let target = server.host(&format!("n{number}")).await["config"]["target"].clone();
        claim_to_run(&server, nodes.last().unwrap(), &target).await;
    }
    upload(&server, "second").await;
    server.prune(json!({})).await;
    assert_eq!(fetch(&server, &nodes[1], "first").await.text, "first");
    fetch(&server, &nodes[1], "second").await.refused(409, &["none of this host's roles"]);
}
