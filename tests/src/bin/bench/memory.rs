//! The server's memory at 1,000 and 10,000 hosts, through the operations that read them all.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::lists::Fleet;
use crate::report::{Report, Row, Target};
use crate::rounds::Rounds;
use crate::usage::Usage;

/// Long enough for a round of the power watch, and of all housekeeping.
const REST: Duration = Duration::from_secs(65);

/// Once, since it hardly varies.
pub(crate) fn run(_: Rounds, report: &mut Report) -> Result<()> {
    for (hosts, job, limit) in [
        (1_000, "peak memory at 1,000 hosts, MiB", 50.0),
        (10_000, "peak memory at 10,000 hosts, MiB", 128.0),
    ] {
        let mut fleet = Fleet::start(&["--interface", "eth0"])?;
        let usage = Usage::of(&fleet.server)?;
        let ((), peak) = usage.peak_during(|| {
            fleet.fill(hosts)?;
            fleet.warm()?;
            fleet.change_all(hosts)?;
            sleep(REST);
            Ok(())
        })?;
        let row = |job, lariat, target| Row { job, lariat, peer: ("the limit", limit), target };
        report.rows.push(row(job, peak, Target::AtMost(1.0)));
        report.rows.push(row("… at rest afterwards", usage.memory()?, Target::None));
    }
    Ok(())
}
