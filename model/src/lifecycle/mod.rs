//! A build: one grant to boot the live system on one machine, as a function of what happens and of
//! the time.

mod outage;
mod step;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use step::Step;

use crate::{text, words};

/// How often a machine may boot the live system in one build.
pub const MOST_ATTEMPTS: u32 = 3;

words! {
    HostState {
        /// Seen on the network, and not adopted.
        Discovered = "discovered",
        Ready = "ready",
        Building = "building",
        Built = "built",
        Failed = "failed",
        Rescuing = "rescuing",
        Wiping = "wiping",
    }
}

words! {
    /// What the live system is booted for. Only `install` and `wipe` may write to a disk.
    #[derive(Default)]
    Grant {
        #[default]
        Install = "install",
        Discover = "discover",
        Rescue = "rescue",
        Wipe = "wipe",
    }
}

impl Grant {
    /// What people call a build with this grant.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Install => "build",
            Self::Discover => "discovery",
            Self::Rescue => "rescue",
            Self::Wipe => "wipe",
        }
    }

    /// How an operator tries it again.
    pub fn again(self) -> &'static str {
        match self {
            Self::Install => "provision again",
            Self::Discover => "delete it to have it discovered again",
            Self::Rescue => "rescue it again",
            Self::Wipe => "wipe it again",
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Install | Self::Wipe)
    }
}

words! {
    Outcome {
        Built = "built",
        Failed = "failed",
        Cancelled = "cancelled",
        /// How a grant other than `install` ends well.
        Done = "done",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub step: Step,
    pub cause: String,
    pub remedy: String,
    /// The installer's last lines.
    pub log: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Build {
    #[serde(default)]
    pub grant: Grant,
    pub step: Step,
    /// None while the build is open.
    pub outcome: Option<Outcome>,
    pub failure: Option<Failure>,
    /// When the present step is given up.
    #[schemars(with = "crate::Time")]
    pub deadline: Timestamp,
    /// It failed for no other reason than that the deadline passed.
    pub timed_out: bool,
    /// Boots of the live system so far, and so the number of the current one.
    pub attempts: u32,
    /// The attempt that last had leave to write.
    pub writer: Option<u32>,
    pub has_bmc: bool,
    /// Where a cancellation that wrote nothing leaves the host, and so does a grant that is `done`.
    pub state_before: HostState,
    #[schemars(with = "crate::Time")]
    pub opened_at: Timestamp,
    #[schemars(with = "Option<crate::Time>")]
    pub closed_at: Option<Timestamp>,
    /// `built` says that the disk was written; this says that it booted.
    #[schemars(with = "Option<crate::Time>")]
    pub first_check_in: Option<Timestamp>,
    /// A custom installer does the work. To be given its answers is its leave to write, so it
    /// skips [`Step::Checks`], and no check-in follows.
    #[serde(default)]
    pub agentless: bool,
}

/// What can happen to a build. A number is that of the attempt that speaks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    ImageReady,
    PoweredOff,
    PoweredOn,
    NetworkBoot,
    Enrolled(u32),
    AskedLeave(u32),
    Installed(u32),
    CheckedInFromDisk(u32),
    /// A discovered machine has said what it is.
    Surveyed(u32),
    AskedLeaveToWipe(u32),
    Wiped(u32),
    /// The machine is no longer in the live system where it was waiting, or need not be.
    Left,
    /// The server, or with a number an agent, cannot go on.
    Failed {
        attempt: Option<u32>,
        cause: String,
        remedy: String,
        log: Option<String>,
    },
    Cancelled,
    /// The clock has moved, perhaps past the deadline.
    Tick,
    /// As `Tick`, from a server that knows when an outage of a server or the database last ended.
    TickAfterOutage(Timestamp),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the build has ended ({0})")]
    Closed(Outcome),
    #[error("the build is past its deadline")]
    Overdue,
    #[error("the machine has booted again since")]
    Superseded,
    #[error("the build is {}", .0.doing())]
    WrongStep(Step),
    #[error("the build runs a custom installer, and no agent")]
    Agentless,
    #[error("the machine was booted for a {}, which does not allow that", .0.noun())]
    OtherGrant(Grant),
}

impl Build {
    pub fn open(state_before: HostState, has_bmc: bool, now: Timestamp) -> Self {
        let opened = Self {
            grant: Grant::Install,
            step: Step::Image,
            outcome: None,
            failure: None,
            deadline: now,
            timed_out: false,
            attempts: 0,
            writer: None,
            has_bmc,
            state_before,
            opened_at: now,
            closed_at: None,
            first_check_in: None,
            agentless: false,
        };
        opened.go_to(Step::Image, now)
    }

    /// The install that a waiting live system goes on with, in the boot that it is in.
    pub fn turn_to_install(&self, now: Timestamp) -> Result<Self, Refusal> {
        self.only_for(Grant::Discover)?;
        self.in_time(now)?;
        if self.step != Step::Waiting {
            return Err(Refusal::WrongStep(self.step));
        }
        let install = Self::open(self.state_before, false, now);
        Ok(Self { attempts: self.attempts, ..install }.go_to(Step::Checks, now))
    }

    /// A discovery that has ended, marked so that the machine is not discovered again.
    pub fn turned_away(&self, now: Timestamp) -> Result<Self, Refusal> {
        self.only_for(Grant::Discover)?;
        Ok(Self { timed_out: false, ..self.close(Outcome::Cancelled, now) })
    }

    /// A wipe that had leave, once the system that it spared is running again.
    pub fn outlived(&self, now: Timestamp) -> Option<Self> {
        let is_news = self.grant == Grant::Wipe
            && self.writer.is_some()
            && self.outcome != Some(Outcome::Done)
            && self.first_check_in.is_none();
        let cause = "the machine restarted into its installed system";
        let ended = match self.outcome {
            None => self.fail(Outcome::Failed, cause, "wipe it again", None, now),
            Some(_) => self.clone(),
        };
        is_news.then_some(Self { first_check_in: Some(now), ..ended })
    }

    /// The steps that it goes through if all is well.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        Step::ALL.iter().copied().filter(|step| match (step, self.grant) {
            (Step::Image | Step::Boot | Step::Live, _) => true,
            (Step::PowerOff | Step::PowerOn, _) => self.has_bmc,
            (Step::Checks, grant) => !self.agentless && grant != Grant::Rescue,
            (Step::Install, grant) => grant == Grant::Install,
            (Step::Wipe, grant) => grant == Grant::Wipe,
            (Step::Waiting, grant) => !grant.writes(),
        })
    }

    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
    }

    /// Whether this attempt is the current one of a build that still has time.
    pub fn grants(&self, attempt: u32, now: Timestamp) -> Result<(), Refusal> {
        self.in_time(now)?;
        // An attempt that was given up is over before the next one begins.
        let is_current = attempt == self.attempts && self.step >= Step::Live;
        if is_current && attempt > 0 { Ok(()) } else { Err(Refusal::Superseded) }
    }

    pub fn host_state(&self) -> HostState {
        match (self.outcome, self.grant) {
            (None, Grant::Install) => HostState::Building,
            (None, Grant::Rescue) => HostState::Rescuing,
            (None, Grant::Wipe) => HostState::Wiping,
            (None, Grant::Discover) | (Some(Outcome::Done), _) => self.state_before,
            (Some(Outcome::Built), _) => HostState::Built,
            (Some(Outcome::Failed), Grant::Install) => HostState::Failed,
            (Some(_), _) if self.writer.is_none() => self.state_before,
            (Some(_), Grant::Wipe) if self.first_check_in.is_some() => self.state_before,
            (Some(_), _) => HostState::Failed,
        }
    }

    /// How a cancellation has left the machine.
    pub fn after_cancelling(&self) -> &'static str {
        match self.step {
            _ if self.writer.is_some() && self.agentless => {
                "its installer cannot be stopped from here and may still be writing, so power it off or provision it again"
            }
            _ if self.writer.is_some() && self.grant == Grant::Wipe => {
                "the wipe may still be running and will not be checked, so wipe it again"
            }
            _ if self.writer.is_some() => "its disk is partly written, so provision it again",
            Step::Image => "nothing was written, and its power was not touched",
            Step::PowerOff | Step::PowerOn | Step::Boot => {
                "nothing was written, but it may have been restarted or left off"
            }
            Step::Live if self.agentless => {
                "its installer will be refused its answer file; power-cycle it to leave the installer"
            }
            Step::Live => "nothing was written; power-cycle it to leave the live system",
            Step::Waiting if self.grant == Grant::Rescue => "it will restart by itself",
            Step::Checks | Step::Install | Step::Wipe | Step::Waiting => {
                "nothing was written, and it will restart by itself"
            }
        }
    }

    /// The build after `input`. A repeated message gives the build unchanged.
    pub fn advance(&self, input: &Input, now: Timestamp) -> Result<Self, Refusal> {
        let at = |steps: &[Step]| {
            self.in_time(now)?;
            if steps.contains(&self.step) { Ok(()) } else { Err(Refusal::WrongStep(self.step)) }
        };
        match *input {
            Input::ImageReady => {
                at(&[Step::Image])?;
                Ok(self.go_to(if self.has_bmc { Step::PowerOff } else { Step::Boot }, now))
            }
            Input::PoweredOff => at(&[Step::PowerOff]).map(|()| self.go_to(Step::PowerOn, now)),
            Input::PoweredOn => at(&[Step::PowerOn]).map(|()| self.go_to(Step::Boot, now)),
            Input::NetworkBoot if self.step == Step::Waiting => self.advance(&Input::Left, now),
            Input::NetworkBoot => {
                // Not before the power is dealt with: that would cut an install short.
                at(&[
                    Step::PowerOn,
                    Step::Boot,
                    Step::Live,
                    Step::Checks,
                    Step::Install,
                    Step::Wipe,
                ])?;
                Ok(self.boot(now))
            }
            Input::Enrolled(_) | Input::CheckedInFromDisk(_) if self.agentless => {
                Err(Refusal::Agentless)
            }
            Input::Enrolled(attempt) => {
                self.grants(attempt, now)?;
                Ok(match (self.step, self.grant) {
                    (Step::Live, Grant::Rescue) => self.go_to(Step::Waiting, now),
                    (Step::Live, _) => self.go_to(Step::Checks, now),
                    _ => self.clone(),
                })
            }
            Input::Surveyed(attempt) => {
                self.only_for(Grant::Discover)?;
                self.grants(attempt, now)?;
                at(&[Step::Checks, Step::Waiting])?;
                Ok(if self.step == Step::Checks {
                    self.go_to(Step::Waiting, now)
                } else {
                    self.clone()
                })
            }
            Input::Left => {
                self.still_open()?;
                match (self.grant, self.step) {
                    (Grant::Discover, _) | (Grant::Rescue, Step::Waiting) => {
                        Ok(self.close(Outcome::Done, now))
                    }
                    (_, step) => Err(Refusal::WrongStep(step)),
                }
            }
            Input::AskedLeaveToWipe(attempt) => {
                self.only_for(Grant::Wipe)?;
                self.grants(attempt, now)?;
                at(&[Step::Checks, Step::Wipe])?;
                Ok(self.give_leave(Step::Wipe, attempt, now))
            }
            Input::Wiped(attempt) => {
                self.only_for(Grant::Wipe)?;
                self.written(Step::Wipe, Outcome::Done, attempt, now)
            }
            Input::AskedLeave(attempt) => {
                self.only_for(Grant::Install)?;
                self.grants(attempt, now)?;
                at(&[if self.agentless { Step::Live } else { Step::Checks }, Step::Install])?;
                Ok(self.give_leave(Step::Install, attempt, now))
            }
            Input::Installed(attempt) => self.installed(attempt, now),
            Input::CheckedInFromDisk(attempt) => {
                let built = self.installed(attempt, now)?;
                Ok(Self { first_check_in: self.first_check_in.or(Some(now)), ..built })
            }
            Input::Failed { attempt, ref cause, ref remedy, ref log } => {
                self.still_open()?;
                if attempt.is_some_and(|attempt| attempt != self.attempts) {
                    return Err(Refusal::Superseded);
                }
                Ok(self.fail(Outcome::Failed, cause, remedy, log.clone(), now))
            }
            Input::Cancelled => {
                self.still_open()?;
                let (cause, remedy) = match self.grant {
                    Grant::Wipe => ("the wipe was cancelled after it had begun", "wipe it again"),
                    _ => (
                        "the build was cancelled after it had begun to write the disk",
                        "provision again",
                    ),
                };
                Ok(match self.writer {
                    Some(_) => self.fail(Outcome::Cancelled, cause, remedy, None, now),
                    None => self.close(Outcome::Cancelled, now),
                })
            }
            Input::TickAfterOutage(ended) => self.tick_after_outage(ended, now),
            Input::Tick if self.in_time(now) != Err(Refusal::Overdue) => Ok(self.clone()),
            Input::Tick if self.step == Step::Waiting => Ok(self.close(Outcome::Done, now)),
            Input::Tick => {
                let (missing, remedy) = self.step.overdue(self);
                let cause = format!("{missing} in {}", text::span(self.step.patience(self)));
                Ok(Self {
                    timed_out: true,
                    ..self.fail(Outcome::Failed, &cause, remedy, None, now)
                })
            }
        }
    }

    fn only_for(&self, grant: Grant) -> Result<(), Refusal> {
        if self.grant == grant { Ok(()) } else { Err(Refusal::OtherGrant(self.grant)) }
    }

    fn give_leave(&self, step: Step, attempt: u32, now: Timestamp) -> Self {
        if self.step == step {
            self.clone()
        } else {
            Self { writer: Some(attempt), ..self.go_to(step, now) }
        }
    }

    fn still_open(&self) -> Result<(), Refusal> {
        self.outcome.map_or(Ok(()), |outcome| Err(Refusal::Closed(outcome)))
    }

    fn in_time(&self, now: Timestamp) -> Result<(), Refusal> {
        self.still_open()?;
        if now <= self.deadline { Ok(()) } else { Err(Refusal::Overdue) }
    }

    fn boot(&self, now: Timestamp) -> Self {
        if self.attempts < MOST_ATTEMPTS {
            return Self { attempts: self.attempts + 1, ..self.go_to(Step::Live, now) };
        }
        let system = if self.grant == Grant::Install { "installer" } else { "live system" };
        let cause =
            format!("the machine booted the {system} {MOST_ATTEMPTS} times without finishing");
        let remedy =
            format!("look at its console to see why it restarts, then {}", self.grant.again());
        self.fail(Outcome::Failed, &cause, &remedy, None, now)
    }

    fn installed(&self, attempt: u32, now: Timestamp) -> Result<Self, Refusal> {
        self.only_for(Grant::Install)?;
        self.written(Step::Install, Outcome::Built, attempt, now)
    }

    /// The writer's word counts even after a later boot or the deadline, which may have passed
    /// while the server was down: the disk is written.
    fn written(
        &self,
        step: Step,
        success: Outcome,
        attempt: u32,
        now: Timestamp,
    ) -> Result<Self, Refusal> {
        match (self.outcome.filter(|_| !self.timed_out), self.writer == Some(attempt)) {
            (None, true) => {
                Ok(Self { step, failure: None, timed_out: false, ..self.close(success, now) })
            }
            (Some(outcome), true) if outcome == success => Ok(self.clone()),
            (Some(outcome), _) => Err(Refusal::Closed(outcome)),
            (None, false) if attempt == self.attempts => Err(Refusal::WrongStep(self.step)),
            (None, false) => Err(Refusal::Superseded),
        }
    }

    fn go_to(&self, step: Step, now: Timestamp) -> Self {
        Self { step, deadline: now + step.patience(self), ..self.clone() }
    }

    fn close(&self, outcome: Outcome, now: Timestamp) -> Self {
        Self { outcome: Some(outcome), closed_at: Some(now), ..self.clone() }
    }

    fn fail(
        &self,
        outcome: Outcome,
        cause: &str,
        remedy: &str,
        log: Option<String>,
        now: Timestamp,
    ) -> Self {
        let failure = Failure { step: self.step, cause: cause.into(), remedy: remedy.into(), log };
        Self { failure: Some(failure), ..self.close(outcome, now) }
    }
}

#[cfg(test)]
mod tests;
