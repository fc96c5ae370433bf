//! The steps of a build: how long each may take, and what to say when it takes longer.

use jiff::SignedDuration;

use super::{Build, Grant};
use crate::words;

words! {
    /// What a build is waiting for.
    Step {
        Image = "image",
        PowerOff = "power_off",
        /// Recorded before the BMC is told. Who finds a build here must not power it off again.
        PowerOn = "power_on",
        Boot = "boot",
        Live = "live",
        Checks = "checks",
        Install = "install",
        Wipe = "wipe",
        /// For adoption, or for someone to finish a rescue.
        Waiting = "waiting",
    }
}

impl Step {
    pub fn doing(self) -> &'static str {
        match self {
            Self::Image => "fetching the image",
            Self::PowerOff => "powering off",
            Self::PowerOn => "powering on",
            Self::Boot => "waiting for a network boot",
            Self::Live => "starting the live system",
            Self::Checks => "checking the machine and its disks",
            Self::Install => "writing the disk",
            Self::Wipe => "wiping the disks",
            Self::Waiting => "waiting in the live system",
        }
    }

    /// A server with much memory takes ten minutes to reach PXE; a person takes longer.
    pub(super) fn patience(self, build: &Build) -> SignedDuration {
        const DAY: i64 = 24 * 60;
        SignedDuration::from_mins(match self {
            Self::Image => 120,
            Self::PowerOff | Self::PowerOn => 5,
            Self::Boot if build.has_bmc => 30,
            Self::Boot => 240,
            Self::Live => 30,
            Self::Checks => 10,
            // It fetches and unpacks packages one by one.
            Self::Install if build.agentless => 180,
            Self::Install => 60,
            // To write 30 TB at 150 MB/s takes over two days, and to read it back as long.
            Self::Wipe => 7 * DAY,
            Self::Waiting if build.grant == Grant::Rescue => 7 * DAY,
            Self::Waiting => 30 * DAY,
        })
    }

    /// What did not happen, and what to try.
    pub(super) fn overdue(self, build: &Build) -> (&'static str, &'static str) {
        match self {
            Self::Image => ("the image did not arrive", "run `lariat image pull` to see why"),
            Self::PowerOff | Self::PowerOn => {
                ("the BMC did not switch the power", "try `lariat host power NAME status`")
            }
            Self::Boot => (
                "the machine did not ask for its boot script",
                "see on the timeline whether DHCP and TFTP were reached; check the cable, the VLAN, \
                 `macs`, `firmware`, the subnet's `dhcp` and the server's --interface",
            ),
            Self::Live if build.agentless => (
                "the installer did not ask for its answer file",
                "look at the machine's console, and at the kernel line in `lariat host render NAME install`",
            ),
            Self::Install if build.agentless => (
                "the installer did not report",
                "look at the machine's console, where it may be asking a question; its answer file \
                 must end by calling `unattended.built_url`",
            ),
            Self::Live => (
                "the live system's agent did not call",
                "look at the machine's console; it needs 2 GiB of memory (Flatcar 3), Secure Boot off, \
                 and a way to both of the server's web ports; if a download was cut off, try \
                 again",
            ),
            Self::Checks | Self::Install | Self::Wipe | Self::Waiting => (
                "the agent did not report",
                "log in to the live system as `core` and run `journalctl -u lariat-agent`",
            ),
        }
    }
}
