//! The agent in the live system, call for call as `agent::bootstrap` and `agent::install`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lariat_model::agent::{Enroll, Install, Leave, Order, Progress, Report, Stage, routes};
use tokio::time::{sleep, timeout};

use super::client::{self, Client, Files};
use super::machine::Contents;
use super::{Machine, Step, hardware};

const AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// How a system that has booted ends.
pub(super) enum Ending {
    Reboot,
    PowerOff,
}

pub(super) async fn run(machine: &Machine, files: Files) -> Result<Ending> {
    let mut client = Client::new(machine, &files);
    let token = files.config.token.clone().context("the agent has no token")?;
    let enroll = Enroll { token, csr: files.signing_request()? };
    loop {
        match client.call(Step::Enroll, routes::ENROLL, &enroll).await {
            Ok(certificate) => break client.adopt(certificate),
            Err(_) => sleep(machine.jittered(AFTER_REFUSAL)).await,
        }
    }
    let facts = hardware::facts(machine, Stage::Bootstrap)?;
    _ = client.call::<()>(Step::Facts, routes::FACTS, &facts).await;

    // The order is carried out once in a boot. After that it gets the same report again.
    let mut ended = None;
    loop {
        let Ok(orders) = client.check_in().await else {
            sleep(machine.jittered(AFTER_REFUSAL)).await;
            continue;
        };
        match &orders.order {
            Order::Install(order) => {
                if ended.is_none() {
                    ended = Some(install(machine, &client, &files, order).await?);
                }
                let answer = client.call(Step::Report, routes::REPORT, &ended).await;
                if let (Ok(()), Some(Report::Installed)) = (answer, &ended) {
                    return Ok(Ending::Reboot);
                }
            }
            Order::Reboot => return Ok(Ending::Reboot),
            Order::PowerOff => return Ok(Ending::PowerOff),
            Order::Wait => {}
            order => bail!("the fleet's agent cannot carry out {order:?}"),
        }
        sleep(machine.jittered(client::interval(&orders))).await;
    }
}

async fn install(
    machine: &Machine,
    client: &Client<'_>,
    files: &Files,
    order: &Install,
) -> Result<Report> {
    let (identity, disk) = (hardware::identity(machine), hardware::disk(machine)?);
    if let Err(mismatch) = order.identity.admits(&identity) {
        return Ok(failed(mismatch.to_string()));
    }
    let is_blank = matches!(machine.state().disk, Contents::Blank);
    if !is_blank && !order.erase && order.begun_disk.is_none() {
        return Ok(failed(format!("{disk} is not blank")));
    }
    let system = Arc::new(files.installed(&order.ignition)?);
    let leave = Leave { identity, disk };
    if let Err(refusal) = client.call::<()>(Step::Leave, routes::LEAVE, &leave).await {
        return Ok(failed(format!("the server gave no leave to write ({})", refusal.detail)));
    }
    machine.state().record.leaves += 1;

    let write = async {
        {
            let mut state = machine.state();
            (state.disk, state.record.check_ins) = (Contents::HalfWritten, 0);
            state.record.installs += 1;
        }
        tokio::join!(machine.take_time(), note(client, "coreos-installer: Read disk"));
        machine.state().disk = Contents::System(system);
        anyhow::Ok(())
    };
    if let Err(error) = machine.exchange(Step::Write, write).await {
        return Ok(failed(error.to_string()));
    }
    note(client, "Read the first-boot config back").await;
    note(client, "The next boot is from UEFI entry 0001").await;
    Ok(Report::Installed)
}

fn failed(cause: String) -> Report {
    Report::Failed { cause, remedy: "provision again".into(), log: None, of_the_disks: false }
}

/// For the timeline, if a server takes it now.
async fn note(client: &Client<'_>, message: &str) {
    let progress = Progress { message: message.into() };
    let call = client.call_once::<()>(None, routes::PROGRESS, &progress);
    _ = timeout(Duration::from_secs(10), call).await;
}
