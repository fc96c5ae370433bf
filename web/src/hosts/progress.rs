//! A build drawn as its steps in order.

use std::cmp::Ordering;

use lariat_model::lifecycle::{Build, Grant, Outcome, Step};

#[derive(Debug, PartialEq)]
pub(super) struct Milestone {
    pub(super) label: &'static str,
    /// `done`, `current`, `failed`, `cancelled` or `pending`: a class, and a word to be read out.
    pub(super) standing: &'static str,
}

/// The build's own steps, then the first check-in, which shows that what was written boots.
pub(super) fn milestones(build: &Build) -> Vec<Milestone> {
    let steps = build.steps().map(|step| {
        let standing = match (step.cmp(&build.step), build.outcome) {
            (Ordering::Less, _) | (_, Some(Outcome::Built | Outcome::Done)) => "done",
            (Ordering::Equal, None) => "current",
            (Ordering::Equal, Some(outcome)) => outcome.as_str(),
            (Ordering::Greater, _) => "pending",
        };
        Milestone { label: label(step, build), standing }
    });
    let standing = match (build.first_check_in, build.outcome) {
        (Some(_), _) => "done",
        (None, Some(Outcome::Built)) => "current",
        (None, _) => "pending",
    };
    let checks_in = build.grant == Grant::Install && !build.agentless;
    steps.chain(checks_in.then_some(Milestone { label: "Check-in", standing })).collect()
}

fn label(step: Step, build: &Build) -> &'static str {
    match step {
        Step::Image => "Image",
        Step::PowerOff => "Power off",
        Step::PowerOn => "Power on",
        Step::Boot => "Network boot",
        Step::Live if build.agentless => "Installer",
        Step::Live => "Live system",
        Step::Checks => "Checks",
        Step::Install => "Install",
        Step::Wipe => "Wipe",
        Step::Waiting if build.grant == Grant::Rescue => "Rescue",
        Step::Waiting => "Waiting",
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use lariat_model::lifecycle::HostState;

    use super::*;

    fn standings(has_bmc: bool, step: Step, outcome: Option<Outcome>) -> String {
        let opened = Build::open(HostState::Ready, has_bmc, Timestamp::UNIX_EPOCH);
        let milestones = milestones(&Build { step, outcome, ..opened });
        milestones.iter().map(|milestone| milestone.standing).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_failure_marks_its_step_and_leaves_the_rest_pending() {
        let drawn = standings(true, Step::Live, Some(Outcome::Failed));
        assert_eq!(drawn, "done done done done failed pending pending pending");
    }

    #[test]
    fn a_written_disk_still_waits_for_its_check_in() {
        let drawn = standings(false, Step::Install, Some(Outcome::Built));
        assert_eq!(drawn, "done done done done done current");
    }
}
