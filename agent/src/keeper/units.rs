//! Units: enabled and started as their roles say, and restarted when what they watch has changed.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, anyhow};
use lariat_model::{
    inventory::DriftAction,
    report::Status,
    revision::{Revision, Unit},
};

use super::{
    Pass,
    ledger::{HeldUnit, Original},
    systemd::{self, Standing, is_template},
    tally::Resource,
};

/// `systemctl start` succeeds once a simple service is forked, whatever it does next.
const SETTLING: Duration = Duration::from_secs(2);

/// By name, each with the first role that has it.
pub(super) type Wanted = BTreeMap<String, (String, Unit)>;

pub(super) fn wanted(revision: &Revision) -> Wanted {
    let mut all = Wanted::new();
    for part in &revision.parts {
        for unit in &part.units {
            let blank = || (part.role.clone(), Unit { name: unit.name.clone(), ..Unit::default() });
            let (_, merged) = all.entry(unit.name.clone()).or_insert_with(blank);
            merged.enabled = merged.enabled.or(unit.enabled);
            merged.file = merged.file.take().or(unit.file.clone());
            merged.masked |= unit.masked;
            merged.generated |= unit.generated;
            merged.watches.extend_from_slice(&unit.watches);
        }
    }
    all
}

/// None where its roles leave that to whatever else starts it.
fn should_run(unit: &Unit) -> Option<bool> {
    if unit.masked { Some(false) } else { unit.enabled.or(unit.generated.then_some(true)) }
}

/// To stop a mount, a slice or a target would take down all that depends on it.
fn may_stop(name: &str) -> bool {
    let is_safe =
        [".service", ".socket", ".timer", ".path"].iter().any(|kind| name.ends_with(kind));
    is_safe && name != "lariat-agent.service"
}

/// The verbs of `systemctl` that a unit needs.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Verbs {
    pub enabling: Option<&'static str>,
    pub running: Option<&'static str>,
}

pub(super) struct Situation<'a> {
    pub unit: &'a Unit,
    pub held: &'a HeldUnit,
    pub standing: &'a Standing,
    /// Something that it watches has changed.
    pub stirred: bool,
    pub has_new_file: bool,
    /// It was running until a change that is now being rolled back.
    pub was_running: bool,
}

impl Situation<'_> {
    /// What its roles no longer say goes back to how it was before they did.
    pub(super) fn verbs(&self) -> Verbs {
        let Self { unit, held, standing, stirred, .. } = *self;
        let enabled =
            unit.enabled.or(held.unit.enabled.map(|_| held.was_enabled)).filter(|_| !unit.masked);
        let enabling = match (enabled, standing.enabled) {
            (Some(true), Some(false)) => Some("enable"),
            (Some(true), Some(true)) if self.has_new_file => Some("reenable"),
            (Some(false), Some(true)) => Some("disable"),
            _ => None,
        };
        // One that somebody has stopped, or that has run to its end, is left so until it changes.
        let is_moved = should_run(unit) != should_run(&held.unit)
            || matches!(enabling, Some("enable" | "disable"));
        let goal = should_run(unit).or(should_run(&held.unit).map(|_| held.was_active));
        let running = match goal {
            _ if is_template(&unit.name) => stirred.then_some("try-restart"),
            Some(false) if is_moved => standing.active.then_some("stop"),
            _ if unit.masked || !standing.exists => None,
            _ if stirred && (standing.active || self.was_running) => Some("restart"),
            Some(true) if !standing.active && (is_moved || stirred) => Some("start"),
            _ => None,
        };
        Verbs { enabling, running }
    }
}

impl Pass<'_> {
    /// Stops and disables the units whose files are about to go, while systemd still has those.
    pub(super) async fn retire_units(&mut self, wanted: &Wanted) {
        let is_leaving = |name: &String, held: &HeldUnit| {
            let file = held.unit.file.as_ref().and_then(|file| self.ledger.nodes.get(file));
            let is_own =
                !held.unit.masked && file.is_some_and(|file| file.original == Original::Absent);
            is_own && wanted.get(name).is_none_or(|(_, unit)| unit.file.is_none())
        };
        let leaving = self.ledger.units.iter().filter(|(name, held)| is_leaving(name, held));
        for (name, held) in
            leaving.map(|(name, held)| (name.clone(), held.clone())).collect::<Vec<_>>()
        {
            let names = std::slice::from_ref(&name);
            let done = async {
                let standing = systemd::standings(&[&name]).await?.remove(0);
                if standing.enabled == Some(true) {
                    systemd::run(&["disable", "--no-reload", "--", &name]).await?;
                }
                if !may_stop(&name) {
                    return Ok("disabled; it stops at the next reboot".into());
                }
                if standing.active || is_template(&name) {
                    systemd::job("stop", names).await?;
                }
                _ = systemd::job("reset-failed", names).await;
                Ok("stopped and disabled".into())
            };
            let done = done.await;
            if done.is_ok() {
                self.ledger.units.remove(&name);
            }
            self.tally.done(&Resource::new(&held.role, "unit", &name, false), done, None);
        }
    }

    pub(super) async fn units(&mut self, wanted: &Wanted) -> Result<()> {
        let mut all = wanted.clone();
        for (name, held) in &self.ledger.units {
            let blank = || (held.role.clone(), Unit { name: name.clone(), ..Unit::default() });
            all.entry(name.clone()).or_insert_with(blank);
        }
        let is_systemds = |path: &String| {
            path.starts_with("/etc/systemd/system") || path.starts_with("/etc/containers/systemd/")
        };
        if self.ledger.unsettled.iter().any(is_systemds) {
            systemd::run(&["daemon-reload"]).await?;
        }
        let names: Vec<&str> = all.keys().map(String::as_str).collect();
        let standings = systemd::standings(&names).await?;
        let plans = all.values().zip(standings);
        let due: Vec<_> = plans
            .filter_map(|((role, unit), standing)| self.plan_unit(role, unit, &standing))
            .collect();
        if !due.is_empty() {
            self.ledger.save(self.state)?;
            let mut errors = bring_about(&due).await?;
            for (resource, name, verbs) in due {
                let done = errors.remove(&name).map_or(Ok(verbs.done()), Err);
                self.tally.done(&resource, done, None);
            }
        }
        self.ledger.units.retain(|name, _| wanted.contains_key(name));
        for (name, held) in &mut self.ledger.units {
            (held.role, held.unit) = wanted[name].clone();
        }
        self.ledger.unsettled.clear();
        Ok(())
    }

    fn plan_unit(
        &mut self,
        role: &str,
        unit: &Unit,
        standing: &Standing,
    ) -> Option<(Resource, String, Verbs)> {
        let (name, is_new) = (&unit.name, !self.ledger.units.contains_key(&unit.name));
        let first_seen = || HeldUnit {
            was_enabled: standing.enabled == Some(true),
            was_active: standing.active,
            ..HeldUnit::default()
        };
        let held = self.ledger.units.entry(name.clone()).or_insert_with(first_seen).clone();
        let unsettled = &self.ledger.unsettled;
        let has_changed = |watch: &String| match watch.ends_with('/') {
            true => unsettled.iter().any(|path| path.starts_with(watch)),
            false => unsettled.contains(watch),
        };
        let stirred = unit.watches.iter().chain(&held.unit.watches).any(has_changed);
        let (has_new_file, was_running) =
            (unit.file.iter().any(has_changed), self.ledger.restarted.contains(name));
        let mut verbs =
            Situation { unit, held: &held, standing, stirred, has_new_file, was_running }.verbs();

        let is_as_before = !is_new
            && !stirred
            && (held.unit.enabled, held.unit.masked) == (unit.enabled, unit.masked);
        let mut resource = Resource::new(role, "unit", name, false);
        if !standing.exists && unit.enabled == Some(true) {
            let missing =
                resource.item(Status::Failed, "the node has no such unit: give it `contents`");
            if is_as_before {
                self.tally.add(missing)
            } else {
                self.tally.veto(missing)
            }
            return None;
        }
        if verbs.running.is_some_and(|verb| verb != "start") && !may_stop(name) {
            verbs.running = None;
            self.tally
                .add(resource.item(Status::Skipped, "the change takes effect at the next reboot"));
            return verbs.enabling.map(|_| (resource, name.clone(), verbs));
        }
        if verbs == Verbs::default() {
            match should_run(unit) == Some(true) && (standing.failed || standing.crashing) {
                true => self.tally.add(resource.item(Status::Failed, has_failed(name))),
                false => self.tally.ok(),
            }
            return None;
        }
        resource.drift = is_as_before && verbs.enabling.is_some();
        match self.on_drift(&format!("/etc/systemd/system/{name}")) {
            None if resource.drift => self.tally.ignored(),
            Some(DriftAction::Report) if resource.drift => {
                let was =
                    if standing.enabled == Some(true) { "was enabled" } else { "was disabled" };
                self.tally.add(resource.item(Status::Skipped, was));
            }
            _ => {
                if verbs.running == Some("restart") && self.ledger.trying.is_some() {
                    self.ledger.restarted.insert(name.clone());
                }
                // From here on it may be as wanted, which a rollback must then undo.
                if let Some(held) =
                    self.ledger.units.get_mut(name).filter(|_| should_run(unit).is_some())
                {
                    (held.role, held.unit) = (role.into(), unit.clone());
                }
                return Some((resource, name.clone(), verbs));
            }
        }
        None
    }
}

impl Verbs {
    fn done(&self) -> String {
        let past = |verb: &str| match verb {
            "enable" => Some("enabled"),
            "disable" => Some("disabled"),
            "start" => Some("started"),
            "stop" => Some("stopped"),
            "restart" => Some("restarted"),
            "try-restart" => Some("restarted its instances"),
            _ => None,
        };
        let said: Vec<_> = self.enabling.into_iter().chain(self.running).filter_map(past).collect();
        if said.is_empty() { "reloaded".into() } else { said.join(" and ") }
    }
}

fn has_failed(name: &str) -> String {
    format!("it has failed: see `journalctl -u {name}`")
}

/// Gives what went wrong, by unit.
async fn bring_about(due: &[(Resource, String, Verbs)]) -> Result<BTreeMap<String, anyhow::Error>> {
    let mut errors = BTreeMap::new();
    for (_, name, verbs) in due {
        if let Some(verb) = verbs.enabling
            && let Err(error) = systemd::run(&[verb, "--no-reload", "--", name]).await
        {
            errors.insert(name.clone(), error);
        }
    }
    if due.iter().any(|(.., verbs)| verbs.enabling.is_some()) {
        systemd::run(&["daemon-reload"]).await?;
    }
    let with = |wanted: &[&str]| -> Vec<String> {
        let has = |verbs: &Verbs| verbs.running.is_some_and(|verb| wanted.contains(&verb));
        due.iter().filter(|(.., verbs)| has(verbs)).map(|(_, name, _)| name.clone()).collect()
    };
    // `restart` also starts. A unit that has hit its start limit would refuse either.
    let started = with(&["start", "restart"]);
    _ = systemd::job("reset-failed", &started).await;
    for (verb, names) in [
        ("stop", with(&["stop"])),
        ("restart", started.clone()),
        ("try-restart", with(&["try-restart"])),
    ] {
        let Err(said) = systemd::job(verb, &names).await.map_err(|error| error.to_string()) else {
            continue;
        };
        let line_of = |name: &String| said.lines().find(|line| line.contains(&format!(" {name}")));
        let is_any_named = names.iter().any(|name| line_of(name).is_some());
        for name in &names {
            let why = line_of(name).or((!is_any_named).then_some(&said));
            errors.extend(why.map(|why| (name.clone(), anyhow!("{why}"))));
        }
    }
    if !started.is_empty() {
        tokio::time::sleep(SETTLING).await;
        let names: Vec<&str> = started.iter().map(String::as_str).collect();
        for (name, standing) in names.iter().zip(systemd::standings(&names).await?) {
            if standing.failed || standing.crashing {
                errors.insert((*name).into(), anyhow!(has_failed(name)));
            }
        }
    }
    Ok(errors)
}
