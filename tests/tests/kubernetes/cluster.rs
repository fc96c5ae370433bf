//! Three hosts of etcd and the control plane, from one `lariat apply`.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use anyhow::{Context, Result};
use lariat_tests::{Lab, Run};
use serde_json::{Value, json};

use crate::fleet::{self, Fleet};
use crate::programs;

pub(crate) const PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];

pub(crate) struct Cluster<'a> {
    fleet: Fleet<'a>,
    pub(crate) client: Client<'a>,
}

/// The real kubectl, beside the server.
#[derive(Clone)]
pub(crate) struct Client<'a> {
    lab: &'a Lab,
    kubectl: PathBuf,
}

/// The part of an inventory that chooses these programs.
pub(crate) fn release(etcd: &str, kubernetes: &str) -> Result<Value> {
    let mut artifacts = json!({});
    for name in [format!("etcd-{etcd}"), format!("kubernetes-server-{kubernetes}")] {
        artifacts[&name] = programs::artifact(&name)?;
    }
    let params = json!({"etcd_version": etcd, "kubernetes_version": kubernetes});
    Ok(json!({"version": 1, "artifacts": artifacts, "params": params}))
}

pub(crate) fn merge(into: &mut Value, more: Value) {
    match more {
        Value::Object(keys) if into.is_object() => {
            keys.into_iter().for_each(|(key, value)| merge(&mut into[key], value));
        }
        more => *into = more,
    }
}

impl<'a> Cluster<'a> {
    /// Applies the inventory with `extra` merged into it, and enrolls the three. It does not wait.
    pub(crate) fn start(lab: &'a Lab, extra: Value) -> Result<Self> {
        let mut inventory = release("3.4.16", "1.34.3")?;
        for name in PLANES {
            inventory["hosts"][name] = fleet::host(name, &["etcd", "kubernetes-control-plane"]);
        }
        merge(&mut inventory, extra);
        lab.server.apply(&inventory)?;
        let mut fleet = Fleet::new(lab);
        // The founder comes last, so that the others have to wait for it.
        PLANES.iter().rev().try_for_each(|name| fleet.build(name))?;
        Ok(Self { fleet, client: Client { lab, kubectl: programs::folder()?.join("kubectl") } })
    }

    /// Asks the first host, with a new login.
    pub(crate) fn kubectl(&self, arguments: &str) -> Result<String> {
        self.kubectl_at(PLANES[0], arguments)
    }

    pub(crate) fn kubectl_at(&self, host: &str, arguments: &str) -> Result<String> {
        self.client.log_in("admin", host)?;
        self.client.run("admin", arguments)
    }
}

impl Client<'_> {
    fn file(&self, name: &str) -> PathBuf {
        self.lab.network.namespace().folder().join(name)
    }

    /// Replaces the kubeconfig of this name.
    pub(crate) fn log_in(&self, kubeconfig: &str, host: &str) -> Result<()> {
        let mut lariat = self.lab.server.command()?;
        lariat.args(["role", "login", "kubernetes-control-plane", "--host", host, "--out"]);
        lariat.arg(self.file(kubeconfig)).run().map(drop).context("logging in")
    }

    pub(crate) fn run(&self, kubeconfig: &str, arguments: &str) -> Result<String> {
        let mut kubectl = self.lab.network.namespace().command(&self.kubectl);
        kubectl.env("NO_PROXY", "*").env("no_proxy", "*");
        kubectl.arg("--kubeconfig").arg(self.file(kubeconfig));
        kubectl.arg("--cache-dir").arg(self.file("kubectl-cache"));
        kubectl.args(arguments.split_whitespace()).run()
    }
}

impl<'a> Deref for Cluster<'a> {
    type Target = Fleet<'a>;

    fn deref(&self) -> &Self::Target {
        &self.fleet
    }
}

impl DerefMut for Cluster<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.fleet
    }
}
