//! `kill -9` at each step of a build, on SQLite.

use std::mem;

use anyhow::{Context, Result, ensure};
use lariat_tests::fleet::{Hold, Machine, Moment, Site, SiteSpec, Step};
use lariat_tests::wait_for;

use crate::{DEADLINE, ensure_built_once, open};

/// Where a machine stands when the server dies.
#[derive(Clone, Copy, Debug)]
enum Case {
    /// Its request goes to a server that is dead.
    Before(Step),
    /// The server has done its part, and the answer never arrives.
    Unanswered(Step),
    /// Whatever it asks next goes to a server that is dead.
    After(Step),
}

fn cases() -> Vec<Case> {
    let steps = Step::ALL.iter().copied().filter(|&step| step <= Step::CheckIn);
    let cases = steps.flat_map(|it| [Case::Before(it), Case::Unanswered(it), Case::After(it)]);
    cases.filter(|case| !matches!(case, Case::Unanswered(Step::Write))).collect()
}

impl Case {
    fn step(self) -> Step {
        let (Self::Before(step) | Self::Unanswered(step) | Self::After(step)) = self;
        step
    }

    fn begin(self, site: &Site, machine: &Machine) -> Result<Hold> {
        // Only a machine that is on is switched off.
        if self.step() == Step::PowerOff {
            machine.reset(false);
        }
        let hold = machine.hold(match self {
            Self::Before(step) => Moment::Before(step),
            Self::Unanswered(step) | Self::After(step) => Moment::After(step),
        });
        site.api(0)?.provision(&machine.name(), false)?;
        Ok(hold)
    }

    fn release(self, hold: Hold) {
        if let Self::Unanswered(_) = self {
            hold.lose_answer();
        }
    }

    /// The server has switched it on once, and once more for each `restart`.
    fn ensure_powered(self, machine: &Machine, restarts: u32) -> Result<()> {
        let (record, was_on) = (machine.record(), u32::from(self.step() == Step::PowerOff));
        let switched = (record.power_offs, record.power_ons);
        ensure!(switched == (was_on + restarts, 1 + restarts), "{self:?}: {record:#?}");
        Ok(())
    }
}

fn site_for(cases: &[Case]) -> Result<Site> {
    open(Site::new(&SiteSpec { machines: cases.len(), ..SiteSpec::default() })?)
}

#[test]
fn one_kill_that_finds_a_build_at_each_step_installs_each_machine_once() -> Result<()> {
    let cases = cases();
    let mut site = site_for(&cases)?;
    let machines: Vec<_> = cases.iter().copied().zip(site.fleet.machines().to_vec()).collect();
    // A BMC that is held looks dead after a while, so those come last.
    let mut holds = Vec::new();
    for at_the_bmc in [false, true] {
        for (case, machine) in &machines {
            if (case.step() <= Step::PowerOn) == at_the_bmc {
                holds.push((case, case.begin(&site, machine)?));
            }
        }
        for (case, hold) in &holds {
            hold.wait().with_context(|| format!("{case:?}"))?;
        }
    }

    site.servers[0].kill();
    holds.into_iter().for_each(|(case, hold)| case.release(hold));
    site.servers[0].restart()?;

    // Left alone, the firmware would try again in half a minute, and the server in five.
    let mut fell_through = vec![0; machines.len()];
    let waited = wait_for("all to check in", DEADLINE, || {
        for ((case, machine), seen) in machines.iter().zip(&mut fell_through) {
            let record = machine.record();
            let is_downloading = (Step::RootfsProbe..=Step::Agent).contains(&case.step());
            ensure!(record.stuck.is_none() || is_downloading, "{case:?}: {record:#?}");
            if mem::replace(seen, record.fell_through) < *seen || record.stuck.is_some() {
                machine.reset(true);
            }
        }
        Ok(machines.iter().all(|(_, it)| it.record().check_ins > 0).then_some(()))
    });
    waited.with_context(|| site.fleet.census())?;
    for (case, machine) in &machines {
        ensure_built_once(&site.api(0)?, machine).with_context(|| format!("{case:?}"))?;
        case.ensure_powered(machine, 0)?;
    }
    Ok(())
}

/// Nobody helps, so it takes the server's five minutes.
#[cfg(feature = "slow")]
#[test]
fn a_kill_at_each_step_in_turn_installs_each_machine_once() -> Result<()> {
    let cases = cases();
    let mut site = site_for(&cases)?;
    let machines: Vec<_> = cases.iter().copied().zip(site.fleet.machines().to_vec()).collect();
    let mut stuck = Vec::new();
    for (case, machine) in &machines {
        let hold = case.begin(&site, machine)?;
        hold.wait().with_context(|| format!("{case:?}"))?;
        site.servers[0].kill();
        case.release(hold);
        site.servers[0].restart()?;
        // So that the next kill does not find this build too.
        crate::wait_until(machine, "its end", |it| it.check_ins > 0 || it.stuck.is_some())?;
        if machine.record().stuck.is_some() {
            // Its restart would meet the kills that are to come.
            stuck.push((case, machine, machine.hold(Moment::Before(Step::FirmwareDiscover))));
        } else {
            ensure_built_once(&site.api(0)?, machine).with_context(|| format!("{case:?}"))?;
            case.ensure_powered(machine, 0)?;
        }
    }

    ensure!(!stuck.is_empty(), "no kill cut a download off");
    for (case, machine, hold) in stuck {
        let restarted = || Ok(hold.is_reached().then_some(()));
        wait_for("the server to restart it", 3 * DEADLINE, restarted)?;
        drop(hold);
        ensure_built_once(&site.api(0)?, machine).with_context(|| format!("{case:?}"))?;
        case.ensure_powered(machine, 1)?;
    }
    Ok(())
}
