//! `lariat host power`.

use anyhow::{Context, Result, bail, ensure};
use lariat_model::{
    HostName,
    api::{BootDevice, BootRequest, PowerAction, PowerReply, PowerRequest},
    power::{BulkPowerRequest, PowerOutcome},
    text,
};
use reqwest::Method;
use serde_json::Value;

use super::one_of;
use crate::{client::Client, output::Output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Switch or read the power; `soft` asks the OS to shut down
    ///
    /// With several names, each host gets a line, and it fails if any of them did. The server
    /// powers machines on one at a time; Ctrl-C withdraws those whose turn has not come.
    Power {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<HostName>,
        #[arg(value_parser = one_of!(PowerAction))]
        action: PowerAction,
        /// Go on even if a role loses its majority
        #[arg(long)]
        override_quorum: bool,
    },
    /// Tell the BMC what to boot from next
    Boot {
        name: HostName,
        #[arg(value_parser = one_of!(BootDevice))]
        device: BootDevice,
        /// For every boot, not only the next
        #[arg(long)]
        persistent: bool,
    },
}

pub(super) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Power { names, action, override_quorum } => match &names[..] {
            [name] => switch(client, out, name, PowerRequest { action, override_quorum }).await,
            _ => {
                switch_many(
                    client,
                    out,
                    &BulkPowerRequest {
                        hosts: names,
                        action,
                        override_quorum,
                        targets: Default::default(),
                    },
                )
                .await
            }
        },
        Command::Boot { name, device, persistent } => {
            let request = client.request(Method::POST, &format!("hosts/{name}/boot"));
            client.send(request.json(&BootRequest { device, persistent })).await?;
            out.done(format!(
                "{name} will boot from {device} {}",
                if persistent { "always" } else { "once" }
            ))
        }
    }
}

async fn switch(client: &Client, out: Output, name: &HostName, asked: PowerRequest) -> Result<()> {
    let reply: PowerReply = client.post(&format!("hosts/{name}/power"), &asked).await?;
    out.data(&reply, || match asked.action {
        PowerAction::Soft => Ok(format!("asked {name} to shut down; it is {}", reply.power)),
        _ => Ok(format!("{name} is {}", reply.power)),
    })
}

async fn switch_many(client: &Client, out: Output, asked: &BulkPowerRequest) -> Result<()> {
    const UNKNOWN: &str = "the server gave no results: see how the hosts stand with `status`";
    // `Client::send` keeps only the words of a refusal, and this one holds each host's result.
    let request = || client.request(Method::POST, "power").json(asked);
    let response = match request().send().await {
        Err(error) if error.is_connect() => client.send(request()).await?,
        sent => sent.context(UNKNOWN)?,
    };
    let reply: Value = response.json().await.context(UNKNOWN)?;
    let Some(items) = reply["items"].as_array() else {
        bail!("{}", reply["detail"].as_str().unwrap_or(UNKNOWN));
    };
    out.table(items, ["NAME", "POWER", "ERROR"], |PowerOutcome { name, power, error }| {
        [name.to_string(), power.to_string(), error.unwrap_or_default()]
    })?;
    let failed = items.iter().filter(|item| !item["error"].is_null());
    let failed: Vec<_> = failed.filter_map(|item| item["name"].as_str()).collect();
    ensure!(
        failed.is_empty(),
        "{} of {} hosts failed: {}",
        failed.len(),
        items.len(),
        text::list(&failed)
    );
    Ok(())
}
