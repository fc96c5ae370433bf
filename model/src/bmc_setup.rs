//! A BMC that Lariat sets up from inside its machine, and the login that it keeps there.

use std::{fmt, net::Ipv4Addr};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Secret, identity::Identity, inventory::SwitchOrMap, words};

/// The group key `bmc_setup`.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum BmcSetup {
    Switch(bool),
    Keys(Keys),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// By default, the LAN channel that is in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<u8>,
    /// A user of that name which Lariat did not make may have its password replaced.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub take_over: bool,
    /// The age at which the password is changed. By default, never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotate_days: Option<u16>,
}

impl Keys {
    pub fn username(&self) -> &str {
        self.username.as_deref().unwrap_or("lariat")
    }
}

impl BmcSetup {
    pub fn is_on(&self) -> bool {
        *self != Self::Switch(false)
    }

    pub fn keys(&self) -> Keys {
        match self {
            Self::Switch(_) => Keys::default(),
            Self::Keys(keys) => keys.clone(),
        }
    }
}

impl<'de> Deserialize<'de> for BmcSetup {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SwitchOrMap {
            expected: "true, false, or a map of username, channel, take_over and rotate_days",
            switch: Self::Switch,
            map: Self::Keys,
        })
    }
}

/// What a set-up gives a BMC, but for the password.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub username: String,
    pub channel: Option<u8>,
    pub address: Ipv4Addr,
    pub netmask: Ipv4Addr,
    pub gateway: Option<Ipv4Addr>,
    pub vlan: Option<u16>,
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} at {}/{}",
            self.username,
            self.address,
            self.netmask.to_bits().leading_ones()
        )?;
        self.vlan.map_or(Ok(()), |vlan| write!(f, " on VLAN {vlan}"))
    }
}

/// An agent's routes, in the order of their use. They follow the rules of [`crate::agent`].
pub mod routes {
    /// [`super::Found`] gives [`super::Assignment`], or null if there is nothing to do.
    pub const BEGIN: &str = "/agent/v1/bmc/begin";
    /// Has the server try one login, and gives [`super::Proof`]. After a refusal, the agent puts
    /// the old settings back.
    pub const PROVE: &str = "/agent/v1/bmc/prove";
    /// [`super::Ending`] gives 204. It can be repeated.
    pub const END: &str = "/agent/v1/bmc/end";
}

/// The machine and its BMC, before anything is changed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    pub identity: Identity,
    /// In hex. Not every BMC gives it to its host.
    pub guid: Option<String>,
    /// Of all its LAN channels.
    pub addresses: Vec<Ipv4Addr>,
    pub usernames: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub settings: Settings,
    /// Made for this reply, and never sent again.
    pub password: Secret,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Proof {
    Proven,
    NotYet { cause: String, ask_again_seconds: u64 },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Ending {
    /// The agent has heard of the proof, and will not put the old settings back.
    Kept,
    /// It counts even after a proof, of which the agent may not have heard.
    Failed {
        cause: String,
        remedy: String,
        /// The BMC may still have a user with the new password.
        password_may_stand: bool,
    },
}

words! {
    /// Where the password comes from with which Lariat logs in.
    Origin {
        Declared = "declared",
        /// Lariat made the user.
        Generated = "generated",
        /// The user is the declared one, and Lariat has changed its password.
        Rotated = "rotated",
    }
}

words! {
    SetupState {
        /// It waits for the machine to run the live system.
        Due = "due",
        Running = "running",
        Done = "done",
        Failed = "failed",
    }
}

/// A host's `bmc_account`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AccountStatus {
    /// `bmc_setup` made a user, and Lariat has logged in with it over the LAN.
    pub proven: bool,
    /// The user that Lariat logs in as.
    pub username: Option<String>,
    pub origin: Option<Origin>,
    /// When Lariat last changed the password.
    #[schemars(with = "Option<crate::Time>")]
    pub changed_at: Option<Timestamp>,
    /// A new password may have reached the BMC, so logins try that one too.
    pub pending: bool,
    /// What the last proven set-up gave the BMC.
    pub settings: Option<Settings>,
    /// None where `bmc_setup` is off.
    pub setup: Option<SetupState>,
}

impl AccountStatus {
    /// Such as `lariat, a user that Lariat made`.
    pub fn login(&self) -> Option<String> {
        let origin = match self.origin? {
            Origin::Declared => "as declared",
            Origin::Generated => "a user that Lariat made",
            Origin::Rotated => "with a password that Lariat set",
        };
        Some(format!("{}, {origin}", self.username.as_ref()?))
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RotateRequest {
    /// By default, a random one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<Secret>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct BmcReply {
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum BmcSetupEvent {
    BmcSetupRequested,
    BmcSetupBegun { settings: Settings },
    BmcSetupProven { settings: Settings },
    BmcSetupFailed { cause: String, remedy: String },
    BmcRotationBegun { username: String },
    BmcPasswordChanged { username: String },
    BmcRotationFailed { error: String },
    BmcLoginForgotten { username: String },
}

impl BmcSetupEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        false
    }

    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::BmcSetupFailed { .. } | Self::BmcRotationFailed { .. })
    }
}

impl fmt::Display for BmcSetupEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BmcSetupRequested => f.write_str("Asked for the BMC to be set up"),
            Self::BmcSetupBegun { settings } => write!(f, "Setting up the BMC: {settings}"),
            Self::BmcSetupProven { settings } => write!(f, "Logged in to the BMC as {settings}"),
            Self::BmcSetupFailed { cause, remedy } => {
                write!(f, "The BMC was not set up: {cause}; {remedy}")
            }
            Self::BmcRotationBegun { username } => {
                write!(f, "Sending the BMC a new password for {username}")
            }
            Self::BmcPasswordChanged { username } => {
                write!(f, "Logged in to the BMC with the new password for {username}")
            }
            Self::BmcRotationFailed { error } => {
                write!(f, "The BMC's password was not rotated: {error}")
            }
            Self::BmcLoginForgotten { username } => {
                write!(f, "Went back from Lariat's own login as {username} to the declared one")
            }
        }
    }
}
