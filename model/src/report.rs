//! What a run did: the agent's, Puppet's or Ansible's.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, HostName, Name, text, words};

/// A report lists this many items, and counts the rest.
pub const MOST_ITEMS: usize = 500;
pub const LARGEST_DIFF: usize = 16 << 10;
/// For all of one report's text. Diffs that do not fit are left out.
pub const LARGEST_TEXT: usize = 256 << 10;
/// How the `resource` of such a task's item begins.
pub const BEFORE_DOWN: &str = "before_down task";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The one that the node was asked to have.
    pub revision: Option<Digest>,
    /// The one that it is held to now.
    pub applied: Option<Digest>,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub counts: Counts,
    pub milliseconds: u64,
    /// All that was not `ok`.
    pub items: Vec<Item>,
    /// The roles whose checks have never passed on the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unproven: Vec<Name>,
    /// The roles whose checks passed in this run, however the rest of it went.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub healthy: Vec<Name>,
    /// While a reinstall has asked the node to get ready to go down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departure: Option<Departure>,
}

impl Run {
    /// The first thing that it waits for. Any others are likely to follow from that.
    pub fn waits_for(&self) -> Option<String> {
        let item = self.items.iter().find(|item| item.status == Status::Waiting)?;
        Some(text::line(&item.to_string(), 400))
    }

    /// What a waiting command prints may differ each time, as with the time of day.
    pub fn is_like(&self, other: &Self) -> bool {
        let bare = |run: &Self| {
            let mut run = Self { milliseconds: 0, ..run.clone() };
            let waiting = run.items.iter_mut().filter(|item| item.status == Status::Waiting);
            waiting.for_each(|item| item.message.clear());
            run
        };
        bare(self) == bare(other)
    }
}

/// The answer to [`crate::revision::Assignment::departure`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Departure {
    pub request: i64,
    pub readiness: Readiness,
}

words! {
    /// How a node's `before_down` tasks have ended.
    Readiness { Ready = "ready", Waiting = "waiting", Failed = "failed" }
}

words! {
    /// The worst comes first.
    Outcome {
        RolledBack = "rolled_back",
        Failed = "failed",
        /// A check or a task waits for another host.
        Waiting = "waiting",
        /// Something differs, and was left so.
        Drifted = "drifted",
        Changed = "changed",
        Ok = "ok",
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RunCounts")]
pub struct Counts {
    pub ok: u32,
    pub changed: u32,
    pub failed: u32,
    pub skipped: u32,
}

impl Counts {
    /// Of a run that neither rolled back nor left drift.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self { failed: 1.., .. } => Outcome::Failed,
            Self { changed: 1.., .. } => Outcome::Changed,
            _ => Outcome::Ok,
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ok, changed, failed, skipped } = self;
        write!(f, "ok={ok} changed={changed} failed={failed} skipped={skipped}")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub status: Status,
    /// Empty where it is of the whole run, or another tool's.
    pub role: String,
    /// Such as `file /etc/motd`.
    pub resource: String,
    pub message: String,
    /// Someone else had changed it.
    #[serde(default)]
    pub drift: bool,
    /// From what was found to what is wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", format!("{} {}", self.role, self.resource).trim(), self.message)
    }
}

words! {
    Status {
        Failed = "failed",
        Waiting = "waiting",
        Changed = "changed",
        Skipped = "skipped",
        Note = "note",
    }
}

words! {
    Reporter { Agent = "agent", Puppet = "puppet", Ansible = "ansible" }
}

/// One run, or several in a row that found the same.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub id: i64,
    pub reporter: Reporter,
    #[schemars(with = "crate::Time")]
    pub first_at: Timestamp,
    #[schemars(with = "crate::Time")]
    pub at: Timestamp,
    pub runs: i64,
    #[serde(flatten)]
    pub run: Run,
}

/// A report without its items.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub reporter: Reporter,
    #[schemars(with = "crate::Time")]
    pub at: Timestamp,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub counts: Counts,
}

/// A host's line in the recap.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Recap {
    pub name: HostName,
    pub group: Name,
    pub config: ConfigStatus,
    /// The latest of each reporter.
    pub reports: Vec<Summary>,
}

impl Recap {
    /// To sort by, for the hosts that need attention to come first.
    pub fn urgency(&self) -> ConfigState {
        let has_failed = self.reports.iter().any(|report| report.outcome == Outcome::Failed);
        if has_failed { self.config.state.min(ConfigState::Failed) } else { self.config.state }
    }

    /// How many hosts are in each state that any is in.
    pub fn states(hosts: &[Self]) -> BTreeMap<ConfigState, usize> {
        let mut counts = BTreeMap::new();
        hosts.iter().for_each(|host| *counts.entry(host.config.state).or_default() += 1);
        counts
    }
}

/// How a host stands with its roles.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConfigStatus {
    pub state: ConfigState,
    pub target: Option<Digest>,
    pub applied: Option<Digest>,
    /// What its roles come to now. A rollout makes it the target.
    pub wanted: Option<Digest>,
    /// Why its roles cannot be rendered, in which case the target is the last that could. Or else
    /// what it is `waiting` for.
    pub error: Option<String>,
    /// What its bootstrap roles may write beside the disk that is installed.
    pub other_disks: Vec<String>,
    /// By any reporter.
    #[schemars(with = "Option<crate::Time>")]
    pub last_report: Option<Timestamp>,
}

words! {
    /// The worst comes first.
    #[derive(Default)]
    ConfigState {
        Error = "error",
        RolledBack = "rolled_back",
        Failed = "failed",
        Drifted = "drifted",
        /// Its roles need facts and it has sent none, or one of them waits for another host.
        Waiting = "waiting",
        /// The agent has yet to report on the target.
        Pending = "pending",
        /// It is well, and a rollout has yet to give it its latest config, or was aborted.
        Held = "held",
        /// No agent has reported.
        #[default]
        Unmanaged = "unmanaged",
        Current = "current",
    }
}

/// Enough of a revision's id for people to tell it from another.
pub fn short(revision: &Digest) -> String {
    revision.hex()[..12].into()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ConfigEvent {
    ConfigApplied { revision: Digest },
    ConfigRolledBack { revision: Digest, cause: String },
    ConfigUnrendered { error: String },
    DriftFound { resources: Vec<String>, healed: bool },
    RunRequested,
    RoleCertificateSigned { ca: Name, common_name: String },
    RoleCertificateRefused { ca: Name, common_name: String },
    SecretRotated { secret: Name },
    EnrollmentOpened,
    Enrolled { from: IpAddr },
    ClientIssued { client: Name },
    ClientRevoked { client: Name },
}

impl ConfigEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        !matches!(
            self,
            Self::RunRequested
                | Self::SecretRotated { .. }
                | Self::EnrollmentOpened
                | Self::Enrolled { .. }
                | Self::ClientIssued { .. }
                | Self::ClientRevoked { .. }
        )
    }

    pub(crate) fn is_trouble(&self) -> bool {
        matches!(
            self,
            Self::ConfigRolledBack { .. }
                | Self::ConfigUnrendered { .. }
                | Self::DriftFound { healed: false, .. }
                | Self::RoleCertificateRefused { .. }
        )
    }
}

impl fmt::Display for ConfigEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ConfigApplied { revision } => write!(f, "Applied revision {}", short(revision)),
            Self::ConfigRolledBack { revision, cause } => {
                write!(f, "Rolled revision {} back: {cause}", short(revision))
            }
            Self::ConfigUnrendered { error } => write!(f, "Its roles cannot be rendered: {error}"),
            Self::DriftFound { resources, healed } => {
                let verb = if *healed { "Healed" } else { "Found" };
                write!(f, "{verb} drift in {}", text::list(resources))
            }
            Self::RunRequested => write!(f, "Asked the agent for a run"),
            Self::RoleCertificateSigned { ca, common_name } => {
                write!(f, "CA {ca} signed a certificate for {common_name}")
            }
            Self::RoleCertificateRefused { ca, common_name } => {
                write!(f, "Refused a certificate from CA {ca} for {common_name}: no role has it")
            }
            Self::SecretRotated { secret } => write!(f, "Generated secret {secret} anew"),
            Self::EnrollmentOpened => write!(f, "Made a command that enrolls the machine"),
            Self::Enrolled { from } => write!(f, "Enrolled the running machine at {from}"),
            Self::ClientIssued { client } => write!(f, "Issued a certificate to client {client}"),
            Self::ClientRevoked { client } => write!(f, "Revoked client {client}"),
        }
    }
}
