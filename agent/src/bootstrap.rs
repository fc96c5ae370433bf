//! The agent in the live system.

use std::time::Duration;

use anyhow::{Context, Result};
use lariat_model::agent::{
    Certificate, Config, Enroll, Facts, Order, Report, Stage, files, routes,
};
use tokio::time::sleep;

use crate::{
    bmc,
    client::{self, Client, Complaint, jittered},
    clock, install, machine, program,
    state::State,
    survey, wipe,
};

/// A refused agent stays up, so that an operator can log in and look.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

pub(crate) async fn run(state: &State, config: &Config) -> Result<()> {
    if let Some(written) = config.server_time {
        clock::correct_roughly(written);
    }
    let mut client = Client::new(state, config)?;
    if state.read(files::CERTIFICATE)?.is_none() {
        enroll(state, config, &mut client).await?;
    }
    let facts = Facts { facts: machine::facts(Stage::Bootstrap).await };
    if let Err(refusal) = client.call::<()>(routes::FACTS, &facts).await {
        tracing::warn!("the server refused the facts: {refusal}");
    }
    if let Some(report) = install::resume(state, &client).await? {
        deliver(&client, &report).await;
    }

    let mut complaint = Complaint::default();
    loop {
        let orders = match client.check_in(Stage::Bootstrap, None).await {
            Ok(orders) => orders,
            Err(refusal) => {
                complaint.make(format!("the server refused the check-in: {refusal}"));
                sleep(jittered(AFTER_REFUSAL)).await;
                continue;
            }
        };
        complaint.withdraw();
        clock::correct(orders.server_time);
        match &orders.order {
            Order::Install(order) => {
                clock::save_to_hardware().await;
                deliver(&client, &install::run(state, &client, order).await?).await;
            }
            Order::Survey => survey::run(&client).await,
            Order::SetUpBmc => bmc::set_up(state, &client).await?,
            Order::Wipe(order) => wipe::run(state, &client, order).await?,
            Order::Reboot => shut_down("reboot").await,
            Order::PowerOff => shut_down("poweroff").await,
            Order::Wait => {}
        }
        sleep(jittered(client::interval(&orders))).await;
    }
}

async fn enroll(state: &State, config: &Config, client: &mut Client) -> Result<()> {
    let token = config.token.clone().with_context(|| format!("{} has no token", files::CONFIG))?;
    state.ensure_key()?;
    let request = Enroll { token, csr: state.signing_request()? };
    let mut complaint = Complaint::default();
    loop {
        match client.call(routes::ENROLL, &request).await {
            Ok(Certificate { certificate }) => return client.adopt_certificate(&certificate),
            Err(refusal) => complaint.make(format!("the server refused the token: {refusal}")),
        }
        sleep(jittered(AFTER_REFUSAL)).await;
    }
}

/// Reboots only once the server has committed `built`. Before that, a machine that boots from the
/// network first would be given the installer again.
async fn deliver(client: &Client, report: &Report) {
    if let Report::Failed { cause, remedy, .. } = report {
        tracing::error!("{cause}\n{remedy}");
    }
    match (client.call(routes::REPORT, report).await, report) {
        (Ok(()), Report::Installed) => shut_down("reboot").await,
        (Ok(()), Report::Failed { .. }) => {}
        (Err(refusal), _) => tracing::warn!("the server refused the report: {refusal}"),
    }
}

/// Returns only if systemd would not begin. The next orders ask for it again.
async fn shut_down(verb: &str) {
    tracing::info!("running `systemctl {verb}`");
    match program::output("systemctl", &[verb]).await {
        Ok(_) => std::future::pending().await,
        Err(error) => tracing::error!("{error:#}"),
    }
}
