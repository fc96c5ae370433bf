//! What operators do to a role as a whole, and to its CAs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Name, api::Replacement, text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RoleEvent {
    RoleRestarted {
        role: Name,
    },
    RoleRenewed {
        role: Name,
    },
    /// With no `step`, the replacement is complete.
    AuthorityReplaced {
        ca: Name,
        step: Option<Replacement>,
    },
    RoleLoginIssued {
        role: Name,
        common_name: String,
        hours: u16,
    },
}

impl fmt::Display for RoleEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RoleRestarted { role } => write!(f, "Began to restart role {role}"),
            Self::RoleRenewed { role } => {
                write!(f, "Began to replace the keys and certificates of role {role}")
            }
            Self::AuthorityReplaced { ca, step } => {
                let (number, what) = match step {
                    Some(Replacement::Trusting) => (1, "hosts are to trust the new one too"),
                    Some(Replacement::Signing) => (2, "hosts get certificates from the new one"),
                    None => (3, "hosts are to trust the old one no more"),
                };
                write!(f, "Replacing CA {ca}, step {number} of 3: {what}")
            }
            Self::RoleLoginIssued { role, common_name, hours } => {
                let life = text::count((*hours).into(), "hour");
                write!(f, "Issued a login to role {role} as {common_name}, for {life}")
            }
        }
    }
}
