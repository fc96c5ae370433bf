//! What the API says beyond the inventory's own keys.

mod artifacts;
mod images;
mod roles;
mod servers;

use std::{collections::BTreeMap, net::IpAddr};

pub use artifacts::{ArtifactState, ArtifactStatus};
pub use images::{BuiltFrom, ImageStatus, ImageVersion, PruneRequest, Pruned, Pull, Release};
use jiff::Timestamp;
pub use roles::{
    Authority, ClientRequest, ClientView, EnrollReply, LoginReply, LoginRequest, ReplaceAuthority,
    Replacement, RoleStatus, SecretStatus, Spread,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
pub use servers::{ServerState, ServerView};

use crate::{
    HostName, Name,
    agent::Stage,
    bmc_setup::AccountStatus,
    discovery::Sighting,
    hardware::Hardware,
    inventory::{
        Architecture, Artifact, BmcUrl, Disk, Effective, Family, Group, Host, Image, Kind, Role,
        RoleSecret, Subnet,
    },
    lifecycle::{Build, HostState},
    plan::Source,
    report::ConfigStatus,
    words,
};

/// RFC 9457.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    /// The cause and the remedy.
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// A thing as GET gives it: its name, its keys as declared, and what the server knows of it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{D}View")]
pub struct View<N, D, S> {
    pub name: N,
    #[serde(flatten)]
    pub declared: D,
    #[serde(flatten)]
    pub status: S,
}

pub type SubnetView = View<Name, Subnet, SubnetStatus>;
pub type ImageView = View<Name, Image, ImageStatus>;
pub type ArtifactView = View<Name, Artifact, ArtifactStatus>;
pub type RoleView = View<Name, Role, RoleStatus>;
pub type SecretView = View<Name, RoleSecret, SecretStatus>;
pub type GroupView = View<Name, Group, GroupStatus>;
pub type HostView = View<HostName, Host, HostStatus>;

/// Leaves of a [`View`]'s fields only the declared keys, which are all that PUT takes.
pub fn keep_declared(kind: Kind, fields: &mut Map<String, Value>) {
    fields.retain(|key, _| key != "name" && !status_fields(kind).contains(&key.as_str()));
}

fn status_fields(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Subnet => &["used", "capacity", "reserved"],
        Kind::Image => &["release", "releases", "pull"],
        Kind::Artifact => &["state", "size", "pulled", "error", "next_try"],
        Kind::Role => &["hosts", "built_in"],
        Kind::Secret => &["changed_at"],
        Kind::Group => &["hosts"],
        Kind::Host => &[
            "id",
            "fqdn",
            "effective",
            "state",
            "inactive",
            "warning",
            "addresses",
            "bmc_url",
            "power",
            "power_seen",
            "lifecycle_stage",
            "last_seen",
            "last_seen_from",
            "needs_erase",
            "recorded_disk",
            "target",
            "build",
            "built_from",
            "image_family",
            "seen_architecture",
            "bmc_account",
            "discovered",
            "config",
            "source",
        ],
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SubnetStatus {
    /// Addresses that are held or reserved.
    pub used: u64,
    /// Addresses that hosts could have, counted up to 2^53 - 1, which any JSON reader holds.
    pub capacity: u64,
    /// Addresses kept for machines that may still be using them, with the host that had each.
    pub reserved: BTreeMap<IpAddr, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GroupStatus {
    /// How many.
    pub hosts: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HostStatus {
    pub id: i64,
    pub fqdn: String,
    pub effective: Effective,
    pub state: HostState,
    /// Built, and silent for 30 minutes.
    pub inactive: bool,
    /// What is wrong that the state does not say, and what to do.
    pub warning: Option<String>,
    pub addresses: BTreeMap<Name, IpAddr>,
    pub bmc_url: Option<BmcUrl>,
    /// As last read from the BMC, at `power_seen`.
    pub power: Power,
    #[schemars(with = "Option<crate::Time>")]
    pub power_seen: Option<Timestamp>,
    pub lifecycle_stage: Option<Stage>,
    #[schemars(with = "Option<crate::Time>")]
    pub last_seen: Option<Timestamp>,
    pub last_seen_from: Option<IpAddr>,
    /// The machine has been installed before, under this name or another, or a role may write
    /// another of its disks.
    pub needs_erase: bool,
    /// The disk of the last install.
    pub recorded_disk: Option<Disk>,
    /// Changes when a build would reach another machine or disk. See [`ProvisionRequest::target`].
    pub target: String,
    /// The latest build.
    pub build: Option<Build>,
    /// What is on its disk. None before its first build, and once another has begun to write.
    #[serde(default)]
    pub built_from: Option<BuiltFrom>,
    /// Of the image that a build would use.
    #[serde(default)]
    pub image_family: Option<Family>,
    /// As its firmware or its agent last said.
    #[serde(default)]
    pub seen_architecture: Option<Architecture>,
    /// The login that `bmc_setup` made.
    #[serde(default)]
    pub bmc_account: Option<AccountStatus>,
    /// Only until it is adopted.
    #[serde(default)]
    pub discovered: Option<Sighting>,
    #[serde(default)]
    pub config: ConfigStatus,
    /// What applied it last, and so may prune it.
    #[serde(default)]
    pub source: Option<Source>,
}

impl HostStatus {
    pub fn is_from_git(&self) -> bool {
        self.source.as_ref().is_some_and(Source::is_git)
    }

    /// Whether a build would leave the disks to a custom installer, which Lariat cannot check.
    pub fn installer_chooses_disk(&self) -> bool {
        self.image_family == Some(Family::Custom)
    }

    /// As declared, or else as last seen.
    pub fn architecture(&self) -> Option<Architecture> {
        self.effective.architecture.or(self.seen_architecture)
    }

    /// The disk that a build would write, in words for a confirmation.
    pub fn disk_to_write(&self) -> String {
        let disk = match (&self.effective.disk, &self.recorded_disk) {
            _ if self.installer_chooses_disk() => "the installer chooses the disk itself".into(),
            (Some(selector), _) => format!("the disk that matches `{selector}`"),
            (None, Some(disk)) => format!("{disk}, the disk of its last install"),
            (None, None) => "its only eligible disk".into(),
        };
        match self.config.other_disks.as_slice() {
            [] => disk,
            others => format!("{disk}, and by its roles {}", crate::text::list(others)),
        }
    }
}

impl HostView {
    /// Whether Lariat can log in to its BMC.
    pub fn has_bmc_login(&self) -> bool {
        let is_made = self.status.bmc_account.as_ref().is_some_and(|account| account.proven);
        let is_declared = self.declared.bmc.as_ref().is_some_and(|bmc| bmc.has_login());
        self.status.bmc_url.is_some() && (is_made || is_declared)
    }

    /// Why the host cannot be booted into the live system now, in words that follow its name.
    pub fn boot_obstacle(&self) -> Option<&'static str> {
        let lacks_login = self.declared.bmc.is_some() && !self.has_bmc_login();
        match self.status.state {
            HostState::Discovered => Some("is not adopted yet: run `lariat host adopt`"),
            HostState::Building => Some("is already building: wait, or cancel that build"),
            HostState::Rescuing => Some("is in a rescue: end that with `lariat host cancel`"),
            HostState::Wiping => Some("is being wiped: wait, or cancel the wipe"),
            _ if lacks_login && self.status.effective.bmc_setup.is_none() => {
                Some("has no login for its BMC: add `bmc.username` and `bmc.password` to the host")
            }
            HostState::Ready | HostState::Built | HostState::Failed => None,
        }
    }

    /// Why the host cannot be provisioned now, in words that follow its name.
    pub fn obstacle(&self, erase: bool) -> Option<&'static str> {
        if self.declared.protected {
            Some("is protected: remove `protected` from the host to install it")
        } else if let Some(why) = self.boot_obstacle() {
            Some(why)
        } else if self.status.effective.image.is_none() {
            Some("has no image: set `image` on the host or on its group")
        } else if !self.status.config.other_disks.is_empty() && !erase {
            Some("has a bootstrap role that may write another disk: give --erase to allow that")
        } else if self.status.needs_erase && !erase {
            Some("has been installed before: give --erase to overwrite its disk")
        } else {
            None
        }
    }
}

impl PowerAction {
    /// Whether it stops a machine that is running.
    pub fn takes_down(self) -> bool {
        matches!(self, Self::Off | Self::Cycle | Self::Soft)
    }
}

words! {
    Power { On = "on", Off = "off", Unknown = "unknown" }
}

words! {
    PowerAction { On = "on", Off = "off", Cycle = "cycle", Soft = "soft", Status = "status" }
}

words! {
    BootDevice { Network = "network", Disk = "disk", Cdrom = "cdrom", Setup = "setup" }
}

words! {
    /// What `lariat host render` can show.
    Rendering {
        /// The script that the machine would get now.
        Ipxe = "ipxe",
        /// The script that it gets during a build.
        Install = "install",
        /// The installed system's first-boot config.
        Ignition = "ignition",
        /// All that its roles declare.
        Config = "config",
        /// The live system's config.
        Live = "live",
        /// A custom installer's answer file.
        Answer = "answer",
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PowerRequest {
    pub action: PowerAction,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub override_quorum: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PowerReply {
    pub power: Power,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BootRequest {
    pub device: BootDevice,
    /// For every boot, not only the next.
    #[serde(default)]
    pub persistent: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProvisionRequest {
    pub erase: bool,
    /// The host's `target` as it was when someone confirmed. If it has changed, nothing is opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub override_quorum: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ProvisionReply {
    /// What happens next, and what the operator must do, if anything.
    pub message: String,
    pub build: Build,
}

/// What an apply did. What it left as it was is not listed.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub changes: Vec<Change>,
    /// What its source no longer declares, and a prune would delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prunable: Vec<Change>,
    /// Those that it began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<i64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub action: Action,
    /// A [`Kind`], `domain` or `param`.
    pub kind: String,
    pub name: String,
    /// The name before a rename.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<String>,
    /// The addresses that a host gained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<IpAddr>,
}

words! {
    Action { Added = "added", Changed = "changed", Renamed = "renamed", Deleted = "deleted" }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} ", self.action, self.kind)?;
        if let Some(was) = &self.was {
            write!(f, "{was} to ")?;
        }
        write!(f, "{}", self.name)?;
        match self.addresses.as_slice() {
            [] => Ok(()),
            addresses => write!(f, " ({})", crate::text::list(addresses)),
        }
    }
}

/// A line of a host's timeline. The event's own fields stand beside these.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub id: i64,
    #[schemars(with = "crate::Time")]
    pub at: Timestamp,
    pub actor: String,
    pub kind: String,
    pub message: String,
    /// It tells of something that went wrong.
    pub trouble: bool,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct FactsView {
    /// None until facts have been uploaded.
    #[schemars(with = "Option<crate::Time>")]
    pub updated_at: Option<Timestamp>,
    pub hardware: Hardware,
    pub facts: Map<String, Value>,
}

/// What happens next.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Told {
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignInLink {
    /// To be put after the server's URL.
    pub path: String,
    #[schemars(with = "crate::Time")]
    pub expires_at: Timestamp,
}
