//! 10,000 simulated machines provisioned at once, against 1,000, and then their agents.

use std::fmt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lariat_tests::fleet::{Hold, Moment, Site, SiteSpec, Step};
use lariat_tests::wait_for;

use crate::report::{Report, Row, Target};
use crate::rounds::Rounds;
use crate::usage::Usage;

const PATIENCE: Duration = Duration::from_secs(3_600);
/// In which each agent checks in, and its waiting request ends and is made again.
const AGENTS_ROUND: Duration = Duration::from_secs(65);

struct Cost {
    cpu_ms_a_build: f64,
    seconds: f64,
    /// The peak, in MiB, from the first build until all agents have been connected for a round.
    memory: f64,
}

/// Once, since each figure is over a thousand builds.
pub(crate) fn run(_: Rounds, report: &mut Report) -> Result<()> {
    let (small, large) = (measure(1_000)?, measure(10_000)?);
    let against_small = |job, figure: fn(&Cost) -> f64, target| Row {
        job,
        lariat: figure(&large),
        peer: ("1,000 machines", figure(&small)),
        target,
    };
    report.rows.extend([
        against_small(
            "CPU a build at 10,000 machines, ms",
            |it| it.cpu_ms_a_build,
            Target::AtMost(1.3),
        ),
        against_small("… all of them, s", |it| it.seconds, Target::None),
        Row {
            job: "peak memory with 10,000 agents, MiB",
            lariat: large.memory,
            peer: ("the limit", 512.0),
            target: Target::AtMost(1.0),
        },
    ]);
    Ok(())
}

fn measure(machines: usize) -> Result<Cost> {
    let site = Site::start(&SiteSpec { machines, ..SiteSpec::default() })?;
    let (api, usage) = (site.api(0)?, Usage::of(&site.servers[0])?);
    let ((cpu, seconds), memory) = usage.peak_during(|| {
        // An installed agent costs by the minute, so those that were built first would count as
        // building. They all start together afterwards, as they do after a power cut.
        let holds: Vec<_> = (site.fleet.machines().iter())
            .map(|it| it.hold(Moment::Before(Step::CheckIn)))
            .collect();
        let (start, before) = (Instant::now(), usage.cpu_seconds()?);
        site.fleet.machines().iter().try_for_each(|it| api.provision(&it.name(), false))?;
        wait_for("every build to end", PATIENCE, || {
            Ok(holds.iter().all(Hold::is_reached).then_some(()))
        })?;
        let spent = (usage.cpu_seconds()? - before, start.elapsed().as_secs_f64());
        eprintln!("{machines} machines: {:.1} s of CPU in {:.0} s", spent.0, spent.1);
        drop(holds);
        site.fleet.wait_until("every agent's first run", PATIENCE, |it| it.runs > 0)?;
        eprintln!(
            "{machines} agents have run after {:.0} s more",
            start.elapsed().as_secs_f64() - spent.1
        );
        sleep(AGENTS_ROUND);
        // Some are always between one waiting request and the next.
        let waiting = site.fleet.count(|it| it.waiting);
        ensure!(waiting * 100 >= machines * 95, "only {waiting} agents are connected");
        eprintln!("{waiting} agents are connected");
        Ok(spent)
    })?;

    let built = api.list("/v1/hosts")?.iter().filter(|host| host["state"] == "built").count();
    let once = site.fleet.machines().iter().filter(|it| it.record().installs == 1).count();
    ensure!(
        (built, once) == (machines, machines),
        "{built} are built, and {once} were installed once"
    );
    let cost = Cost { cpu_ms_a_build: cpu * 1e3 / machines as f64, seconds, memory };
    eprintln!("{machines} machines: {cost}");
    Ok(cost)
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cpu_ms_a_build, seconds, memory } = self;
        write!(out, "{cpu_ms_a_build:.1} ms a build, {seconds:.0} s, {memory:.0} MiB")
    }
}
