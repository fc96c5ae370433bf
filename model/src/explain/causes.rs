//! What the evidence suggests for the step that did not happen.

use std::collections::BTreeSet;

use super::{Cause, LikelyCause, Link, NO_FIRMWARE, trail::Trail};
use crate::{api::Power, console::ConsoleEvent, event::Event, lifecycle::Outcome, text};

const MOST_STRANGERS: usize = 8;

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
        Link::Ipxe => {
            found.unless_dhcp_failed(Cause::LoaderNotRun, Link::Loader);
            // iPXE shows itself by its DHCP, and so goes unseen where another server answers that.
            if !trail.evidence.answers_its_dhcp {
                found.after(Cause::NoScript, Link::Loader);
            }
        }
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
    if let Some(failure) = failure.filter(|_| missing > Link::Power || found.causes.is_empty()) {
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
        // A failure that an answer has followed is over.
        let mut unanswered =
            self.trail.newest_first().take_while(|it| !matches!(it, Event::PowerRead { .. }));
        let failure = unanswered.find_map(|event| match event {
            Event::BmcFailed { error, refused, unreachable } => {
                Some((error, *refused, *unreachable))
            }
            _ => None,
        });
        match (failure, self.trail.build.failure.as_ref().filter(|_| self.trail.build.timed_out)) {
            (Some((error, true, _)), _) => self.add(Cause::BmcRefusing, [error.clone()]),
            (Some((error, _, true)), _) => self.add(Cause::BmcUnreachable, [error.clone()]),
            (Some((error, ..)), _) => self.add(Cause::BmcFailing, [error.clone()]),
            (None, Some(failure)) => self.add(Cause::BmcFailing, [failure.cause.clone()]),
            (None, None) => {}
        }
    }

    /// Gives whether it was heard, and got no address.
    fn of_refusals(&mut self) -> bool {
        let refusals = || self.trail.refusals();
        let chosen =
            refusals().find(|it| matches!(it, Event::DhcpUnanswered { other_server: Some(_), .. }));
        let refused = refusals().next().filter(|_| self.trail.evidence.answers_its_dhcp);
        let cause = if chosen.is_some() { Cause::OtherDhcpServer } else { Cause::DhcpUnanswered };
        chosen.or(refused).inspect(|event| self.add(cause, [event.to_string()])).is_some()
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
            if heard.is_some() {
                return;
            }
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
            return self.add(Cause::BmcFailing, ["The BMC says that power is off again".into()]);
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
