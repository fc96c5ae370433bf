//! A group's keys for what happens to its nodes once they run.

use std::{collections::BTreeMap, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Params, is_default};
use crate::{Invalid, words};

/// What the agent does about a change that someone else made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drift {
    pub action: DriftAction,
    /// Paths, with `*` and `?`. A folder stands for all that is in it.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore: Vec<String>,
    /// Seconds from one run to the next.
    pub interval: u32,
}

words! {
    DriftAction { Heal = "heal", Report = "report" }
}

impl Default for Drift {
    fn default() -> Self {
        Self { action: DriftAction::Heal, ignore: Vec::new(), interval: 300 }
    }
}

impl FromStr for Drift {
    type Err = Invalid;

    fn from_str(action: &str) -> Result<Self, Invalid> {
        Ok(Self { action: action.parse()?, ..Self::default() })
    }
}

/// What the node classifier tells Puppet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Puppet {
    pub classes: Classes,
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<String>,
}

/// Each class with its parameters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "ClassForms")]
pub struct Classes(pub BTreeMap<String, Params>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a list of classes, or a map from each to its parameters")]
enum ClassForms {
    Names(Vec<String>),
    WithParameters(BTreeMap<String, Option<Params>>),
}

impl From<ClassForms> for Classes {
    fn from(forms: ClassForms) -> Self {
        Self(match forms {
            ClassForms::Names(names) => names.into_iter().map(|it| (it, Params::new())).collect(),
            ClassForms::WithParameters(classes) => {
                classes.into_iter().map(|(name, given)| (name, given.unwrap_or_default())).collect()
            }
        })
    }
}
