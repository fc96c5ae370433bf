//! Rescue, wipe, a board swap and retirement.

use serde::{Deserialize, Serialize};

/// What a wipe may write, as it was confirmed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WipeTerms {}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WipeOrder {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ServiceEvent {}

impl ServiceEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        false
    }

    pub(crate) fn is_trouble(&self) -> bool {
        false
    }
}

impl std::fmt::Display for ServiceEvent {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {}
    }
}
