//! The fleet as a whole: the overview, and the orders in which hosts are listed.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    HostName,
    api::{HostView, SubnetView},
    lifecycle::{HostState, Outcome},
    report::ConfigState,
    words,
};

words! {
    #[derive(Default)]
    SortKey {
        /// Trouble first.
        #[default]
        Urgency = "urgency",
        Name = "name",
        State = "state",
        Power = "power",
        Group = "group",
        LastSeen = "last_seen",
    }
}

/// How many hosts are in each state.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub all: usize,
    pub discovered: usize,
    pub ready: usize,
    pub building: usize,
    pub built: usize,
    pub failed: usize,
    pub rescuing: usize,
    pub wiping: usize,
    /// Of those that are built.
    pub inactive: usize,
}

impl Counts {
    pub fn add(&mut self, state: HostState, is_inactive: bool) {
        self.all += 1;
        self.inactive += usize::from(is_inactive);
        *match state {
            HostState::Discovered => &mut self.discovered,
            HostState::Ready => &mut self.ready,
            HostState::Building => &mut self.building,
            HostState::Built => &mut self.built,
            HostState::Failed => &mut self.failed,
            HostState::Rescuing => &mut self.rescuing,
            HostState::Wiping => &mut self.wiping,
        } += 1;
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    pub counts: Counts,
    /// How many hosts need attention, of which `attention` has the first.
    pub troubled: usize,
    pub attention: Vec<HostView>,
    /// The first of those with a build, rescue or wipe open.
    pub in_progress: Vec<HostView>,
    pub hardware: Vec<MakeUp>,
    pub subnets: Vec<SubnetView>,
    /// The latest to end, oldest first. A host has only its last.
    pub builds: Vec<BuildTime>,
}

/// The commonest values of one field of the search.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MakeUp {
    pub field: String,
    pub shares: Vec<Share>,
    /// How many hosts have some other value.
    pub others: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub value: String,
    pub hosts: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BuildTime {
    pub host: HostName,
    pub outcome: Outcome,
    #[schemars(with = "crate::Time")]
    pub ended_at: Timestamp,
    pub seconds: i64,
}

impl HostView {
    /// What is wrong with it, in a line.
    pub fn trouble(&self) -> Option<&str> {
        let status = &self.status;
        let failure = status.build.as_ref().and_then(|build| build.failure.as_ref());
        let cause = failure.and_then(|failure| failure.cause.lines().next());
        let of_config = match status.config.state {
            ConfigState::Error => Some("its roles cannot be rendered"),
            ConfigState::RolledBack => Some("it rolled a change of its config back"),
            ConfigState::Failed => Some("its last run failed"),
            ConfigState::Drifted => Some("it has drifted from its config"),
            _ => None,
        };
        match status.state {
            HostState::Failed => cause.or(Some("its build failed")),
            _ => status.warning.as_deref().or(of_config),
        }
    }
}
