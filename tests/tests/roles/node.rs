//! A host with a running agent, as its operator meets it.

use std::time::Duration;

use anyhow::{Result, ensure};
use lariat_tests::{Lab, wait_for};
use serde_json::{Value, json};

/// The longest run waits a minute for the server, twice.
const RUN_DEADLINE: Duration = Duration::from_secs(240);

pub(crate) struct Node<'a> {
    pub(crate) lab: &'a mut Lab,
    pub(crate) name: String,
}

impl<'a> Node<'a> {
    pub(crate) fn new(lab: &'a mut Lab, name: &str) -> Result<Self> {
        let node = Self { lab, name: name.into() };
        node.settles_as("current").map(|_| node)
    }

    pub(crate) fn root(&self, command: &str) -> Result<String> {
        self.lab.ssh(&self.name, &format!("sudo sh -ec '{}'", command.replace('\'', r"'\''")))
    }

    pub(crate) fn set(&self, keys: &str) -> Result<()> {
        self.lab.server.lariat(&format!("host set {} {keys}", self.name)).map(drop)
    }

    /// Gives it this role and the one named `other`, if there is one, and gives the run's report.
    pub(crate) fn give(&self, role: Value, other: &str, state: &str) -> Result<Value> {
        let before = self.latest_report()?["id"].clone();
        self.lab.server.apply(&json!({"version": 1, "roles": {"tried": role}}))?;
        self.set(&format!("roles=[tried,{other}]"))?;
        self.settles_as(state)?;
        self.first_report_after(&before)
    }

    /// Gives the run's report.
    pub(crate) fn take_roles_away(&self) -> Result<Value> {
        let before = self.latest_report()?["id"].clone();
        self.set("roles=[]")?;
        self.settles_as("current")?;
        self.first_report_after(&before)
    }

    /// Has the agent run, and gives the report.
    pub(crate) fn run(&self) -> Result<Value> {
        let before = self.latest_report()?["at"].clone();
        self.lab.server.lariat(&format!("host configure {}", self.name))?;
        wait_for("a run", RUN_DEADLINE, || {
            Ok(Some(self.latest_report()?).filter(|it| it["at"] != before))
        })
    }

    pub(crate) fn settles_as(&self, expected: &str) -> Result<()> {
        let state = wait_for("the agent to report", RUN_DEADLINE, || {
            let host: Value = self.lab.server.lariat_json(&format!("host show {}", self.name))?;
            let state = host["config"]["state"].as_str().unwrap_or_default();
            Ok((!["pending", "unmanaged"].contains(&state)).then(|| state.to_owned()))
        })?;
        let reports = self.lab.server.lariat(&format!("host reports {}", self.name))?;
        ensure!(state == expected, "it is {state}, and not {expected}:\n{reports}");
        Ok(())
    }

    pub(crate) fn latest_report(&self) -> Result<Value> {
        self.first_report_after(&Value::Null)
    }

    /// The latest, if there is none after that one.
    fn first_report_after(&self, id: &Value) -> Result<Value> {
        let all: Vec<Value> =
            self.lab.server.lariat_json(&format!("host reports {}", self.name))?;
        let place = all.iter().position(|report| report["id"] == *id).unwrap_or(0);
        Ok(all.get(place.saturating_sub(1)).cloned().unwrap_or_default())
    }
}

/// What the report says of the resource, as `status: message`.
pub(crate) fn told(report: &Value, resource: &str) -> String {
    let items = report["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["resource"] == resource);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    items
        .map(|item| format!("{}: {}", text(&item["status"]), text(&item["message"])))
        .collect::<Vec<_>>()
        .join("\n")
}
