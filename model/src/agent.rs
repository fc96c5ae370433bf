//! What server and agent say to each other: JSON, POSTed over mutual TLS.
//!
//! Installed agents outlive the server that installed them, so a field is only ever added, with a
//! default, and both sides ignore what they do not know. A refusal is an [`crate::api::Problem`]:
//! 401 for a credential that is void, revoked or suspended, 403 for an expired certificate, which
//! may only renew itself, and 409 for what the build does not allow. A 5xx is worth retrying.

use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    identity::Identity,
    inventory::{Architecture, Console, Disk, DiskSelector, KernelArg},
    words,
};

/// Where the agent and its files are on a node, live or installed.
pub mod files {
    /// SELinux lets systemd run what is here, and not what is in `/opt`.
    pub const EXECUTABLE: &str = "/usr/local/bin/lariat";
    /// Flatcar's `/usr` is read-only, `/usr/local` too.
    pub const FLATCAR_EXECUTABLE: &str = "/opt/bin/lariat";
    /// A [`super::Config`].
    pub const CONFIG: &str = "/etc/lariat/agent.json";
    pub const CA: &str = "/etc/lariat/ca.pem";
    pub const KEY: &str = "/var/lib/lariat/key.pem";
    pub const CERTIFICATE: &str = "/var/lib/lariat/certificate.pem";
    /// The servers as last announced.
    pub const SERVERS: &str = "/var/lib/lariat/servers.json";
    /// A [`crate::revision::Seed`], until the agent has read it.
    pub const SEED: &str = "/etc/lariat/first-boot.json";
    /// No role may have anything at or under these.
    pub const RESERVED: [&str; 5] = [
        "/etc/lariat",
        "/var/lib/lariat",
        EXECUTABLE,
        FLATCAR_EXECUTABLE,
        "/etc/systemd/system/lariat-agent.service",
    ];
}

pub mod routes {
    /// [`super::Enroll`] gives [`super::Certificate`]. It needs no certificate.
    pub const ENROLL: &str = "/agent/v1/enroll";
    /// [`super::Join`] gives [`super::Certificate`]. It needs none either.
    pub const JOIN: &str = "/agent/v1/join";
    /// [`super::Executable`], as [`super::Orders`] name it, gives its bytes.
    pub const EXECUTABLE: &str = "/agent/v1/executable";
    /// [`super::Renew`] gives [`super::Certificate`].
    pub const RENEW: &str = "/agent/v1/renew";
    /// [`super::Facts`] gives 204.
    pub const FACTS: &str = "/agent/v1/facts";
    /// [`super::CheckIn`] gives [`super::Orders`].
    pub const CHECK_IN: &str = "/agent/v1/check-in";
    /// [`super::Progress`] gives 204.
    pub const PROGRESS: &str = "/agent/v1/progress";
    /// [`super::Leave`] gives 204, and only then may the disk be written. It can be repeated.
    pub const LEAVE: &str = "/agent/v1/leave";
    /// [`super::Report`] gives 204 once it is committed. It can be repeated.
    pub const REPORT: &str = "/agent/v1/report";
    /// [`super::Survey`] gives 204. It can be repeated.
    pub const SURVEY: &str = "/agent/v1/survey";
}

words! {
    Stage {
        /// In the live system.
        Bootstrap = "bootstrap",
        /// In the installed system.
        Production = "production",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    pub stage: Stage,
    /// HTTPS addresses, in the order to try them.
    pub servers: Vec<SocketAddr>,
    /// The attempt's token. In the live system only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// The server's time when it wrote this, which was during this boot. In the live system only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_time: Option<Timestamp>,
}

/// To repeat it with the same key is the same use of the token; another key is a second claimant.
#[derive(Serialize, Deserialize)]
pub struct Enroll {
    pub token: String,
    /// PEM. The server takes the key from it, and nothing else.
    pub csr: String,
}

/// From a machine that already runs, with the token of `lariat host enroll`.
#[derive(Serialize, Deserialize)]
pub struct Join {
    #[serde(flatten)]
    pub enroll: Enroll,
    pub identity: Identity,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Renew {
    /// PEM, for the key that the agent already has.
    pub csr: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Certificate {
    /// PEM.
    pub certificate: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Facts {
    /// Laid out as Facter's structured facts are; see [`crate::hardware`].
    pub facts: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckIn {
    pub stage: Stage,
    /// Only from an agent that can update itself.
    #[serde(default)]
    pub executable: Option<Executable>,
    /// It heeds an install order's `commands` and `own_labels`.
    #[serde(default)]
    pub knows_roles: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Executable {
    pub architecture: Architecture,
    pub digest: Digest,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Orders {
    pub order: Order,
    pub server_time: Timestamp,
    /// To be saved: this is how a server announces a move.
    pub servers: Vec<SocketAddr>,
    pub next_check_in_seconds: u64,
    /// The certificate is past half of its life.
    pub renew: bool,
    /// The server has the routes of [`crate::revision`].
    #[serde(default)]
    pub configures: bool,
    /// The agent that the node should run in place of the one that it does.
    #[serde(default)]
    pub update: Option<Executable>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Order {
    /// Only ever given to a live system.
    Install(Box<Install>),
    /// Leave the live system: the build is done, or was cancelled with nothing written.
    Reboot,
    /// Look at the machine, write nothing, and send a [`Survey`].
    Survey,
    /// Ask for the BMC's settings, and make them: see [`crate::bmc_setup`].
    SetUpBmc,
    Wipe(Box<crate::service::WipeOrder>),
    /// There is nothing left to boot.
    PowerOff,
    /// Also what an order from a newer server comes to.
    #[serde(other)]
    Wait,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Install {
    /// The declared MACs, with the serial and UUID of the last install.
    pub identity: Identity,
    pub selector: Option<DiskSelector>,
    /// The disk of the last install. With no selector, it is this disk or none.
    pub recorded_disk: Option<Disk>,
    /// Whether a disk that is not blank may be overwritten.
    pub erase: bool,
    /// The disk that an earlier attempt of this build had leave to write. It need not be blank.
    pub begun_disk: Option<Disk>,
    pub console: Option<Console>,
    pub kernel_args: Vec<KernelArg>,
    /// The first-boot config. The agent puts in its executable, key and certificate, in place of
    /// any entries with those paths.
    pub ignition: serde_json::Value,
    #[serde(default)]
    pub installer: Installer,
    /// To run once the disk is written. The build fails with the first that does.
    #[serde(default)]
    pub commands: Vec<RoleCommand>,
    /// The links under `/dev/disk` by which `ignition` means what it or the image makes. Each is
    /// with the disk that it is made on, or None for the installed one. No other may have it.
    #[serde(default)]
    pub own_labels: std::collections::BTreeMap<String, Option<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RoleCommand {
    pub role: String,
    pub script: String,
    /// Its role uses secrets, so what it prints is not reported.
    pub secret: bool,
}

impl std::fmt::Debug for RoleCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the command of role {}", self.role)
    }
}

/// The vendor's program that writes the disk.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "program", rename_all = "kebab-case")]
pub enum Installer {
    #[default]
    CoreosInstaller,
    FlatcarInstall {
        /// Has `VERSION/flatcar_production_image.bin.bz2` and its `.sig` under it.
        base_url: String,
        version: String,
        /// `amd64-usr` or `arm64-usr`.
        board: String,
    },
}

/// What a discovered machine is, beyond the facts that it has just uploaded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    pub identity: Identity,
    /// What is on each disk that is not blank, or why it cannot be read.
    pub disks_in_use: Vec<String>,
}

/// A line for the host's timeline.
#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Leave {
    pub identity: Identity,
    pub disk: Disk,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Report {
    /// The disk is written, and the config was read back from it.
    Installed,
    Failed {
        /// May go on over several lines, to list the disks.
        cause: String,
        remedy: String,
        /// The installer's last lines.
        #[serde(default)]
        log: Option<String>,
        /// No one disk could be chosen, or the one chosen may not be written.
        #[serde(default)]
        of_the_disks: bool,
    },
}
