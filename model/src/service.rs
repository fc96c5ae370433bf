//! Rescue, wipe, a board swap and retirement.

mod network;
mod wipe;

use std::{fmt, net::IpAddr};

pub use network::{NetworkDaemon, NetworkFiles, NetworkRequest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use wipe::{
    DiskList, DiskResult, WipeLeave, WipeMethod, WipeOrder, WipeReport, WipeRequest, WipeTerms,
};

use crate::{HostName, Mac, Name, api::HostView, inventory::Disk, lifecycle::HostState, text};

/// More of [`crate::agent::routes`].
pub mod routes {
    /// [`super::WipeLeave`] gives 204, and only then may the disks be written. It can be repeated.
    pub const WIPE_LEAVE: &str = "/agent/v1/wipe/leave";
    /// [`super::WipeReport`] gives 204 once it is committed. It can be repeated.
    pub const WIPE_REPORT: &str = "/agent/v1/wipe/report";
    /// [`super::NetworkRequest`] gives [`super::NetworkFiles`]. For an installed system only.
    pub const NETWORK: &str = "/agent/v1/network";
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RescueRequest {
    /// Whose live system to boot, if not that of the host's own image.
    pub image: Option<Name>,
    /// As [`crate::api::ProvisionRequest::target`].
    pub target: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplaceRequest {
    /// All that the machine has now, with any that stay.
    pub macs: Vec<Mac>,
    #[serde(default)]
    pub bmc_mac: Option<Mac>,
    /// The BMC did not go with the board, so the login that Lariat made on it stands.
    #[serde(default)]
    pub keep_bmc: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplaceReply {
    /// What happens next, and what the operator must do.
    pub message: String,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetireRequest {
    /// The operator's word, which counts only where no BMC answers.
    pub already_off: bool,
    /// As [`crate::api::ProvisionRequest::target`].
    pub target: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RetireReply {
    /// What the operator must still do.
    pub message: String,
    pub freed: Vec<IpAddr>,
}

/// Each says why that cannot be done now, in words that follow the host's name.
impl HostView {
    /// `confirmed` is its `target` as it was when someone said yes.
    pub fn changed_since(&self, confirmed: Option<&str>) -> Option<&'static str> {
        let why = "has had its machine or disk changed since you confirmed: look at it again";
        confirmed.is_some_and(|target| target != self.status.target).then_some(why)
    }

    pub fn rescue_obstacle(&self) -> Option<&'static str> {
        let no_keys = "has no `ssh_keys`, so nobody could log in: add one to the host or its group";
        self.boot_obstacle().or(self.status.effective.ssh_keys.is_empty().then_some(no_keys))
    }

    pub fn wipe_obstacle(&self) -> Option<&'static str> {
        let protected = "is protected: remove `protected` from the host to wipe it";
        self.declared.protected.then_some(protected).or(self.boot_obstacle())
    }

    pub fn replace_obstacle(&self) -> Option<&'static str> {
        match self.status.state {
            HostState::Ready | HostState::Built | HostState::Failed => None,
            _ => self.boot_obstacle(),
        }
    }

    pub fn retire_obstacle(&self) -> Option<&'static str> {
        let protected = "is protected: remove `protected` from the host to retire it";
        self.declared.protected.then_some(protected).or(self.replace_obstacle())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ServiceEvent {
    WipeConfirmed { disks: Vec<String>, method: WipeMethod },
    WipeLeaveGranted { disks: Vec<Disk>, ends_system: bool },
    DiskWiped { disk: Disk, method: WipeMethod, checked: crate::Size },
    DiskNotWiped { disk: Disk, method: WipeMethod, error: String },
    HardwareReplaced { old_macs: Vec<Mac>, macs: Vec<Mac>, new_bmc: bool },
    NetworkFilesRefused { from: IpAddr, reason: String },
    Retired { name: HostName, macs: Vec<Mac>, freed: Vec<IpAddr>, confirmed_by_bmc: bool },
}

impl ServiceEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        matches!(self, Self::NetworkFilesRefused { .. })
    }

    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::DiskNotWiped { .. } | Self::NetworkFilesRefused { .. })
    }
}

impl fmt::Display for ServiceEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WipeConfirmed { disks, method } => {
                write!(f, "Confirmed a {method} wipe of {}", text::list(disks))
            }
            Self::WipeLeaveGranted { disks, ends_system } => {
                let system = if *ends_system { "ends here" } else { "is on another disk" };
                write!(f, "Gave leave to wipe {}; any installed system {system}", text::list(disks))
            }
            Self::DiskWiped { disk, method, checked } => {
                write!(
                    f,
                    "Wiped {disk}: zeroed {}, and read {checked} back as zeros",
                    method.reach()
                )
            }
            Self::DiskNotWiped { disk, error, .. } => write!(f, "{disk} is NOT wiped: {error}"),
            Self::HardwareReplaced { old_macs, macs, new_bmc } => {
                let what = if *new_bmc { "board and BMC" } else { "hardware" };
                write!(f, "New {what}: {} in place of {}", text::list(macs), text::list(old_macs))
            }
            Self::NetworkFilesRefused { from, reason } => {
                write!(f, "This host's disk, at {from}, was refused new network files: {reason}")
            }
            Self::Retired { name, freed, confirmed_by_bmc, .. } => {
                let witness = if *confirmed_by_bmc { "its BMC" } else { "the operator" };
                write!(f, "Retired {name}, which {witness} says is off")?;
                if freed.is_empty() {
                    Ok(())
                } else {
                    write!(f, ", and freed {}", text::list(freed))
                }
            }
        }
    }
}
