//! What a unit needs, from what its roles say and said and how it stands. No I/O.

use lariat_model::revision::Unit;

use crate::keeper::{
    ledger::HeldUnit,
    systemd::{Standing, is_template},
};

/// None where its roles leave that to whatever else starts it.
pub(super) fn should_run(unit: &Unit) -> Option<bool> {
    if unit.masked { Some(false) } else { unit.enabled.or(unit.generated.then_some(true)) }
}

/// To stop a mount, a slice or a target would take down all that depends on it.
pub(super) fn may_stop(name: &str) -> bool {
    let is_safe =
        [".service", ".socket", ".timer", ".path"].iter().any(|kind| name.ends_with(kind));
    is_safe && name != "lariat-agent.service"
}

/// The verbs of `systemctl` that a unit needs.
#[derive(Debug, Default, PartialEq)]
pub(in crate::keeper) struct Verbs {
    pub enabling: Option<&'static str>,
    pub running: Option<&'static str>,
}

pub(in crate::keeper) struct Situation<'a> {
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
    pub(in crate::keeper) fn verbs(&self) -> Verbs {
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
            _ if is_template(&unit.name) => None,
            Some(false) if is_moved && !self.was_running => standing.active.then_some("stop"),
            _ if unit.masked || !standing.exists => None,
            _ if stirred && standing.active => Some("restart"),
            _ if self.was_running && !standing.active => Some("start"),
            Some(true) if !standing.active && (is_moved || stirred) => Some("start"),
            _ => None,
        };
        Verbs { enabling, running }
    }
}

impl Verbs {
    pub(super) fn done(&self) -> String {
        let past = |verb: &str| match verb {
            "enable" => Some("enabled"),
            "disable" => Some("disabled"),
            "start" => Some("started"),
            "stop" => Some("stopped"),
            "restart" => Some("restarted"),
            _ => None,
        };
        let said: Vec<_> = self.enabling.into_iter().chain(self.running).filter_map(past).collect();
        if said.is_empty() { "reloaded".into() } else { said.join(" and ") }
    }
}
