//! `lariat host provision`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use lariat_model::{
    HostName,
    api::{Entry, HostStatus, HostView, ProvisionReply, ProvisionRequest},
    lifecycle::{Build, Failure, Outcome, Step},
    quorum::Outage,
    text,
};
use reqwest::Method;

use crate::{
    client::Client,
    output::{Output, confirm},
    progress::{self, Patience},
};

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[arg(required = true, value_name = "NAME")]
    names: Vec<HostName>,
    /// Allow overwriting a disk that is in use
    #[arg(long)]
    erase: bool,
    /// Follow the builds, and fail unless all end `built`
    #[arg(long)]
    wait: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Go on even if a role loses its majority
    #[arg(long)]
    override_quorum: bool,
}

pub(crate) async fn run(
    client: &Client,
    out: Output,
    Flags { names, erase, wait, yes, override_quorum }: Flags,
) -> Result<()> {
    let names = BTreeSet::from_iter(names);
    // A host that would be refused stops them all, before any is powered off.
    let (mut question, mut targets) = (String::new(), Vec::new());
    for name in names {
        let host: HostView = client.get(&format!("hosts/{name}")).await?;
        if let Some(why) = host.obstacle(erase) {
            bail!("{name} {why}");
        }
        let caveat = match host.status.installer_chooses_disk() && !erase {
            true => ", and Lariat CANNOT CHECK that it is blank",
            false => "",
        };
        question += &format!("  {name}: {}{caveat}\n", host.status.disk_to_write());
        targets.push((name, host.status.target));
    }
    if !override_quorum {
        let outage = Outage { hosts: targets.iter().map(|(name, _)| name.clone()).collect() };
        // A server that knows no quorums has no such route.
        client.find(client.request(Method::POST, "quorums/check").json(&outage)).await?;
    }
    if !yes {
        let terms = if erase { "ERASING what is on it" } else { "if it is blank" };
        confirm(&format!(
            "This restarts each machine and installs on this disk, {terms}:\n{question}"
        ))?;
    }

    let mut replies = BTreeMap::new();
    for (name, target) in targets {
        let request = ProvisionRequest { erase, target: Some(target), override_quorum };
        let reply: ProvisionReply =
            match client.post(&format!("hosts/{name}/provision"), &request).await {
                Err(error) if !replies.is_empty() => {
                    bail!("{error:#}\nalready building: {}", text::list(replies.keys()))
                }
                reply => reply?,
            };
        out.done(&reply.message)?;
        replies.insert(name, reply);
    }
    if wait {
        follow(client, out, &mut replies).await?;
    }
    out.if_json(&replies)?;
    ensure_none_failed(&replies)
}

pub(crate) fn ensure_none_failed(replies: &BTreeMap<HostName, ProvisionReply>) -> Result<()> {
    let failures: Vec<String> = (replies.iter())
        .filter_map(|(name, ProvisionReply { build, .. })| match (build.outcome?, &build.failure) {
            (Outcome::Built | Outcome::Done, _) => None,
            (_, Some(failure)) => Some(format!("{name} failed {}", describe_failure(failure))),
            (outcome, None) => Some(format!("{name}: the {} was {outcome}", build.grant.noun())),
        })
        .collect();
    if failures.is_empty() { Ok(()) } else { bail!("{}", failures.join("\n")) }
}

/// Prints the timelines until every build has ended, or waits for the operator.
pub(crate) async fn follow(
    client: &Client,
    out: Output,
    replies: &mut BTreeMap<HostName, ProvisionReply>,
) -> Result<()> {
    let (mut cursors, mut patience) = (BTreeMap::<HostName, i64>::new(), Patience::new());
    let bar = progress::of_steps()?;
    while replies.values().any(|reply| is_moving(&reply.build)) {
        show_progress(&bar, replies);
        tokio::time::sleep(Duration::from_secs(1)).await;
        for (name, reply) in replies.iter_mut().filter(|(_, reply)| is_moving(&reply.build)) {
            let cursor = cursors.entry(name.clone()).or_default();
            let Some((build, entries)) = patience.bear(news(client, name, *cursor).await)? else {
                continue;
            };
            for entry in entries {
                *cursor = entry.id;
                if entry.at >= reply.build.opened_at {
                    let line = format!("{} {name}: {}", entry.at.strftime("%TZ"), entry.message);
                    bar.suspend(|| out.done(line))?;
                }
            }
            match build.filter(|build| build.opened_at == reply.build.opened_at) {
                Some(build) => reply.build = build,
                None => bail!("{name}: another build has taken this one's place"),
            }
        }
    }
    bar.finish_and_clear();
    Ok(())
}

fn is_moving(build: &Build) -> bool {
    build.is_open() && build.step != Step::Waiting
}

/// One bar for them all, as a bar each would not fit a rack on the screen.
fn show_progress(bar: &ProgressBar, replies: &BTreeMap<HostName, ProvisionReply>) {
    // A wipe stands where an install would.
    const LAST: Step = Step::Install;
    let moving: Vec<_> = replies.iter().filter(|(_, reply)| is_moving(&reply.build)).collect();
    let left = |step: Step| LAST as u64 + 1 - step.min(LAST) as u64;
    let all = replies.len() as u64 * left(Step::Image);
    bar.set_length(all);
    bar.set_position(all - moving.iter().map(|(_, reply)| left(reply.build.step)).sum::<u64>());
    if let Some((name, slowest)) = moving.iter().min_by_key(|(_, reply)| reply.build.step) {
        let ended = match replies.len() {
            1 => String::new(),
            all => format!("{} of {all} ended; ", all - moving.len()),
        };
        bar.set_message(format!("{ended}{name}: {}", slowest.build.step.doing()));
    }
}

/// The build is read first, so that the entries include its end.
async fn news(
    client: &Client,
    name: &HostName,
    cursor: i64,
) -> Result<(Option<Build>, Vec<Entry>)> {
    let status: HostStatus = client.get(&format!("hosts/{name}")).await?;
    Ok((status.build, client.list(&format!("hosts/{name}/events"), "", &cursor.to_string()).await?))
}

pub(crate) fn describe_failure(Failure { step, cause, remedy, log }: &Failure) -> String {
    let log = log.iter().flat_map(|log| log.lines()).map(|line| format!("  | {line}\n"));
    format!("while {}: {cause}\n{}{remedy}", step.doing(), log.collect::<String>())
}
