//! The agent in the installed system. It checks in here, while the keeper sees to its roles.

use std::time::Duration;

use anyhow::Result;
use lariat_model::agent::{Config, Facts, Order, Stage, files, routes};
use reqwest::StatusCode;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::{
    client::{self, Client, Complaint, jittered},
    keeper, leftovers, machine,
    rewire::{self, Verdict},
    state::State,
    update::{self, Updater},
};

const FACTS_INTERVAL: Duration = Duration::from_secs(3_600);
/// Until a server has said how often to check in.
const FIRST_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_REWIRING_PAUSE: Duration = Duration::from_secs(300);
/// After a power cut a whole hall boots at once. This is less than the keeper waits for news.
const LONGEST_SPREAD: Duration = Duration::from_secs(10);
const JUST_BOOTED: Duration = Duration::from_secs(300);

pub(crate) async fn run(state: &State, config: &Config) -> Result<()> {
    let updater = Updater::find(state);
    let on_trial = match &updater {
        Some(updater) => updater.count_start().await?.then(|| updater.clone()),
        None => None,
    };
    state.require(files::CERTIFICATE)?;
    if let Err(error) = leftovers::remove_first_boot_config(state) {
        tracing::warn!("{error:#}");
    }
    let client = Client::new(state, config)?;
    let (answered, configures) = (watch::Sender::new(false), watch::Sender::new(false));
    let mut tasks = JoinSet::new();
    tasks.spawn(keeper::keep(state.clone(), config.clone(), configures.subscribe()));
    let mut first_answer = answered.subscribe();
    let mut agent =
        Agent { client, interval: FIRST_INTERVAL, uploaded: None, updater, answered, configures };
    let trial = async {
        if let Some(updater) = on_trial
            && timeout(update::TRIAL, first_answer.changed()).await.is_err()
        {
            updater.fall_back().await?;
        }
        std::future::pending().await
    };
    tokio::select! {
        ended = agent.run(state) => ended,
        failed = trial => failed,
        // systemd starts the agent again, which an agent that only checks in would hide.
        Some(Err(crash)) = tasks.join_next() => Err(crash.into()),
    }
}

struct Agent {
    client: Client,
    interval: Duration,
    uploaded: Option<(Facts, Instant)>,
    updater: Option<Updater>,
    answered: watch::Sender<bool>,
    configures: watch::Sender<bool>,
}

impl Agent {
    async fn run(&mut self, state: &State) -> Result<()> {
        // In turns, so that a disk in a foreign machine does not check in over a borrowed address.
        let mut pause = FIRST_INTERVAL;
        while rewire::run(state, &mut self.client).await == Verdict::TryAgain {
            _ = timeout(jittered(pause), self.serve()).await;
            pause = LONGEST_REWIRING_PAUSE.min(pause * 2);
        }
        if state.is_this_machine() {
            let uptime = std::fs::read_to_string("/proc/uptime").unwrap_or_default();
            sleep(first_pause(&uptime, !state.announced_servers().is_empty())).await;
        }
        self.serve().await
    }

    /// It does not return.
    async fn serve(&mut self) -> Result<()> {
        let mut complaint = Complaint::default();
        loop {
            match self.round().await {
                Ok(()) => complaint.withdraw(),
                Err(error) => complaint.make(format!("{error:#}")),
            }
            sleep(jittered(self.interval)).await;
        }
    }

    /// Only the check-in is tried until it is answered. The rest can wait for the next round, and
    /// must not make a healthy machine look silent.
    async fn round(&mut self) -> Result<()> {
        let running = self.updater.as_ref().map(|updater| updater.running);
        let orders = match self.client.check_in(Stage::Production, running).await {
            Err(refusal) if refusal.status == StatusCode::FORBIDDEN => {
                self.client.renew().await?;
                self.client.check_in(Stage::Production, running).await?
            }
            answer => answer?,
        };
        self.interval = client::interval(&orders);
        let renewed = if orders.renew { self.client.renew().await } else { Ok(()) };
        self.answered.send_replace(true);
        self.configures.send_replace(orders.configures);
        let uploaded = self.upload_facts().await;
        if let Some(updater) = &self.updater {
            updater.after_check_in(&self.client, orders.update).await?;
        }
        uploaded.and(renewed)?;
        match orders.order {
            Order::Wait => Ok(()),
            _ => {
                anyhow::bail!("ignored an order that is only for a live system")
            }
        }
    }

    async fn upload_facts(&mut self) -> Result<()> {
        let now = Facts { facts: machine::facts(Stage::Production).await };
        let known = (self.uploaded.as_ref())
            .is_some_and(|(last, at)| last.facts == now.facts && at.elapsed() < FACTS_INTERVAL);
        if !known {
            self.client.call_once::<()>(routes::FACTS, &now).await?;
            self.uploaded = Some((now, Instant::now()));
        }
        Ok(())
    }
}

/// A build waits for a machine's very first check-in, so that is never put off.
fn first_pause(proc_uptime: &str, has_checked_in: bool) -> Duration {
    let seconds = proc_uptime.split('.').next().and_then(|seconds| seconds.parse().ok());
    match seconds.map(Duration::from_secs) {
        Some(up) if up < JUST_BOOTED && has_checked_in => LONGEST_SPREAD.mul_f64(fastrand::f64()),
        _ => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn machines_that_boot_together_spread_out_and_no_other_waits() {
        fastrand::seed(1);
        let seconds = (0..1_000).map(|_| first_pause("41.07 80.11\n", true).as_secs());
        assert_eq!(BTreeSet::from_iter(seconds), BTreeSet::from_iter(0..10));
        for (uptime, has_checked_in) in [("41.07 80.11", false), ("9000.1 1.0", true), ("", true)] {
            assert_eq!(first_pause(uptime, has_checked_in), Duration::ZERO);
        }
    }
}
