//! Units: enabled and started as their roles say, and restarted when what they watch has changed.

mod jobs;
pub(super) mod verbs;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, anyhow};
use lariat_model::{
    inventory::DriftAction,
    report::Status,
    revision::{Revision, Unit},
};

use self::{
    jobs::{bring_about, has_failed},
    verbs::{Situation, Verbs, may_stop, should_run},
};
use super::{
    Pass,
    ledger::{HeldUnit, Ledger, Original, Trial},
    systemd::{self, Standing, is_template},
    tally::Resource,
};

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

/// Those that are wanted, and those that were or that a trial may have touched.
fn concerned(wanted: &Wanted, ledger: &Ledger) -> Wanted {
    let mut all = wanted.clone();
    let held = ledger.units.iter().map(|(name, held)| (name, &held.role, &held.unit.watches));
    let tried = ledger.trial.watches.iter().map(|(name, (role, watches))| (name, role, watches));
    held.chain(tried).for_each(|(name, role, watches)| add_watches(&mut all, name, role, watches));
    all
}

fn add_watches(all: &mut Wanted, name: &str, role: &str, watches: &[String]) {
    let blank = || (role.into(), Unit { name: name.into(), ..Unit::default() });
    let (_, unit) = all.entry(name.into()).or_insert_with(blank);
    unit.watches.extend_from_slice(watches);
    unit.watches.sort();
    unit.watches.dedup();
}

/// An instance watches what its template does.
async fn add_instances(all: &mut Wanted) -> Result<()> {
    let templates: Vec<_> = all.values().filter(|(_, it)| is_template(&it.name)).cloned().collect();
    for (role, template) in templates {
        let is_instance = |name: &&String| {
            let parts = template.name.split_once('@');
            parts.is_some_and(|(stem, kind)| {
                name.starts_with(&format!("{stem}@")) && name.ends_with(kind)
            })
        };
        let mut names: Vec<String> = all.keys().filter(is_instance).cloned().collect();
        names.extend(systemd::running(&template.name).await?);
        names.iter().for_each(|name| add_watches(all, name, &role, &template.watches));
    }
    Ok(())
}

/// What a rollback of `new` would need to know of how the units stand now.
pub(super) async fn before_trial(new: &Revision, ledger: &Ledger) -> Result<Trial> {
    let (mut all, mut trial) = (concerned(&wanted(new), ledger), Trial::default());
    add_instances(&mut all).await?;
    let standings = systemd::standings(&all.keys().map(String::as_str).collect::<Vec<_>>()).await?;
    for ((name, (role, unit)), standing) in all.into_iter().zip(standings) {
        trial.running.extend(standing.is_up.then(|| name.clone()));
        trial.watches.insert(name, (role, unit.watches));
    }
    Ok(trial)
}

fn is_systemds(path: &str) -> bool {
    path.starts_with("/etc/systemd/system") || path.starts_with("/etc/containers/systemd/")
}

pub(super) fn is_vendors(name: &str) -> bool {
    ["/usr/lib/systemd/system", "/lib/systemd/system"]
        .iter()
        .any(|it| Path::new(it).join(name).exists())
}

impl Pass<'_> {
    /// Stops and disables the units whose files are about to go, while systemd still has those.
    pub(super) async fn retire_units(&mut self, wanted: &Wanted) {
        let is_leaving = |name: &String, held: &HeldUnit| {
            let file = held.unit.file.as_ref().and_then(|file| self.ledger.nodes.get(file));
            let is_own =
                !held.unit.masked && file.is_some_and(|file| file.original == Original::Absent);
            is_own
                && !is_vendors(name)
                && wanted.get(name).is_none_or(|(_, unit)| unit.file.is_none())
        };
        let leaving = self.ledger.units.iter().filter(|(name, held)| is_leaving(name, held));
        for (name, held) in
            leaving.map(|(name, held)| (name.clone(), held.clone())).collect::<Vec<_>>()
        {
            let names = std::slice::from_ref(&name);
            let done = async {
                let standing = systemd::standings(&[&name]).await?.remove(0);
                if standing.enabled == Some(true) || is_template(&name) {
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

    /// In a rollback, stops the units that run by the trial's definitions while systemd still has
    /// those. Their `ExecStop` may be all that undoes what cut the node off.
    async fn stop_as_started(&mut self) -> Result<()> {
        let Ledger { trial, unsettled, .. } = &mut *self.ledger;
        let is_redefined =
            |watches: &[String]| watches.iter().any(|it| is_systemds(it) && unsettled.contains(it));
        let redefined = trial
            .watches
            .iter()
            .filter(|(name, (_, watches))| may_stop(name) && is_redefined(watches));
        let mut names: Vec<String> = redefined.map(|(name, _)| name.clone()).collect();
        if names.is_empty() {
            return Ok(());
        }
        let before = systemd::running("*").await?;
        names.retain(|name| before.contains(name));
        // Those that need them go down too, and may be no role's.
        let mut dependents = systemd::dependents(&names).await?;
        dependents.retain(|name| before.contains(name));
        for name in &dependents {
            if !trial.watches.contains_key(name) {
                trial.watches.entry(name.clone()).or_default();
                trial.running.insert(name.clone());
            }
        }
        self.ledger.save(self.state)?;
        names.extend(dependents.into_iter().filter(|name| may_stop(name)));
        _ = systemd::job("stop", &names).await;
        Ok(())
    }

    pub(super) async fn units(&mut self, wanted: &Wanted) -> Result<()> {
        let (unfelt, needs_reload) = (
            std::mem::take(&mut self.ledger.trial.unfelt),
            self.ledger.unsettled.iter().any(|it| is_systemds(it)),
        );
        if self.ledger.trying.is_none() {
            self.ledger.unsettled.retain(|path| !unfelt.contains(path));
            self.stop_as_started().await?;
        }
        if needs_reload {
            systemd::run(&["daemon-reload"]).await?;
        }
        let mut all = concerned(wanted, self.ledger);
        if !self.ledger.unsettled.is_empty() {
            add_instances(&mut all).await?;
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
                let done = errors.remove(&name).map_or(Ok(verbs.done()), |why| Err(anyhow!(why)));
                self.tally.done(&resource, done, None);
            }
            // What is left is of the services that were restarted for their sockets.
            for (name, why) in errors {
                self.tally.done(&Resource::new("", "unit", &name, false), Err(anyhow!(why)), None);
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
        let stirred = unit.watches.iter().any(has_changed);
        let has_new_file = unit.file.iter().any(has_changed);
        let was_running = self.ledger.trying.is_none() && self.ledger.trial.running.contains(name);
        let mut verbs =
            Situation { unit, held: &held, standing, stirred, has_new_file, was_running }.verbs();

        let is_as_before = !is_new
            && !stirred
            && (held.unit.enabled, held.unit.masked) == (unit.enabled, unit.masked);
        let mut resource = Resource::new(role, "unit", name, false);
        if !standing.exists && (unit.enabled == Some(true) || unit.file.is_some()) {
            let why = match unit.file {
                Some(_) => "systemd has made no unit of its file: see `journalctl`",
                None => "the node has no such unit: give it `contents`",
            };
            let missing = resource.item(Status::Failed, why);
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
