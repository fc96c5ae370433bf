//! The links of the chain by which a machine boots.

use crate::{
    lifecycle::{Build, Grant, Step},
    words,
};

words! {
    Link {
        Image = "image",
        Power = "power",
        Dhcp = "dhcp",
        Loader = "loader",
        Ipxe = "ipxe",
        Script = "script",
        Kernel = "kernel",
        Ignition = "ignition",
        Agent = "agent",
        Disk = "disk",
        Install = "install",
        CheckIn = "check_in",
    }
}

impl Link {
    pub(super) fn is_part_of(self, build: &Build) -> bool {
        match self {
            Self::Power => build.has_bmc,
            Self::Ignition | Self::Agent => !build.agentless,
            Self::Disk | Self::Install => build.grant.writes(),
            Self::CheckIn => build.grant == Grant::Install && !build.agentless,
            _ => true,
        }
    }

    /// Whether the build's own record proves it. Exchanges are trimmed, and can be dropped.
    pub(super) fn is_on_record(self, build: &Build) -> bool {
        match self {
            Self::Image => build.step > Step::Image,
            Self::Power => build.step > Step::PowerOn,
            Self::Script => build.step > Step::Boot,
            Self::Agent => build.step > Step::Live,
            Self::Disk => build.step > Step::Checks,
            Self::Install => {
                build.outcome.is_some() && build.failure.is_none() && build.writer.is_some()
            }
            Self::CheckIn => build.first_check_in.is_some(),
            _ => false,
        }
    }

    pub(super) fn label(self, build: &Build) -> &'static str {
        match self {
            Self::Image => "Image",
            Self::Power => "Power on",
            Self::Dhcp => "DHCP",
            Self::Loader => "Loader",
            Self::Ipxe => "iPXE",
            Self::Script => "Script",
            Self::Kernel => "Kernel",
            Self::Ignition => "Ignition",
            Self::Agent => "Agent",
            Self::Disk if build.agentless => "Answers",
            Self::Disk => "Disk",
            Self::Install if build.grant == Grant::Wipe => "Wipe",
            Self::Install => "Install",
            Self::CheckIn => "Check-in",
        }
    }

    pub(super) fn awaited(self, build: &Build) -> &'static str {
        match self {
            Self::Image => "the image",
            Self::Power => "the BMC to switch it on",
            Self::Dhcp => "a DHCP request",
            Self::Loader => "the firmware to fetch its loader",
            Self::Ipxe => "the loader to start",
            Self::Script => "iPXE to fetch its script",
            Self::Kernel => "iPXE to fetch the kernel",
            Self::Ignition => "the live system to fetch its Ignition config",
            Self::Agent => "the agent to call",
            Self::Disk if build.agentless => "the installer to fetch its answer file",
            Self::Disk => "the checks of its disks",
            Self::Install => "the disk to be written",
            Self::CheckIn => "the first check-in from its disk",
        }
    }

    /// After the step before it. A server takes minutes to test its memory.
    pub(super) fn usual_minutes(self, build: &Build) -> i64 {
        match self {
            Self::Loader | Self::Ipxe | Self::Script | Self::Kernel => 1,
            Self::Power => 2,
            Self::Ignition | Self::Agent | Self::Disk => 5,
            Self::Dhcp | Self::CheckIn => 10,
            Self::Install if build.grant == Grant::Wipe => 2 * 24 * 60,
            Self::Image | Self::Install => 30,
        }
    }
}
