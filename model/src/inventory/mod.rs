//! What an operator declares: subnets, images, groups and hosts.
//!
//! These types refuse what is wrong in one value. What is wrong between values (an overlap, a
//! clash, a missing group) is for the server's planner to find.

mod bmc;
mod boot;
mod discovery;
mod disk;
mod host;
mod image;
mod network;
mod subnet;

use std::collections::BTreeMap;

pub use bmc::{Bmc, BmcUrl, Fingerprint, SystemId};
pub use boot::{Architecture, Console, Firmware, KernelArg, LocalBoot, SshKey};
pub use discovery::{Condition, Discovery, DiscoveryKey, Rule};
pub use disk::{Disk, DiskSelector};
pub use host::{Effective, Group, Host, Params};
pub use image::*;
pub use network::{
    Bond, BondMode, Bridge, Ethernet, HashPolicy, LacpRate, Link, LinkKind, LinkName, Network, Nic,
    Vlan,
};
use serde::{Deserialize, Deserializer, Serialize, de};
pub use subnet::{AddressRange, Dhcp, Purpose, Route, Subnet};

use crate::{Domain, HostName, Name, words};

/// An inventory file, and the body of `POST /v1/apply`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    pub version: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<Domain>,
    #[serde(default, deserialize_with = "named")]
    pub subnets: BTreeMap<Name, Subnet>,
    #[serde(default, deserialize_with = "named")]
    pub images: BTreeMap<Name, Image>,
    #[serde(default, deserialize_with = "named")]
    pub groups: BTreeMap<Name, Group>,
    #[serde(default, deserialize_with = "named")]
    pub hosts: BTreeMap<HostName, Host>,
    #[serde(default, skip_serializing, deserialize_with = "unsupported::roles")]
    pub roles: (),
}

words! {
    /// The kinds of thing in an inventory.
    Kind { Subnet = "subnet", Image = "image", Group = "group", Host = "host" }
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

/// A map that refuses a name given twice, where serde's own keeps the last: `Node01` and `node01`
/// are one host.
fn named<'de, D, K, V>(deserializer: D) -> Result<BTreeMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord + std::fmt::Display,
    V: Deserialize<'de>,
{
    struct Named<K, V>(BTreeMap<K, V>);

    impl<'de, K, V> de::Visitor<'de> for Named<K, V>
    where
        K: Deserialize<'de> + Ord + std::fmt::Display,
        V: Deserialize<'de>,
    {
        type Value = BTreeMap<K, V>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a map from names to their keys")
        }

        // A heading with nothing under it.
        fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(self.0)
        }

        fn visit_some<D: Deserializer<'de>>(
            self,
            deserializer: D,
        ) -> Result<Self::Value, D::Error> {
            deserializer.deserialize_map(self)
        }

        fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(name) = map.next_key::<K>()? {
                if self.0.contains_key(&name) {
                    return Err(de::Error::custom(format!("`{name}` is declared twice")));
                }
                self.0.insert(name, map.next_value()?);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_option(Named(BTreeMap::new()))
}

/// Keys that are reserved. To accept one and do nothing would mislead.
mod unsupported {
    use serde::{Deserializer, de::Error};

    macro_rules! keys {
        ($($key:ident),+) => {$(
            pub(super) fn $key<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
                let key = stringify!($key);
                Err(Error::custom(format!("this Lariat does not support `{key}`: remove the key")))
            }
        )+};
    }

    keys!(roles, wipe);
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
            (json!({"roles": {}}), "`roles`"),
            (json!({"groups": {"a": {"roles": ["motd"]}}}), "`roles`"),
            (json!({"groups": {"a": {"wipe": true}}}), "`wipe`"),
            (json!({"images": {"a": {"family": "windows"}}}), "`windows`"),
        ] {
            let refusal = refusal(inventory);
            assert!(refusal.contains(name) && refusal.contains("support"), "{refusal}");
        }
    }

    #[test]
    fn two_spellings_of_one_host_are_refused() {
        let host = json!({"group": "a", "macs": ["02:00:00:00:00:01"]});
        assert!(refusal(json!({"hosts": {"N1": host, "n1": host}})).contains("declared twice"));
    }
}
