mod order;
mod preparing;

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use super::{Strategy, *};

struct Run {
    rollout: Rollout,
    hosts: Vec<Participant>,
    sights: Vec<Sight>,
    now: Timestamp,
}

impl Run {
    fn new(strategy: Value, hosts: usize) -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let sight = |number| Sight {
            name: format!("n{number}").parse().unwrap(),
            verdict: Verdict::Well,
            audible_since: now,
            is_away: false,
            is_moved: false,
            waits_for: None,
            is_stranded: false,
            must_prepare: false,
            is_midway: false,
            hold: None,
        };
        Self {
            rollout: Rollout::new(Purpose::Config, from_value(strategy).unwrap(), "admin", now),
            hosts: vec![Participant::new(Turn::Waiting, now); hosts],
            sights: (0..hosts).map(sight).collect(),
            now,
        }
    }

    fn look(&mut self) -> Vec<usize> {
        let times = (self.now, Timestamp::UNIX_EPOCH);
        let begun = self.rollout.advance(&mut self.hosts, &self.sights, times, |_| Ok(()));
        for &at in &begun {
            self.sights[at].verdict = Verdict::Awaited;
            self.sights[at].is_moved = !self.rollout.is_aborted;
        }
        begun
    }

    /// Once all that were awaited have reported well.
    fn next(&mut self) -> Vec<usize> {
        let awaited =
            self.sights.iter_mut().filter(|it| it.verdict == Verdict::Awaited && !it.is_away);
        awaited.for_each(|sight| sight.verdict = Verdict::Well);
        self.look()
    }

    fn obey(&mut self, command: Command, options: Value) -> Result<Vec<usize>, String> {
        self.rollout.obey(
            (command, from_value(options).unwrap()),
            &mut self.hosts,
            &self.sights,
            self.now,
        )
    }

    fn wait(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }
}

#[test]
fn shares_are_rounded_up_and_a_step_that_adds_nobody_keeps_its_pause() {
    let strategy: Strategy =
        from_value(json!({"steps": [5, "20%", "manual", 50, "1d"], "pause": "90s"})).unwrap();
    assert_eq!(
        json!(strategy.stages(3)),
        json!([{"hosts": 1, "pause": "manual"}, {"hosts": 2, "pause": "1d"}, {"hosts": 3, "pause": null}])
    );
    let sizes: Vec<_> = strategy.stages(101).iter().map(|stage| stage.hosts).collect();
    assert_eq!((sizes, json!(strategy.stages(101)[0].pause)), (vec![6, 21, 51, 101], json!("90s")));
    assert_eq!(from_value::<Strategy>(json!(strategy)).unwrap(), strategy);
}

#[test]
fn a_strategy_that_could_mean_two_things_is_refused() {
    for bad in [
        json!({"steps": [0]}),
        json!({"steps": [2.5]}),
        json!({"pause": "10"}),
        json!({"max_down": 0}),
    ] {
        assert!(from_value::<Strategy>(bad).is_err());
    }
    for steps in [json!([50, 50]), json!(["manual", 50]), json!([100, "manual"])] {
        assert!(from_value::<Strategy>(json!({"steps": steps})).unwrap().check().is_err());
    }
}

#[test]
fn each_pause_holds_the_next_step_back() {
    let mut run = Run::new(json!({"steps": [25, "manual", 50, "10m"]}), 4);
    assert_eq!((run.look(), run.look(), run.next()), (vec![0], vec![], vec![]));
    run.wait(10_000);
    assert_eq!((run.look(), run.rollout.state), (vec![], State::Paused));
    run.obey(Command::Resume, json!({})).unwrap();
    assert_eq!((run.look(), run.next()), (vec![1], vec![]));
    run.wait(10);
    assert_eq!((run.look(), run.next(), run.rollout.state), (vec![2, 3], vec![], State::Done));
    assert_eq!(run.obey(Command::Abort, json!({})), Err("is done".into()));
}

#[test]
fn a_host_that_sickens_during_a_pause_stops_the_rollout() {
    let mut run = Run::new(json!({"steps": [50, "10m"]}), 2);
    run.look();
    run.next();
    run.sights[0].verdict = Verdict::Unwell("its check fails".into());
    run.wait(10);
    assert_eq!((run.look(), run.rollout.note.as_deref()), (vec![], Some("n0: its check fails")));
    run.obey(Command::Resume, json!({"skip": true})).unwrap();
    assert_eq!(run.look(), [1]);
}

#[test]
fn a_first_host_that_fails_in_its_pause_is_tried_again_alone_and_so_is_the_pause() {
    let mut run = Run::new(json!({"steps": [25, "1h"]}), 4);
    assert_eq!((run.look(), run.next()), (vec![0], vec![]));
    run.sights[0].verdict = Verdict::Unwell("its check fails".into());
    run.look();
    run.obey(Command::Resume, json!({})).unwrap();
    run.sights[0].is_away = true;
    assert_eq!(run.look(), [0_usize; 0]);
    run.sights[0].is_away = false;
    assert_eq!((run.look(), run.next(), run.rollout.state), (vec![0], vec![], State::Paused));
    run.wait(60);
    assert_eq!(run.look(), [1, 2, 3]);
}

#[test]
fn no_report_is_a_failure_and_resuming_tries_that_host_first() {
    let mut run = Run::new(json!({"max_down": 1, "timeout": "5m"}), 2);
    run.look();
    run.wait(6);
    assert_eq!((run.look(), run.rollout.state), (vec![], State::Failed));
    run.obey(Command::Resume, json!({})).unwrap();
    assert_eq!(run.look(), [0]);
}

#[test]
fn a_few_hosts_that_are_away_are_passed_over_and_many_stop_it() {
    let mut run = Run::new(json!({"steps": [30]}), 3);
    run.sights[0].is_away = true;
    assert_eq!((run.look(), run.next(), run.next()), (vec![1], vec![2], vec![0]));
    assert_eq!((run.look(), run.rollout.state), (vec![], State::Done));

    let mut run = Run::new(json!({}), 3);
    run.sights[1..].iter_mut().for_each(|sight| sight.is_away = true);
    assert_eq!((run.look(), run.next()), (vec![0], vec![]));
    run.wait(31);
    assert_eq!((run.look(), run.rollout.state), (vec![], State::Failed));
    assert_eq!(run.obey(Command::Resume, json!({"skip": true})), Ok(vec![1, 2]));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_happens_the_limits_hold_and_an_abort_puts_all_back(
        hosts in 1..12_usize,
        max_down in 1..5_usize,
        happenings in prop::collection::vec((0..7, 0..12_usize), 0..60),
    ) {
        let mut run = Run::new(json!({"steps": [10, "1m", 50], "max_down": max_down}), hosts);
        for (what, host) in happenings {
            let sight = &mut run.sights[host % hosts];
            match what {
                0 if sight.is_moved => sight.verdict = Verdict::Unwell("unwell".into()),
                1 => sight.is_away = !sight.is_away,
                2 => _ = run.obey(Command::Resume, json!({})),
                3 => run.wait(7),
                _ => sight.verdict = Verdict::Well,
            }
            let begun = run.look();
            let count = |turn| run.hosts.iter().filter(|host| host.state == turn).count();
            prop_assert!(count(Turn::Changing) <= max_down);
            prop_assert!(begun.is_empty() || count(Turn::Failed) == 0);
            let allowed = run.rollout.strategy.stages(hosts)[run.rollout.stage].hosts;
            prop_assert!(count(Turn::Changing) + count(Turn::Done) <= allowed);
        }
        if run.obey(Command::Abort, json!({})).is_ok() {
            for _ in 0..2 * hosts + 1 {
                run.wait(31);
                run.next();
                prop_assert!(run.hosts.iter().filter(|it| it.state == Turn::Returning).count() <= max_down);
            }
            prop_assert_eq!(run.rollout.state, State::Aborted);
            prop_assert!(run.sights.iter().all(|sight| !sight.is_moved));
        }
    }
}
