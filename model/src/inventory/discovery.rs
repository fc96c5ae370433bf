//! A subnet's `discovery`.

use std::{collections::BTreeMap, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Console, Effective, Family, Image, KernelArg, SshKey, SwitchOrMap, is_default};
use crate::{Invalid, Name, checked_text, discovery::NamePattern, query::Query, text};

/// `true`, `false` or the settings.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum DiscoveryKey {
    Switch(bool),
    Settings(Box<Discovery>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Discovery {
    /// By default, the only image that has a live system.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub console: Option<Console>,
    #[serde(skip_serializing_if = "is_default")]
    pub kernel_args: Vec<KernelArg>,
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_keys: Vec<SshKey>,
    /// The first that matches adopts the machine.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(rename = "match")]
    pub condition: Condition,
    pub name: NamePattern,
    pub group: Name,
    /// Also install it, if all of its disks are blank.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: bool,
}

checked_text! {
    /// A [`Query`], as it was written.
    Condition
}

impl FromStr for Condition {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // An unfilled template must not match every machine.
        if text.trim().is_empty() {
            let remedy = "to match every machine, write `state = discovered`";
            return Err(Invalid::new(text, "a condition", remedy));
        }
        text.parse::<Query>().map(|_| Self(text.into()))
    }
}

impl DiscoveryKey {
    pub(super) fn settings(&self) -> Option<&Discovery> {
        static PLAIN: Discovery = Discovery {
            image: None,
            console: None,
            kernel_args: Vec::new(),
            ssh_keys: Vec::new(),
            rules: Vec::new(),
        };
        match self {
            Self::Switch(on) => on.then_some(&PLAIN),
            Self::Settings(settings) => Some(settings),
        }
    }
}

impl<'de> Deserialize<'de> for DiscoveryKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SwitchOrMap {
            expected: "true, false, or a map such as {image: NAME}",
            switch: Self::Switch,
            map: Self::Settings,
        })
    }
}

impl Discovery {
    /// The image that machines boot, or why there is none.
    pub fn image<'a>(
        &self,
        images: &'a BTreeMap<Name, Image>,
    ) -> Result<(&'a Name, &'a Image), String> {
        let is_meant = |name: &Name| self.image.as_ref().is_none_or(|meant| meant == name);
        let live =
            images.iter().filter(|(name, image)| image.family != Family::Custom && is_meant(name));
        match live.collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err("`discovery` needs a Fedora CoreOS or Flatcar image, whose live system runs the agent".into()),
            ref several => Err(format!(
                "`discovery` could boot {}: say which with `discovery: {{image: NAME}}`",
                text::list(several.iter().map(|(name, _)| name))
            )),
        }
    }

    /// What a discovered machine has in place of a group's keys.
    pub fn effective(&self, images: &BTreeMap<Name, Image>) -> Effective {
        Effective {
            image: self.image(images).ok().map(|(name, _)| name.clone()),
            console: self.console.clone(),
            kernel_args: self.kernel_args.clone(),
            ssh_keys: self.ssh_keys.clone(),
            ..Effective::default()
        }
    }
}
