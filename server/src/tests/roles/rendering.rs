//! What `apply` makes of roles.

use std::{io::Write, process::Command};

use super::*;
use crate::tests::{
    on_both_databases,
    support::{Database, assert_says, eventually, host},
};

on_both_databases! {
    a_template_sees_its_host_its_params_and_its_peers,
    a_role_that_breaks_any_host_is_refused_whole,
    a_role_waits_for_facts_and_follows_those_that_do_not_fluctuate,
    a_secret_is_made_once_and_never_given_back,
    only_the_hosts_that_an_edit_changes_get_a_new_target,
    the_built_in_role_is_valid_and_can_be_replaced,
}

async fn a_template_sees_its_host_its_params_and_its_peers(server: TestServer) {
    let text = "{{ host.fqdn }} {{ host.addresses.public }} {{ params.a }}{{ params.b }}{{ params.c }} \
                {{ roles.db | map(attribute='address') | join(',') }} {{ groups.rack | length }}";
    let inventory = json!({
        "params": {"a": 1, "b": 1, "c": 1},
        "roles": {"peers": files(&[("/etc/peers", text)]), "db": files(&[])},
        "groups": {"rack": {"subnets": ["private", "public"], "roles": ["peers"], "params": {"b": 2, "c": 2}}},
        "hosts": {"n1": host(1, json!({"params": {"c": 3}})), "n2": host(2, json!({"roles": ["db"]}))},
    });
    server.apply(inventory.clone()).await.ok();
    let peers = async || Node::file(&rendered(&server, "n1", "config").await, "/etc/peers");
    assert_eq!(peers().await, "n1.example.com 2001:db8:11::10 123 198.18.11.11 2");
    assert_eq!(server.apply(inventory).await.ok()["changes"], json!([]));

    let before = config(&server).await["target"].clone();
    server.put_host(3, json!({"roles": ["db"]})).await.ok();
    assert_says(peers().await, &["198.18.11.11,198.18.11.12 3"]);
    assert_ne!(config(&server).await["target"], before);
    server.apply(json!({"params": {"a": null}})).await.refused(422, &["`params.a` is not defined"]);
}

async fn a_role_that_breaks_any_host_is_refused_whole(server: TestServer) {
    server.apply(json!({"roles": {"a": files(&[("/etc/a", "")]), "b": files(&[])}})).await.ok();
    for number in 1..=5 {
        server.put_host(number, json!({"roles": ["a", "b"]})).await.ok();
    }
    let (before, role) = (config(&server).await, server.get("/v1/roles/b").await.ok());
    for (new, phrase) in [
        (
            files(&[("/etc/a", "")]),
            "host n1 and 4 more: role b: butane:5: /etc/a is also claimed by role a, at butane:5",
        ),
        (
            files(&[("/etc/b", "{{ params.typo }}")]),
            "role b: butane:7: `params.typo` is not defined",
        ),
        (
            json!({"butane": "b.bu", "text": "variant: fcos\nversion: 1.4.0\ngrub: {}"}),
            "role b: b.bu:3: `grub`",
        ),
        (json!({"butane": "/etc/shadow"}), "only `lariat apply` reads files"),
    ] {
        declare(&server, "b", new).await.refused(422, &[phrase]);
    }
    server.delete("/v1/roles/b").await.refused(409, &["host n1 still uses it"]);
    server.put_host(6, json!({"roles": ["c"]})).await.refused(422, &["no role named c"]);
    server.put("/v1/roles/b", role.clone()).await.ok();
    assert_eq!((config(&server).await, server.get("/v1/roles/b").await.ok()), (before, role));
}

async fn a_role_waits_for_facts_and_follows_those_that_do_not_fluctuate(server: TestServer) {
    let text = "{{ facts.memory.system }} {{ facts.uptime | default('-') }}";
    declare(&server, "a", files(&[("/etc/a", text)])).await.ok();
    server.put_host(1, json!({"roles": ["a"]})).await.ok();
    assert_eq!(config(&server).await["state"], "waiting");
    let upload = async |total: u64, moving: u64| {
        let facts = json!({"uptime": moving, "memory": {"system": {"total_bytes": total, "used_bytes": moving}}});
        server.post("/api/hosts/facts", json!({"name": "n1", "facts": facts})).await.ok();
    };
    let target_after = async |old: &Value| {
        eventually("a new target", async || {
            Some(config(&server).await["target"].clone()).filter(|it| it != old)
        })
        .await
    };
    upload(8, 1).await;
    let first = target_after(&Value::Null).await;
    let text = Node::file(&rendered(&server, "n1", "config").await, "/etc/a");
    assert_eq!(text.replace(' ', ""), r#"{"total_bytes":8}-"#);
    upload(8, 2).await;
    assert!(server.app().store.read().await.unwrap().stale_hosts().await.unwrap().is_empty());
    upload(16, 2).await;
    target_after(&first).await;
}

async fn a_secret_is_made_once_and_never_given_back(server: TestServer) {
    let inventory = json!({
        "secrets": {"given": "hunter2-hunter2", "made": {"generate": true, "length": 20}},
        "roles": {"a": files(&[("/etc/a", "{{ secrets.given }} {{ secrets.made }}")])},
    });
    server.apply(inventory.clone()).await.ok();
    let node = Node::built(&server, 1, json!({"roles": ["a"]})).await;
    let on_node = async || {
        let source = &revision(&server, &node).await.ok()["parts"][1]["nodes"][0]["form"]["file"]
            [0]["inline"];
        String::from_utf8(
            serde_json::from_value::<lariat_model::revision::Bytes>(source.clone()).unwrap().0,
        )
        .unwrap()
    };
    let first = on_node().await;
    assert!(first.starts_with("hunter2-hunter2 ") && first.len() == 36, "{first}");
    assert_eq!(server.apply(inventory).await.ok()["changes"], json!([]));
    for name in ["given", "made"] {
        let route = format!("/v1/secrets/{name}");
        server.put(&route, server.get(&route).await.ok()).await.ok();
    }
    assert_eq!(on_node().await, first);

    for route in ["secrets", "roles", "hosts/n1", "hosts/n1/render/config", "hosts/n1/events"] {
        let reply = server.get(&format!("/v1/{route}")).await.ok().to_string();
        assert!(first.split(' ').all(|secret| !reply.contains(secret)), "{reply}");
    }
    let stored = "SELECT count(*) AS n FROM declarations WHERE spec LIKE '%hunter2%'";
    assert_eq!(server.app().store.read().await.unwrap().raw_number(stored).await, 0);
    server.delete("/v1/secrets/made").await.refused(422, &["`secrets.made` is not defined"]);
    server.post("/v1/secrets/made/rotate", json!({})).await.ok();
    assert_ne!(on_node().await, first);
}

async fn only_the_hosts_that_an_edit_changes_get_a_new_target(server: TestServer) {
    declare(&server, "a", files(&[("/etc/a", "one")])).await.ok();
    let node = Node::built(&server, 1, json!({"roles": ["a"]})).await;
    server.put_host(2, json!({})).await.ok();
    let other = server.host("n2").await["config"].clone();
    let known = node.post(&server, routes::WATCH, json!({})).await.ok();

    let edit = async { declare(&server, "a", files(&[("/etc/a", "two")])).await.ok() };
    let (news, _) = tokio::join!(node.post(&server, routes::WATCH, json!({"known": known})), edit);
    assert_ne!(news.ok(), known);
    assert_eq!(server.host("n2").await["config"], other);

    let mut tx = server.app().store.write().await.unwrap();
    tx.trim_revisions().await.unwrap();
    assert_eq!(tx.raw_number("SELECT count(*) AS n FROM role_parts").await, 2);
    tx.commit().await.unwrap();
    assert_eq!(revision(&server, &node).await.ok()["id"], news.ok()["target"]);
}

async fn the_built_in_role_is_valid_and_can_be_replaced(server: TestServer) {
    server
        .put_host(1, json!({"roles": ["puppet"], "params": {"puppet_server": "p.example.com"}}))
        .await
        .ok();
    for what in ["ignition", "config"] {
        let config = rendered(&server, "n1", what).await;
        assert_says(
            Node::file(&config, "/etc/puppetlabs/puppet/puppet.conf"),
            &["n1.example.com", "ca_server = p.example.com"],
        );
        let mut file = tempfile::NamedTempFile::new().unwrap();
        write!(file, "{config}").unwrap();
        assert!(Command::new("ignition-validate").arg(file.path()).status().unwrap().success());
    }
    server.put("/v1/roles/puppet", server.get("/v1/roles/puppet").await.ok()).await.ok();
    server.delete("/v1/roles/puppet").await.refused(409, &["built in"]);
    declare(&server, "puppet", files(&[("/etc/mine", "mine")])).await.ok();
    assert_eq!(Node::file(&rendered(&server, "n1", "config").await, "/etc/mine"), "mine");
}

/// With a program in Podman's place that notes how it was called.
#[test]
fn the_puppet_role_runs_once_at_bootstrap_and_then_in_production() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let podman = folder.path().join("podman");
    std::fs::write(
        &podman,
        "#!/bin/sh\necho \"$@\" | grep -o 'FACTER_[^ ]*' >>calls\nexit $STATUS\n",
    )
    .unwrap();
    std::fs::set_permissions(&podman, std::fs::Permissions::from_mode(0o755)).unwrap();
    for status in ["4", "2", "0"] {
        let mut script = Command::new("/bin/sh");
        script
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../boot-templates/roles/puppet/run-agent"));
        script
            .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()))
            .env("STATUS", status);
        script
            .env("PUPPET_IMAGE", "image")
            .env("STATE_DIRECTORY", folder.path())
            .current_dir(&folder)
            .status()
            .unwrap();
    }
    let calls = std::fs::read_to_string(folder.path().join("calls"))
        .unwrap()
        .replace("FACTER_lifecycle_stage=", "");
    assert_eq!(calls, "bootstrap\nbootstrap\nproduction\nproduction\n");
}

#[tokio::test]
async fn an_edit_on_one_server_wakes_an_agent_that_waits_on_another() {
    let server = TestServer::start(Database::Postgres).await;
    let (node, twin) = (Node::built(&server, 1, json!({})).await, server.twin().await);
    let known = node.post(&twin, routes::WATCH, json!({})).await.ok();
    let edit = server.put_host(1, json!({"drift": "report"}));
    let (news, _) = tokio::join!(node.post(&twin, routes::WATCH, json!({"known": known})), edit);
    assert_eq!(news.ok()["target"], config(&server).await["target"]);
}
