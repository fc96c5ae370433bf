use jiff::SignedDuration;
use proptest::prelude::*;

use super::{Input::*, *};

const START: Timestamp = Timestamp::UNIX_EPOCH;
const TO_LEAVE: [Input; 6] =
    [ImageReady, PoweredOff, PoweredOn, NetworkBoot, Enrolled(1), AskedLeave(1)];

fn after(inputs: &[Input]) -> Build {
    let open = Build::open(HostState::Built, true, START);
    inputs.iter().fold(open, |build, input| build.advance(input, START).unwrap())
}

#[test]
fn every_step_has_a_deadline_and_fails_with_its_cause_and_remedy() {
    for (done, step) in after(&[]).steps().enumerate() {
        let build = after(&TO_LEAVE[..done]);
        assert_eq!(build.advance(&Tick, build.deadline), Ok(build.clone()));
        let failed = build.advance(&Tick, build.deadline + SignedDuration::from_secs(1)).unwrap();
        assert_eq!(failed.host_state(), HostState::Failed);
        let failure = failed.failure.unwrap();
        assert_eq!(failure.step, step);
        assert!(failure.cause.contains("did not") && !failure.remedy.is_empty());
    }
}

#[test]
fn a_machine_that_never_reports_is_capped_and_then_failed() {
    let build =
        after(&[ImageReady, PoweredOff, NetworkBoot, NetworkBoot, NetworkBoot, NetworkBoot]);
    assert_eq!((build.attempts, build.outcome), (MOST_ATTEMPTS, Some(Outcome::Failed)));
    assert_eq!(build.advance(&NetworkBoot, START), Err(Refusal::Closed(Outcome::Failed)));
}

#[test]
fn leave_is_refused_after_cancellation_the_deadline_or_another_boot() {
    let checking = after(&TO_LEAVE[..5]);
    let late = checking.deadline + SignedDuration::from_secs(1);
    assert_eq!(checking.advance(&AskedLeave(1), late), Err(Refusal::Overdue));
    for input in [Cancelled, NetworkBoot] {
        let build = checking.advance(&input, START).unwrap();
        assert!(build.advance(&AskedLeave(1), START).is_err());
    }
}

#[test]
fn cancelling_restores_the_state_only_while_nothing_is_written() {
    let cancel = |done: usize| after(&TO_LEAVE[..done]).advance(&Cancelled, START).unwrap();
    assert_eq!(cancel(5).host_state(), HostState::Built);
    assert_eq!(cancel(6).host_state(), HostState::Failed);
}

#[test]
fn a_check_in_from_disk_closes_a_build_whose_report_was_lost() {
    let build = after(&TO_LEAVE).advance(&CheckedInFromDisk(1), START).unwrap();
    assert_eq!((build.outcome, build.first_check_in), (Some(Outcome::Built), Some(START)));
    assert_eq!(build.advance(&Installed(1), START), Ok(build));
}

#[test]
fn an_installer_without_an_agent_goes_from_its_boot_to_writing_and_has_deadlines_too() {
    let booted = Build { agentless: true, ..after(&TO_LEAVE[..4]) };
    assert_eq!(booted.advance(&Enrolled(1), START), Err(Refusal::Agentless));
    let writing = booted.advance(&AskedLeave(1), START).unwrap();
    assert_eq!((writing.step, writing.writer), (Step::Install, Some(1)));
    for (build, cause) in [(booted, "answer file in 30 min"), (writing, "did not report in 3 h")] {
        let failed = build.advance(&Tick, build.deadline + SignedDuration::from_secs(1)).unwrap();
        assert!(failed.failure.unwrap().cause.ends_with(cause));
    }
}

/// Its agent has just called.
fn live(grant: Grant) -> Build {
    Build { grant, ..after(&TO_LEAVE[..4]) }.advance(&Enrolled(1), START).unwrap()
}

#[test]
fn a_wait_ends_with_a_boot_or_its_deadline_and_leaves_the_state_as_it_was() {
    let discovered = live(Grant::Discover).advance(&Surveyed(1), START).unwrap();
    for waiting in [discovered, live(Grant::Rescue)] {
        let late = waiting.deadline + SignedDuration::from_secs(1);
        for (input, now) in [(NetworkBoot, START), (Left, START), (Tick, late)] {
            let ended = waiting.advance(&input, now).unwrap();
            assert_eq!(
                (ended.outcome, ended.host_state()),
                (Some(Outcome::Done), HostState::Built)
            );
        }
    }
}

#[test]
fn only_a_discovery_that_waits_turns_into_an_install() {
    let waiting = live(Grant::Discover).advance(&Surveyed(1), START).unwrap();
    let install = waiting.turn_to_install(START).unwrap();
    assert_eq!(install.advance(&AskedLeave(1), START).unwrap().writer, Some(1));
    let cancelled = waiting.advance(&Cancelled, START).unwrap();
    for other in [live(Grant::Discover), live(Grant::Rescue), live(Grant::Wipe), cancelled] {
        assert!(other.turn_to_install(START).is_err());
    }
}

#[test]
fn a_wipe_fails_the_host_only_once_it_has_begun() {
    let state_when_overdue = |build: Build| {
        let failed = build.advance(&Tick, build.deadline + SignedDuration::from_secs(1)).unwrap();
        assert!(failed.failure.is_some());
        failed.host_state()
    };
    let wiping = live(Grant::Wipe).advance(&AskedLeaveToWipe(1), START).unwrap();
    assert_eq!(state_when_overdue(live(Grant::Wipe)), HostState::Built);
    assert_eq!(state_when_overdue(wiping), HostState::Failed);
}

fn minute(number: i64) -> Timestamp {
    START + SignedDuration::from_mins(number)
}

#[test]
fn an_outage_of_up_to_an_hour_is_given_back_and_a_longer_one_is_named_as_the_cause() {
    let checking = after(&TO_LEAVE[..5]);
    let deadline = |outage, now| {
        checking.excused(SignedDuration::from_mins(outage), minute(now)).map(|it| it.deadline)
    };
    assert_eq!(deadline(40, 43), Some(minute(50)));
    // What came before the step was not its loss.
    assert_eq!(deadline(500, 40), Some(minute(50)));
    assert_eq!(deadline(61, 63), None);

    let failure = |ended| checking.advance(&TickAfterOutage(minute(ended)), minute(63));
    let blamed = failure(63).unwrap().failure.unwrap();
    assert!(blamed.cause.ends_with("away until 1970-01-01 01:03 UTC"), "{}", blamed.cause);
    assert!(blamed.remedy.starts_with("provision again"));
    assert_eq!(failure(2), checking.advance(&Tick, minute(63)));
}

#[test]
fn only_a_silent_live_system_that_an_outage_may_have_cut_off_is_restarted() {
    let starting = after(&TO_LEAVE[..4]);
    let tick = |build: &Build, ended, now| {
        build.advance(&TickAfterOutage(minute(ended)), minute(now)).unwrap()
    };
    let restarting = tick(&starting, 1, 5);
    assert_eq!(restarting.step, Step::PowerOff);
    assert_eq!(restarting.advance(&Enrolled(1), minute(5)), Err(Refusal::Superseded));

    assert_eq!(tick(&starting, 1, 4), starting);
    assert_eq!(tick(&starting, -1, 29), starting);
    for left_alone in [
        Build { has_bmc: false, ..starting.clone() },
        Build { agentless: true, ..starting.clone() },
        Build { grant: Grant::Rescue, ..starting.clone() },
        Build { attempts: MOST_ATTEMPTS, ..starting.clone() },
        after(&TO_LEAVE).advance(&NetworkBoot, START).unwrap(),
        after(&TO_LEAVE[..3]),
    ] {
        assert_eq!(tick(&left_alone, 1, 6), left_alone);
        assert!(tick(&left_alone, 1, 31).failure.unwrap().cause.contains("was away"));
    }
    assert_eq!(tick(&after(&TO_LEAVE), 1, 6), after(&TO_LEAVE));
}

#[test]
fn a_postponed_turn_does_not_outlast_an_outage_that_is_too_long_to_excuse() {
    let queued = Build { step: Step::PowerOff, deadline: minute(500), ..after(&[]) };
    let state_after = |minutes| {
        let outage = SignedDuration::from_mins(minutes);
        let build = queued.clone().lapsed_in(outage, minute(200));
        build
            .excused(outage, minute(200))
            .unwrap_or(build)
            .advance(&Tick, minute(200))
            .unwrap()
            .outcome
    };
    assert_eq!([state_after(60), state_after(61)], [None, Some(Outcome::Failed)]);
}

fn any_input() -> impl Strategy<Value = Input> {
    (0..22, 0..=MOST_ATTEMPTS).prop_map(|(kind, attempt)| match kind {
        0 => ImageReady,
        1 => PoweredOff,
        2 => PoweredOn,
        3 | 4 => NetworkBoot,
        5..=7 => Enrolled(attempt),
        8..=10 => AskedLeave(attempt),
        11 => Installed(attempt),
        12 => CheckedInFromDisk(attempt),
        13 => Failed { attempt: Some(attempt), cause: "c".into(), remedy: "r".into(), log: None },
        14 => Cancelled,
        15 => Surveyed(attempt),
        16 | 17 => AskedLeaveToWipe(attempt),
        18 => Wiped(attempt),
        19 => Left,
        20 => TickAfterOutage(minute(attempt.into())),
        _ => Tick,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, ..crate::seeded() })]

    #[test]
    fn no_order_of_events_breaks_the_grant(
        done in 0..=TO_LEAVE.len(),
        agentless: bool,
        grant in prop::sample::select(Grant::ALL),
        events in prop::collection::vec((any_input(), 0..6_i64), 0..40),
    ) {
        let agentless = agentless && grant == Grant::Install;
        let done = if agentless || grant != Grant::Install { done.min(4) } else { done };
        let (mut build, mut now) = (Build { grant, agentless, ..after(&TO_LEAVE[..done]) }, START);
        for (input, minutes) in events {
            now += SignedDuration::from_mins(minutes);
            let Ok(next) = build.advance(&input, now) else { continue };
            let in_time = build.is_open() && now <= build.deadline;
            prop_assert!(next.attempts <= MOST_ATTEMPTS);
            prop_assert!(next.step > Step::PowerOn || next.writer.is_none());
            let is_late_success = build.timed_out && matches!(input, Installed(_) | CheckedInFromDisk(_) | Wiped(_));
            prop_assert!(build.is_open() || next.outcome == build.outcome || is_late_success);
            prop_assert!(next.attempts == build.attempts || in_time);
            if let AskedLeave(attempt) | AskedLeaveToWipe(attempt) = input {
                let needed = if input == AskedLeave(attempt) { Grant::Install } else { Grant::Wipe };
                prop_assert_eq!(grant, needed);
                let earliest = if agentless { Step::Live } else { Step::Checks };
                prop_assert!(in_time && attempt == build.attempts && build.step >= earliest);
            } else {
                prop_assert_eq!(next.writer, build.writer);
            }
            prop_assert!(next.outcome != Some(Outcome::Built) || next.writer.is_some());
            prop_assert!(next.outcome != Some(Outcome::Failed) || next.failure.is_some());
            prop_assert!(!agentless || next.step != Step::Checks && next.first_check_in.is_none());
            prop_assert!(next.grant == grant && next.steps().any(|step| step == next.step));
            prop_assert!(next.outcome != Some(Outcome::Built) || grant == Grant::Install);
            build = next;
        }
    }
}
