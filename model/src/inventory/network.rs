//! How a node's NICs are wired, in netplan's words: ethernets, bonds, VLANs and bridges.

use std::{collections::BTreeMap, fmt, slice, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Route, Subnet, is_default, named};
use crate::{Invalid, Mac, Name, checked_text, words};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    pub ethernets: BTreeMap<LinkName, Ethernet>,
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    pub bonds: BTreeMap<LinkName, Bond>,
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    pub vlans: BTreeMap<LinkName, Vlan>,
    #[serde(default, deserialize_with = "named", skip_serializing_if = "is_default")]
    pub bridges: BTreeMap<LinkName, Bridge>,
    /// The subnets whose gateways win, one a family. Otherwise the host's first that has one does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default_route: Vec<Name>,
    /// The live system is wired this way too, in place of DHCP on the NIC that booted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub live: bool,
}

/// Declares a kind of link with its own keys and then those of every link.
macro_rules! with_link_keys {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($own)*
            /// Those of the host's subnets that have their addresses here.
            #[serde(default, skip_serializing_if = "is_default")]
            pub subnets: Vec<Name>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub mtu: Option<u16>,
            #[serde(default, skip_serializing_if = "is_default")]
            pub routes: Vec<Route>,
        }

        impl $name {
            fn link<'a>(&'a self, name: &'a LinkName) -> Link<'a> {
                let Self { subnets, mtu, routes, .. } = self;
                Link { name, kind: LinkKind::$name(self), subnets, mtu: *mtu, routes }
            }
        }
    };
}

with_link_keys! {
    Ethernet {
        pub nic: Nic,
    }
}

with_link_keys! {
    Bond {
        pub interfaces: Vec<LinkName>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub mode: Option<BondMode>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub lacp_rate: Option<LacpRate>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub hash_policy: Option<HashPolicy>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub mii_monitor_ms: Option<u16>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub primary: Option<LinkName>,
    }
}

with_link_keys! {
    Vlan {
        pub id: u32,
        pub link: LinkName,
    }
}

with_link_keys! {
    Bridge {
        pub interfaces: Vec<LinkName>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub stp: bool,
    }
}

words! {
    BondMode {
        ActiveBackup = "active-backup",
        Lacp = "802.3ad",
        RoundRobin = "balance-rr",
        Xor = "balance-xor",
        Broadcast = "broadcast",
        Tlb = "balance-tlb",
        Alb = "balance-alb",
    }
}

words! {
    LacpRate { Slow = "slow", Fast = "fast" }
}

words! {
    HashPolicy {
        Layer2 = "layer2",
        Layer2And3 = "layer2+3",
        Layer3And4 = "layer3+4",
        Encap2And3 = "encap2+3",
        Encap3And4 = "encap3+4",
    }
}

impl Bond {
    /// The kernel's default is balance-rr, which needs a switch that is set up for it.
    pub fn mode(&self) -> BondMode {
        self.mode.unwrap_or(BondMode::ActiveBackup)
    }

    /// The kernel's default is not to watch the links at all.
    pub fn mii_monitor_ms(&self) -> u16 {
        self.mii_monitor_ms.unwrap_or(100)
    }
}

checked_text! {
    /// A network interface's name, safe as it stands in a file name and on a kernel line.
    LinkName
}

impl FromStr for LinkName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fits = text.len() <= 15
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let remedy = if !fits {
            "use up to 15 letters, digits, `-`, `_` and `.`, with a letter first"
        } else if matches!(text, "lo" | "all" | "default" | "bonding_masters") {
            "Linux keeps that one for itself"
        } else if text.starts_with("lariat") {
            "those that begin with `lariat` are kept for the live system's NICs"
        } else {
            return Ok(Self(text.into()));
        };
        Err(Invalid::new(text, "an interface name", remedy))
    }
}

/// One of a host's `macs`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Nic {
    /// The first is 1.
    Position(u8),
    Mac(Mac),
}

impl Nic {
    pub fn among(self, macs: &[Mac]) -> Option<Mac> {
        match self {
            Self::Position(position) => macs.get(usize::from(position).checked_sub(1)?).copied(),
            Self::Mac(mac) => macs.contains(&mac).then_some(mac),
        }
    }
}

impl<'de> Deserialize<'de> for Nic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl de::Visitor<'_> for Either {
            type Value = Nic;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a position in `macs`, where the first is 1, or a MAC address")
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Nic, E> {
                let position = u8::try_from(number).ok().filter(|&position| position > 0);
                let unexpected = || E::invalid_value(de::Unexpected::Unsigned(number), &self);
                position.map(Nic::Position).ok_or_else(unexpected)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Nic, E> {
                let unexpected = |_| E::invalid_value(de::Unexpected::Signed(number), &self);
                Self.visit_u64(u64::try_from(number).map_err(unexpected)?)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Nic, E> {
                match text.parse::<u8>() {
                    Ok(quoted) if text.len() <= 3 => Self.visit_u64(quoted.into()),
                    _ => text.parse().map(Nic::Mac).map_err(E::custom),
                }
            }
        }

        deserializer.deserialize_any(Either)
    }
}

/// A link of any kind.
#[derive(Debug, Clone, Copy)]
pub struct Link<'a> {
    pub name: &'a LinkName,
    pub kind: LinkKind<'a>,
    pub subnets: &'a [Name],
    pub mtu: Option<u16>,
    pub routes: &'a [Route],
}

#[derive(Debug, Clone, Copy)]
pub enum LinkKind<'a> {
    Ethernet(&'a Ethernet),
    Bond(&'a Bond),
    Vlan(&'a Vlan),
    Bridge(&'a Bridge),
}

impl<'a> Link<'a> {
    pub fn kind_name(self) -> &'static str {
        match self.kind {
            LinkKind::Ethernet(_) => "ethernet",
            LinkKind::Bond(_) => "bond",
            LinkKind::Vlan(_) => "vlan",
            LinkKind::Bridge(_) => "bridge",
        }
    }

    /// A bond's or a bridge's interfaces.
    pub fn ports(self) -> &'a [LinkName] {
        match self.kind {
            LinkKind::Bond(Bond { interfaces, .. })
            | LinkKind::Bridge(Bridge { interfaces, .. }) => interfaces,
            LinkKind::Ethernet(_) | LinkKind::Vlan(_) => &[],
        }
    }

    /// Its ports, or a VLAN's parent.
    pub fn lower(self) -> &'a [LinkName] {
        match self.kind {
            LinkKind::Vlan(vlan) => slice::from_ref(&vlan.link),
            _ => self.ports(),
        }
    }
}

/// `bond bond0`
impl fmt::Display for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind_name(), self.name)
    }
}

/// Each of these ends on any network, even one with a loop or a link that is missing.
impl Network {
    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        (self.ethernets.iter().map(|(name, keys)| keys.link(name)))
            .chain(self.bonds.iter().map(|(name, keys)| keys.link(name)))
            .chain(self.vlans.iter().map(|(name, keys)| keys.link(name)))
            .chain(self.bridges.iter().map(|(name, keys)| keys.link(name)))
    }

    pub fn link(&self, name: &LinkName) -> Option<Link<'_>> {
        self.links().find(|link| link.name == name)
    }

    /// The link on which this subnet's address is.
    pub fn carrier(&self, subnet: &Name) -> Option<Link<'_>> {
        self.links().find(|link| link.subnets.contains(subnet))
    }

    /// The bond or bridge of which `port` is an interface.
    pub fn controller(&self, port: &LinkName) -> Option<Link<'_>> {
        self.links().find(|link| link.ports().contains(port))
    }

    /// These links and all that they stand on, each after those beneath it.
    pub fn stack<'a>(&'a self, tops: impl IntoIterator<Item = &'a LinkName>) -> Vec<Link<'a>> {
        let (mut seen, mut stack) = (Vec::new(), Vec::new());
        tops.into_iter().for_each(|top| self.descend(top, &mut seen, &mut stack));
        stack
    }

    fn descend<'a>(
        &'a self,
        name: &'a LinkName,
        seen: &mut Vec<&'a LinkName>,
        stack: &mut Vec<Link<'a>>,
    ) {
        if let Some(link) = self.link(name).filter(|_| !seen.contains(&name)) {
            seen.push(name);
            link.lower().iter().for_each(|lower| self.descend(lower, seen, stack));
            stack.push(link);
        }
    }

    /// The MTU to set: the link's own, else the least of its subnets', else its controller's.
    pub fn mtu(&self, link: Link<'_>, subnets: &BTreeMap<Name, Subnet>) -> Option<u16> {
        // A NIC in a bond in a bridge is as deep as ports go.
        let upwards = std::iter::successors(Some(link), |link| self.controller(link.name));
        upwards.take(3).find_map(|link| {
            link.mtu.or(link.subnets.iter().filter_map(|name| subnets.get(name)?.mtu).min())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_nic_is_a_position_from_one_or_a_mac() {
        let macs = ["02:00:00:00:00:01", "02:00:00:00:00:02"].map(|mac| mac.parse().unwrap());
        for nic in [json!(2), json!("02:00:00:00:00:02")] {
            let parsed: Nic = from_value(nic.clone()).unwrap();
            assert_eq!((parsed.among(&macs), json!(parsed)), (Some(macs[1]), nic));
        }
        for nic in [json!(0), json!(-1), json!(256), json!(1.5), json!([1])] {
            assert!(from_value::<Nic>(nic).unwrap_err().to_string().contains("the first is 1"));
        }
    }

    #[test]
    fn interface_names_cannot_carry_a_path_or_a_kernel_argument() {
        for text in ["", "..", "a/b", "a b", "a:b", "a,b", "a*", "é", "lo", "sixteen-bytes-ab"] {
            assert!(text.parse::<LinkName>().is_err(), "{text}");
        }
        assert!("bond0.4094".parse::<LinkName>().is_ok());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_stack_has_each_link_once_and_above_its_lower_ones_unless_they_loop(
            bridges in prop::collection::btree_map("[a-f]", prop::collection::vec("[a-g]", 0..3), 0..6)
        ) {
            let keys = bridges.iter().map(|(name, ports)| (name, json!({"interfaces": ports})));
            let network = json!({"bridges": keys.collect::<BTreeMap<_, _>>()});
            let network: Network = from_value(network).unwrap();
            let stack = network.stack(network.bridges.keys());
            prop_assert_eq!(stack.len(), bridges.len());
            for (height, link) in stack.iter().enumerate() {
                for above in stack[height..].iter().filter(|above| link.lower().contains(above.name)) {
                    prop_assert!(network.stack([above.name]).iter().any(|it| it.name == link.name));
                }
            }
        }
    }
}
