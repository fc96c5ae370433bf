//! What an apply would do, and whose each thing is.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    HostName, Invalid,
    api::{Action, Change},
    checked_text, text,
};

checked_text! {
    /// Where an inventory came from. It may prune only what it was the last to apply.
    Source
}

impl FromStr for Source {
    type Err = Invalid;

    fn from_str(given: &str) -> Result<Self, Invalid> {
        match !given.is_empty() && text::line(given, 1_000) == given {
            true => Ok(Self(given.into())),
            false => Err(Invalid::new(given, "a source", "give one line of 1 to 1,000 characters")),
        }
    }
}

impl Source {
    /// The repository that the server follows.
    pub fn git() -> Self {
        Self("git".into())
    }

    pub fn is_git(&self) -> bool {
        self.0 == "git"
    }
}

/// The query of `POST /v1/apply` and `/v1/plan`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Terms {
    pub source: Option<Source>,
    pub prune: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Owned {
    pub kind: String,
    pub name: String,
    pub source: Source,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub changes: Vec<Difference>,
    /// As in [`crate::api::Applied`].
    pub prunable: Vec<Change>,
    pub configs: Vec<ConfigChange>,
    /// How many of those hosts a rollout would bring the change to in turn.
    pub staged: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    #[serde(flatten)]
    pub change: Change,
    pub fields: Vec<Field>,
}

/// A secret is masked on both sides.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    /// Its keys, with dots between them. Empty for a thing that is one value.
    pub path: String,
    pub old: Option<Value>,
    pub new: Option<Value>,
    /// In place of `old` and `new`, for text of several lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// Hosts whose configs would change in the same way.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConfigChange {
    pub hosts: Vec<HostName>,
    /// None for those that come after a plan's limit on text.
    pub diff: Option<String>,
}

impl Preview {
    pub fn count(&self, actions: &[Action]) -> usize {
        self.changes.iter().filter(|it| actions.contains(&it.change.action)).count()
    }
}
