//! A worker that Lariat builds from a blank disk. It is a guest, since a kubelet changes its kernel.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use lariat_tests::{
    DiskSpec, Firmware, Lab, Login, MachineSpec, Network, Run, checkout, scenario, wait_for,
};
use serde_json::{Value, json};

use crate::cluster::{Cluster, PLANES, merge};
use crate::fleet::DEADLINE;
use crate::{alone, programs, step};

const WORKER: &str = "node01";
const FILES: &str = "tests/tests/kubernetes/worker";
/// The lab has one minor version, and only another one drains. So 1.34.0 goes by this name.
const OLD: &str = "1.33.0";
const NEW: &str = "1.34.3";
/// Between two looks, which would otherwise take the CPU that the guest needs.
const PAUSE: Duration = Duration::from_secs(2);

#[test]
fn kubernetes_worker_joins_runs_pods_and_drains_for_an_upgrade() {
    let _turn = alone();
    scenario(|lab| {
        let disks = vec![DiskSpec::blank("SYSTEM").size_mib(16 << 10)];
        lab.add_stranger(MachineSpec { disks, ..MachineSpec::new(Firmware::Bios) })?;
        let cluster = Cluster::start(lab, inventory(lab)?)?;
        let worker = Worker { cluster, login: lab.login(WORKER)? };
        step("building the worker", || worker.joins())?;
        step("a pod and its service", || worker.runs_pods())?;
        step("the role base", || worker.has_its_base())?;
        step("a restart of containerd", || worker.keeps_pods_while_containerd_restarts())?;
        step("losing its API server", || worker.moves_to_another_api_server())?;
        step("an upgrade", || worker.drains_for_an_upgrade())?;
        step("kube-proxy with nftables", || worker.changes_its_proxys_mode())?;
        step("a sysctl that the kernel lacks", || worker.rolls_a_bad_sysctl_back())?;
        step("an admin's cordon", || worker.leaves_an_admins_cordon())
    });
}

fn inventory(lab: &Lab) -> Result<Value> {
    let file = |name: &str| checkout(FILES).join(name);
    let mut inventory = json!({
        "subnets": {"private": {
            "purpose": "private",
            "cidr": "10.11.0.0/24",
            "range": "10.11.0.10-10.11.0.199",
            "gateway": Network::IPV4,
            "ntp": [Network::IPV4],
            "dhcp": "serve",
        }},
        "artifacts": {
            format!("kubernetes-node-{OLD}"): programs::artifact("kubernetes-node-1.34.0")?,
            format!("kubernetes-node-{NEW}"): programs::artifact(&format!("kubernetes-node-{NEW}"))?,
        },
        "roles": {
            "grow-root": {"butane": file("grow-root.bu"), "stage": "bootstrap"},
            "site": {
                "butane": file("site.bu.j2"),
                "after": ["kubernetes-node"],
                "tasks": [{
                    "name": "image",
                    "command": "/opt/bin/ctr --namespace k8s.io images import /var/lib/busybox.tar",
                    "seconds": 600,
                }],
            },
        },
        "params": {
            "timezone": "Asia/Tokyo",
            "kernel_modules": ["macvlan"],
            "hosts_groups": ["rack"],
            "kubernetes_pause_image": "localhost/busybox:lab",
        },
        "hosts": {
            WORKER: lab.machine(WORKER)?.declaration("rack"),
            PLANES[0]: {"roles": ["base", "etcd", "kubernetes-control-plane"]},
        },
    });
    let own = json!({
        "roles": ["grow-root", "base", "kubernetes-node", "site"],
        "params": {"kubelet_version": OLD, "kubernetes_labels": {"rack": "a1"}},
    });
    merge(&mut inventory["hosts"][WORKER], own);
    merge(&mut inventory, runtime(&lab.network.namespace().subfolder("runtime")?)?);
    Ok(inventory)
}

/// The part of the inventory with Debian's containerd, runc and CNI plugins, and an image.
fn runtime(folder: &Path) -> Result<Value> {
    Command::new(checkout("tests/scripts/pack-runtime")).arg(folder).run()?;
    let mut part = json!({"artifacts": {"busybox": {"file": folder.join("busybox.tar")}}});
    for file in ["containerd.tar", "runc", "cni-plugins.tar"] {
        let name = file.trim_end_matches(".tar");
        let version = fs::read_to_string(folder.join(format!("{name}.version")))?;
        let version = version.trim();
        part["artifacts"][format!("{name}-{version}")] = json!({"file": folder.join(file)});
        part["params"][format!("{}_version", name.replace('-', "_"))] = version.into();
    }
    Ok(part)
}

struct Worker<'a> {
    cluster: Cluster<'a>,
    login: Login,
}

impl Worker<'_> {
    fn joins(&self) -> Result<()> {
        self.lariat(&format!("host provision {WORKER} --yes --wait"))?;
        self.settle()?;
        self.kubectl(&format!("wait --for=condition=Ready --timeout=10m node/{WORKER}"))?;
        let nodes = self.kubectl("get nodes --no-headers --selector rack=a1")?;
        let row: Vec<_> = nodes.split_whitespace().collect();
        ensure!(matches!(row[..], [WORKER, "Ready", "worker", _, "v1.34.0"]), "{nodes}");
        Ok(())
    }

    fn runs_pods(&self) -> Result<()> {
        self.kubectl(&format!("apply -f {}", checkout(FILES).join("workloads.yaml").display()))?;
        self.until("logs deployment/web", "listening")?;
        self.serves()
    }

    fn has_its_base(&self) -> Result<()> {
        let address = self.cluster.lab.server.host(PLANES[1])?.addresses["private"];
        for (command, expected) in [
            ("date +%Z", "JST"),
            ("ls -d /sys/module/macvlan", "/sys/module/macvlan"),
            ("cat /proc/sys/fs/inotify/max_user_instances", "8192"),
            ("ulimit -Sn", "65536"),
            ("systemctl show --value --property LimitNOFILESoft kubelet", "65536"),
            ("getent hosts cp2 | cut -d' ' -f1", &address.to_string()),
            ("sudo chronyc -c -n sources | cut -d, -f3", &Network::IPV4.to_string()),
            (
                "sudo fallocate -l 8M /var/swap && sudo chmod 600 /var/swap && sudo mkswap -q /var/swap \
              && sudo swapon /var/swap && sudo systemctl restart base && sudo swapon --show",
                "",
            ),
        ] {
            let said = self.login.run(command)?;
            ensure!(said == expected, "`{command}` gives {said}");
        }
        let check = "date +%Z; systemctl show --value --property ConditionResult base chronyd";
        let in_container = self.cluster.shell(PLANES[0], check)?;
        ensure!(in_container.split_whitespace().eq(["JST", "no", "no"]), "{in_container}");
        Ok(())
    }

    fn keeps_pods_while_containerd_restarts(&self) -> Result<()> {
        let before = self.login.run("pgrep httpd --oldest")?;
        self.login.run("sudo systemctl restart containerd")?;
        self.serves()?;
        ensure!(self.login.run("pgrep httpd --oldest")? == before, "the pod was restarted");
        Ok(())
    }

    fn moves_to_another_api_server(&self) -> Result<()> {
        let first = self.api_server()?;
        let other = PLANES.into_iter().find(|name| *name != first).context("three planes")?;
        let ask = |arguments: &str| self.cluster.kubectl_at(other, arguments);
        let ready =
            format!("get node {WORKER} -o jsonpath={{.status.conditions[?(@.type==\"Ready\")]}}");
        let since = || -> Result<Value> {
            let condition: Value = serde_json::from_str(&ask(&ready)?)?;
            ensure!(condition["status"] == "True", "{condition}");
            Ok(condition["lastTransitionTime"].clone())
        };
        let before = since()?;
        self.cluster.shell(first, "systemctl stop kube-apiserver")?;
        wait_for("the balancer to move", DEADLINE, || {
            Ok((self.api_server()? != first).then_some(()))
        })?;
        ask("run later --image localhost/busybox:lab --restart Never -- echo hello")?;
        wait_for("a new pod to run", DEADLINE, || {
            Ok(ask("logs later").ok().filter(|said| said == "hello"))
        })?;
        ensure!(since()? == before, "it was not Ready all along");
        self.cluster.shell(first, "systemctl start kube-apiserver")?;
        self.cluster.until(first, "bash /etc/kubernetes/control-plane/check").map(drop)
    }

    fn drains_for_an_upgrade(&self) -> Result<()> {
        let pod = |app| self.kubectl(&format!("get pods --selector app={app} -o name"));
        let (web, client) = (pod("web")?, pod("client")?);
        self.lariat(&format!("host set {WORKER} params.kubelet_version={NEW}"))?;

        // The budget allows no eviction, so the node must stay as it is.
        self.reaches("waiting")?;
        let report = self.cluster.report(WORKER)?;
        ensure!(report.contains("pod default/web-") && report.contains("budget"), "{report}");
        ensure!(self.node("spec.unschedulable")? == "true", "it is not cordoned");
        ensure!(self.login.run("/opt/bin/kubelet --version")?.ends_with("1.34.0"));
        ensure!(pod("web")? == web, "the budget was broken");

        self.kubectl("delete poddisruptionbudget web")?;
        self.settle()?;
        ensure!(self.node("status.nodeInfo.kubeletVersion")? == format!("v{NEW}"));
        ensure!(self.node("spec.unschedulable")?.is_empty(), "it is still cordoned");
        ensure!(pod("web")? != web, "the pod was not evicted");
        ensure!(pod("client")? == client, "the DaemonSet's pod was evicted");
        self.serves()
    }

    fn changes_its_proxys_mode(&self) -> Result<()> {
        let web = self.kubectl("get pods --selector app=web -o name")?;
        self.lariat(&format!("host set {WORKER} params.kube_proxy_config.mode=nftables"))?;
        self.settle()?;
        self.serves()?;
        self.login.run("sudo nft list table ip kube-proxy | grep 10.96.0.80")?;
        ensure!(self.kubectl("get pods --selector app=web -o name")? == web, "it was drained");
        Ok(())
    }

    fn rolls_a_bad_sysctl_back(&self) -> Result<()> {
        self.lariat(&format!("host set {WORKER} params.sysctls.nonsense=1"))?;
        self.reaches("rolled_back")?;
        self.login
            .run("systemctl is-active base && ! grep nonsense /etc/base/sysctl.conf")
            .map(drop)
    }

    fn leaves_an_admins_cordon(&self) -> Result<()> {
        self.kubectl(&format!("cordon {WORKER}"))?;
        self.login.run("cd /etc/kubernetes/node && sudo bash drain && sudo bash uncordon")?;
        ensure!(self.node("spec.unschedulable")? == "true", "it was uncordoned");
        Ok(())
    }

    /// From one pod to another, by way of the Service.
    fn serves(&self) -> Result<()> {
        let get = "exec daemonset/client -- busybox timeout 20 wget -q -O - http://10.96.0.80/";
        self.until(get, "served by the pod")
    }

    /// The host that the balancer forwards to.
    fn api_server(&self) -> Result<&'static str> {
        let log =
            "journalctl --unit kubernetes-balancer --output cat | grep ^Forwarding | tail -n 1";
        let said = self.login.run(log)?;
        for name in PLANES {
            let address = self.cluster.lab.server.host(name)?.addresses["private"];
            if said.ends_with(&format!(" {address}:6443")) {
                return Ok(name);
            }
        }
        bail!("the balancer says `{said}`")
    }

    fn reaches(&self, state: &str) -> Result<()> {
        wait_for(&format!("the worker to be {state}"), DEADLINE, || {
            thread::sleep(PAUSE);
            Ok((self.cluster.state(WORKER)? == state).then_some(()))
        })
    }

    fn settle(&self) -> Result<()> {
        wait_for("the worker to be current", DEADLINE, || {
            let state = self.cluster.state(WORKER)?;
            let is_stuck = ["rolled_back", "error"].contains(&state.as_str());
            ensure!(!is_stuck, "it is {state}:\n{}", self.cluster.report(WORKER)?);
            thread::sleep(PAUSE);
            Ok((state == "current").then_some(()))
        })?;
        self.cluster.settle()
    }

    fn until(&self, arguments: &str, expected: &str) -> Result<()> {
        let mut last = String::new();
        let found = wait_for(&format!("`kubectl {arguments}`"), DEADLINE, || {
            last = self.kubectl(arguments).unwrap_or_else(|error| format!("{error:#}"));
            thread::sleep(PAUSE);
            Ok((last == expected).then_some(()))
        });
        found.context(last)
    }

    fn node(&self, field: &str) -> Result<String> {
        self.kubectl(&format!("get node {WORKER} -o jsonpath={{.{field}}}"))
    }

    fn kubectl(&self, arguments: &str) -> Result<String> {
        self.cluster.kubectl(arguments)
    }

    fn lariat(&self, arguments: &str) -> Result<String> {
        self.cluster.lab.server.lariat(arguments)
    }
}
