//! The Git repository that the server follows. See docs/git.md.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Secret, api::Change, text, words};

/// The body of `PUT /v1/sync`. A secret that is masked stays as it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "SyncSettings")]
pub struct Settings {
    pub url: String,
    pub branch: String,
    /// Files and folders in it, each a layer over those before.
    pub paths: Vec<String>,
    pub prune: bool,
    pub self_heal: bool,
    /// A sync that would remove more hosts waits for a person.
    pub max_removals: usize,
    pub username: Option<String>,
    /// For HTTPS.
    pub token: Option<Secret>,
    pub ssh_key: Option<Secret>,
    /// Lines of a `known_hosts` file.
    pub known_hosts: Option<String>,
    pub webhook_secret: Option<Secret>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            branch: "main".into(),
            paths: vec![".".into()],
            prune: false,
            self_heal: false,
            max_removals: 5,
            username: None,
            token: None,
            ssh_key: None,
            known_hosts: None,
            webhook_secret: None,
        }
    }
}

impl Settings {
    pub fn secrets(&mut self) -> [(&'static str, &mut Option<Secret>); 3] {
        [
            ("token", &mut self.token),
            ("ssh_key", &mut self.ssh_key),
            ("webhook_secret", &mut self.webhook_secret),
        ]
    }
}

words! {
    #[derive(Default)]
    State {
        /// Nothing has been fetched with these settings.
        #[default]
        Pending = "pending",
        InSync = "in_sync",
        OutOfSync = "out_of_sync",
        /// The commit would remove many hosts.
        NeedsApproval = "needs_approval",
        /// The commit was rejected, or its rollout aborted.
        Aborted = "aborted",
        Failed = "failed",
        /// A backup was restored, and nothing is fetched until a person asks.
        Paused = "paused",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Status {
    pub state: State,
    /// The branch's head, as last fetched.
    pub commit: Option<Commit>,
    /// The last that was applied.
    pub applied: Option<Commit>,
    #[schemars(with = "Option<crate::Time>")]
    pub applied_at: Option<Timestamp>,
    #[schemars(with = "Option<crate::Time>")]
    pub checked_at: Option<Timestamp>,
    #[schemars(with = "Option<crate::Time>")]
    pub next_check: Option<Timestamp>,
    /// The last, which stays after it has been mended.
    pub error: Option<String>,
    #[schemars(with = "Option<crate::Time>")]
    pub error_at: Option<Timestamp>,
    /// In a row.
    pub failures: u32,
    /// What the commit would still change, up to 1,000 things.
    pub differences: Vec<Change>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SyncView {
    pub settings: Settings,
    #[serde(flatten)]
    pub status: Status,
    /// A look has been asked for, and has not ended.
    pub looking: bool,
}

/// The body of `POST /v1/sync/approve` and `/reject`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// The one that the person looked at: its id, or the first 7 digits or more.
    pub commit: String,
}

/// Enough of a commit's id for people to tell it from another.
pub fn short(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SyncEvent {
    SyncConfigured { url: String, branch: String },
    SyncStopped,
    SyncPaused,
    SyncApplied { commit: String, changes: usize },
    SyncFailed { error: String },
    SyncNeedsApproval { commit: String, removals: usize },
    SyncApproved { commit: String },
    SyncRejected { commit: String },
}

impl SyncEvent {
    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::SyncFailed { .. } | Self::SyncNeedsApproval { .. })
    }
}

impl fmt::Display for SyncEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SyncConfigured { url, branch } => write!(f, "Following {branch} of {url}"),
            Self::SyncStopped => write!(f, "Stopped following Git"),
            Self::SyncPaused => write!(f, "Paused Git sync, until `lariat sync now`"),
            Self::SyncApplied { commit, changes } => {
                write!(
                    f,
                    "Applied commit {}, with {}",
                    short(commit),
                    text::count(*changes, "change")
                )
            }
            Self::SyncFailed { error } => write!(f, "The sync failed: {error}"),
            Self::SyncNeedsApproval { commit, removals } => {
                write!(
                    f,
                    "Commit {} would remove {}, and waits",
                    short(commit),
                    text::count(*removals, "host")
                )
            }
            Self::SyncApproved { commit } => write!(f, "Approved commit {}", short(commit)),
            Self::SyncRejected { commit } => write!(f, "Rejected commit {}", short(commit)),
        }
    }
}
