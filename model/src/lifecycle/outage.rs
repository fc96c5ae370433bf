//! What becomes of a build that was open while a server or the database was away.

use jiff::{SignedDuration, Timestamp};

use super::{Build, Grant, Input, MOST_ATTEMPTS, Refusal, Step};

/// After longer, the operator may have put the machine to other use, and must ask again.
const LONGEST_EXCUSED: SignedDuration = SignedDuration::from_hours(1);
/// A live system that could fetch its files has called by then.
const TIME_TO_CALL: SignedDuration = SignedDuration::from_mins(5);

impl Build {
    /// With the time given back that its step lost to an outage of this length, which ends now.
    pub fn excused(&self, outage: SignedDuration, now: Timestamp) -> Option<Self> {
        let lost = outage.min(now.duration_since(self.step_began()));
        (self.is_open() && lost.is_positive() && lost <= LONGEST_EXCUSED)
            .then(|| Self { deadline: self.deadline + lost, ..self.clone() })
    }

    /// Overdue, if it was still waiting to be switched on through an outage that is too long to
    /// excuse. Its place in a queue may have put its deadline hours off.
    pub fn lapsed_in(mut self, outage: SignedDuration, now: Timestamp) -> Self {
        if self.step <= Step::PowerOn
            && outage.min(now.duration_since(self.opened_at)) > LONGEST_EXCUSED
        {
            self.deadline = self.deadline.min(now - outage);
        }
        self
    }

    /// When a live system that was starting during an outage is given up for another attempt.
    ///
    /// CoreOS does not resume a download, and stays in its emergency shell. Only a machine on which
    /// nothing has had leave to write is restarted, and no rescue, which someone may be using though
    /// its agent cannot call.
    pub fn restarts_at(&self, outage_ended: Timestamp) -> Option<Timestamp> {
        let may_restart = self.is_open()
            && self.step == Step::Live
            && self.grant != Grant::Rescue
            && self.has_bmc
            && !self.agentless
            && self.writer.is_none()
            && self.attempts < MOST_ATTEMPTS;
        (may_restart && outage_ended >= self.step_began()).then(|| self.step_began() + TIME_TO_CALL)
    }

    pub(super) fn tick_after_outage(
        &self,
        ended: Timestamp,
        now: Timestamp,
    ) -> Result<Self, Refusal> {
        if self.in_time(now).is_ok() && self.restarts_at(ended).is_some_and(|at| at <= now) {
            return Ok(self.go_to(Step::PowerOff, now));
        }
        let mut next = self.advance(&Input::Tick, now)?;
        // An agent asks until it is answered. Firmware and installers give up.
        let asks_once = matches!(self.step, Step::Boot | Step::Live) || self.agentless;
        let is_to_blame = ended >= if asks_once { self.step_began() } else { self.deadline };
        if let Some(failure) = next.failure.as_mut().filter(|_| self.is_open() && is_to_blame) {
            let until = ended.strftime("%Y-%m-%d %H:%M UTC");
            failure.cause += &format!(", but a server or the database was away until {until}");
            failure.remedy =
                format!("{}; if that fails too, {}", self.grant.again(), failure.remedy);
        }
        Ok(next)
    }

    /// Later by any time that it was given back.
    fn step_began(&self) -> Timestamp {
        self.deadline - self.step.patience(self)
    }
}
