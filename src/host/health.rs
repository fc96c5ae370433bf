//! `lariat host sensors`, `event-log`, `identify`, `reset-bmc` and `missing-parts`.

use anyhow::{Context, Result};
use lariat_model::{
    HostName,
    api::Page,
    health::{
        AcknowledgeRequest, ClearReply, ClearRequest, EventLog, Identify, Light, LogEntry,
        MOST_ENTRIES, MissingPart, ResetReply, Sensor, USUAL_ENTRIES, entries,
    },
    text,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    output::{Output, ago, or_dash},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Read a host's sensors from its BMC
    Sensors { name: HostName },
    /// Print the BMC's event log, newest first
    EventLog {
        name: HostName,
        /// How many of the newest entries to print
        #[arg(long, default_value_t = USUAL_ENTRIES, conflicts_with = "clear")]
        limit: u16,
        /// Print all of it, and then clear it unless an entry has come since
        #[arg(long)]
        clear: bool,
        /// Clear it without reading it
        #[arg(long, requires = "clear")]
        unread: bool,
    },
    /// Switch the light by which the machine is found in its rack
    Identify {
        name: HostName,
        /// `on`, `off`, or for how many seconds (up to 255)
        #[arg(value_parser = light, default_value = "on")]
        light: Identify,
    },
    /// Restart the BMC. The machine keeps running
    ResetBmc { name: HostName },
    /// List the disks, DIMMs and NICs that the agent no longer finds
    MissingParts {
        name: HostName,
        /// Take them to be gone for good
        #[arg(long)]
        acknowledge: bool,
    },
}

fn light(text: &str) -> Result<Identify, &'static str> {
    match (text.parse(), text.parse::<u8>()) {
        (Ok(light), _) => Ok(Identify { light, seconds: None }),
        (_, Ok(seconds @ 1..)) => Ok(Identify { light: Light::On, seconds: Some(seconds.into()) }),
        _ => Err("use on, off, or a number of seconds from 1 to 255"),
    }
}

pub(super) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Sensors { name } => {
            let sensors: Page<Value> = client.get(&format!("hosts/{name}/sensors")).await?;
            let header = ["SENSOR", "CONDITION", "READING", "NORMAL", "STATE"];
            out.table(&sensors.items, header, |sensor: Sensor| {
                let (reading, range) = (or_dash(sensor.reading()), or_dash(sensor.normal_range()));
                [
                    sensor.name,
                    sensor.condition.to_string(),
                    reading,
                    range,
                    text::list(sensor.states),
                ]
            })
        }
        Command::EventLog { name, unread: true, .. } => {
            let reply = clear(client, &name, ClearRequest { mark: None, unread: true }).await?;
            out.data(&reply, || Ok(cleared(&name, reply)))
        }
        Command::EventLog { name, clear: true, .. } => {
            let mark = print_log(client, out, &name, MOST_ENTRIES).await?.mark.with_context(|| {
                format!("not all of the event log of {name} could be read: --unread clears it anyway")
            })?;
            let reply =
                clear(client, &name, ClearRequest { mark: Some(mark), unread: false }).await?;
            out.done(cleared(&name, reply))
        }
        Command::EventLog { name, limit, .. } => {
            let log = print_log(client, out, &name, limit).await?;
            log.warning().map_or(Ok(()), |warning| out.done(format!("warning: {warning}")))
        }
        Command::Identify { name, light } => {
            let set: Identify = client.post(&format!("hosts/{name}/identify"), &light).await?;
            out.data(&set, || Ok(format!("the identify light of {name} is {set}")))
        }
        Command::ResetBmc { name } => {
            let request = client.request(Method::POST, &format!("hosts/{name}/reset-bmc"));
            let reply: ResetReply = client.json(request).await?;
            out.data(&reply, || Ok(reply.describe(&name)))
        }
        Command::MissingParts { name, acknowledge } => {
            let route = format!("hosts/{name}/missing-parts");
            let parts: Page<Value> = if acknowledge {
                client.post(&format!("{route}/acknowledge"), &AcknowledgeRequest::default()).await?
            } else {
                client.get(&route).await?
            };
            if parts.items.is_empty() {
                return out.data(&parts.items, || Ok(format!("no part of {name} is missing")));
            }
            let header = [if acknowledge { "ACKNOWLEDGED" } else { "MISSING" }, "SINCE"];
            out.table(&parts.items, header, |MissingPart { part, since }| {
                [part.to_string(), ago(Some(since))]
            })
        }
    }
}

async fn print_log(client: &Client, out: Output, name: &HostName, limit: u16) -> Result<EventLog> {
    let json: Value = client.get(&format!("hosts/{name}/event-log?limit={limit}")).await?;
    let log = EventLog::deserialize(&json)?;
    if out.json {
        out.if_json(&json)?;
    } else if let Some(rows) = json["entries"].as_array().filter(|rows| !rows.is_empty()) {
        out.table(rows, ["ID", "TIME", "CONDITION", "SENSOR", "EVENT"], |entry: LogEntry| {
            let (id, at) = (format!("{:x}", entry.id), or_dash(entry.at));
            [id, at, entry.condition.to_string(), entry.sensor, entry.description]
        })?;
    }
    match log.mark {
        Some(_) => out.done(log.fullness())?,
        None => out.done(format!("the newest {} of {}", log.entries.len(), log.fullness()))?,
    }
    Ok(log)
}

async fn clear(client: &Client, name: &HostName, request: ClearRequest) -> Result<ClearReply> {
    client.post(&format!("hosts/{name}/event-log/clear"), &request).await
}

fn cleared(name: &HostName, reply: ClearReply) -> String {
    format!("cleared {} from the event log of {name}", entries(reply.cleared))
}
