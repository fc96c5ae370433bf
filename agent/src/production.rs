//! The agent in the installed system. It changes nothing but its own files and, when the NICs
//! have been replaced, the network files that it was installed with.

use std::time::Duration;

use anyhow::Result;
use lariat_model::agent::{Config, Facts, Order, Stage, files, routes};
use reqwest::StatusCode;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    client::{self, Client, Complaint, jittered},
    leftovers, machine,
    rewire::{self, Verdict},
    state::State,
};

const FACTS_INTERVAL: Duration = Duration::from_secs(3_600);
/// Until a server has said how often to check in.
const FIRST_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_REWIRING_PAUSE: Duration = Duration::from_secs(300);

pub(crate) async fn run(state: &State, config: &Config) -> Result<()> {
    state.require(files::CERTIFICATE)?;
    if let Err(error) = leftovers::remove_first_boot_config(state) {
        tracing::warn!("{error:#}");
    }
    let client = Client::new(state, config)?;
    let mut agent = Agent { client, interval: FIRST_INTERVAL, uploaded: None };
    // In turns, so that a disk in a foreign machine does not check in over a borrowed address.
    let mut pause = FIRST_INTERVAL;
    while rewire::run(state, &mut agent.client).await == Verdict::TryAgain {
        _ = timeout(jittered(pause), agent.serve()).await;
        pause = LONGEST_REWIRING_PAUSE.min(pause * 2);
    }
    agent.serve().await
}

struct Agent {
    client: Client,
    interval: Duration,
    uploaded: Option<(Facts, Instant)>,
}

impl Agent {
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
        let orders = match self.client.check_in(Stage::Production).await {
            Err(refusal) if refusal.status == StatusCode::FORBIDDEN => {
                self.client.renew().await?;
                self.client.check_in(Stage::Production).await?
            }
            answer => answer?,
        };
        self.interval = client::interval(&orders);
        let renewed = if orders.renew { self.client.renew().await } else { Ok(()) };
        self.upload_facts().await.and(renewed)?;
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
