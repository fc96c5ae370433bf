//! The built-in roles `etcd` and `kubernetes-control-plane`: what they refuse, and what they give.

use lariat_model::agent::routes::FACTS;
use serde_json::{Value, json};

use super::rendered;
use crate::tests::support::{Node, Reply, TestServer, assert_says, host};

crate::tests::on_both_databases!(
    kubernetes_preflight_tells_all_that_is_wrong_and_changes_nothing,
    kubernetes_preflight_names_each_mistake,
    kubernetes_may_have_its_etcd_on_other_hosts,
    etcd_gets_the_programs_and_flags_of_its_version_and_none_for_its_peers,
);

const BOTH: [&str; 2] = ["etcd", "kubernetes-control-plane"];

/// One host with both roles, and nothing wrong.
async fn site(server: &TestServer) -> Value {
    let file = server.upload("programs").await;
    let artifact = json!({"file": file, "architecture": "x86_64"});
    json!({
        "artifacts": {"etcd-3.4.9": artifact, "etcd-3.6.5": artifact, "kubernetes-server-1.34.3": artifact},
        "params": {"etcd_version": "3.6.5", "kubernetes_version": "1.34.3"},
        "hosts": {"n1": host(1, json!({"roles": BOTH}))},
    })
}

/// Applies the site with these values set, each by a path such as `params/etcd_version`.
async fn apply_with(server: &TestServer, changes: Value) -> Reply {
    let mut site = site(server).await;
    for (path, value) in changes.as_object().unwrap() {
        *path.split('/').fold(&mut site, |it, key| &mut it[key]) = value.clone();
    }
    server.apply(site).await
}

async fn file(server: &TestServer, host: &str, path: &str) -> String {
    Node::file(&rendered(server, host, "config").await, path)
}

async fn kubernetes_preflight_tells_all_that_is_wrong_and_changes_nothing(server: TestServer) {
    let node = Node::built(&server, 1, json!({})).await;
    let facts = json!({
        "memory": {"system": {"total_bytes": 512 << 20}},
        "processors": {"count": 1},
        "kernelrelease": "4.9.0-3-arm64",
        "os": {"hardware": "aarch64"},
    });
    node.post(&server, FACTS, json!({"facts": facts})).await.ok();
    let before = rendered(&server, "n1", "config").await;

    let changes = json!({
        "hosts/n2": host(2, json!({"roles": ["etcd"]})),
        "params/kubernetes_pod_range": "198.18.0.0/16",
        "params/kubernetes_service_range": "198.18.200.0/24",
    });
    let said = [
        "etcd needs an odd number of members, and has 2 (n1, n2)",
        "etcd needs 1024 MiB of memory, and this machine has 512 MiB",
        "kubernetes-control-plane needs 2048 MiB of memory",
        "needs 2 CPUs, and this machine has 1",
        "needs Linux 4.19 or later",
        "the artifact etcd-3.6.5 is for x86_64, and this machine is aarch64",
        "`kubernetes_pod_range` 198.18.0.0/16 overlaps the subnet private",
        "overlaps `kubernetes_service_range` 198.18.200.0/24",
    ];
    apply_with(&server, changes).await.refused(422, &said);
    assert_eq!(rendered(&server, "n1", "config").await, before);
    for path in ["/v1/hosts/n2", "/v1/artifacts/etcd-3.6.5"] {
        server.get(path).await.refused(404, &[]);
    }
    assert_eq!(server.get("/v1/authorities").await.ok()["items"], json!([]));
}

async fn kubernetes_preflight_names_each_mistake(server: TestServer) {
    let other = host(2, json!({"roles": [BOTH[1]], "params": {"kubernetes_domain": "other"}}));
    for (path, value, phrase) in [
        ("hosts/n1/roles", json!([BOTH[1]]), "no host has the role etcd"),
        ("hosts/n2", other, "`kubernetes_domain` is not as on n1"),
        ("params/etcd_version", json!(3.5), "`etcd_version` must be a version in quotes"),
        ("params/etcd_version", json!("3.3.27"), "must be 3.4 or later"),
        ("params/kubernetes_version", json!(null), "`kubernetes_version` must be a version"),
        ("params/kubernetes_version", json!("1.35.0"), "there is no artifact"),
        ("params/etcd_snapshots_kept", json!(0), "from 1 to 1000"),
        ("params/etcd_snapshot_schedule", json!("daily\nUnit=reboot.target"), "OnCalendar"),
        ("params/etcd_flags", json!({"force-new-cluster": true}), "the role sets itself"),
        ("params/etcd_flags", json!(["--debug"]), "must be a map of flags"),
        ("params/kube_apiserver_flags", json!({"--v": 2}), "without its dashes"),
        ("params/kube_scheduler_flags", json!({"v": "2\n--master=x"}), "must be one line"),
        ("params/kubernetes_pod_range", json!("everything"), "must be one range"),
        ("params/kubernetes_pod_range", json!("10.244.0.0/25"), "from /8 to /24"),
        ("params/kubernetes_pod_range", json!("fd00::/56"), "must be IPv4"),
        ("params/kubernetes_service_range", json!("11.0.0.0/8"), "from /12 to /28"),
        ("params/kubernetes_domain", json!("Cluster local"), "must be a domain"),
        ("params/kubernetes_labels", json!({"a b": "c"}), "no label's name"),
        ("params/kubernetes_labels", json!({"ssd": true}), "must give ssd a text"),
        ("params/kubernetes_addons", json!("flannel"), "must be a list of names"),
        ("params/kubernetes_addons", json!(["flannel"]), "which is no artifact"),
        ("params/kubernetes_api_url", json!("api.example.org"), "must be a URL"),
    ] {
        apply_with(&server, json!({path: value})).await.refused(422, &[phrase]);
    }
    server.get("/v1/hosts/n1").await.refused(404, &[]);
}

async fn kubernetes_may_have_its_etcd_on_other_hosts(server: TestServer) {
    let changes = json!({
        "hosts/n1/roles": [BOTH[1]],
        "hosts/n2": host(2, json!({"roles": ["etcd"]})),
        "params/kube_apiserver_flags": {"profiling": true, "oidc-username-prefix": "it's $ours: "},
    });
    apply_with(&server, changes).await.ok();
    let flags = file(&server, "n1", "/etc/kubernetes/control-plane/kube-apiserver/flags").await;
    let wanted = [
        "--etcd-servers=https://198.18.11.11:2379\n",
        "--profiling=true\n",
        "--oidc-username-prefix=it's $ours: \n",
    ];
    assert_says(&flags, &wanted);
    assert!(!flags.contains("--profiling=false"), "{flags}");
    assert!(flags.lines().all(|line| line.starts_with("--")), "{flags}");
}

async fn etcd_gets_the_programs_and_flags_of_its_version_and_none_for_its_peers(
    server: TestServer,
) {
    let has_etcdutl = async || {
        rendered(&server, "n1", "config").await.to_string().contains("\"/opt/bin/etcdutl\"")
    };
    apply_with(&server, json!({"params/etcd_version": "3.4.9"})).await.ok();
    assert!(!has_etcdutl().await);
    assert!(!file(&server, "n1", "/etc/etcd/flags").await.contains("watch-progress"));

    apply_with(&server, json!({})).await.ok();
    assert!(has_etcdutl().await);
    let flags = file(&server, "n1", "/etc/etcd/flags").await;
    assert_says(&flags, &["\n--watch-progress-notify-interval=5s\n"]);

    let member = |number| host(number, json!({"roles": ["etcd"]}));
    apply_with(&server, json!({"hosts/n2": member(2), "hosts/n3": member(3)})).await.ok();
    assert_eq!(file(&server, "n1", "/etc/etcd/flags").await, flags);
    let members = "MEMBERS='n1=198.18.11.10 n2=198.18.11.11 n3=198.18.11.12'";
    assert_says(file(&server, "n1", "/etc/etcd/settings.env").await, &[members]);
}
