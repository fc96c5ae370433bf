//! A role's shell commands: its `command`, its `check` and its `tasks`.

use std::collections::BTreeSet;

use lariat_model::inventory::{Check, Moment, Role, Task};

use crate::Mistake;

const LONGEST: usize = 64 << 10;
const MOST_TASKS: usize = 32;

#[derive(Clone)]
pub(crate) struct Commands {
    pub(crate) bootstrap: Option<String>,
    pub(crate) check: Option<Check>,
    pub(crate) tasks: Vec<Task>,
}

impl Commands {
    pub(crate) fn of(role: &Role) -> Self {
        let (bootstrap, check) = (role.command.clone(), role.check.clone());
        Self { bootstrap, check, tasks: role.tasks.clone() }
    }

    /// Each text, with its key in backticks.
    pub(crate) fn texts(&mut self) -> Vec<(String, &mut String)> {
        let mut all = vec![
            ("`command`".to_owned(), self.bootstrap.as_mut()),
            ("`check`".to_owned(), self.check.as_mut().map(|it| &mut it.command)),
        ];
        for Task { name, command, undo, on_change, .. } in &mut self.tasks {
            let texts = [
                ("command", Some(command)),
                ("undo", undo.as_mut()),
                ("on_change", on_change.as_mut()),
            ];
            all.extend(texts.map(|(key, text)| (format!("`tasks.{name}.{key}`"), text)));
        }
        all.into_iter().filter_map(|(key, text)| Some((key, text?))).collect()
    }
}

/// What is wrong with them for any host.
pub(crate) fn check(role: &Role) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    for (key, text) in Commands::of(role).texts() {
        if text.trim().is_empty() || text.len() > LONGEST {
            mistakes.push(Mistake::new(key, "give a command of up to 64 KiB"));
        }
    }
    let mut unless = |fine: bool, key: &str, what: &str| {
        mistakes.extend((!fine).then(|| Mistake::new(format!("`{key}`"), what)));
    };
    unless(role.command.is_none() || role.is_bootstrap(), "command", "it needs `stage: bootstrap`");
    let is_timed = |check: &Check| (1..=600).contains(&check.seconds);
    unless(role.check.as_ref().is_none_or(is_timed), "check.seconds", "must be from 1 to 600");
    unless(role.tasks.len() <= MOST_TASKS, "tasks", &format!("a role has {MOST_TASKS} at most"));
    let mut seen = BTreeSet::new();
    for Task { name, when, seconds, undo, on_change, .. } in &role.tasks {
        let key = |key: &str| format!("tasks.{name}.{key}");
        unless(seen.insert(name), &key("name"), "another task has that name");
        unless((1..=1_800).contains(seconds), &key("seconds"), "must be from 1 to 1800");
        for (part, text) in [("undo", undo), ("on_change", on_change)] {
            let is_fitting = text.is_none() || *when == Moment::BeforeDown;
            unless(is_fitting, &key(part), "it needs `when: before_down`");
        }
    }
    mistakes
}
