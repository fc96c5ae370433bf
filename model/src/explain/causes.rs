//! What the evidence suggests for the step that did not happen.

use std::collections::BTreeSet;

use super::{LikelyCause, Link, NO_FIRMWARE, trail::Trail};
use crate::{api::Power, console::ConsoleEvent, event::Event, lifecycle::Outcome, text, words};

const MOST_STRANGERS: usize = 8;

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
    fn advice(self) -> (&'static str, &'static str) {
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

struct Findings<'a> {
    trail: &'a Trail<'a>,
    causes: Vec<LikelyCause>,
}

pub(super) fn of(trail: &Trail<'_>, missing: Link) -> Vec<LikelyCause> {
    let mut found = Findings { trail, causes: Vec::new() };
    let failure = trail.build.failure.as_ref().filter(|_| !trail.build.timed_out);
    match missing {
        Link::Image => found.add(Cause::NoImage, failure.map(|it| it.cause.clone())),
        Link::Power => found.of_the_bmc(),
        Link::Dhcp => found.of_dhcp(),
        Link::Loader => found.of_the_loader(),
        Link::Ipxe => found.unless_dhcp_failed(Cause::LoaderNotRun, Link::Loader),
        Link::Script => found.unless_dhcp_failed(Cause::NoScript, Link::Ipxe),
        Link::Kernel => found.after(Cause::NoKernel, Link::Script),
        Link::Ignition => found.of_a_system(Cause::NoIgnition, Link::Kernel),
        Link::Agent => found.of_a_system(Cause::NoAgent, Link::Ignition),
        Link::Disk | Link::Install if failure.is_some() => {}
        Link::Disk => found.of_a_system(Cause::Silent, Link::Agent),
        Link::Install => found.of_a_system(Cause::Silent, Link::Disk),
        Link::CheckIn => {
            let sent =
                trail.since().filter(|it| matches!(it, Event::DiskScriptServed { .. })).count();
            if sent > 1 {
                found.add(
                    Cause::DiskNotBooted,
                    [format!("It has been sent to its disk {sent} times since")],
                );
            }
            found.of_a_system(Cause::NoCheckIn, Link::Install);
        }
    }
    // What the agent or the server said outright comes before any guess.
    if let Some(failure) = failure.filter(|_| missing > Link::Power) {
        let cause = match missing {
            _ if trail.since().any(|event| *event == Event::DisksRefused) => Cause::NoDisk,
            Link::Install if trail.build.outcome == Some(Outcome::Failed) => Cause::InstallerError,
            _ => Cause::Refused,
        };
        let evidence = [failure.cause.clone()].into_iter().chain(failure.log.clone()).collect();
        let (title, remedy) = (cause.advice().0.into(), failure.remedy.clone());
        found.causes.insert(0, LikelyCause { cause, title, evidence, remedy });
    }
    found.causes
}

impl Findings<'_> {
    fn add(&mut self, cause: Cause, evidence: impl IntoIterator<Item = String>) {
        let ((title, remedy), name) = (cause.advice(), self.trail.evidence.host.name.as_str());
        let (evidence, remedy) = (evidence.into_iter().collect(), remedy.replace("NAME", name));
        self.causes.push(LikelyCause { cause, title: title.into(), evidence, remedy });
    }

    /// If such an event has come since the last step. Gives whether one has.
    fn seen(&mut self, cause: Cause, is_sign: impl Fn(&Event) -> bool) -> bool {
        let sign = self.trail.since().find(|event| is_sign(event));
        sign.inspect(|event| self.add(cause, [event.to_string()])).is_some()
    }

    fn after(&mut self, cause: Cause, link: Link) {
        self.add(cause, self.trail.event(link).map(|(_, event)| event.to_string()));
    }

    fn of_the_bmc(&mut self) {
        let failure = self.trail.evidence.events.iter().rev().find_map(|(_, event)| match event {
            Event::BmcFailed { error, refused, unreachable } => {
                Some((error, *refused, *unreachable))
            }
            _ => None,
        });
        match (failure, &self.trail.build.failure) {
            (Some((error, true, _)), _) => self.add(Cause::BmcRefusing, [error.clone()]),
            (Some((error, _, true)), _) => self.add(Cause::BmcUnreachable, [error.clone()]),
            (Some((error, ..)), _) => self.add(Cause::BmcFailing, [error.clone()]),
            (None, Some(failure)) => self.add(Cause::BmcFailing, [failure.cause.clone()]),
            (None, None) => {}
        }
    }

    /// Gives whether it was heard, and got no address.
    fn of_refusals(&mut self) -> bool {
        let is_served = self.trail.evidence.answers_its_dhcp;
        self.seen(Cause::OtherDhcpServer, |it| {
            matches!(it, Event::DhcpUnanswered { other_server: Some(_), .. })
        }) || is_served
            && self.seen(Cause::DhcpUnanswered, |it| {
                matches!(
                    it,
                    Event::DhcpUnanswered { .. }
                        | Event::DhcpRefused { .. }
                        | Event::DhcpDeclined { .. }
                )
            })
    }

    fn unless_dhcp_failed(&mut self, cause: Cause, link: Link) {
        if !self.of_refusals() {
            self.after(cause, link);
        }
    }

    fn of_dhcp(&mut self) {
        let (trail, evidence) = (self.trail, self.trail.evidence);
        if let Some(event) =
            trail.too_late().find(|it| matches!(it, Event::DiskScriptServed { .. }))
        {
            self.add(Cause::TooLate, [event.to_string()]);
        }
        if !evidence.answers_its_dhcp {
            let heard = trail.since().find(|it| matches!(it, Event::DhcpUnanswered { .. }));
            self.add(Cause::DhcpNotServed, heard.map(Event::to_string));
        }
        let is_a_system =
            |it: &Event| matches!(it, Event::DhcpOffered { client, .. } if client == NO_FIRMWARE);
        // Without a BMC, the old system runs until someone restarts it.
        if self.of_refusals() || trail.build.has_bmc && self.seen(Cause::NoNetworkBoot, is_a_system)
        {
            return;
        }
        let (start, end) = (trail.last_sign(), trail.build.closed_at.unwrap_or(evidence.now));
        let mut known = BTreeSet::from_iter(evidence.host.declared.macs.iter().copied());
        let strangers = evidence
            .strangers
            .iter()
            .filter(|it| (start..=end).contains(&it.at) && known.insert(it.mac));
        let strangers = strangers.take(MOST_STRANGERS).map(|it| {
            let after = text::span(it.at.duration_since(start));
            format!(
                "{} on {}, which no host has, asked on the network of {}, {after} into the wait",
                it.client, it.mac, it.network
            )
        });
        let strangers: Vec<_> = strangers.collect();
        if !strangers.is_empty() {
            self.add(Cause::UnknownMac, strangers);
        }
        let status = &evidence.host.status;
        if !trail.build.has_bmc {
            self.add(Cause::NotPoweredOn, None);
        } else if status.power == Power::Off && trail.build.is_open() {
            self.add(Cause::BmcFailing, ["The BMC says that power is off again".into()]);
        }
        let macs = text::list(&evidence.host.declared.macs);
        self.add(Cause::NoDhcp, [format!("Nothing has been heard from {macs}")]);
    }

    fn of_the_loader(&mut self) {
        let is_lacking =
            |it: &Event| matches!(it, Event::UnknownArchitecture { .. } | Event::TftpFailed { .. });
        if self.of_refusals() || self.seen(Cause::NoLoader, is_lacking) {
            return;
        }
        let is_taken =
            |it: &Event| matches!(it, Event::DhcpAcknowledged { .. } | Event::DhcpProxied { .. });
        if !self.trail.since().any(is_taken) {
            self.after(Cause::OfferNotTaken, Link::Dhcp);
        }
        self.after(Cause::NoTftp, Link::Dhcp);
    }

    /// Once Linux runs, its console and its TLS can say more than its silence does.
    fn of_a_system(&mut self, cause: Cause, link: Link) {
        self.seen(Cause::KernelPanic, |it| {
            matches!(it, Event::Console(ConsoleEvent::KernelPanic { .. }))
        });
        self.seen(Cause::WrongClock, |it| {
            *it == Event::CertificateDistrusted { by_its_clock: true }
        });
        self.seen(Cause::UntrustedServer, |it| {
            *it == Event::CertificateDistrusted { by_its_clock: false }
        });
        self.after(cause, link);
    }
}
