//! The causes that can be told apart, and what to try for each.

use crate::words;

words! {
    Cause {
        NoImage = "no_image",
        BmcUnreachable = "bmc_unreachable",
        BmcRefusing = "bmc_refusing",
        BmcFailing = "bmc_failing",
        NotPoweredOn = "not_powered_on",
        NoDhcp = "no_dhcp",
        UnknownMac = "unknown_mac",
        DhcpNotServed = "dhcp_not_served",
        DhcpUnanswered = "dhcp_unanswered",
        NoNetworkBoot = "no_network_boot",
        TooLate = "too_late",
        OtherDhcpServer = "other_dhcp_server",
        NoLoader = "no_loader",
        OfferNotTaken = "offer_not_taken",
        NoTftp = "no_tftp",
        LoaderNotRun = "loader_not_run",
        NoScript = "no_script",
        NoKernel = "no_kernel",
        KernelPanic = "kernel_panic",
        NoIgnition = "no_ignition",
        WrongClock = "wrong_clock",
        UntrustedServer = "untrusted_server",
        NoAgent = "no_agent",
        NoDisk = "no_disk",
        Refused = "refused",
        InstallerError = "installer_error",
        Silent = "silent",
        DiskNotBooted = "disk_not_booted",
        NoCheckIn = "no_check_in",
    }
}

impl Cause {
    /// Whether something went wrong that was seen, and not only something has failed to come.
    pub(super) fn is_conclusive(self) -> bool {
        use Cause::*;
        matches!(
            self,
            BmcUnreachable
                | BmcRefusing
                | BmcFailing
                | DhcpUnanswered
                | NoNetworkBoot
                | OtherDhcpServer
                | NoLoader
                | KernelPanic
                | WrongClock
                | UntrustedServer
                | DiskNotBooted
        )
    }

    /// Its title, and what to try. `NAME` stands for the host.
    pub(super) fn advice(self) -> (&'static str, &'static str) {
        match self {
            Self::NoImage => ("The image is not ready", "Run `lariat image pull` to see why."),
            Self::BmcUnreachable => (
                "The BMC does not answer",
                "Check `bmc.url`, the BMC's cable and VLAN, that IPMI over LAN or Redfish is enabled, and the way from this server to it. `lariat host power NAME status` tries again.",
            ),
            Self::BmcRefusing => (
                "The BMC refuses the login",
                "Check `bmc.username` and `bmc.password`, and that the user is enabled and may switch the power. Many BMCs lock a user out for minutes after a few failures.",
            ),
            Self::BmcFailing => (
                "The BMC has not switched the machine on",
                "Try `lariat host power NAME status`, and then `lariat host reset-bmc NAME`.",
            ),
            Self::NotPoweredOn => (
                "Nobody has switched it on",
                "It has no BMC that Lariat can log in to: switch it on, and boot it from the network.",
            ),
            Self::NoDhcp => (
                "It is on, and no DHCP request has come from it",
                "Check the cable, and that the port's untagged VLAN is the boot network's. Firmware speaks no LACP, so a bonded port needs LACP fallback, and without portfast the port is still blocked when firmware gives up. Then check that PXE is enabled on that NIC, and `firmware`.",
            ),
            Self::UnknownMac => (
                "It may be booting from a NIC that the inventory lacks",
                "If one of these is its own, add that to the host's `macs`.",
            ),
            Self::DhcpNotServed => (
                "Lariat does not answer DHCP for it",
                "Start the server with `--interface` and give its subnet `dhcp: serve` or `dhcp: proxy`, or set your own server up with `lariat subnet dhcp-config`.",
            ),
            Self::DhcpUnanswered => (
                "DHCP heard it, and could not give it its address",
                "Check the port's VLAN, the host's `subnets` and their `dhcp`, and `lariat subnet leases`.",
            ),
            Self::NoNetworkBoot => (
                "It booted an operating system, and not from the network",
                "The firmware did not follow the BMC's boot flag. Check `firmware`, and that PXE is enabled on that NIC.",
            ),
            Self::TooLate => ("It booted after the build had ended", "Provision it again."),
            Self::OtherDhcpServer => (
                "It chose another DHCP server",
                "Stop that server, or have it ignore this machine, or give the subnet `dhcp: proxy`. `lariat doctor` lists who answers.",
            ),
            Self::NoLoader => (
                "Lariat could not give it a loader",
                "Run `lariat doctor`, which names the iPXE files that are missing. If a transfer broke off, check the MTU and for lost packets.",
            ),
            Self::OfferNotTaken => (
                "The offer may not have reached it",
                "Check for DHCP snooping on the switch, where this server's port must be trusted, and a relay's route back.",
            ),
            Self::NoTftp => (
                "It had an offer, and never fetched the loader",
                "Let UDP 69 through to this server, and the replies back, which come from other ports. For HTTP boot, let the `--http` port through.",
            ),
            Self::LoaderNotRun => (
                "It fetched the loader, which never ran",
                "Turn Secure Boot off: iPXE is not signed. If it is off, iPXE may have no driver for this NIC; `lariat host console NAME` shows which.",
            ),
            Self::NoScript => (
                "iPXE started, and never got its script",
                "Let the `--http` port through to this server, and check the address in the URL, which `--advertise` sets. The server's log tells of a template that cannot be rendered.",
            ),
            Self::NoKernel => (
                "iPXE had its script, and never fetched the kernel",
                "Read `lariat host render NAME install`, above all if you override the template, and look at the console.",
            ),
            Self::KernelPanic => (
                "The kernel panicked",
                "Read `lariat host console NAME --log`. The live system needs 2 GiB of memory, and Flatcar 3.",
            ),
            Self::NoIgnition => (
                "The kernel was fetched, and the live system never asked for its Ignition config",
                "Look at the console. It needs 2 GiB of memory (Flatcar 3), a driver for the NIC, and DHCP once more. With Secure Boot on, the kernel may have been refused.",
            ),
            Self::WrongClock => (
                "Its clock is wrong, so it rejects the server's certificate",
                "Set the clock in its firmware, replace the board's battery, and give its subnet `ntp`. `lariat doctor` checks the server's own clock.",
            ),
            Self::UntrustedServer => (
                "It rejects the server's certificate",
                "It must reach the server at an address in `--advertise`, and with no TLS proxy between.",
            ),
            Self::NoAgent => (
                "The live system started, and its agent never called",
                "Let the `--https` port through to this server. Then log in as `core` and run `journalctl -u lariat-agent`.",
            ),
            Self::NoDisk => ("It has no one disk that may be written", ""),
            Self::Refused => ("The build was stopped", ""),
            Self::InstallerError => ("The installer failed", ""),
            Self::Silent => (
                "It has not reported",
                "Look at its console. In the live system, log in as `core` and run `journalctl -u lariat-agent`.",
            ),
            Self::DiskNotBooted => (
                "It keeps booting from the network, and not from the disk",
                "Put the disk that was written first among the disks in the firmware, in the same mode, BIOS or UEFI. If the firmware halts after iPXE, see `local_boot`.",
            ),
            Self::NoCheckIn => (
                "Its disk is written, and it never checked in",
                "Look at its console and its boot order. Its addresses are now static, so check its `network` against the switch: a bond or VLAN takes effect only at this boot.",
            ),
        }
    }
}
