//! Containers that run the real agent, by their hosts' names.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_tests::{Container, Lab, wait_for};
use serde_json::{Value, json};

/// Three API servers start slowly on two cores.
pub(crate) const DEADLINE: Duration = Duration::from_secs(15 * 60);

/// If a test panics, what the cluster's units logged is printed.
pub(crate) struct Fleet<'a> {
    pub(crate) lab: &'a Lab,
    running: BTreeMap<String, Container>,
}

/// A name ends with a digit of its own.
fn mac(name: &str) -> String {
    format!("52:54:00:00:0d:0{}", &name[name.len() - 1..])
}

/// A host's entry in the inventory.
pub(crate) fn host(name: &str, roles: &[&str]) -> Value {
    json!({"group": "rack", "macs": [mac(name)], "roles": roles})
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(lab: &'a Lab) -> Self {
        Self { lab, running: BTreeMap::new() }
    }

    /// Starts a host that is declared, with nothing on its disk, and enrolls it.
    pub(crate) fn build(&mut self, name: &str) -> Result<()> {
        let container = self.lab.add_container(name, &mac(name))?;
        container.shell(&self.lab.server.lariat(&format!("host enroll {name}"))?)?;
        self.running.insert(name.into(), container);
        Ok(())
    }

    /// As if its power were cut and its disk lost.
    pub(crate) fn destroy(&mut self, name: &str) {
        self.running.remove(name);
    }

    pub(crate) fn node(&self, name: &str) -> Result<&Container> {
        self.running.get(name).with_context(|| format!("{name} does not run"))
    }

    pub(crate) fn shell(&self, name: &str, command: &str) -> Result<String> {
        self.node(name)?.shell(command)
    }

    /// Waits until a command succeeds there, and gives what it printed.
    pub(crate) fn until(&self, name: &str, command: &str) -> Result<String> {
        wait_for(&format!("`{command}` on {name}"), DEADLINE, || Ok(self.shell(name, command).ok()))
    }

    pub(crate) fn state(&self, name: &str) -> Result<String> {
        let host: Value = self.lab.server.lariat_json(&format!("host show {name}"))?;
        Ok(host["config"]["state"].as_str().unwrap_or_default().into())
    }

    pub(crate) fn report(&self, name: &str) -> Result<String> {
        self.lab.server.lariat(&format!("host reports {name} -n 1"))
    }

    /// Waits until every container has its latest config and is well, and no rollout is left.
    pub(crate) fn settle(&self) -> Result<()> {
        wait_for("every host to be current", DEADLINE, || {
            thread::sleep(Duration::from_secs(1));
            let rollouts: Vec<Value> = self.lab.server.lariat_json("rollout list")?;
            ensure!(rollouts.iter().all(|it| it["state"] != "failed"), "{rollouts:#?}");
            let mut is_settled =
                !rollouts.iter().any(|it| it["state"] == "running" || it["state"] == "aborting");
            for name in self.running.keys() {
                let state = self.state(name)?;
                let is_stuck = ["rolled_back", "error"].contains(&state.as_str());
                ensure!(!is_stuck, "{name} is {state}:\n{}", self.report(name)?);
                is_settled &= state == "current";
            }
            Ok(is_settled.then_some(()))
        })
    }

    /// As that member has them: the ID of each that votes, by its name.
    pub(crate) fn voters(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let list = self.shell(name, "/etc/etcd/ctl member list")?;
        let rows = list.lines().map(|line| line.split(", ").collect::<Vec<_>>());
        Ok(rows.filter(|row| row[5] == "false").map(|row| (row[2].into(), row[0].into())).collect())
    }

    /// It differs after each start of the unit.
    pub(crate) fn invocation(&self, name: &str, unit: &str) -> Result<String> {
        self.shell(name, &format!("systemctl show --value --property InvocationID {unit}"))
    }
}

impl Drop for Fleet<'_> {
    fn drop(&mut self) {
        for (name, container) in self.running.iter().filter(|_| thread::panicking()) {
            let log = "for unit in etcd etcd-membership kube-apiserver; do
                journalctl --unit $unit --lines 25 --no-hostname | cut -c 1-300; done";
            let texts = [self.report(name), container.shell(log)];
            eprintln!("\n──── {name} ────");
            for text in texts {
                eprintln!("{}", text.unwrap_or_else(|error| format!("{error:#}")));
            }
        }
    }
}
