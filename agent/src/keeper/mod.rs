//! Holds the installed system to its roles. See docs/agent.md.
//!
//! `run` decides which revision that is, and whether to roll one back. A [`Pass`] then brings the
//! node to one revision. It notes in the ledger what it is about to do before it does it, so the
//! next pass finishes or undoes whatever a crash has left.

mod accounts;
mod archive;
mod artifacts;
mod certificates;
mod checks;
mod content;
mod first_boot;
mod ledger;
mod nodes;
mod outbox;
mod passwd;
mod ready;
mod run;
mod sources;
mod ssh_keys;
mod systemd;
mod tally;
mod tasks;
mod tree;
mod units;

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, Result};
use lariat_model::{
    agent::Config,
    inventory::{Drift, DriftAction},
    report::Run,
    revision::{Assignment, Watch, routes},
};
pub(crate) use ledger::lock;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use wildmatch::WildMatch;

use self::{ledger::Ledger, outbox::Outbox, tally::Tally, tree::Tree};
use crate::{
    client::{CallError, Client, Complaint, jittered},
    state::State,
};

/// At start, time for the server to say whether there is a newer revision.
const FIRST_WAIT: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
const WHILE_WAITING: Duration = Duration::from_secs(6);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(15);

/// Runs at the interval, and at once when the server has news. It asks for news only once
/// `configures` is true.
pub(crate) async fn keep(state: State, config: Config, configures: watch::Receiver<bool>) {
    let mut line = Line { state, config, configures, known: None, complaint: Complaint::default() };
    let (mut assignment, mut due) = (None, Instant::now() + FIRST_WAIT);
    let (mut outbox, mut is_starting) = (Outbox::default(), true);
    loop {
        let heard = timeout_at(due, line.listen()).await.ok();
        if heard.is_none() || heard != assignment {
            if heard.is_some() {
                (assignment, outbox.latest) = (heard, None);
            }
            let interval = match line.run(assignment, std::mem::take(&mut is_starting)).await {
                Ok(None) => AFTER_FAILURE,
                Ok(Some((run, interval))) => {
                    let interval = match run.waits_for() {
                        Some(_) => interval.min(WHILE_WAITING),
                        None if run.counts.failed > 0 => interval.min(AFTER_FAILURE),
                        None => interval,
                    };
                    outbox.add(run, Instant::now());
                    interval
                }
                Err(error) => {
                    line.complaint.make(format!("cannot keep the node configured: {error:#}"));
                    AFTER_FAILURE
                }
            };
            due = Instant::now() + jittered(interval);
        }
        line.deliver(&mut outbox.unsent).await;
    }
}

/// One run, with the server's latest revision.
pub(crate) async fn once(state: &State, config: &Config) -> Result<Run> {
    let client = Client::new(state, config)?;
    let assignment = client.call_once(routes::WATCH, &Watch { known: None }).await?;
    let (run, _) = (run::run(state, &client, Some(assignment), false).await?)
        .context("the server has no revision for this host: see `lariat host show`")?;
    // The node has been changed, and whoever asked must still learn how.
    if let Err(error) = client.call_once::<()>(routes::RUN, &run).await {
        tracing::warn!("the run was not reported: {error}");
    }
    Ok(run)
}

/// The way to the server. Each call has a new client, with the latest certificate and addresses.
struct Line {
    state: State,
    config: Config,
    configures: watch::Receiver<bool>,
    /// None after a failure, so that the next answer comes at once.
    known: Option<Assignment>,
    complaint: Complaint,
}

impl Line {
    async fn run(
        &self,
        assignment: Option<Assignment>,
        is_starting: bool,
    ) -> Result<Option<(Run, Duration)>> {
        run::run(&self.state, &Client::new(&self.state, &self.config)?, assignment, is_starting)
            .await
    }

    /// The check-in complains of a server that is down or that refuses, so this need not.
    async fn listen(&mut self) -> Assignment {
        let mut pause = Duration::from_secs(1);
        loop {
            if self.configures.wait_for(|&configures| configures).await.is_ok()
                && let Ok(client) = Client::new(&self.state, &self.config)
            {
                self.known =
                    client.call_once(routes::WATCH, &Watch { known: self.known }).await.ok();
                if let Some(assignment) = self.known {
                    return assignment;
                }
            }
            sleep(jittered(pause)).await;
            pause = LONGEST_BACK_OFF.min(pause * 2);
        }
    }

    async fn deliver(&mut self, unsent: &mut VecDeque<Run>) {
        let Ok(client) = Client::new(&self.state, &self.config) else { return };
        while let Some(run) = unsent.front().filter(|_| self.known.is_some()) {
            match client.call_once::<()>(routes::RUN, run).await {
                Ok(()) => self.complaint.withdraw(),
                Err(CallError::Refused(why)) => {
                    self.complaint.make(format!("a report was refused: {why}"))
                }
                Err(CallError::Unanswered(_)) => return,
            }
            unsent.pop_front();
        }
    }
}

/// One walk over a revision.
struct Pass<'a> {
    state: &'a State,
    tree: &'a Tree,
    ledger: &'a mut Ledger,
    drift: &'a Drift,
    tally: Tally,
}

impl Pass<'_> {
    /// What to do about a path that someone else has changed. None where it is ignored.
    fn on_drift(&self, path: &str) -> Option<DriftAction> {
        let covers = |pattern: &String| {
            let pattern = WildMatch::new(pattern.trim_end_matches('/'));
            pattern.matches(path) || tree::parents(path).any(|parent| pattern.matches(parent))
        };
        (!self.drift.ignore.iter().any(covers)).then_some(self.drift.action)
    }
}
