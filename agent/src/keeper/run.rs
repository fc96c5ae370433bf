//! One run: holds the node to its revision, or tries a new one and keeps it or rolls it back.

use std::time::Duration;

use anyhow::{Context, Result};
use lariat_model::{
    Digest, hash,
    report::{Departure, Item, Outcome, Readiness, Run, Status},
    revision::{Assignment, Node, Part, Revision, Watch, routes},
};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    Pass, certificates,
    checks::Round,
    first_boot,
    ledger::{self, Ledger, Rejected, Shelf, Trial},
    ready::Ready,
    sources,
    tally::{Resource, Tally},
    tree::Tree,
    units,
};
use crate::{
    client::{CallError, Client},
    state::State,
};

/// For a network that a change has restarted to come back.
const CUT_OFF_AFTER: Duration = Duration::from_secs(60);

/// Gives the time until the next too. None while the node has no revision at all.
pub(super) async fn run(
    state: &State,
    client: &Client,
    assignment: Option<Assignment>,
    is_starting: bool,
) -> Result<Option<(Run, Duration)>> {
    let (_lock, start) = (ledger::lock(state).await?, Instant::now());
    let mut ledger = Ledger::load(state)?;
    first_boot::take_over(state, &mut ledger).await?;
    let target = assignment.and_then(|it| it.target);
    if target.or(ledger.applied).or(ledger.trying).is_none() {
        return Ok(None);
    }
    let applied = match ledger.applied {
        Some(id) => {
            state.read_json(&Shelf::Revisions.file(id))?.context("the applied revision is gone")?
        }
        None => Revision::default(),
    };
    let asked = assignment.map(|it| it.asked).or(ledger.rejected.as_ref().map(|it| it.asked));
    let asked = asked.unwrap_or(ledger.trial.asked);
    if let Some(Assignment { departure, .. }) = assignment {
        ledger.tasks.hear(departure);
    }
    let (tree, earlier) = (&Tree::open(&state.path("/"))?, Tally::default());
    let mut runner = Runner {
        state,
        client,
        tree,
        ledger,
        applied,
        asked,
        target,
        earlier,
        is_making_way: false,
        is_starting,
    };
    let mut tally = runner.run().await?;
    let departure = runner.finish(&mut tally).await?;
    if state.is_this_machine() {
        let mut pass =
            Pass { state, tree, ledger: &mut runner.ledger, drift: &runner.applied.drift, tally };
        pass.delete_accounts(&runner.applied).await;
        tally = pass.tally;
    }
    runner.ledger.save(state)?;
    runner.tidy();

    let Runner { ledger, applied, target, .. } = runner;
    let revision = target.or(ledger.rejected.as_ref().map(|it| it.revision)).or(applied.id);
    let outcome = match ledger.rejected.filter(|it| Some(it.revision) == revision) {
        Some(rejected) => {
            tally.counts.failed += rejected.failures.len() as u32;
            tally.items.splice(..0, rejected.failures);
            Outcome::RolledBack
        }
        None if tally.counts.failed > 0 => Outcome::Failed,
        None if tally.items.iter().any(|item| item.status == Status::Waiting) => Outcome::Waiting,
        None if tally.has_drift_left => Outcome::Drifted,
        None => tally.counts.outcome(),
    };
    let milliseconds = start.elapsed().as_millis() as u64;
    let is_healthy = |part: &&Part| part.check.is_some() && tally.checked.contains(&part.role);
    let healthy = applied.parts.iter().filter(is_healthy).filter_map(|it| it.role.parse().ok());
    let run = Run {
        healthy: healthy.collect(),
        revision,
        applied: applied.id,
        outcome,
        counts: tally.counts,
        milliseconds,
        items: tally.items,
        unproven: ledger.unproven.iter().filter_map(|role| role.parse().ok()).collect(),
        departure,
    };
    Ok(Some((run, Duration::from_secs(applied.drift.interval.max(1).into()))))
}

struct Runner<'a> {
    state: &'a State,
    client: &'a Client,
    tree: &'a Tree,
    ledger: Ledger,
    applied: Revision,
    asked: i64,
    target: Option<Digest>,
    /// What `before_down` tasks did before a trial, which is told even if that is rolled back.
    earlier: Tally,
    /// One of them is waiting.
    is_making_way: bool,
    /// The node may just have booted, and its services be on their way up.
    is_starting: bool,
}

fn failure(resource: &str, message: impl AsRef<str>) -> Item {
    Resource::new("", resource, "", false).item(Status::Failed, message)
}

impl Runner<'_> {
    async fn run(&mut self) -> Result<Tally> {
        if let Some(revision) = self.ledger.trying {
            let cause =
                failure("run", "the agent was stopped, or the node rebooted, during the change");
            // After a reboot, units run with what was written.
            self.ledger.trial.unfelt.clear();
            self.reject(revision, vec![cause], true)?;
            return self.hold().await;
        }
        let is_settled = |it: &Rejected| {
            Some(it.revision) == self.target && it.asked == self.asked && it.is_final
        };
        if self.target.is_none()
            || self.target == self.applied.id
            || self.ledger.rejected.as_ref().is_some_and(is_settled)
        {
            self.ledger
                .rejected
                .take_if(|it| self.target.is_some_and(|target| target != it.revision));
            return self.hold().await;
        }
        let failures =
            match self.client.call_once::<Revision>(routes::REVISION, &serde_json::json!({})).await
            {
                Ok(new) => {
                    self.target = new.id;
                    let ready = self.prepare(&new).await;
                    if ready.frozen.is_empty() {
                        return self.change(&new, ready).await;
                    }
                    ready.failures
                }
                Err(error) => vec![failure("revision", format!("cannot be fetched: {error}"))],
            };
        // Nothing of it has been written, and the next run tries again.
        let mut tally = self.hold().await?;
        failures.into_iter().for_each(|failure| tally.add(failure));
        Ok(tally)
    }

    /// Brings the node to the applied revision, which is also how a rollback is done.
    async fn hold(&mut self) -> Result<Tally> {
        let applied = self.applied.clone();
        let ready = self.prepare(&applied).await;
        let mut tally = self.converge(&applied, ready, false).await;
        self.ledger.trial = Trial::default();
        self.ledger.save(self.state)?;
        let is_stirred = self.is_starting || tally.counts.changed > 0;
        self.round(&mut tally).check_all(&applied, is_stirred).await?;
        Ok(tally)
    }

    fn round<'a>(&'a mut self, tally: &'a mut Tally) -> Round<'a> {
        Round { state: self.state, ledger: &mut self.ledger, tally }
    }

    async fn finish(&mut self, tally: &mut Tally) -> Result<Option<Departure>> {
        std::mem::take(&mut self.earlier.items).into_iter().for_each(|item| tally.add(item));
        let mut round = Round { state: self.state, ledger: &mut self.ledger, tally };
        let departure = round.depart(&self.applied).await?;
        let is_leaving = departure.is_some_and(|it| it.readiness != Readiness::Failed);
        round.finish(&self.applied, !is_leaving && !self.is_making_way).await?;
        round.forget_others(&self.applied, self.target == self.applied.id);
        Ok(departure)
    }

    async fn change(&mut self, new: &Revision, ready: Ready<'_>) -> Result<Tally> {
        let id = new.id.context("the revision has no id")?;
        let mut round =
            Round { state: self.state, ledger: &mut self.ledger, tally: &mut self.earlier };
        match round.make_way(&self.applied, new).await? {
            None => return self.try_out(id, new, ready).await,
            Some(waiting) if waiting.status == Status::Waiting => {
                self.earlier.add(waiting);
                self.is_making_way = true;
            }
            Some(failure) => {
                self.ledger.trial.asked = self.asked;
                self.reject(id, vec![failure], false)?;
            }
        }
        self.hold().await
    }

    async fn try_out(&mut self, id: Digest, new: &Revision, ready: Ready<'_>) -> Result<Tally> {
        let applied = self.applied.clone();
        let excused = self.round(&mut Tally::default()).excuse(&applied, new).await;
        self.state.write_json(&Shelf::Revisions.file(id), new)?;
        if self.state.is_this_machine() {
            self.ledger.trial = units::before_trial(new, &self.ledger).await?;
        }
        (self.ledger.trying, self.ledger.trial.asked) = (Some(id), self.asked);
        self.ledger.save(self.state)?;

        let mut tally = self.converge(new, ready, true).await;
        self.round(&mut tally).check_trial(new, &excused).await?;
        let is_cut_off =
            tally.vetoes.is_empty() && tally.counts.changed > 0 && !self.reaches_server().await;
        if is_cut_off {
            tally.veto(failure("network", "after the change the node could not reach the server"));
        }
        if tally.vetoes.is_empty() {
            (self.ledger.applied, self.ledger.trying, self.ledger.rejected) =
                (Some(id), None, None);
            self.ledger.trial = Trial::default();
            self.applied = new.clone();
            return self.ledger.save(self.state).map(|()| tally);
        }

        tracing::warn!("rolling the change back");
        self.reject(id, tally.vetoes, is_cut_off)?;
        let tally = self.hold().await?;
        // If the rollback has brought the server back, it was the change that cut it off.
        if is_cut_off && self.reaches_server().await {
            self.ledger.rejected.iter_mut().for_each(|rejected| rejected.is_final = true);
        }
        Ok(tally)
    }

    fn reject(&mut self, revision: Digest, failures: Vec<Item>, is_in_doubt: bool) -> Result<()> {
        let asked = self.ledger.trial.asked;
        let is_again = (self.ledger.rejected.as_ref())
            .is_some_and(|it| (it.revision, it.asked) == (revision, asked));
        let rejected = Rejected { revision, asked, failures, is_final: is_again || !is_in_doubt };
        (self.ledger.rejected, self.ledger.trying) = (Some(rejected), None);
        self.ledger.save(self.state)
    }

    async fn prepare<'r>(&mut self, revision: &'r Revision) -> Ready<'r> {
        Ready::gather(self.state, self.client, revision, &mut self.ledger.spoiled, self.asked).await
    }

    /// A trial stops at its first failure, so that no unit is restarted on half of its files.
    async fn converge(&mut self, revision: &Revision, ready: Ready<'_>, is_trial: bool) -> Tally {
        let (state, units) = (self.state, units::wanted(revision));
        let mut pass = Pass {
            state,
            tree: self.tree,
            ledger: &mut self.ledger,
            drift: &revision.drift,
            tally: Tally::default(),
        };
        ready.failures.into_iter().for_each(|failure| pass.tally.add(failure));
        let may_go_on = |pass: &Pass<'_>| !is_trial || pass.tally.vetoes.is_empty();
        let done = async {
            if state.is_this_machine() {
                pass.accounts(revision).await;
            }
            if state.is_this_machine() && may_go_on(&pass) {
                pass.retire_units(&units).await;
            }
            if may_go_on(&pass) {
                pass.nodes(&ready.nodes, &ready.frozen).await?;
            }
            if !state.is_this_machine() {
                pass.left_under_another_root(revision, &units);
            } else if may_go_on(&pass) {
                pass.units(&units).await?;
            }
            pass.left_to_ignition(revision);
            anyhow::Ok(())
        };
        if let Err(error) = done.await {
            pass.tally.veto(failure("run", format!("{error:#}")));
        }
        pass.tally
    }

    /// Each call is a new connection, which a firewall treats as it will the next check-in.
    async fn reaches_server(&self) -> bool {
        let ask = async || {
            self.client.call_once::<Assignment>(routes::WATCH, &Watch { known: None }).await
        };
        let answered = async {
            while let Err(CallError::Unanswered(_)) = ask().await {
                sleep(Duration::from_secs(1)).await;
            }
        };
        timeout_at(Instant::now() + CUT_OFF_AFTER, answered).await.is_ok()
    }

    /// What a revision that is not yet applied has fetched is kept for its next try.
    fn tidy(&self) {
        let (state, parts) = (self.state, &self.applied.parts);
        Shelf::Revisions.keep_only(state, self.applied.id);
        Shelf::Originals.keep_only(state, self.ledger.nodes.keys().map(hash::of_json));
        if self.target == self.applied.id {
            let remotes = parts.iter().flat_map(|part| &part.nodes).flat_map(Node::remotes);
            Shelf::Downloads.keep_only(state, remotes.map(sources::name));
            let issued = parts.iter().flat_map(|part| {
                part.certificates.iter().map(|it| certificates::name(&part.role, it))
            });
            Shelf::Certificates.keep_only(state, issued);
        }
    }
}

impl Pass<'_> {
    /// Under `--root`, systemd and the accounts would still be those of the machine itself.
    fn left_under_another_root(&mut self, revision: &Revision, units: &units::Wanted) {
        self.ledger.unsettled.clear();
        let users =
            super::accounts::users(revision).into_values().filter(|(_, user)| !user.optional);
        let users = users.map(|(role, user)| Resource::new(&role, "user", &user.name, false));
        let units =
            units.values().map(|(role, unit)| Resource::new(role, "unit", &unit.name, false));
        for resource in users.chain(units) {
            self.tally.add(resource.item(Status::Skipped, "left alone under --root"));
        }
    }
}
