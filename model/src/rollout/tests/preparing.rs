use super::*;

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_build_begins_only_on_a_host_that_is_ready_and_allowed_in_a_running_rollout(
        hosts in 1..8_usize,
        max_down in 1..4_usize,
        happenings in prop::collection::vec((0..12, 0..8_usize), 0..80),
    ) {
        let mut run = Run::new(json!({"steps": [50], "max_down": max_down}), hosts);
        run.rollout.kind = Purpose::Reinstall;
        run.sights.iter_mut().for_each(|sight| sight.must_prepare = true);
        let mut is_allowed = true;
        for (what, host) in happenings {
            match what {
                0 => run.sights[host % hosts].verdict = Verdict::Unwell("unwell".into()),
                1 => is_allowed = !is_allowed,
                2 => _ = run.obey(Command::Pause, json!({})),
                3 | 4 => _ = run.obey(Command::Resume, json!({"skip": host == 0})),
                5 => run.wait(17),
                6 if host == 0 => _ = run.obey(Command::Abort, json!({})),
                _ => run.sights[host % hosts].verdict = Verdict::Well,
            }
            let (before, times) = (run.hosts.clone(), (run.now, Timestamp::UNIX_EPOCH));
            let take = |_: &HostName| if is_allowed { Ok(()) } else { Err("quorum".into()) };
            let begun = run.rollout.advance(&mut run.hosts, &run.sights, times, take);
            prop_assert!(begun.is_empty() || is_allowed && run.rollout.state == State::Running);
            for at in begun {
                let was_ready =
                    before[at].state == Turn::Preparing && run.sights[at].verdict == Verdict::Well;
                prop_assert_eq!(run.hosts[at].state, if was_ready { Turn::Changing } else { Turn::Preparing });
                run.sights[at].verdict = Verdict::Awaited;
            }
            let count = |turn| run.hosts.iter().filter(|host| host.state == turn).count();
            prop_assert!(count(Turn::Changing) + count(Turn::Preparing) <= max_down);
            prop_assert!(count(Turn::Preparing) == 0 || run.rollout.state == State::Running);
        }
    }

    #[test]
    fn only_members_that_do_not_serve_go_beyond_the_limits(
        stranded in prop::collection::vec(any::<bool>(), 2..8),
    ) {
        let mut run = Run::new(json!({"steps": [1, "manual"], "max_down": 1}), stranded.len());
        for (sight, &is_stranded) in run.sights.iter_mut().zip(&stranded) {
            (sight.is_stranded, sight.waits_for) = (is_stranded, Some("a peer".into()));
        }
        for _ in &stranded {
            run.wait(1);
            prop_assert!(run.look().len() <= 1);
        }
        for (at, host) in run.hosts.iter().enumerate() {
            prop_assert_eq!(host.state == Turn::Changing, at == 0 || stranded[0] && stranded[at]);
        }
    }
}
