//! A build: one grant to install one host, as a function of what happens and of the time.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{text, words};

/// How often a machine may boot the live system in one build.
pub const MOST_ATTEMPTS: u32 = 3;

words! {
    HostState { Ready = "ready", Building = "building", Built = "built", Failed = "failed" }
}

words! {
    /// What a build is waiting for.
    Step {
        Image = "image",
        PowerOff = "power_off",
        /// Recorded before the BMC is told. Who finds a build here must not power it off again.
        PowerOn = "power_on",
        Boot = "boot",
        Live = "live",
        Checks = "checks",
        Install = "install",
    }
}

words! {
    Outcome { Built = "built", Failed = "failed", Cancelled = "cancelled" }
}

impl Step {
    pub fn doing(self) -> &'static str {
        match self {
            Self::Image => "fetching the image",
            Self::PowerOff => "powering off",
            Self::PowerOn => "powering on",
            Self::Boot => "waiting for a network boot",
            Self::Live => "starting the live system",
            Self::Checks => "checking the machine and its disks",
            Self::Install => "writing the disk",
        }
    }

    /// A server with much memory takes ten minutes to reach PXE; a person takes longer.
    fn patience(self, has_bmc: bool) -> SignedDuration {
        SignedDuration::from_mins(match self {
            Self::Image => 120,
            Self::PowerOff | Self::PowerOn => 5,
            Self::Boot if has_bmc => 30,
            Self::Boot => 240,
            Self::Live => 30,
            Self::Checks => 10,
            Self::Install => 60,
        })
    }

    /// What did not happen, and what to try.
    fn overdue(self) -> (&'static str, &'static str) {
        match self {
            Self::Image => ("the image did not arrive", "run `lariat image pull` to see why"),
            Self::PowerOff | Self::PowerOn => {
                ("the BMC did not switch the power", "try `lariat host power NAME status`")
            }
            Self::Boot => (
                "the machine did not ask for its boot script",
                "see on the timeline whether DHCP and TFTP were reached; check the cable, the VLAN, \
                 `macs`, `firmware`, the subnet's `dhcp` and the server's --interface",
            ),
            Self::Live => (
                "the live system's agent did not call",
                "look at the machine's console; it needs 2 GiB of memory, Secure Boot off, and a \
                 way to both of the server's web ports; if a download was cut off, provision again",
            ),
            Self::Checks | Self::Install => (
                "the agent did not report",
                "log in to the live system as `core` and run `journalctl -u lariat-agent`",
            ),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub step: Step,
    pub cause: String,
    pub remedy: String,
    /// The installer's last lines.
    pub log: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub step: Step,
    /// None while the build is open.
    pub outcome: Option<Outcome>,
    pub failure: Option<Failure>,
    /// When the present step is given up.
    pub deadline: Timestamp,
    /// It failed for no other reason than that the deadline passed.
    pub timed_out: bool,
    /// Boots of the live system so far, and so the number of the current one.
    pub attempts: u32,
    /// The attempt that last had leave to write.
    pub writer: Option<u32>,
    pub has_bmc: bool,
    /// Where a cancellation that wrote nothing leaves the host.
    pub state_before: HostState,
    pub opened_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    /// `built` says that the disk was written; this says that it booted.
    pub first_check_in: Option<Timestamp>,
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
}

impl Build {
    pub fn open(state_before: HostState, has_bmc: bool, now: Timestamp) -> Self {
        Self {
            step: Step::Image,
            outcome: None,
            failure: None,
            deadline: now + Step::Image.patience(has_bmc),
            timed_out: false,
            attempts: 0,
            writer: None,
            has_bmc,
            state_before,
            opened_at: now,
            closed_at: None,
            first_check_in: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
    }

    /// Whether this attempt is the current one of a build that still has time.
    pub fn grants(&self, attempt: u32, now: Timestamp) -> Result<(), Refusal> {
        self.in_time(now)?;
        if attempt == self.attempts && attempt > 0 { Ok(()) } else { Err(Refusal::Superseded) }
    }

    pub fn host_state(&self) -> HostState {
        match self.outcome {
            None => HostState::Building,
            Some(Outcome::Built) => HostState::Built,
            Some(Outcome::Cancelled) if self.writer.is_none() => self.state_before,
            Some(Outcome::Cancelled | Outcome::Failed) => HostState::Failed,
        }
    }

    /// How a cancellation has left the machine.
    pub fn after_cancelling(&self) -> &'static str {
        match self.step {
            _ if self.writer.is_some() => "its disk is partly written, so provision it again",
            Step::Image => "nothing was written, and its power was not touched",
            Step::PowerOff | Step::PowerOn | Step::Boot => {
                "nothing was written, but it may have been restarted or left off"
            }
            Step::Live => "nothing was written; power-cycle it to leave the live system",
            Step::Checks | Step::Install => "nothing was written, and it will restart by itself",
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
            Input::NetworkBoot => {
                // Not before the power is dealt with: that would cut an install short.
                at(&[Step::PowerOn, Step::Boot, Step::Live, Step::Checks, Step::Install])?;
                Ok(self.boot(now))
            }
            Input::Enrolled(attempt) => {
                self.grants(attempt, now)?;
                Ok(if self.step == Step::Live {
                    self.go_to(Step::Checks, now)
                } else {
                    self.clone()
                })
            }
            Input::AskedLeave(attempt) => {
                self.grants(attempt, now)?;
                at(&[Step::Checks, Step::Install])?;
                Ok(match self.step {
                    Step::Install => self.clone(),
                    _ => Self { writer: Some(attempt), ..self.go_to(Step::Install, now) },
                })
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
                let cause = "the build was cancelled after it had begun to write the disk";
                Ok(match self.writer {
                    Some(_) => self.fail(Outcome::Cancelled, cause, "provision again", None, now),
                    None => self.close(Outcome::Cancelled, now),
                })
            }
            Input::Tick if self.in_time(now) == Err(Refusal::Overdue) => {
                let (missing, remedy) = self.step.overdue();
                let cause =
                    format!("{missing} in {}", text::span(self.step.patience(self.has_bmc)));
                Ok(Self {
                    timed_out: true,
                    ..self.fail(Outcome::Failed, &cause, remedy, None, now)
                })
            }
            Input::Tick => Ok(self.clone()),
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
        let cause =
            format!("the machine booted the installer {MOST_ATTEMPTS} times without finishing");
        let remedy = "look at its console to see why it restarts, then provision again";
        self.fail(Outcome::Failed, &cause, remedy, None, now)
    }

    /// The writer's word counts even after a later boot or the deadline, which may have passed
    /// while the server was down: the disk is written.
    fn installed(&self, attempt: u32, now: Timestamp) -> Result<Self, Refusal> {
        match (self.outcome.filter(|_| !self.timed_out), self.writer == Some(attempt)) {
            (None, true) => Ok(Self {
                step: Step::Install,
                failure: None,
                timed_out: false,
                ..self.close(Outcome::Built, now)
            }),
            (Some(Outcome::Built), true) => Ok(self.clone()),
            (Some(outcome), _) => Err(Refusal::Closed(outcome)),
            (None, false) if attempt == self.attempts => Err(Refusal::WrongStep(self.step)),
            (None, false) => Err(Refusal::Superseded),
        }
    }

    fn go_to(&self, step: Step, now: Timestamp) -> Self {
        Self { step, deadline: now + step.patience(self.has_bmc), ..self.clone() }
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
