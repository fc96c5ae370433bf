//! `lariat recap`, and the commands of `lariat host` that are about its agent.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Subcommand;
use lariat_model::{
    HostName,
    api::{EnrollReply, Page},
    report::{ConfigState, ConfigStatus, Counts, Recap, Report, Run, short},
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    client::Client,
    output::{Output, ago, or_dash},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print what a host's latest runs did, newest first
    Reports {
        name: HostName,
        /// How many
        #[arg(long, short = 'n', default_value_t = 5, value_name = "N")]
        limit: u16,
    },
    /// Have agents run now, and try again a change that they rolled back
    Configure {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<HostName>,
    },
    /// Print a command that adds the agent to a machine which already runs
    Enroll { name: HostName },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Reports { name, limit } => {
            let Page::<Value> { items, .. } =
                client.get(&format!("hosts/{name}/reports?limit={limit}")).await?;
            out.data(&items, || {
                let all = items.iter().map(|item| Ok(report(&Report::deserialize(item)?)));
                let all = all.collect::<Result<Vec<_>>>()?;
                Ok(if all.is_empty() {
                    format!("{name} has sent no report")
                } else {
                    all.join("\n")
                })
            })
        }
        Command::Configure { names } => {
            for name in names {
                client.call(Method::POST, &format!("hosts/{name}/configure")).await?;
                out.done(format!("asked the agent of {name} for a run"))?;
            }
            Ok(())
        }
        Command::Enroll { name } => {
            let reply: EnrollReply =
                client.post(&format!("hosts/{name}/enroll"), &json!({})).await?;
            if !out.json {
                eprintln!("Run this on {name} within an hour. It works once.");
            }
            out.data(&reply, || Ok(reply.command.clone()))
        }
    }
}

pub(crate) async fn recap(client: &Client, out: Output, search: &str) -> Result<()> {
    let hosts: Vec<Value> = client.list("recap", search, "").await?;
    if out.json {
        return out.if_json(&hosts);
    }
    let mut hosts = hosts.iter().map(Recap::deserialize).collect::<Result<Vec<_>, _>>()?;
    hosts.sort_by_key(Recap::urgency);
    let mut rows = Vec::new();
    for Recap { name, config, reports, .. } in &hosts {
        let (name, state) = (name.to_string(), config.state.to_string());
        let each = reports.iter().map(Some).chain(reports.is_empty().then_some(None));
        rows.extend(each.map(|it| {
            let count = |read: fn(&Counts) -> u32| or_dash(it.map(|it| read(&it.counts)));
            let counts = [
                count(|it| it.ok),
                count(|it| it.changed),
                count(|it| it.failed),
                count(|it| it.skipped),
            ];
            let [ok, changed, failed, skipped] = counts;
            json!([
                name,
                state,
                or_dash(it.map(|it| it.reporter)),
                ok,
                changed,
                failed,
                skipped,
                ago(it.map(|it| it.at))
            ])
        }));
    }
    out.table(
        &rows,
        ["NAME", "CONFIG", "BY", "OK", "CHANGED", "FAILED", "SKIPPED", "WHEN"],
        |row| row,
    )?;
    let mut awaited = BTreeMap::<_, Vec<_>>::new();
    for host in hosts.iter().filter(|host| host.config.state == ConfigState::Waiting) {
        awaited.entry(host.config.error.as_deref()).or_default().push(&host.name);
    }
    for (what, names) in awaited {
        let more = Some(names.len() - 1).filter(|&it| it > 0).map(|it| format!(" and {it} more"));
        out.done(format!("{}{}: {}", names[0], more.unwrap_or_default(), or_dash(what)))?;
    }
    let states = Recap::states(&hosts).into_iter().map(|(state, count)| format!("{count} {state}"));
    out.done(format!("\n{}", states.collect::<Vec<_>>().join(", ")))
}

fn report(Report { reporter, at, runs, run, .. }: &Report) -> String {
    let again = if *runs > 1 { format!(", as in the {} before", runs - 1) } else { String::new() };
    format!("{} by {reporter}{again}: {}", ago(Some(*at)), describe(run))
}

pub(crate) fn describe(run: &Run) -> String {
    let revision = run.revision.map(|it| format!(", revision {}", short(&it))).unwrap_or_default();
    let mut text = format!("{}{revision}\n  {}\n", run.outcome, run.counts);
    for item in &run.items {
        let role = if item.role.is_empty() { String::new() } else { format!("{}: ", item.role) };
        let (drift, message) =
            (if item.drift { " (drift)" } else { "" }, item.message.replace('\n', "\n           "));
        text += &format!("  {:<8} {role}{}{drift}: {message}\n", item.status, item.resource);
        text.extend(
            item.diff
                .iter()
                .flat_map(|diff| diff.lines())
                .map(|line| format!("           {line}\n")),
        );
    }
    text
}

/// For `lariat host show`.
pub(crate) fn standing(config: &ConfigStatus) -> String {
    let applied =
        config.applied.map(|it| format!(", at revision {}", short(&it))).unwrap_or_default();
    let error = config.error.as_ref().map(|error| format!("\n{error}")).unwrap_or_default();
    format!("{}{applied}{error}", config.state)
}
