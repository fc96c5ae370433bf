//! A BMC that Lariat sets up from inside its machine, and the login that it keeps there.

use serde::{Deserialize, Serialize};

/// The group key `bmc_setup`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BmcSetup(bool);

impl BmcSetup {
    pub fn is_on(&self) -> bool {
        self.0
    }
}

/// A host's `bmc_account`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AccountStatus {
    /// Lariat has logged in with it over the LAN.
    pub proven: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum BmcSetupEvent {}

impl BmcSetupEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        false
    }

    pub(crate) fn is_trouble(&self) -> bool {
        false
    }
}

impl std::fmt::Display for BmcSetupEvent {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {}
    }
}
