//! A change that reaches hosts in steps. See docs/rollouts.md.

mod course;
mod order;
mod sight;
mod strategy;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
pub use order::{Manners, Order};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use sight::{Hold, Sight, Verdict, unprepared};
pub use strategy::{Amount, Pause, Span, Stage, Step, Strategy};

use crate::{HostName, Name, text, words};

words! {
    Purpose { Config = "config", Reinstall = "reinstall" }
}

words! {
    State {
        Running = "running",
        Paused = "paused",
        /// It goes no further until someone resumes or aborts it.
        Failed = "failed",
        Aborting = "aborting",
        Done = "done",
        Aborted = "aborted",
        /// Later changes have taken all of its hosts.
        Superseded = "superseded",
    }
}

words! {
    /// How far one host has come. The worst comes first.
    Turn {
        Failed = "failed",
        Changing = "changing",
        /// Its agent runs its `before_down` tasks, and its build has not begun.
        Preparing = "preparing",
        /// It is going back to the config that it had.
        Returning = "returning",
        Waiting = "waiting",
        /// The rollout went on without its word.
        Skipped = "skipped",
        Returned = "returned",
        Done = "done",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rollout {
    pub kind: Purpose,
    pub state: State,
    pub strategy: Strategy,
    /// The place of the present stage, from 0.
    pub stage: usize,
    /// None for a pause that someone must end.
    #[schemars(with = "Option<crate::Time>")]
    pub paused_until: Option<Timestamp>,
    /// Why it has failed, or what it is waiting for.
    pub note: Option<String>,
    /// It failed while it was being aborted, so to resume it goes on with that.
    pub is_aborted: bool,
    pub override_quorum: bool,
    /// It was told to go on without hosts that go first, and that no rollout is moving.
    #[serde(default)]
    pub skips_stuck: bool,
    pub erase: bool,
    pub by: String,
    /// The Git commit that began it.
    pub commit: Option<String>,
    #[schemars(with = "crate::Time")]
    pub started_at: Timestamp,
    /// When a host or a person last moved it on.
    #[schemars(with = "crate::Time")]
    pub moved_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Participant {
    pub state: Turn,
    #[schemars(with = "crate::Time")]
    pub since: Timestamp,
    pub error: Option<String>,
}

impl State {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Done | Self::Aborted | Self::Superseded)
    }
}

impl Turn {
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }

    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Changing | Self::Preparing | Self::Returning)
    }
}

impl Participant {
    pub fn new(state: Turn, since: Timestamp) -> Self {
        Self { state, since, error: None }
    }

    /// It keeps the error that it failed with until it has passed.
    fn is_retried(&self) -> bool {
        self.error.is_some()
            && matches!(self.state, Turn::Waiting | Turn::Preparing | Turn::Changing)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RolloutView {
    pub id: i64,
    #[serde(flatten)]
    pub rollout: Rollout,
    pub stages: Vec<Stage>,
    /// How many hosts are in each state that any is in.
    pub counts: BTreeMap<Turn, usize>,
    /// In the order of their turns. A list of rollouts leaves them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<ParticipantView>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ParticipantView {
    pub name: HostName,
    #[serde(flatten)]
    pub progress: Participant,
}

impl RolloutView {
    pub fn total(&self) -> usize {
        self.counts.values().sum()
    }

    pub fn settled(&self) -> usize {
        self.counts.iter().filter(|(turn, _)| turn.is_settled()).map(|(_, count)| count).sum()
    }

    /// `1 failed, 3 waiting`
    pub fn tally(&self) -> String {
        text::list(self.counts.iter().map(|(turn, count)| format!("{count} {turn}")))
    }

    /// `step 2 of 4`
    pub fn step(&self) -> String {
        format!("step {} of {}", self.stages.len().min(self.rollout.stage + 1), self.stages.len())
    }
}

/// The body of `POST /v1/rollouts`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRequest {
    pub kind: Purpose,
    pub hosts: Vec<HostName>,
    /// Each key that is left out is as the hosts' own `rollout` has it.
    #[serde(default)]
    pub strategy: Strategy,
    #[serde(default)]
    pub erase: bool,
    /// As [`crate::api::ProvisionRequest::target`], for each host.
    #[serde(default)]
    pub targets: BTreeMap<HostName, String>,
    #[serde(default)]
    pub override_quorum: bool,
}

words! {
    Command { Pause = "pause", Resume = "resume", Abort = "abort" }
}

/// The body of `POST /v1/rollouts/ID/COMMAND`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "RolloutOptions")]
pub struct Options {
    /// Go on without the hosts that stopped it, and do not try them again.
    pub skip: bool,
    /// Leave out the steps and pauses that remain.
    pub all: bool,
    pub override_quorum: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RolloutEvent {
    RolloutStarted { rollout: i64, hosts: usize },
    RolloutPreparing { rollout: i64 },
    RolloutReached { rollout: i64 },
    RolloutReturned { rollout: i64 },
    RolloutPaused { rollout: i64 },
    RolloutResumed { rollout: i64 },
    RolloutFailed { rollout: i64, cause: String },
    RolloutAborting { rollout: i64 },
    RolloutEnded { rollout: i64, state: State },
    QuorumOverridden { roles: Vec<Name> },
}

impl RolloutEvent {
    /// What tells that the rollout has come to its present state.
    pub fn of(rollout: i64, now: &Rollout) -> Self {
        match now.state {
            State::Running => Self::RolloutResumed { rollout },
            State::Paused => Self::RolloutPaused { rollout },
            State::Failed => {
                Self::RolloutFailed { rollout, cause: now.note.clone().unwrap_or_default() }
            }
            State::Aborting => Self::RolloutAborting { rollout },
            state => Self::RolloutEnded { rollout, state },
        }
    }

    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::RolloutFailed { .. })
    }
}

impl fmt::Display for RolloutEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RolloutStarted { rollout, hosts } => {
                write!(f, "Began rollout {rollout}, of {}", text::count(*hosts, "host"))
            }
            Self::RolloutPreparing { rollout } => {
                write!(f, "Rollout {rollout} asked its agent to run its before_down tasks")
            }
            Self::RolloutReached { rollout } => write!(f, "Its turn came in rollout {rollout}"),
            Self::RolloutReturned { rollout } => {
                write!(f, "Put back to the config that it had before rollout {rollout}")
            }
            Self::RolloutPaused { rollout } => write!(f, "Rollout {rollout} is paused"),
            Self::RolloutResumed { rollout } => write!(f, "Rollout {rollout} goes on"),
            Self::RolloutFailed { rollout, cause } => {
                write!(f, "Rollout {rollout} stopped: {cause}")
            }
            Self::RolloutAborting { rollout } => write!(f, "Aborting rollout {rollout}"),
            Self::RolloutEnded { rollout, state } => write!(f, "Rollout {rollout} is {state}"),
            Self::QuorumOverridden { roles } => {
                write!(f, "Taken down whatever the quorum of {}", text::list(roles))
            }
        }
    }
}
