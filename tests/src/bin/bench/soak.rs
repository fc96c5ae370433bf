//! A few machines reinstalled over and over, until every retention has been reached.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use lariat_tests::fleet::{Site, SiteSpec};

use crate::report::{Report, Row, Target};
use crate::rounds::Rounds;
use crate::usage::Usage;

const MACHINES: usize = 8;
/// Reinstalls of each machine. Its timeline takes about two quarters to fill.
const QUARTER: u32 = 70;
/// A timeline takes 120 exchanges a minute at most, so to go faster would fill it no sooner.
const PACE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) fn run(_: Rounds, report: &mut Report) -> Result<()> {
    let site = Site::start(&SiteSpec { machines: MACHINES, pace: PACE, ..SiteSpec::default() })?;
    let (usage, mut installs, mut quarters) = (Usage::of(&site.servers[0])?, 0, [(0.0, 0.0); 4]);
    for (number, quarter) in (1..).zip(&mut quarters) {
        *quarter = usage.peak_during(|| {
            for _ in 0..QUARTER {
                installs += 1;
                reinstall(&site, installs)?;
            }
            database_mib(&site)
        })?;
        let ((database, memory), builds) = (*quarter, installs as usize * MACHINES);
        eprintln!(
            "quarter {number}: {builds} builds, memory {memory:.1} MiB, database {database:.1} MiB"
        );
    }
    let [.., before, last] = quarters;
    let row = |job, lariat, before| Row {
        job,
        lariat,
        peer: ("the quarter before", before),
        target: Target::AtMost(1.05),
    };
    report.rows.push(row("memory in a soak's last quarter, MiB", last.1, before.1));
    report.rows.push(row("… the database, MiB", last.0, before.0));
    Ok(())
}

/// All of them, for the `nth` time. Then each reports a run, and the fleet is looked at.
fn reinstall(site: &Site, nth: u32) -> Result<()> {
    let (api, machines) = (site.api(0)?, site.fleet.machines());
    machines.iter().try_for_each(|it| api.provision(&it.name(), true))?;
    site.fleet.wait_until("a reinstall", PATIENCE, |it| {
        it.installs == nth && it.check_ins > 0 && it.waiting
    })?;
    machines.iter().for_each(|it| it.report_run(true));
    let built = api.list("/v1/hosts")?.iter().filter(|host| host["state"] == "built").count();
    ensure!(built == MACHINES, "only {built} are built");
    Ok(())
}

fn database_mib(site: &Site) -> Result<f64> {
    let size = |name| fs::metadata(site.servers[0].data_dir().join(name)).map(|file| file.len());
    Ok((size("lariat.db")? + size("lariat.db-wal")?) as f64 / f64::from(1 << 20))
}
