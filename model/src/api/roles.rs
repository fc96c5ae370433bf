//! What the API says of roles, secrets, CAs and clients.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RoleStatus {
    /// How many have it.
    pub hosts: u64,
    /// It came with Lariat, and no role of its name is declared.
    pub built_in: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SecretStatus {
    #[schemars(with = "crate::Time")]
    pub changed_at: Timestamp,
}

/// A CA that signs for roles.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Authority {
    pub name: Name,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    /// PEM.
    pub certificate: String,
}

/// A program that may use Foreman's routes for facts, reports and the classifier.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ClientView {
    pub name: Name,
    #[schemars(with = "crate::Time")]
    pub issued_at: Timestamp,
    #[schemars(with = "crate::Time")]
    pub expires_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientRequest {
    /// PEM. The server takes the key from it, and nothing else.
    pub csr: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EnrollReply {
    /// For a shell on the machine. It works once.
    pub command: String,
    #[schemars(with = "crate::Time")]
    pub expires_at: Timestamp,
}
