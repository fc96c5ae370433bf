//! Roles' tasks: those that run once, and those for before the node goes down. See docs/tasks.md.

use anyhow::Result;
use lariat_model::{
    hash,
    inventory::{Moment, Task},
    report::{BEFORE_DOWN, Departure, Item, Readiness, Status},
    revision::{Part, Revision},
};

use super::{checks::Round, tally::Resource};

fn key(part: &Part, task: &Task) -> String {
    format!("{}/{}", part.role, task.name)
}

fn tasks(part: &Part, when: Moment) -> impl DoubleEndedIterator<Item = &Task> {
    part.tasks.iter().filter(move |task| task.when == when)
}

/// A role goes down before those that it came after.
fn before_down(applied: &Revision) -> impl Iterator<Item = (&Part, &Task)> {
    let parts = applied.parts.iter().rev();
    parts.flat_map(|part| tasks(part, Moment::BeforeDown).map(move |task| (part, task)))
}

impl Round<'_> {
    /// For a role whose check has passed.
    pub(super) async fn run_once(&mut self, part: &Part) -> Result<()> {
        if !self.tally.tasked.insert(part.role.clone()) {
            return Ok(());
        }
        for task in tasks(part, Moment::Once) {
            let (key, command) = (key(part, task), hash::of_json(&task.command));
            if self.ledger.tasks.done.get(&key) == Some(&command) {
                self.tally.ok();
                continue;
            }
            if let Err(item) = self.perform(part, task, "task", &task.command).await {
                self.hinder(item);
                break;
            }
            self.ledger.tasks.done.insert(key, command);
            self.ledger.save(self.state)?;
        }
        Ok(())
    }

    /// Before `new` is tried. It runs the applied revision's commands, whose files are there.
    /// Gives the one that failed or waits.
    pub(super) async fn make_way(
        &mut self,
        applied: &Revision,
        new: &Revision,
    ) -> Result<Option<Item>> {
        let is_due = |&(part, task): &(&Part, &Task)| {
            let next =
                before_down(new).find(|(of, it)| of.role == part.role && it.name == task.name);
            let texts = task.on_change.as_ref().zip(next.and_then(|(_, it)| it.on_change.as_ref()));
            // A role that never came up has nothing to hand over, and may need the change to do so.
            texts.is_some_and(|(old, new)| old != new) && !self.ledger.unproven.contains(&part.role)
        };
        let due: Vec<_> = before_down(applied).filter(is_due).collect();
        self.lower(&due).await
    }

    /// Does as the server's request asks, if it has one.
    pub(super) async fn depart(&mut self, applied: &Revision) -> Result<Option<Departure>> {
        let Some(request) = self.ledger.tasks.request else { return Ok(None) };
        let obstacle = match self.ledger.tasks.refusal.clone() {
            None => self.lower(&before_down(applied).collect::<Vec<_>>()).await?,
            refusal => refusal,
        };
        let readiness = match &obstacle {
            None => Readiness::Ready,
            Some(item) if item.status == Status::Waiting => Readiness::Waiting,
            Some(item) => {
                self.ledger.tasks.refusal = Some(item.clone());
                Readiness::Failed
            }
        };
        obstacle.into_iter().for_each(|item| self.tally.add(item));
        Ok(Some(Departure { request, readiness }))
    }

    async fn lower(&mut self, due: &[(&Part, &Task)]) -> Result<Option<Item>> {
        for (part, task) in due {
            let key = key(part, task);
            if self.ledger.tasks.lowered.contains(&key) {
                continue;
            }
            self.ledger.tasks.undone.remove(&key);
            self.ledger.save(self.state)?;
            if let Err(item) = self.perform(part, task, BEFORE_DOWN, &task.command).await {
                return Ok(Some(item));
            }
            self.ledger.tasks.lowered.insert(key);
        }
        Ok(None)
    }

    /// At the end of a run, for the roles whose checks have passed.
    pub(super) async fn finish(&mut self, applied: &Revision, stays_up: bool) -> Result<()> {
        if stays_up {
            self.ledger.tasks.lowered.clear();
            self.ledger.save(self.state)?;
        }
        for part in &applied.parts {
            if !self.tally.checked.contains(&part.role) || self.is_put_off(part) {
                continue;
            }
            // An undo may need what they do, but one of them that fails must not keep a node idle.
            self.run_once(part).await?;
            if stays_up {
                self.undo(part).await?;
            }
        }
        Ok(())
    }

    async fn undo(&mut self, part: &Part) -> Result<()> {
        for task in tasks(part, Moment::BeforeDown).rev() {
            let key = key(part, task);
            let owed = task.undo.as_ref().filter(|_| !self.ledger.tasks.undone.contains(&key));
            let Some(undo) = owed else { continue };
            if let Err(item) = self.perform(part, task, "undo of task", undo).await {
                self.hinder(item);
                break;
            }
            self.ledger.tasks.undone.insert(key);
            self.ledger.save(self.state)?;
        }
        Ok(())
    }

    async fn perform(
        &mut self,
        part: &Part,
        task: &Task,
        kind: &str,
        text: &str,
    ) -> Result<(), Item> {
        let resource = Resource::new(&part.role, kind, task.name.as_str(), false);
        self.run(part, &resource.name, text, task.seconds).await?;
        self.tally.add(resource.item(Status::Changed, "done"));
        Ok(())
    }

    /// A role or a task that comes back later begins anew.
    pub(super) fn forget_others(&mut self, applied: &Revision, has_target: bool) {
        let has_role = |role: &String| applied.parts.iter().any(|part| part.role == *role);
        let has_task = |name: &String| {
            applied.parts.iter().any(|part| part.tasks.iter().any(|task| key(part, task) == *name))
        };
        self.ledger.unproven.retain(has_role);
        self.ledger.delayed.retain(has_role);
        self.ledger.tasks.undone.retain(has_task);
        // What a trial has done stays done when that revision is tried again.
        self.ledger.tasks.done.retain(|name, _| !has_target || has_task(name));
    }
}
