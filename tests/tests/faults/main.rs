//! The real binary and simulated machines, while the server is killed, the database is away or the
//! disk is full. `docs/faults.md` says what each should lead to.

mod kills;
mod outages;
mod small_disk;

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_tests::fleet::{Api, Machine, Record, Site};
use lariat_tests::wait_for;

/// Only there to end a failing test.
const DEADLINE: Duration = Duration::from_secs(240);

/// These machines never run the agent, and the real one would be hashed anew after each kill.
fn open(mut site: Site) -> Result<Site> {
    let agents = site.servers[0].data_dir().join("agents");
    fs::create_dir(&agents)?;
    fs::copy("/bin/true", agents.join("x86_64"))?;
    site.open()?;
    Ok(site)
}

fn wait_until(machine: &Machine, what: &str, done: impl Fn(&Record) -> bool) -> Result<()> {
    let waited = wait_for(what, DEADLINE, || Ok(done(&machine.record()).then_some(())));
    waited.with_context(|| format!("{machine:?}"))
}

fn state(api: &Api, machine: &Machine) -> Result<String> {
    let host = api.get(&format!("/v1/hosts/{}", machine.name()))?;
    Ok(host["state"].as_str().unwrap_or_default().to_owned())
}

/// By the machine's account and by the server's.
fn ensure_built_once(api: &Api, machine: &Machine) -> Result<()> {
    let waited = wait_until(machine, "a check-in from its disk", |record| record.check_ins > 0);
    let events = api.list(&format!("/v1/hosts/{}/events", machine.name()))?;
    let timeline: Vec<_> = events.iter().filter_map(|event| event["message"].as_str()).collect();
    waited.with_context(|| format!("{timeline:#?}"))?;
    let count = |kind: &str| events.iter().filter(|event| event["kind"] == kind).count();
    let (record, state) = (machine.record(), state(api, machine)?);
    let counts = ["leave_granted", "built", "build_failed"].map(count);
    ensure!(
        state == "built" && record.installs == 1 && counts == [1, 1, 0],
        "{} is {state}: {record:#?}\n{timeline:#?}",
        machine.name()
    );
    Ok(())
}
