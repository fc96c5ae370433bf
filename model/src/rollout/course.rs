//! What a rollout does next, as a function of how its hosts stand and of the time.

use jiff::Timestamp;

use super::{
    Command, Hold, Options, Participant, Pause, Purpose, Rollout, Sight, State, Strategy, Turn,
    Verdict,
};
use crate::{HostName, text};

impl Rollout {
    pub fn new(kind: Purpose, strategy: Strategy, by: &str, now: Timestamp) -> Self {
        Self {
            kind,
            state: State::Running,
            strategy,
            stage: 0,
            paused_until: None,
            note: None,
            is_aborted: false,
            override_quorum: false,
            skips_stuck: false,
            erase: false,
            by: by.into(),
            commit: None,
            started_at: now,
            moved_at: now,
        }
    }

    /// Moves on as far as it can, and gives the hosts that are to be changed or put back now.
    /// `take` is asked before each, and may say why not. No wait counts from before `awake_since`.
    pub fn advance(
        &mut self,
        hosts: &mut [Participant],
        sights: &[Sight],
        (now, awake_since): (Timestamp, Timestamp),
        take: impl FnMut(&HostName) -> Result<(), String>,
    ) -> Vec<usize> {
        if self.state.is_open() && hosts.is_empty() {
            self.enter(State::Superseded, now);
        }
        if !self.state.is_open() {
            return Vec::new();
        }
        self.judge(hosts, sights, now);
        if self.state == State::Paused && self.paused_until.is_some_and(|until| until <= now) {
            self.enter(State::Running, now);
        }
        if self.state == State::Running {
            self.climb(hosts, now);
        }
        if self.state != State::Running {
            stand_down(hosts, now);
        }
        let begun = match self.state {
            State::Running => self.go_forward(hosts, sights, now, take),
            State::Aborting => self.go_back(hosts, sights, now, take),
            _ => return Vec::new(),
        };
        let is_stuck = self.note.is_some()
            && now.duration_since(self.moved_at.max(awake_since)) > self.strategy.timeout();
        if !begun.is_empty() {
            self.moved_at = now;
        } else if is_stuck {
            self.state = State::Failed;
            stand_down(hosts, now);
        } else if self.note.is_none() {
            let mut under_way = hosts.iter().zip(sights).filter(|it| it.0.state.is_under_way());
            self.note = under_way.find_map(|(_, it)| {
                Some(format!("{} waits ({})", it.name, it.waits_for.as_ref()?))
            });
        }
        begun
    }

    /// Hosts that are done are still watched, which is what a timed pause is for.
    fn judge(&mut self, hosts: &mut [Participant], sights: &[Sight], now: Timestamp) {
        let timeout = self.strategy.timeout();
        for (host, sight) in hosts.iter_mut().zip(sights) {
            let is_overdue = sight.verdict == Verdict::Awaited
                && now.duration_since(host.since.max(sight.audible_since)) > timeout;
            let (state, error) = match (host.state, &sight.verdict) {
                (Turn::Changing, Verdict::Well) => (Turn::Done, None),
                (Turn::Changing | Turn::Preparing | Turn::Done, Verdict::Unwell(why)) => {
                    (Turn::Failed, Some(why.clone()))
                }
                (turn @ (Turn::Changing | Turn::Preparing), _) if is_overdue => {
                    (Turn::Failed, Some(sight.lateness(turn, &text::span(timeout))))
                }
                (Turn::Returning, Verdict::Well) => (Turn::Returned, host.error.clone()),
                (Turn::Returning, Verdict::Unwell(why)) => (Turn::Returned, Some(why.clone())),
                (Turn::Returning, _) if is_overdue => (Turn::Returned, host.error.clone()),
                _ => continue,
            };
            (*host, self.moved_at) = (Participant { state, since: now, error }, now);
        }
        let failed = hosts.iter().zip(sights).find(|(host, _)| host.state == Turn::Failed);
        if let (State::Running | State::Paused, Some((host, sight))) = (self.state, failed) {
            self.fail(
                format!("{}: {}", sight.name, host.error.as_deref().unwrap_or_default()),
                now,
            );
        }
    }

    /// To the next stage, once the present one is complete.
    fn climb(&mut self, hosts: &[Participant], now: Timestamp) {
        let (stages, settled) = (self.strategy.stages(hosts.len()), count(hosts, Turn::is_settled));
        self.stage = self.stage.min(stages.len() - 1);
        if count(hosts, Turn::is_under_way) > 0 || settled < stages[self.stage].hosts {
            return;
        }
        let Some(next) = stages.iter().position(|stage| stage.hosts > settled) else {
            return self.enter(State::Done, now);
        };
        let pause = stages[self.stage..next].iter().filter_map(|stage| stage.pause).max();
        self.stage = next;
        if pause.is_some() {
            self.enter(State::Paused, now);
        }
        if let Some(Pause::For(span)) = pause {
            self.paused_until = Some(now + span.0);
        }
    }

    fn go_forward(
        &mut self,
        hosts: &mut [Participant],
        sights: &[Sight],
        now: Timestamp,
        mut take: impl FnMut(&HostName) -> Result<(), String>,
    ) -> Vec<usize> {
        let (mut taken, objection) = release(hosts, sights, now, &mut take);
        // No other host gets a change while one that it failed on is being tried again.
        let is_retrying = hosts.iter().any(Participant::is_retried);
        let (away, mut present): (Vec<_>, Vec<_>) = (0..hosts.len())
            .filter(|&at| hosts[at].state == Turn::Waiting && hosts[at].is_retried() == is_retrying)
            .partition(|&at| sights[at].is_away);
        // It is down already, so any other would be one too many.
        present.sort_by_key(|&at| !sights[at].is_midway);
        let begun = count(hosts, |it| it != Turn::Waiting);
        let room = self.strategy.stages(hosts.len())[self.stage].hosts.saturating_sub(begun);
        taken.extend(self.begin(Turn::Changing, (&present, room), hosts, sights, now, &mut take));
        let others = (0..hosts.len()).filter(|&at| hosts[at].state == Turn::Waiting).collect();
        taken.extend(self.rescue(Turn::Changing, others, hosts, sights, now, take));
        if count(hosts, |it| it == Turn::Changing) == 0 {
            self.note = objection.or(self.note.take());
        }
        if !present.is_empty() || count(hosts, Turn::is_under_way) > 0 {
            return taken;
        }
        // A large fleet always has a few that are off. They take the change when they are back,
        // which is safe only if it has been proven and they could not be too many at once.
        let spared = self.max_down(hosts.len()).min(count(hosts, |it| it == Turn::Done));
        if !is_retrying && away.len() <= spared {
            away.iter().for_each(|&at| hosts[at] = Participant::new(Turn::Skipped, now));
            return away;
        }
        let names = text::list(away.iter().take(5).map(|&at| &sights[at].name));
        let more = if away.len() > 5 { ", and more" } else { "" };
        let which = if is_retrying { "to be tried again" } else { "left" };
        self.note = Some(format!("all that are {which} are off, busy or silent: {names}{more}"));
        taken
    }

    fn go_back(
        &mut self,
        hosts: &mut [Participant],
        sights: &[Sight],
        now: Timestamp,
        mut take: impl FnMut(&HostName) -> Result<(), String>,
    ) -> Vec<usize> {
        let moved = (0..hosts.len()).filter(|&at| {
            sights[at].is_moved && !matches!(hosts[at].state, Turn::Returning | Turn::Returned)
        });
        let (mut taken, mut present): (Vec<_>, Vec<_>) = moved.partition(|&at| sights[at].is_away);
        taken.iter().for_each(|&at| hosts[at] = Participant::new(Turn::Returned, now));
        present.sort_by_key(|&at| hosts[at].state);
        let all = (&present[..], usize::MAX);
        taken.extend(self.begin(Turn::Returning, all, hosts, sights, now, &mut take));
        let others = present.iter().copied().filter(|at| !taken.contains(at)).collect();
        taken.extend(self.rescue(Turn::Returning, others, hosts, sights, now, take));
        if present.is_empty() && count(hosts, Turn::is_under_way) == 0 {
            self.enter(State::Aborted, now);
        }
        taken
    }

    /// Up to `room` of the candidates. If none goes and none is under way, the note says why.
    fn begin(
        &mut self,
        state: Turn,
        (candidates, room): (&[usize], usize),
        hosts: &mut [Participant],
        sights: &[Sight],
        now: Timestamp,
        mut take: impl FnMut(&HostName) -> Result<(), String>,
    ) -> Vec<usize> {
        let is_down = |it| it == state || it == Turn::Preparing;
        let room = room.min(self.max_down(hosts.len()).saturating_sub(count(hosts, is_down)));
        let (mut objection, mut patience) = (None, None);
        let allowed = candidates.iter().copied().filter(|&at| {
            // One that is tried again has had its turn, and no other may go before it.
            match sights[at].hold.as_ref().filter(|_| !hosts[at].is_retried()) {
                Some(Hold { why, is_moving: true }) => _ = patience.get_or_insert(why),
                Some(Hold { why, .. }) => _ = objection.get_or_insert_with(|| why.clone()),
                None => match take(&sights[at].name) {
                    Ok(()) => return true,
                    Err(why) => _ = objection.get_or_insert(why),
                },
            }
            false
        });
        let taken: Vec<_> = allowed.take(room).collect();
        for &at in &taken {
            let state = if sights[at].must_prepare { Turn::Preparing } else { state };
            (hosts[at].state, hosts[at].since) = (state, now);
        }
        let is_patient = objection.is_none() && patience.is_some();
        if is_patient && now.duration_since(self.moved_at) > self.strategy.timeout() / 2 {
            self.moved_at = now;
        }
        self.note = objection.or(patience.cloned()).filter(|_| count(hosts, is_down) == 0);
        taken
    }

    /// A member that has the change may be waiting for others to have it. Those that do not serve
    /// either have nothing to lose, so one more goes, whatever the step and `max_down`.
    fn rescue(
        &self,
        state: Turn,
        candidates: Vec<usize>,
        hosts: &mut [Participant],
        sights: &[Sight],
        now: Timestamp,
        mut take: impl FnMut(&HostName) -> Result<(), String>,
    ) -> Option<usize> {
        let is_stalled = |(host, sight): (&Participant, &Sight)| {
            let is_waiting = sight.verdict == Verdict::Awaited && sight.waits_for.is_some();
            host.state != state || is_waiting && sight.is_stranded && host.since < now
        };
        if self.kind != Purpose::Config
            || count(hosts, |it| it == state) == 0
            || !hosts.iter().zip(sights).all(is_stalled)
        {
            return None;
        }
        let at = candidates.into_iter().find(|&at| {
            sights[at].is_stranded && !sights[at].is_away && take(&sights[at].name).is_ok()
        })?;
        (hosts[at].state, hosts[at].since) = (state, now);
        Some(at)
    }

    fn max_down(&self, hosts: usize) -> usize {
        let usual = if self.kind == Purpose::Reinstall { 1 } else { hosts };
        self.strategy.max_down.map_or(usual, |most| most.of(hosts))
    }

    /// Gives the hosts that are to have their config without waiting for their turn.
    pub fn obey(
        &mut self,
        (command, options): (Command, Options),
        hosts: &mut [Participant],
        sights: &[Sight],
        now: Timestamp,
    ) -> Result<Vec<usize>, String> {
        let has_failed_hosts = count(hosts, |it| it == Turn::Failed) > 0;
        let state = match (command, self.state) {
            (_, state) if !state.is_open() => return Err(format!("is {state}")),
            (Command::Pause, State::Running | State::Paused) => State::Paused,
            (Command::Pause, state) => return Err(format!("is {state}, and cannot be paused")),
            (Command::Resume, _) if !self.is_aborted => State::Running,
            (Command::Resume | Command::Abort, _) => State::Aborting,
        };
        let mut skipped = Vec::new();
        for (at, (host, sight)) in hosts.iter_mut().zip(sights).enumerate() {
            match host.state {
                _ if state != State::Running => {}
                Turn::Failed if options.skip => host.state = Turn::Skipped,
                Turn::Failed => (host.state, host.since) = (Turn::Waiting, now),
                Turn::Waiting if options.skip && !has_failed_hosts && sight.is_away => {
                    *host = Participant::new(Turn::Skipped, now);
                    skipped.push(at);
                }
                _ => {}
            }
        }
        // A host that failed during a pause has not passed its step, so that and its pause come again.
        if hosts.iter().any(Participant::is_retried) {
            let (stages, begun) =
                (self.strategy.stages(hosts.len()), count(hosts, |it| it != Turn::Waiting));
            let unfilled = stages.iter().position(|stage| stage.hosts > begun);
            self.stage = self.stage.min(unfilled.unwrap_or(self.stage));
        }
        if options.all && state == State::Running {
            (self.strategy.steps, self.strategy.pause) = (Vec::new(), None);
        }
        let is_stuck = |sight: &Sight| sight.hold.as_ref().is_some_and(|hold| !hold.is_moving);
        self.skips_stuck |= options.skip && !has_failed_hosts && sights.iter().any(is_stuck);
        self.is_aborted = state == State::Aborting;
        self.override_quorum |= options.override_quorum;
        self.enter(state, now);
        Ok(skipped)
    }

    pub fn fail(&mut self, cause: String, now: Timestamp) {
        self.enter(State::Failed, now);
        self.note = Some(cause);
    }

    fn enter(&mut self, state: State, now: Timestamp) {
        (self.state, self.moved_at, self.paused_until, self.note) = (state, now, None, None);
    }
}

/// No disk is erased once a rollout has stopped, and no host is left idle meanwhile.
fn stand_down(hosts: &mut [Participant], now: Timestamp) {
    let preparing = hosts.iter_mut().filter(|host| host.state == Turn::Preparing);
    preparing.for_each(|host| (host.state, host.since) = (Turn::Waiting, now));
}

/// The hosts that have got ready and may go down now, and why one may not. Its quorums are asked
/// again, as much may have happened meanwhile.
fn release(
    hosts: &mut [Participant],
    sights: &[Sight],
    now: Timestamp,
    mut take: impl FnMut(&HostName) -> Result<(), String>,
) -> (Vec<usize>, Option<String>) {
    let (mut taken, mut objection) = (Vec::new(), None);
    for (at, (host, sight)) in hosts.iter_mut().zip(sights).enumerate() {
        if host.state == Turn::Preparing && sight.verdict == Verdict::Well {
            match take(&sight.name) {
                Ok(()) => {
                    (host.state, host.since) = (Turn::Changing, now);
                    taken.push(at);
                }
                Err(why) => _ = objection.get_or_insert(why),
            }
        }
    }
    (taken, objection)
}

fn count(hosts: &[Participant], is_counted: impl Fn(Turn) -> bool) -> usize {
    hosts.iter().filter(|host| is_counted(host.state)).count()
}
