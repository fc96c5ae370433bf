//! The agent in the installed system. It changes nothing but its own files.

use std::time::Duration;

use anyhow::Result;
use lariat_model::agent::{Certificate, Config, Facts, Order, Renew, Stage, files, routes};
use reqwest::StatusCode;
use tokio::time::{Instant, sleep};

use crate::{
    client::{self, Client, Complaint, jittered},
    leftovers, machine,
    state::State,
};

const FACTS_INTERVAL: Duration = Duration::from_secs(3_600);
/// Until a server has said how often to check in.
const FIRST_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) async fn run(state: &State, config: &Config) -> Result<()> {
    state.require(files::CERTIFICATE)?;
    if let Err(error) = leftovers::remove_first_boot_config(state) {
        tracing::warn!("{error:#}");
    }
    let mut agent = Agent {
        state,
        client: Client::new(state, config)?,
        interval: FIRST_INTERVAL,
        uploaded: None,
    };
    let mut complaint = Complaint::default();
    loop {
        match agent.round().await {
            Ok(()) => complaint.withdraw(),
            Err(error) => complaint.make(format!("{error:#}")),
        }
        sleep(jittered(agent.interval)).await;
    }
}

struct Agent<'a> {
    state: &'a State,
    client: Client,
    interval: Duration,
    uploaded: Option<(Facts, Instant)>,
}

impl Agent<'_> {
    /// Only the check-in is tried until it is answered. The rest can wait for the next round, and
    /// must not make a healthy machine look silent.
    async fn round(&mut self) -> Result<()> {
        let orders = match self.client.check_in(Stage::Production).await {
            Err(refusal) if refusal.status == StatusCode::FORBIDDEN => {
                self.renew().await?;
                self.client.check_in(Stage::Production).await?
            }
            answer => answer?,
        };
        self.interval = client::interval(&orders);
        let renewed = if orders.renew { self.renew().await } else { Ok(()) };
        self.upload_facts().await.and(renewed)?;
        match orders.order {
            Order::Wait => Ok(()),
            _ => {
                anyhow::bail!("ignored an order that is only for a live system")
            }
        }
    }

    async fn renew(&mut self) -> Result<()> {
        let request = Renew { csr: self.state.signing_request()? };
        let Certificate { certificate } = self.client.call_once(routes::RENEW, &request).await?;
        self.client.adopt_certificate(&certificate)?;
        tracing::info!("renewed the certificate");
        Ok(())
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
