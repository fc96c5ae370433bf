//! `lariat overview`.

use anyhow::Result;
use jiff::SignedDuration;
use lariat_model::{
    api::HostView,
    fleet::{BuildTime, Counts, MakeUp, Overview},
    lifecycle::Outcome,
    text,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    host,
    output::{Output, fields},
    subnet,
};

pub(crate) async fn run(client: &Client, out: Output) -> Result<()> {
    let json: Value = client.get("overview").await?;
    out.data(&json, || Ok(describe(&Overview::deserialize(&json)?)))
}

fn describe(overview: &Overview) -> String {
    let Overview { counts, troubled, attention, in_progress, hardware, subnets, builds } = overview;
    let trouble = |host: &HostView| {
        format!("{}: {}", host.name, text::line(host.trouble().unwrap_or("-"), 200))
    };
    let more = troubled.saturating_sub(attention.len());
    let attention =
        attention.iter().map(trouble).chain((more > 0).then(|| format!("and {more} more")));
    let in_progress = in_progress.iter().map(|it| format!("{} is {}", it.name, host::state(it)));
    let subnets = subnets
        .iter()
        .map(|it| format!("{}: {} used", it.name, subnet::addresses_used(&it.status)));
    fields(&[
        ("hosts", Some(by_state(counts))),
        ("attention", lines(attention)),
        ("in progress", lines(in_progress)),
        ("hardware", lines(hardware.iter().filter(|it| !it.shares.is_empty()).map(make_up))),
        ("subnets", lines(subnets)),
        ("build time", build_time(builds)),
    ])
}

fn lines(lines: impl Iterator<Item = String>) -> Option<String> {
    lines.reduce(|all, line| all + "\n" + &line)
}

fn by_state(counts: &Counts) -> String {
    let states = [
        (counts.failed, "failed"),
        (counts.building, "building"),
        (counts.rescuing, "rescuing"),
        (counts.wiping, "wiping"),
        (counts.discovered, "discovered"),
        (counts.ready, "ready"),
        (counts.built, "built"),
        (counts.inactive, "of those inactive"),
    ];
    let states = states.iter().filter(|(count, _)| *count > 0);
    match counts.all {
        0 => "none: `lariat apply -f FILE` adds some".into(),
        all => format!("{all}: {}", text::list(states.map(|(n, state)| format!("{n} {state}")))),
    }
}

fn make_up(MakeUp { field, shares, others }: &MakeUp) -> String {
    let shares = shares.iter().map(|it| format!("{} ({})", text::line(&it.value, 80), it.hosts));
    format!(
        "{field}: {}",
        text::list(shares.chain((*others > 0).then(|| format!("others ({others})"))))
    )
}

fn build_time(builds: &[BuildTime]) -> Option<String> {
    let built = builds.iter().filter(|build| build.outcome == Outcome::Built);
    let mut seconds: Vec<_> = built.map(|build| build.seconds).collect();
    seconds.sort_unstable();
    let median = SignedDuration::from_secs(*seconds.get(seconds.len() / 2)?);
    Some(format!("{}, the median of the last {}", text::span(median), seconds.len()))
}
