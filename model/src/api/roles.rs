//! What the API says of roles, secrets, CAs and clients.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HostName, Name, words};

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
    /// PEM, of the one that signs.
    pub certificate: String,
    /// PEM, of those that nodes trust: two while one replaces the other.
    pub trusted: String,
    pub replacement: Option<Replacement>,
}

words! {
    /// How far the replacement of a CA has come.
    Replacement {
        /// Nodes trust both, and the old one signs.
        Trusting = "trusting",
        /// Nodes trust both, and the new one signs.
        Signing = "signing",
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReplaceAuthority {
    /// Take the next step though some hosts lack the last one, which may cut them off.
    pub force: bool,
}

/// A change that is on its way to hosts.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Spread {
    pub message: String,
    /// Those that it concerns and that have a running agent.
    pub hosts: Vec<HostName>,
    pub rollouts: Vec<i64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginRequest {
    /// PEM. The server takes the key from it, and nothing else.
    pub csr: String,
    /// By default one, and at most the role's `login.hours`.
    #[serde(default)]
    pub hours: Option<u16>,
    /// The host for which the file is rendered. By default the role's first.
    #[serde(default)]
    pub host: Option<HostName>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoginReply {
    /// The caller puts its key in place of `@KEY@`, and in base64 in place of `@KEY_BASE64@`.
    pub text: String,
    #[schemars(with = "crate::Time")]
    pub expires_at: Timestamp,
}

impl LoginReply {
    pub const KEY: &str = "@KEY@";
    pub const KEY_BASE64: &str = "@KEY_BASE64@";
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
