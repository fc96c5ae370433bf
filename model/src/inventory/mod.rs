//! What an operator declares: subnets, images, artifacts, roles, secrets, groups and hosts.
//!
//! These types refuse what is wrong in one value. What is wrong between values (an overlap, a
//! clash, a missing group) is for the server's planner to find.

mod artifact;
mod bmc;
mod boot;
mod discovery;
mod disk;
mod forms;
mod host;
mod image;
mod network;
mod role;
mod role_secret;
mod schema;
mod subnet;
mod upkeep;

use std::collections::BTreeMap;

pub use artifact::{Artifact, ArtifactSource};
pub use bmc::{Bmc, BmcUrl, Fingerprint, SystemId};
pub use boot::{Architecture, Console, Firmware, KernelArg, LocalBoot, SshKey};
pub use discovery::{Condition, Discovery, DiscoveryKey, Rule};
pub use disk::{Disk, DiskSelector, bare_wwn};
pub(crate) use forms::SwitchOrMap;
use forms::{named, short_or_long};
pub use host::{Effective, Group, Host, Params};
pub use image::*;
pub use network::{
    Bond, BondMode, Bridge, Ethernet, HashPolicy, LacpRate, Link, LinkKind, LinkName, Network, Nic,
    Vlan,
};
pub use role::{
    Check, LARGEST_ROLE, MOST_ROLE_FILES, Moment, Role, RoleCertificate, RoleFile, RoleLogin, Task,
    Usage,
};
pub use role_secret::{LARGEST_SECRET, RoleSecret};
pub use schema::schema;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
pub use subnet::{AddressRange, Dhcp, Purpose, Route, Subnet};
pub use upkeep::{Classes, Drift, DriftAction, Puppet};

use crate::{Domain, HostName, Name, words};

/// An inventory file, and the body of `POST /v1/apply`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    pub version: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<Domain>,
    #[serde(default, deserialize_with = "named")]
    #[schemars(with = "Option<BTreeMap<Name, Subnet>>")]
    pub subnets: BTreeMap<Name, Subnet>,
    #[serde(default, deserialize_with = "named")]
    #[schemars(with = "Option<BTreeMap<Name, Image>>")]
    pub images: BTreeMap<Name, Image>,
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<BTreeMap<Name, Artifact>>")]
    pub artifacts: BTreeMap<Name, Artifact>,
    #[serde(default, deserialize_with = "named")]
    #[schemars(with = "Option<BTreeMap<Name, Group>>")]
    pub groups: BTreeMap<Name, Group>,
    #[serde(default, deserialize_with = "named")]
    #[schemars(with = "Option<BTreeMap<HostName, Host>>")]
    pub hosts: BTreeMap<HostName, Host>,
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<BTreeMap<Name, Role>>")]
    pub roles: BTreeMap<Name, Role>,
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<BTreeMap<Name, RoleSecret>>")]
    pub secrets: BTreeMap<Name, RoleSecret>,
    /// For every host. They are merged by key with those already applied, and null removes one.
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    pub params: Params,
}

words! {
    /// The kinds of thing in an inventory.
    Kind {
        Subnet = "subnet",
        Image = "image",
        Artifact = "artifact",
        Role = "role",
        Secret = "secret",
        Group = "group",
        Host = "host",
    }
}

/// The inventory format's version, which is 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value", into = "u64")]
pub struct Version;

impl TryFrom<serde_json::Value> for Version {
    type Error = &'static str;

    fn try_from(version: serde_json::Value) -> Result<Self, Self::Error> {
        if version == 1 || version == "1" {
            Ok(Self)
        } else {
            Err("this Lariat reads only `version: 1`")
        }
    }
}

impl From<Version> for u64 {
    fn from(_: Version) -> u64 {
        1
    }
}

/// The key is reserved. To accept it and do nothing would mislead.
fn no_wipe<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(de::Error::custom("this Lariat does not support `wipe`: remove the key"))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(mut inventory: serde_json::Value) -> String {
        inventory["version"] = 1.into();
        serde_json::from_value::<Inventory>(inventory).unwrap_err().to_string()
    }

    #[test]
    fn what_is_not_supported_is_refused_by_name() {
        for (inventory, name) in [
            (json!({"groups": {"a": {"wipe": true}}}), "`wipe`"),
            (json!({"images": {"a": {"family": "windows"}}}), "`windows`"),
        ] {
            let refusal = refusal(inventory);
            assert!(refusal.contains(name) && refusal.contains("support"), "{refusal}");
        }
    }

    #[test]
    fn a_secret_in_the_wrong_form_is_not_quoted() {
        for secret in [json!(7_654_321), json!({"generate": "7654321"}), json!({"7654321": 1})] {
            let refusal = refusal(json!({"secrets": {"a": secret}}));
            assert!(refusal.contains("{env: NAME}") && !refusal.contains("7654321"), "{refusal}");
        }
    }

    #[test]
    fn two_spellings_of_one_host_are_refused() {
        let host = json!({"group": "a", "macs": ["02:00:00:00:00:01"]});
        assert!(refusal(json!({"hosts": {"N1": host, "n1": host}})).contains("declared twice"));
    }
}
