//! Roles' health checks, in the order of `after`.

use std::time::Duration;

use anyhow::Result;
use lariat_model::{
    hash,
    inventory::Check,
    report::{Item, Status},
    revision::{Part, Revision},
};
use tokio::time::{Instant, sleep};

use super::{
    ledger::Ledger,
    tally::{Hindrance, Resource, Tally},
};
use crate::{shell::Script, state::State};

/// The part of a run in which roles' own commands are run.
pub(super) struct Round<'a> {
    pub state: &'a State,
    pub ledger: &'a mut Ledger,
    pub tally: &'a mut Tally,
}

impl Round<'_> {
    /// Of the revision that the node is held to, so a failure is reported and no more.
    pub(super) async fn check_all(&mut self, applied: &Revision, patience: bool) -> Result<()> {
        for part in &applied.parts {
            if let Some(failure) = self.survey(applied, part, patience).await? {
                self.tally.add(failure);
            }
        }
        Ok(())
    }

    /// Before a trial. A role that is the same, and was not well before, must not block every
    /// other change.
    pub(super) async fn excuse(&mut self, applied: &Revision, new: &Revision) -> Vec<String> {
        let mut excused = Vec::new();
        for part in &new.parts {
            let Some(old) = applied.parts.iter().find(|old| old.role == part.role) else {
                self.ledger.unproven.insert(part.role.clone());
                continue;
            };
            if hash::of_json(old) == hash::of_json(part)
                && (self.ledger.delayed.contains(&part.role)
                    || self.check(part, false).await.is_err())
            {
                excused.push(part.role.clone());
            }
        }
        excused
    }

    pub(super) async fn check_trial(&mut self, new: &Revision, excused: &[String]) -> Result<()> {
        for part in &new.parts {
            if !self.tally.vetoes.is_empty() {
                break;
            }
            let is_excused = excused.contains(&part.role);
            match self.survey(new, part, !is_excused).await? {
                Some(failure) if is_excused => self.tally.add(failure),
                Some(failure) => self.tally.veto(failure),
                None => {}
            }
        }
        Ok(())
    }

    /// Gives the failure of the role's check. All else goes in the tally.
    async fn survey(
        &mut self,
        revision: &Revision,
        part: &Part,
        patience: bool,
    ) -> Result<Option<Item>> {
        if self.is_put_off(part) {
            self.ledger.delayed.insert(part.role.clone());
            return Ok(None);
        }
        let patience = self.ledger.delayed.remove(&part.role) || patience;
        match self.check(part, patience).await {
            Ok(()) => self.tally.counts.ok += u32::from(part.check.is_some()),
            Err(item) if item.status == Status::Waiting => {
                self.hinder(item);
                return Ok(None);
            }
            Err(item) => {
                let hindrance = Hindrance { role: part.role.clone(), is_waiting: false };
                self.tally.hindered.insert(part.role.clone(), hindrance);
                return Ok(Some(item));
            }
        }
        self.ledger.unproven.remove(&part.role);
        self.tally.checked.insert(part.role.clone());
        // A later role's check may need what they do. Other tasks wait until the change is kept.
        let follows = |later: &Part| later.after.iter().any(|role| role.as_str() == part.role);
        if revision.parts.iter().any(follows) {
            self.run_once(part).await?;
        }
        Ok(None)
    }

    /// Whether a role that goes first is not well, which is then in the tally.
    pub(super) fn is_put_off(&mut self, part: &Part) -> bool {
        let mut earlier = part.after.iter().filter_map(|it| self.tally.hindered.get(it.as_str()));
        let Some(hindrance) = earlier.next().cloned() else { return false };
        let (status, how) = match hindrance.is_waiting {
            true => (Status::Waiting, "waiting"),
            false => (Status::Skipped, "unwell"),
        };
        if part.check.is_some() || !part.tasks.is_empty() {
            let why = format!("put off while role {} is {how}", hindrance.role);
            self.tally
                .add(Resource::new(&part.role, "check and tasks", "", false).item(status, why));
        }
        self.tally.hindered.insert(part.role.clone(), hindrance);
        true
    }

    /// Reports a command that has failed or waits, and holds back the roles that come after its.
    pub(super) fn hinder(&mut self, item: Item) {
        let (role, is_waiting) = (item.role.clone(), item.status == Status::Waiting);
        self.tally.hindered.entry(role.clone()).or_insert(Hindrance { role, is_waiting });
        self.tally.add(item);
    }

    /// With `patience` it is tried again for as long as the role allows, unless it is waiting.
    async fn check(&mut self, part: &Part, patience: bool) -> Result<(), Item> {
        let Some(Check { command, seconds }) = &part.check else { return Ok(()) };
        let deadline = Instant::now() + Duration::from_secs((*seconds).into());
        loop {
            let Err(item) = self.run(part, "health check", command, *seconds).await else {
                return Ok(());
            };
            if item.status == Status::Waiting {
                self.ledger.delayed.insert(part.role.clone());
                return Err(item);
            } else if !patience || Instant::now() >= deadline {
                return Err(item);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// The error is `Failed` or `Waiting`.
    pub(super) async fn run(
        &self,
        part: &Part,
        what: &str,
        text: &str,
        seconds: u32,
    ) -> Result<(), Item> {
        let (patience, folder) = (Duration::from_secs(seconds.into()), &self.state.path("/"));
        let script = Script { text, secret: part.secret, patience, folder, variables: &[] };
        let Err(ended) = script.run().await else { return Ok(()) };
        let printed = ended.printed.trim_end();
        let (status, message) = match ended.is_waiting {
            false => (Status::Failed, format!("it {}\n{printed}", ended.how)),
            true if part.secret || printed.is_empty() => {
                (Status::Waiting, format!("it waits for another host {printed}"))
            }
            true => (Status::Waiting, printed.into()),
        };
        Err(Resource::new(&part.role, what, "", false).item(status, message.trim_end()))
    }
}
