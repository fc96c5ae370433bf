//! One cluster's life: formed, broken and rebuilt, renewed, upgraded and restored.

use std::fs;

use anyhow::{Context, Result, ensure};
use lariat_tests::{scenario, wait_for};
use serde_json::{Value, json};

use crate::cluster::{Cluster, PLANES, merge, release};
use crate::fleet::{self, DEADLINE};
use crate::writer::while_writing;
use crate::{alone, refusal, step};

const FOLDER: &str = "/etc/kubernetes/control-plane";

/// It defines a kind and uses it.
const ADD_ON: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.org}
spec:
  group: example.org
  scope: Cluster
  names: {plural: pools, singular: pool, kind: Pool}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: example.org/v1, kind: Pool, metadata: {name: first}}
";

#[test]
fn a_kubernetes_control_plane_loses_no_write_from_its_first_apply_to_a_restore() {
    let _turn = alone();
    scenario(|lab| {
        let add_on = lab.network.namespace().folder().join("pools.yaml");
        fs::write(&add_on, ADD_ON)?;
        let mut extra = release("3.4.9", "1.34.0")?;
        merge(&mut extra, json!({"artifacts": {"pools": {"file": add_on}}}));
        extra["params"]["kubernetes_addons"] = json!(["pools"]);
        let cluster = &mut Cluster::start(lab, extra)?;
        step("forming", || it_forms(cluster))?;
        step("labelling", || nodes_have_the_labels_of_the_inventory(cluster))?;
        step("losing etcd", || it_waits_while_etcd_is_away(cluster))?;
        step("rebuilding", || a_lost_node_stops_no_write_and_rejoins(cluster))?;
        step("upgrading", || new_versions_roll_through(cluster))?;
        step("a bad flag", || a_bad_flag_is_rolled_back_on_the_first_host(cluster))?;
        step("restarting", || a_restart_rolls_through(cluster))?;
        step("renewing", || new_keys_roll_through(cluster))?;
        step("replacing CAs", || new_authorities_roll_through(cluster))?;
        step("restoring", || a_snapshot_restores(cluster))
    });
}

fn on_each(cluster: &Cluster, command: &str) -> Result<Vec<String>> {
    PLANES.iter().map(|name| cluster.shell(name, command)).collect()
}

fn ensure_all_differ(before: &[String], after: &[String]) -> Result<()> {
    ensure!(before.iter().zip(after).all(|(old, new)| old != new), "{before:?} and {after:?}");
    Ok(())
}

fn it_forms(cluster: &Cluster) -> Result<()> {
    cluster.settle()?;
    assert!(cluster.voters("cp1")?.keys().eq(PLANES));
    assert_eq!(cluster.kubectl("get pools --output name")?, "pool.example.org/first");
    let who = cluster.kubectl("auth whoami")?;
    ensure!(who.contains("lariat:admins") && !who.contains("system:masters"), "{who}");
    cluster
        .kubectl("auth can-i get nodes --subresource proxy --as kube-apiserver-kubelet-client")?;
    let asked = cluster.kubectl("auth can-i get secrets --as kube-apiserver-kubelet-client");
    ensure!(refusal(asked)?.ends_with("no\n"));
    let owners = cluster.shell("cp1", "ps -o uid= -C etcd,kube-apiserver,kube-scheduler")?;
    ensure!(owners.lines().filter(|uid| uid.trim() != "0").count() == 3, "{owners}");

    // The controller manager makes the account, and each server takes the others' tokens.
    let token = wait_for("a service account", DEADLINE, || {
        Ok(cluster.kubectl("create token default").ok())
    })?;
    let ask = format!(
        ". {FOLDER}/settings.env && curl --silent --fail --cacert {FOLDER}/ca.crt \
         --header 'Authorization: Bearer {token}' $API/api"
    );
    on_each(cluster, &ask).map(drop)
}

fn nodes_have_the_labels_of_the_inventory(cluster: &Cluster) -> Result<()> {
    let before = cluster.invocation("cp1", "kube-apiserver")?;
    for mut labels in [json!({"example.org/rack": "12", "disk": "yes"}), json!({"disk": "ssd"})] {
        let mut host = fleet::host("node9", &["kubernetes-node"]);
        host["params"] = json!({"kubernetes_labels": labels});
        // It is never built, so its role need hold nothing.
        let roles = json!({"kubernetes-node": {"check": "true"}});
        cluster
            .lab
            .server
            .apply(&json!({"version": 1, "roles": roles, "hosts": {"node9": host}}))?;
        cluster.settle()?;
        let node: Value = serde_json::from_str(&cluster.kubectl("get node node9 --output json")?)?;
        labels["node-role.kubernetes.io/worker"] = json!("");
        assert_eq!(node["metadata"]["labels"], labels);
    }
    assert_eq!(cluster.invocation("cp1", "kube-apiserver")?, before);
    Ok(())
}

fn it_waits_while_etcd_is_away(cluster: &Cluster) -> Result<()> {
    cluster.shell("cp2", "systemctl stop etcd")?;
    cluster.shell("cp3", "systemctl stop etcd")?;
    cluster.shell("cp1", "systemctl kill --signal KILL kube-apiserver")?;
    cluster.until("cp1", "journalctl --unit kube-apiserver --lines 1 | grep 'waiting for etcd'")?;
    let said = cluster.shell("cp1", &format!("bash {FOLDER}/check; test $? = 75"))?;
    assert_eq!(said, "waiting for etcd on cp1, cp2, cp3");
    on_each(cluster, "systemctl start etcd")?;
    PLANES
        .iter()
        .try_for_each(|name| cluster.until(name, &format!("bash {FOLDER}/check")).map(drop))
}

fn a_lost_node_stops_no_write_and_rejoins(cluster: &mut Cluster) -> Result<()> {
    let before = cluster.voters("cp2")?;
    while_writing(cluster, "rebuild", |cluster| {
        // The one that founded the cluster, and must not do so again.
        cluster.destroy("cp1");
        wait_for("a write without cp1", DEADLINE, || {
            let made = cluster.kubectl_at("cp2", "create configmap without --request-timeout 15s");
            Ok(made.or_else(|_| cluster.kubectl_at("cp3", "get configmap without")).ok())
        })?;
        cluster.build("cp1")?;
        cluster.until("cp1", &format!("bash {FOLDER}/check")).map(drop)
    })?;
    cluster.kubectl("get configmap without")?;
    let after = cluster.voters("cp1")?;
    assert!(after.keys().eq(PLANES));
    assert_ne!(after["cp1"], before["cp1"]);
    assert_eq!((&after["cp2"], &after["cp3"]), (&before["cp2"], &before["cp3"]));
    Ok(())
}

fn new_versions_roll_through(cluster: &mut Cluster) -> Result<()> {
    let ensure_running = |cluster: &Cluster, etcd: &str, kubernetes: &str| {
        for name in PLANES {
            let status = cluster.shell(name, "/etc/etcd/ctl endpoint status")?;
            ensure!(status.contains(&format!(", {etcd},")), "{status}");
            let version: Value =
                serde_json::from_str(&cluster.kubectl_at(name, "get --raw /version")?)?;
            let version = version["gitVersion"].as_str().context("no version")?;
            ensure!(version.starts_with(kubernetes), "{name} runs {version}");
        }
        Ok(())
    };
    ensure_running(cluster, "3.4.9", "v1.34.0")?;
    while_writing(cluster, "upgrade", |cluster| {
        cluster.lab.server.apply(&release("3.4.16", "1.34.3")?)
    })?;
    ensure_running(cluster, "3.4.16", "v1.34.3")
}

fn a_bad_flag_is_rolled_back_on_the_first_host(cluster: &mut Cluster) -> Result<()> {
    let untouched = cluster.invocation("cp2", "kube-apiserver")?;
    while_writing(cluster, "mistake", |cluster| {
        let set = |flags| {
            cluster
                .lab
                .server
                .apply(&json!({"version": 1, "params": {"kube_apiserver_flags": flags}}))
        };
        set(json!({"no-such-flag": true}))?;
        wait_for("the rollback", DEADLINE, || {
            Ok((cluster.state("cp1")? == "rolled_back").then_some(()))
        })?;
        cluster.until("cp1", &format!("bash {FOLDER}/check"))?;
        set(Value::Null)?;
        wait_for("the mended config", DEADLINE, || {
            Ok((cluster.state("cp1")? == "current").then_some(()))
        })
    })?;
    assert_eq!(cluster.invocation("cp2", "kube-apiserver")?, untouched);
    Ok(())
}

fn a_restart_rolls_through(cluster: &mut Cluster) -> Result<()> {
    let starts = |cluster: &Cluster, unit| -> Result<Vec<_>> {
        PLANES.iter().map(|name| cluster.invocation(name, unit)).collect()
    };
    let (api, etcd) = (starts(cluster, "kube-apiserver")?, starts(cluster, "etcd")?);
    while_writing(cluster, "restart", |cluster| {
        cluster.lab.server.lariat("role restart kubernetes-control-plane --wait").map(drop)
    })?;
    assert_eq!(starts(cluster, "etcd")?, etcd);
    ensure_all_differ(&api, &starts(cluster, "kube-apiserver")?)
}

/// The public key that each host shows on this port.
fn served_keys(cluster: &Cluster, port: u16) -> Result<Vec<String>> {
    let ask = format!(
        ". /etc/etcd/settings.env && openssl s_client -connect $ADDRESS:{port} </dev/null 2>/dev/null |
            openssl x509 -noout -pubkey"
    );
    on_each(cluster, &ask)
}

fn new_keys_roll_through(cluster: &mut Cluster) -> Result<()> {
    for (role, port) in [("etcd", 2379), ("kubernetes-control-plane", 6443)] {
        let before = served_keys(cluster, port)?;
        while_writing(cluster, &format!("renew-{role}"), |cluster| {
            cluster.lab.server.lariat(&format!("role renew {role} --wait")).map(drop)
        })?;
        ensure_all_differ(&before, &served_keys(cluster, port)?)?;
    }
    Ok(())
}

fn new_authorities_roll_through(cluster: &mut Cluster) -> Result<()> {
    cluster.client.log_in("earlier", "cp1")?;
    for (ca, file) in
        [("etcd", "/etc/etcd/pki/ca.crt"), ("kubernetes", &format!("{FOLDER}/ca.crt"))]
    {
        let old = cluster.shell("cp1", &format!("cat {file}"))?;
        while_writing(cluster, &format!("replace-{ca}"), |cluster| {
            cluster.lab.server.lariat(&format!("ca replace {ca} --wait")).map(drop)
        })?;
        for trusted in on_each(cluster, &format!("cat {file}"))? {
            ensure!(!trusted.contains(&old), "the old CA {ca} is still trusted");
        }
    }
    let said = refusal(cluster.client.run("earlier", "get --raw /api --insecure-skip-tls-verify"))?;
    ensure!(said.contains("logged in") || said.contains("Forbidden"), "{said}");
    Ok(())
}

/// As docs/etcd.md has it.
fn a_snapshot_restores(cluster: &Cluster) -> Result<()> {
    cluster.kubectl("create configmap before")?;
    cluster.shell("cp2", "systemctl start etcd-snapshot")?;
    let snapshot = cluster.shell("cp2", "ls /var/lib/etcd-snapshots/*.db | tail -n 1")?;
    cluster.kubectl("create configmap after")?;

    on_each(cluster, "systemctl stop kube-apiserver kube-controller-manager kube-scheduler")?;
    for name in PLANES {
        fs::copy(
            cluster.node("cp2")?.path(&snapshot),
            cluster.node(name)?.path("/var/tmp/etcd.db"),
        )?;
    }
    on_each(cluster, "/etc/etcd/restore /var/tmp/etcd.db")?;
    on_each(cluster, "systemctl start kube-apiserver kube-controller-manager kube-scheduler")?;

    for name in PLANES {
        cluster.until(name, &format!("bash {FOLDER}/check"))?;
        cluster.kubectl_at(name, "get configmap before")?;
        ensure!(refusal(cluster.kubectl_at(name, "get configmap after"))?.contains("NotFound"));
        cluster.kubectl_at(name, &format!("create configmap restored-{name}"))?;
    }
    on_each(cluster, "ls /var/lib/etcd/aside-*-restore/member/snap/db").map(drop)
}
