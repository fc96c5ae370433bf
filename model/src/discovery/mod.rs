//! Machines that nobody has declared: what is known of them, and how they become hosts.

mod pattern;

use std::{collections::BTreeMap, fmt, net::IpAddr};

use jiff::Timestamp;
pub use pattern::NamePattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    HostName, Mac, Name,
    api::{HostView, ProvisionReply},
    hardware::{Hardware, Neighbour},
    inventory::{DiskSelector, Host},
    lifecycle::Build,
};

/// A host's `discovered`, which it has until it is adopted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sighting {
    pub subnet: Name,
    /// Its lease from the subnet's pool.
    pub address: IpAddr,
    #[schemars(with = "crate::Time")]
    pub first_seen: Timestamp,
    /// None until its agent has reported.
    pub hardware: Option<Hardware>,
    /// What is on each disk that is not blank.
    pub disks_in_use: Vec<String>,
    /// Why no rule may adopt it, or why the one that matched could not.
    pub note: Option<String>,
}

impl Sighting {
    /// Such as `2 disks, blank`.
    pub fn disks(&self) -> Option<String> {
        let disks = match self.hardware.as_ref()?.disks.len() {
            0 => return Some("no disks".into()),
            1 => "1 disk".into(),
            count => format!("{count} disks"),
        };
        Some(match self.disks_in_use.len() {
            0 => format!("{disks}, blank"),
            count => format!("{disks}, {count} in use"),
        })
    }
}

/// For a host whose state is `discovered`.
impl HostView {
    pub fn is_adoptable(&self) -> bool {
        self.status.discovered.as_ref().is_some_and(|seen| seen.hardware.is_some())
    }

    /// Whether it goes with "all" and with a search. One that has a note, or that has left the live
    /// system, may be in service, and must be named.
    pub fn is_adoptable_unnamed(&self) -> bool {
        self.is_adoptable()
            && self.status.build.as_ref().is_some_and(Build::is_open)
            && self.status.discovered.as_ref().is_some_and(|seen| seen.note.is_none())
    }

    pub fn neighbour(&self) -> Option<&Neighbour> {
        neighbour(self.status.discovered.as_ref()?.hardware.as_ref()?, *self.declared.macs.first()?)
    }

    /// Sorts machines by switch and port, with port 9 before 10, and then by when they were seen.
    pub fn place_in_rack(&self) -> impl Ord + use<> {
        let port = self.neighbour().map(|it| (it.switch.clone(), it.port.len(), it.port.clone()));
        (port.is_none(), port, self.status.id)
    }

    /// What it is doing, or what is wrong.
    pub fn discovery_standing(&self) -> String {
        let note = self.status.discovered.as_ref().and_then(|seen| seen.note.clone());
        note.or(self.status.warning.clone()).unwrap_or_else(|| match &self.status.build {
            Some(Build { failure: Some(failure), .. }) => failure.cause.clone(),
            Some(build) if build.is_open() => build.step.doing().into(),
            _ => "no longer in the live system".into(),
        })
    }
}

/// The switch port of the NIC that booted. That of another NIC could change from boot to boot.
fn neighbour(hardware: &Hardware, booted: Mac) -> Option<&Neighbour> {
    hardware.nics.iter().find(|nic| nic.mac == booted)?.neighbour.as_ref()
}

/// The name and keys that a machine has until it is adopted. No such group need exist.
pub fn stand_in(mac: Mac) -> Result<(HostName, Host), crate::Invalid> {
    let name = format!("mac{}", mac.to_string().replace(':', "")).parse()?;
    Ok((name, Host::new("discovered".parse()?, vec![mac])))
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AdoptRequest {
    /// In the order in which they are to be numbered.
    pub machines: Vec<HostName>,
    pub name: NamePattern,
    pub group: Name,
    /// For each new host, in place of the group's.
    #[serde(default)]
    pub disk: Option<DiskSelector>,
    #[serde(default = "yes")]
    pub install: bool,
    #[serde(default)]
    pub erase: bool,
    /// Say what would happen, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// A dry run's. If anything that it showed has changed since, nothing is done.
    #[serde(default)]
    pub target: Option<String>,
}

fn yes() -> bool {
    true
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AdoptReply {
    pub hosts: Vec<Adopted>,
    pub target: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Adopted {
    pub was: HostName,
    pub name: HostName,
    pub addresses: BTreeMap<Name, IpAddr>,
    /// The disk that a build writes, in words.
    pub disk: String,
    pub disks_in_use: Vec<String>,
    pub warnings: Vec<String>,
    /// Its BMC is given an address and a login.
    pub sets_up_bmc: bool,
    /// None without `install`.
    pub provision: Option<ProvisionReply>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum DiscoveryEvent {
    Discovered {
        subnet: Name,
        address: IpAddr,
    },
    Surveyed {
        blank: bool,
    },
    /// Rules are counted from 1.
    RuleMatched {
        subnet: Name,
        rule: usize,
    },
    RuleStopped {
        reason: String,
    },
    RuleWarned {
        warning: String,
    },
    Adopted {
        was: HostName,
    },
}

impl DiscoveryEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        matches!(self, Self::Surveyed { .. })
    }

    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::RuleStopped { .. } | Self::RuleWarned { .. })
    }
}

impl fmt::Display for DiscoveryEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discovered { subnet, address } => {
                write!(f, "Discovered at {address} in subnet {subnet}")
            }
            Self::Surveyed { blank: true } => {
                write!(f, "Reported its hardware; its disks are blank")
            }
            Self::Surveyed { blank: false } => write!(f, "Reported its hardware; a disk is in use"),
            Self::RuleMatched { subnet, rule } => {
                write!(f, "Matched rule {rule} of subnet {subnet}")
            }
            Self::RuleStopped { reason } => f.write_str(reason),
            Self::RuleWarned { warning } => f.write_str(warning),
            Self::Adopted { was } => write!(f, "Adopted: it was {was}"),
        }
    }
}
