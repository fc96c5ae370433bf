//! The installed agent, as `agent::production` and `agent::keeper`. It fetches each revision and
//! reports it as applied, with nothing to apply it to.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use anyhow::Result;
use lariat_model::Digest;
use lariat_model::agent::{Renew, Stage, routes};
use lariat_model::report::{Counts, Departure, Item, Readiness, Run, Status};
use lariat_model::revision::{self, Assignment, Revision, Watch};
use reqwest::StatusCode;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::bootstrap::Ending;
use super::client::{self, Client, Files};
use super::{Machine, Step, hardware};

const FACTS_INTERVAL: Duration = Duration::from_secs(3_600);
const FIRST_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_SPREAD: Duration = Duration::from_secs(10);
const FIRST_WAIT: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(15);
const MOST_UNSENT: usize = 20;

/// It ends only in an error.
pub(super) async fn run(machine: &Machine, files: &Files) -> Result<Ending> {
    let (answered, configures) = watch::channel(false);
    let keeper = Keeper { machine, files, configures, known: None, applied: None };
    tokio::select! {
        failed = check_in(machine, files, answered) => failed,
        failed = keeper.keep() => failed,
    }
}

async fn check_in(
    machine: &Machine,
    files: &Files,
    answered: watch::Sender<bool>,
) -> Result<Ending> {
    if files.has_checked_in() {
        sleep(machine.shortened(LONGEST_SPREAD, 1.0)).await;
    }
    let mut client = Client::new(machine, files);
    let (mut interval, mut facts_due) = (FIRST_INTERVAL, Instant::now());
    loop {
        let must_renew = match client.check_in().await {
            Ok(orders) => {
                interval = client::interval(&orders);
                answered.send_replace(orders.configures);
                if Instant::now() >= facts_due {
                    let facts = hardware::facts(machine, Stage::Production)?;
                    let step = Some(Step::ProductionFacts);
                    if let Some(Ok(())) = client.call_once(step, routes::FACTS, &facts).await {
                        facts_due = Instant::now() + FACTS_INTERVAL;
                    }
                }
                machine.state().record.check_ins += 1;
                orders.renew
            }
            Err(refusal) => refusal.status == StatusCode::FORBIDDEN,
        };
        if must_renew {
            let request = Renew { csr: files.signing_request()? };
            if let Some(Ok(certificate)) = client.call_once(None, routes::RENEW, &request).await {
                client.adopt(certificate);
            }
        }
        sleep(machine.jittered(interval)).await;
    }
}

/// Each of its calls has a new client, and so a whole handshake.
struct Keeper<'a> {
    machine: &'a Machine,
    files: &'a Files,
    configures: watch::Receiver<bool>,
    /// None after a failure, so that the next answer comes at once.
    known: Option<Assignment>,
    /// A revision, and the time from one of its runs to the next.
    applied: Option<(Digest, Duration)>,
}

impl Keeper<'_> {
    async fn keep(mut self) -> Result<Ending> {
        let (machine, mut unsent) = (self.machine, VecDeque::new());
        let (mut assignment, mut due) = (None, Instant::now() + FIRST_WAIT);
        loop {
            let heard = tokio::select! {
                heard = self.listen() => Some(heard?),
                () = sleep_until(due) => None,
                () = machine.run_asked() => None,
            };
            if heard.is_none() || heard != assignment {
                assignment = heard.or(assignment);
                let (run, interval) = self.run(assignment).await.unzip();
                unsent.drain(..unsent.len().saturating_sub(MOST_UNSENT));
                unsent.extend(run);
                due = Instant::now() + machine.jittered(interval.unwrap_or(AFTER_FAILURE));
            }
            while let Some(run) = unsent.front().filter(|_| self.known.is_some()) {
                let (client, route) = (self.client(), revision::routes::RUN);
                let Some(answer) = client.call_once::<()>(Some(Step::Run), route, run).await else {
                    break;
                };
                machine.state().record.runs += u32::from(answer.is_ok());
                unsent.pop_front();
            }
        }
    }

    async fn listen(&mut self) -> Result<Assignment> {
        let mut pause = Duration::from_secs(1);
        loop {
            self.configures.wait_for(|&configures| configures).await?;
            let (client, request) = (self.client(), Watch { known: self.known });
            let waiting = self.known.map(|_| Waiting::begin(self.machine));
            let answer =
                client.call_once(Some(Step::Wait), revision::routes::WATCH, &request).await;
            drop(waiting);
            self.known = answer.and_then(Result::ok);
            if let Some(assignment) = self.known {
                return Ok(assignment);
            }
            sleep(self.machine.jittered(pause)).await;
            pause = LONGEST_BACK_OFF.min(pause * 2);
        }
    }

    /// Gives the time until the next too. None if there is no revision to be had.
    async fn run(&mut self, assignment: Option<Assignment>) -> Option<(Run, Duration)> {
        let Some(Assignment { target: Some(target), departure, .. }) = assignment else {
            return None;
        };
        let is_new = self.applied.is_none_or(|(applied, _)| applied != target);
        if is_new {
            let (client, route) = (self.client(), revision::routes::REVISION);
            let answer =
                client.call_once::<Revision>(Some(Step::Revision), route, &json!({})).await;
            let Some(Ok(Revision { id, drift, .. })) = answer else { return None };
            self.applied = id.map(|id| (id, Duration::from_secs(drift.interval.max(1).into())));
        }
        let (applied, interval) = self.applied?;
        let has_drifted = mem::take(&mut self.machine.state().has_drifted);
        let items = Vec::from_iter((is_new || has_drifted).then(|| Item {
            status: Status::Changed,
            role: revision::INVENTORY.into(),
            resource: "user core".into(),
            message: format!("wrote its SSH keys, in run {}", self.machine.state().record.runs),
            drift: has_drifted,
            diff: None,
        }));
        let counts = Counts { ok: 1, changed: items.len() as u32, ..Counts::default() };
        let run = Run {
            revision: Some(target),
            applied: Some(applied),
            outcome: counts.outcome(),
            counts,
            milliseconds: 1,
            items,
            unproven: Vec::new(),
            healthy: Vec::new(),
            departure: departure.map(|request| Departure { request, readiness: Readiness::Ready }),
        };
        Some((run, interval))
    }

    fn client(&self) -> Client<'_> {
        Client::new(self.machine, self.files)
    }
}

/// Keeps [`super::Record::waiting`] true, however the request ends.
struct Waiting<'a>(&'a Machine);

impl<'a> Waiting<'a> {
    fn begin(machine: &'a Machine) -> Self {
        machine.state().record.waiting = true;
        Self(machine)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state().record.waiting = false;
    }
}
