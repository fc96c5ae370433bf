//! Power, for many hosts at once.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PowerEvent {}

impl PowerEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        false
    }

    pub(crate) fn is_trouble(&self) -> bool {
        false
    }
}

impl std::fmt::Display for PowerEvent {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {}
    }
}
