//! Power, for many hosts at once.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    HostName,
    api::{Power, PowerAction},
};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BulkPowerRequest {
    pub hosts: Vec<HostName>,
    pub action: PowerAction,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub override_quorum: bool,
    /// Hosts' `target` as it was confirmed. If one has changed, nothing is done.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub targets: BTreeMap<HostName, String>,
}

/// How it went for one host of many.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PowerOutcome {
    pub name: HostName,
    pub power: Power,
    /// The cause and the remedy, if it failed.
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PowerEvent {
    WaitingForPowerTurn { gap_ms: u32 },
    RestartingAfterOutage,
}

impl PowerEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        matches!(self, Self::WaitingForPowerTurn { .. })
    }

    pub(crate) fn is_trouble(&self) -> bool {
        false
    }
}

impl fmt::Display for PowerEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::WaitingForPowerTurn { gap_ms } => {
                let seconds = f64::from(gap_ms) / 1e3;
                write!(f, "Waiting for its turn: machines are powered on {seconds} s apart")
            }
            Self::RestartingAfterOutage => write!(
                f,
                "The live system has not called since a server or the database was away, so the \
                 machine is restarted"
            ),
        }
    }
}
