//! What health puts on a timeline.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Identify, Light, Part, Replacement, entries};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum HealthEvent {
    PartsMissing { parts: Vec<Part> },
    PartsBack { parts: Vec<Part> },
    PartsReplaced { replacements: Vec<Replacement> },
    PartsPassedThrough { parts: Vec<Part> },
    MissingPartsAcknowledged { parts: Vec<Part> },
    EventLogCleared { count: u16, unread: bool },
    IdentifyLightSet { light: Light, seconds: Option<u64> },
    BmcResetRequested,
}

impl HealthEvent {
    /// A loose cable brings these in any amount, and must not push out what operators did.
    pub(crate) fn is_exchange(&self) -> bool {
        matches!(
            self,
            Self::PartsMissing { .. }
                | Self::PartsBack { .. }
                | Self::PartsReplaced { .. }
                | Self::PartsPassedThrough { .. }
        )
    }

    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::PartsMissing { .. })
    }
}

impl fmt::Display for HealthEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PartsMissing { parts } => write!(f, "Missing: {}", some(parts)),
            Self::PartsBack { parts } => write!(f, "Back: {}", some(parts)),
            Self::PartsReplaced { replacements } => write!(f, "Replaced: {}", some(replacements)),
            Self::PartsPassedThrough { parts } => {
                write!(f, "Passed through to a guest or a program: {}", some(parts))
            }
            Self::MissingPartsAcknowledged { parts } => {
                write!(f, "Acknowledged as gone: {}", some(parts))
            }
            Self::EventLogCleared { count, unread } => {
                let how = if *unread { ", unread" } else { "" };
                write!(f, "Cleared {} from the BMC's event log{how}", entries(*count))
            }
            &Self::IdentifyLightSet { light, seconds } => {
                write!(f, "Switched the identify light {}", Identify { light, seconds })
            }
            Self::BmcResetRequested => f.write_str("Asked the BMC to restart"),
        }
    }
}

/// A failed controller takes all its disks with it.
fn some(items: &[impl ToString]) -> String {
    const NAMED: usize = 4;
    let named = items.iter().take(NAMED).map(ToString::to_string);
    let rest = (items.len() > NAMED).then(|| format!("and {} more", items.len() - NAMED));
    named.chain(rest).collect::<Vec<_>>().join("; ")
}
