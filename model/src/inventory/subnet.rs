//! Subnets.

use std::{collections::BTreeMap, fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Discovery, DiscoveryKey, is_default};
use crate::{Domain, Invalid, serde_as_text, words};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subnet {
    pub purpose: Purpose,
    #[serde(deserialize_with = "network")]
    #[schemars(with = "String")]
    pub cidr: IpNet,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gateway: Option<IpAddr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dns: Vec<IpAddr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ntp: Vec<IpAddr>,
    /// Where hosts' addresses are allocated. By default, all that is usable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub range: Option<AddressRange>,
    /// Addresses of things that are no hosts, each with what it is. No host or lease gets one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reservations: BTreeMap<IpAddr, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dhcp: Option<Dhcp>,
    /// Where machines that are no host get their leases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool: Option<AddressRange>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease_seconds: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub routes: Vec<Route>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mtu: Option<u16>,
    /// Domains in which to look short names up, after the inventory's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub search: Vec<Domain>,
    /// The tag that `bmc_setup` gives the BMCs of an IPMI subnet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vlan: Option<u16>,
    /// Boots the live system on machines that are no host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discovery: Option<DiscoveryKey>,
}

words! {
    Purpose {
        /// For BMCs. The node itself gets no address here.
        Ipmi = "ipmi",
        Private = "private",
        Public = "public",
    }
}

words! {
    Dhcp {
        Serve = "serve",
        /// Another server gives the addresses, and Lariat says only what to boot.
        Proxy = "proxy",
        Off = "off",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    #[serde(deserialize_with = "network")]
    #[schemars(with = "String")]
    pub to: IpNet,
    pub via: IpAddr,
}

impl Subnet {
    pub fn serves_dhcp(&self) -> bool {
        self.dhcp == Some(Dhcp::Serve)
    }

    /// Whether Lariat tells the machines here what to boot, as their server or beside it.
    pub fn answers_boots(&self) -> bool {
        matches!(self.dhcp, Some(Dhcp::Serve | Dhcp::Proxy))
    }

    /// None where it is off.
    pub fn discovery(&self) -> Option<&Discovery> {
        self.discovery.as_ref()?.settings()
    }

    pub fn is_in_pool(&self, address: IpAddr) -> bool {
        self.pool.is_some_and(|pool| pool.contains(address))
    }

    /// Whether the subnet's own keys say that it is some other machine's.
    pub fn sets_aside(&self, address: IpAddr) -> bool {
        self.reservations.contains_key(&address) || self.services().any(|it| it == address)
    }

    /// Its routers, and its DNS and NTP servers.
    pub fn services(&self) -> impl Iterator<Item = IpAddr> {
        let routers = self.routes.iter().map(|route| &route.via);
        self.gateway.iter().chain(&self.dns).chain(&self.ntp).chain(routers).copied()
    }

    /// The addresses that a NIC may hold.
    pub fn usable(&self) -> AddressRange {
        let whole = AddressRange { first: self.cidr.network(), last: self.cidr.broadcast() };
        // A point-to-point link uses both of its addresses (RFC 3021, RFC 6164).
        if self.cidr.max_prefix_len() - self.cidr.prefix_len() <= 1 {
            return whole;
        }
        // IPv6 has no broadcast address, but its first is the routers' (RFC 4291 section 2.6.1).
        let broadcast = u128::from(whole.first.is_ipv4());
        let (first, last) = whole.numbers().into_inner();
        AddressRange { first: whole.address(first + 1), last: whole.address(last - broadcast) }
    }

    /// The addresses that may be allocated, but for those of the pool.
    pub fn allocatable(&self) -> AddressRange {
        self.range.map_or(self.usable(), |range| range.overlap(self.usable()))
    }
}

/// A prefix with host bits set is a typing mistake as often as not, so it is never rounded.
fn network<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IpNet, D::Error> {
    let text = String::deserialize(deserializer)?;
    let remedy = match text.parse::<IpNet>() {
        Ok(cidr) if cidr == cidr.trunc() => return Ok(cidr),
        Ok(cidr) => format!("it has host bits set; did you mean {}?", cidr.trunc()),
        Err(_) => "write it like 10.11.0.0/24 or 2001:db8:11::/64".into(),
    };
    Err(de::Error::custom(Invalid::new(&text, "a network", &remedy)))
}

/// `FIRST-LAST`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AddressRange {
    pub first: IpAddr,
    pub last: IpAddr,
}

impl AddressRange {
    pub fn contains(&self, address: IpAddr) -> bool {
        (self.first..=self.last).contains(&address)
    }

    /// Has a size of 0 if there is none.
    pub fn overlap(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    /// An address of either family as a number to count with.
    pub fn number(address: IpAddr) -> u128 {
        match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        }
    }

    pub fn numbers(&self) -> std::ops::RangeInclusive<u128> {
        Self::number(self.first)..=Self::number(self.last)
    }

    /// The inverse of [`Self::number`], in this range's family.
    pub fn address(&self, number: u128) -> IpAddr {
        match self.first {
            IpAddr::V4(_) => IpAddr::V4((number as u32).into()),
            IpAddr::V6(_) => IpAddr::V6(number.into()),
        }
    }

    pub fn size(&self) -> u128 {
        let (first, last) = self.numbers().into_inner();
        last.checked_sub(first).map_or(0, |gap| gap.saturating_add(1))
    }
}

impl FromStr for AddressRange {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let ends = text.split_once('-').and_then(|(first, last)| {
            Some(Self { first: first.trim().parse().ok()?, last: last.trim().parse().ok()? })
        });
        ends.filter(|ends| ends.first.is_ipv4() == ends.last.is_ipv4() && ends.first <= ends.last)
            .ok_or_else(|| {
                Invalid::new(text, "a range", "write the lower end first: 10.11.0.10-10.11.0.199")
            })
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

serde_as_text!(AddressRange);
