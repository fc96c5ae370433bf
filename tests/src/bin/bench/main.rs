//! `make bench`: Lariat beside its peers. `docs/benchmarks.md` gives the method.

mod builds;
mod downloads;
mod http;
mod idle_run;
mod inventory;
mod latency;
mod leases;
mod link;
mod lists;
mod memory;
mod peers;
mod perfdhcp;
mod power;
mod report;
mod rounds;
mod site;
mod soak;
mod tftp;
mod tftp_clients;
mod usage;
mod wrk;

use std::env;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};

use crate::report::Report;
use crate::rounds::Rounds;

type Job = fn(Rounds, &mut Report) -> Result<()>;

const JOBS: [(&str, Job); 11] = [
    ("leases", leases::run),
    ("tftp", tftp::run),
    ("downloads", downloads::run),
    ("latency", latency::run),
    ("power", power::run),
    ("idle-run", idle_run::run),
    ("inventory", inventory::run),
    ("lists", lists::run),
    ("memory", memory::run),
    ("builds", builds::run),
    ("soak", soak::run),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (rounds, word) = match &arguments[..] {
        [rounds] => (rounds, ""),
        [rounds, word] => (rounds, word.as_str()),
        _ => bail!("usage: bench ROUNDS [JOB]"),
    };
    let rounds: NonZeroUsize = rounds.parse().context("ROUNDS is a number, from 1 up")?;
    let jobs: Vec<_> = JOBS.iter().filter(|(name, _)| name.contains(word)).collect();
    let names = JOBS.map(|(name, _)| name).join(", ");
    ensure!(!jobs.is_empty(), "no job has `{word}` in its name: choose from {names}");

    let (mut report, mut failed) = (Report::default(), Vec::new());
    for &(name, job) in jobs {
        eprintln!("──── {name} ────");
        if let Err(error) = job(Rounds(rounds), &mut report) {
            eprintln!("error: {error:#}");
            failed.push(name);
        }
    }
    print!("\n{report}");
    ensure!(failed.is_empty(), "these jobs failed, as told above: {}", failed.join(", "));
    Ok(())
}
