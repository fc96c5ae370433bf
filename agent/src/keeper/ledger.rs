//! What the agent has made or changed on this node, and what was there before.
//!
//! A later agent must read it, and an earlier one after a fallback: fields are only ever added.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use lariat_model::{
    Digest,
    report::Item,
    revision::{Bytes, Setting, Unit},
};
use serde::{Deserialize, Serialize};

use super::tree::Attributes;
use crate::state::State;

const FOLDER: &str = "/var/lib/lariat/config";
const LEDGER: &str = "/var/lib/lariat/config/ledger.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    /// The revision that the node is held to, which is kept under this id.
    pub applied: Option<Digest>,
    /// The one on trial. If a run finds this set, the last was cut short.
    pub trying: Option<Digest>,
    /// It is kept until the trial has passed or been undone.
    pub trial: Trial,
    pub rejected: Option<Rejected>,
    pub spoiled: Vec<Spoiled>,
    pub nodes: BTreeMap<String, HeldNode>,
    /// Those made only to hold a node. Each goes when it is empty and needed no more.
    pub folders: BTreeSet<String>,
    /// Paths that have changed, and whose units have yet to be restarted for that.
    pub unsettled: BTreeSet<String>,
    pub units: BTreeMap<String, HeldUnit>,
    pub users: BTreeMap<String, HeldUser>,
    /// Each with whether the agent made it.
    pub groups: BTreeMap<String, (bool, Option<Digest>)>,
    /// What Ignition did at the first boot, and only it can.
    pub installed: BTreeSet<Digest>,
    /// The roles whose checks have never passed here.
    pub unproven: BTreeSet<String>,
    /// Those whose checks were waiting or put off when last due, and so are owed their patience.
    pub delayed: BTreeSet<String>,
    pub tasks: Tasks,
}

/// Each task is named `ROLE/TASK`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tasks {
    /// The command with which each `once` task last succeeded.
    pub done: BTreeMap<String, Digest>,
    /// The `before_down` tasks that have been undone. Any other is owed that, as on a new node.
    pub undone: BTreeSet<String>,
    /// Those that have succeeded, since the node was last to stay up.
    pub lowered: BTreeSet<String>,
    /// The server's request to get ready to go down, which holds while the server is away.
    pub request: Option<i64>,
    /// Why that failed. It is not tried again.
    pub refusal: Option<Item>,
}

/// What a rollback needs to know, even after a reboot.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Trial {
    pub asked: i64,
    /// The units of both revisions, each with its role and all that it watches in either.
    pub watches: BTreeMap<String, (String, Vec<String>)>,
    /// Those that ran before it, and that a rollback must leave running.
    pub running: BTreeSet<String>,
    /// Paths that it has written and that no unit has been restarted for.
    pub unfelt: BTreeSet<String>,
}

/// A download that arrived whole and was wrong. A fleet must not fetch it again every minute.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Spoiled {
    pub name: Digest,
    pub asked: i64,
    pub at: jiff::Timestamp,
    pub why: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Rejected {
    pub revision: Digest,
    /// Once an operator has asked for another run, it is tried again.
    pub asked: i64,
    pub failures: Vec<Item>,
    /// False where the revision may not have been to blame. It then gets one more try.
    pub is_final: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct HeldNode {
    pub role: String,
    pub original: Original,
    /// Of the node as it was last written. While it is the same, a difference is drift.
    pub spec: Option<Digest>,
    pub secret: bool,
    /// What the agent added to a file that is otherwise someone else's.
    pub appended: Option<Bytes>,
    /// All of its contents are the role's.
    pub is_whole: bool,
    /// Whether a role has set its mode, its user and its group.
    pub declared: [bool; 3],
    /// How it was while it was one of the `folders`.
    pub as_folder: Option<Attributes>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Original {
    Absent,
    /// If its contents were replaced, they are among the `originals`.
    File(Attributes),
    Directory(Attributes),
    Link(String, Attributes),
    /// Ignition may have overwritten something, so it stays.
    Unknown,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HeldUnit {
    pub role: String,
    /// As it was last brought about.
    pub unit: Unit,
    pub was_enabled: bool,
    pub was_active: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HeldUser {
    pub role: String,
    pub made: bool,
    pub spec: Option<Digest>,
    /// What each setting was before a role had it.
    pub originals: BTreeMap<Setting, String>,
    /// Those that the agent added it to.
    pub groups: BTreeSet<String>,
    /// Those that the agent takes out again once no role has them.
    pub keys: BTreeSet<String>,
    pub keys_spec: Option<Digest>,
}

impl Tasks {
    pub(super) fn hear(&mut self, request: Option<i64>) {
        if self.request != request {
            (self.request, self.refusal) = (request, None);
            self.lowered.clear();
        }
    }
}

impl Ledger {
    pub(super) fn load(state: &State) -> Result<Self> {
        Ok(state.read_json(LEDGER)?.unwrap_or_default())
    }

    /// Notes that a path is about to change.
    pub(super) fn unsettle(&mut self, path: &str, is_drift: bool) {
        if self.unsettled.insert(path.into()) && !is_drift && self.trying.is_some() {
            self.trial.unfelt.insert(path.into());
        }
    }

    /// A run that changes nothing writes nothing.
    pub(super) fn save(&self, state: &State) -> Result<()> {
        let text = serde_json::to_string(self)?;
        if state.read(LEDGER)?.as_ref() == Some(&text) {
            Ok(())
        } else {
            state.write(LEDGER, &text)
        }
    }
}

/// The folders of files that are named by a digest.
#[derive(Clone, Copy)]
pub(super) enum Shelf {
    Revisions,
    Originals,
    Downloads,
    Certificates,
}

impl Shelf {
    fn folder(self) -> String {
        let name = match self {
            Self::Revisions => "revisions",
            Self::Originals => "originals",
            Self::Downloads => "downloads",
            Self::Certificates => "certificates",
        };
        format!("{FOLDER}/{name}")
    }

    pub(super) fn file(self, name: Digest) -> String {
        format!("{}/{}", self.folder(), name.hex())
    }

    pub(super) fn path(self, state: &State, name: Digest) -> PathBuf {
        state.path(&self.file(name))
    }

    pub(super) fn keep_only(self, state: &State, names: impl IntoIterator<Item = Digest>) {
        let kept: BTreeSet<PathBuf> =
            names.into_iter().map(|name| self.path(state, name)).collect();
        for entry in state.path(&self.folder()).read_dir().into_iter().flatten().flatten() {
            if !kept.contains(&entry.path())
                && let Err(error) = std::fs::remove_file(entry.path())
            {
                tracing::warn!("cannot remove {}: {error}", entry.path().display());
            }
        }
    }
}

/// Waits until no other run is under way, in this process or another.
pub(crate) async fn lock(state: &State) -> Result<File> {
    let folder = state.path(FOLDER);
    let open = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        File::open(&folder)
    };
    let file = open().with_context(|| format!("cannot use {}", folder.display()))?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(200)).await,
            done => return Ok(done.map(|()| file)?),
        }
    }
}
