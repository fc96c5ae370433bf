//! Groups, hosts, and what a host inherits.

use std::{collections::BTreeMap, net::IpAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Architecture, Bmc, Console, DiskSelector, Drift, Firmware, KernelArg, LocalBoot, Network,
    Puppet, Purpose, SshKey, Subnet, bmc, is_default, no_wipe, schema::ShortOrLong, short_or_long,
};
use crate::{Mac, Name, bmc_setup::BmcSetup, rollout::Strategy};

pub type Params = BTreeMap<String, serde_json::Value>;

/// Declares a struct with its own keys and then the group's. `#[serde(flatten)]` would do, but
/// loses the line and column of a mistake.
macro_rules! with_group_keys {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($own)*
            #[serde(default, skip_serializing_if = "is_default")]
            pub image: Option<Name>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub subnets: Option<Vec<Name>>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub network: Option<Box<Network>>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub ssh_keys: Option<Vec<SshKey>>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub params: Params,
            #[serde(default, skip_serializing_if = "is_default")]
            pub console: Option<Console>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub kernel_args: Option<Vec<KernelArg>>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub firmware: Option<Firmware>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub architecture: Option<Architecture>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub local_boot: Option<LocalBoot>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub disk: Option<DiskSelector>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub auto_updates: Option<bool>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub bmc_setup: Option<BmcSetup>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub roles: Option<Vec<Name>>,
            #[serde(default, deserialize_with = "short_or_long", skip_serializing_if = "is_default")]
            #[schemars(with = "Option<ShortOrLong<Drift>>")]
            pub drift: Option<Drift>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub rollout: Option<Box<Strategy>>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub agent_updates: Option<bool>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub puppet: Option<Box<Puppet>>,
            #[serde(default, skip_serializing, deserialize_with = "no_wipe")]
            #[schemars(skip)]
            pub wipe: (),
        }
    };
}

with_group_keys! {
    #[derive(Default)]
    Group {}
}

with_group_keys! {
    Host {
        pub group: Name,
        pub macs: Vec<Mac>,
        #[serde(default, deserialize_with = "bmc::discreetly", skip_serializing_if = "is_default")]
        pub bmc: Option<Bmc>,
        /// Addresses that the operator chose, by subnet.
        #[serde(default, skip_serializing_if = "is_default")]
        pub pins: BTreeMap<Name, IpAddr>,
        /// It already runs, so it starts as `built`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub installed: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        pub protected: bool,
    }
}

/// A host's group keys after inheritance.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effective {
    pub image: Option<Name>,
    pub subnets: Vec<Name>,
    pub network: Option<Box<Network>>,
    pub ssh_keys: Vec<SshKey>,
    pub params: Params,
    pub console: Option<Console>,
    pub kernel_args: Vec<KernelArg>,
    pub firmware: Option<Firmware>,
    pub architecture: Option<Architecture>,
    pub local_boot: Option<LocalBoot>,
    pub disk: Option<DiskSelector>,
    pub auto_updates: bool,
    /// None where it is off.
    #[serde(default)]
    pub bmc_setup: Option<BmcSetup>,
    #[serde(default)]
    pub roles: Vec<Name>,
    #[serde(default)]
    pub drift: Drift,
    #[serde(default)]
    pub rollout: Option<Box<Strategy>>,
    #[serde(default)]
    pub agent_updates: bool,
    #[serde(default)]
    pub puppet: Option<Box<Puppet>>,
}

impl Effective {
    /// Those of its `subnets` in which the node itself has an address, and not its BMC.
    pub fn node_subnets<'a>(
        &'a self,
        all: &'a BTreeMap<Name, Subnet>,
    ) -> impl Iterator<Item = (&'a Name, &'a Subnet)> {
        let own = self.subnets.iter().filter_map(|name| all.get_key_value(name));
        own.filter(|(_, subnet)| subnet.purpose != Purpose::Ipmi)
    }

    /// The one that it is installed over.
    pub fn boot_subnet<'a>(
        &'a self,
        all: &'a BTreeMap<Name, Subnet>,
    ) -> Option<(&'a Name, &'a Subnet)> {
        let ipv4 = self.node_subnets(all).filter(|(_, subnet)| subnet.cidr.addr().is_ipv4());
        ipv4.min_by_key(|(_, subnet)| (!subnet.answers_boots(), subnet.purpose))
    }
}

/// `params` are merged by key; any other key of `$own` replaces the group's.
macro_rules! inherit {
    ($own:expr, $group:expr) => {
        Effective {
            image: own_or(&$own.image, &$group.image),
            subnets: own_or(&$own.subnets, &$group.subnets).unwrap_or_default(),
            network: own_or(&$own.network, &$group.network),
            ssh_keys: own_or(&$own.ssh_keys, &$group.ssh_keys).unwrap_or_default(),
            params: $group.params.clone().into_iter().chain($own.params.clone()).collect(),
            console: own_or(&$own.console, &$group.console),
            kernel_args: own_or(&$own.kernel_args, &$group.kernel_args).unwrap_or_default(),
            firmware: $own.firmware.or($group.firmware),
            architecture: $own.architecture.or($group.architecture),
            local_boot: $own.local_boot.or($group.local_boot),
            disk: own_or(&$own.disk, &$group.disk),
            auto_updates: $own.auto_updates.or($group.auto_updates).unwrap_or(false),
            bmc_setup: own_or(&$own.bmc_setup, &$group.bmc_setup).filter(BmcSetup::is_on),
            roles: own_or(&$own.roles, &$group.roles).unwrap_or_default(),
            drift: own_or(&$own.drift, &$group.drift).unwrap_or_default(),
            rollout: own_or(&$own.rollout, &$group.rollout),
            agent_updates: $own.agent_updates.or($group.agent_updates).unwrap_or(true),
            puppet: own_or(&$own.puppet, &$group.puppet),
        }
    };
}

fn own_or<T: Clone>(own: &Option<T>, inherited: &Option<T>) -> Option<T> {
    own.as_ref().or(inherited.as_ref()).cloned()
}

impl Host {
    /// It overrides nothing.
    pub fn new(group: Name, macs: Vec<Mac>) -> Self {
        Self {
            group,
            macs,
            bmc: None,
            pins: BTreeMap::new(),
            installed: false,
            protected: false,
            image: None,
            subnets: None,
            network: None,
            ssh_keys: None,
            params: Params::new(),
            console: None,
            kernel_args: None,
            firmware: None,
            architecture: None,
            local_boot: None,
            disk: None,
            auto_updates: None,
            bmc_setup: None,
            roles: None,
            drift: None,
            rollout: None,
            agent_updates: None,
            puppet: None,
            wipe: (),
        }
    }

    pub fn effective(&self, group: &Group) -> Effective {
        inherit!(self, group)
    }
}

impl Group {
    /// What a host that overrides nothing gets.
    pub fn alone(&self) -> Effective {
        inherit!(self, self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn params_merge_by_key_and_other_overrides_replace() {
        let group = json!({"image": "a", "kernel_args": ["x"], "params": {"rack": 1, "row": 1}});
        let host = json!({"group": "g", "macs": [], "kernel_args": [], "params": {"rack": 2}});
        let effective = from_value::<Host>(host).unwrap().effective(&from_value(group).unwrap());
        assert_eq!(effective.image.unwrap().as_str(), "a");
        assert_eq!(effective.kernel_args, []);
        assert_eq!(json!(effective.params), json!({"rack": 2, "row": 1}));
    }
}
