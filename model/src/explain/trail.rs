//! Reads from a build's events how far its latest boot came.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{BootStep, Evidence, IPXE, Link, NO_FIRMWARE, Standing};
use crate::{
    Mac,
    api::PowerAction,
    event::Event,
    lifecycle::{Build, Outcome},
    service::ServiceEvent,
};

type Seen<'a> = &'a (Timestamp, Event);

pub(super) struct Trail<'a> {
    pub(super) evidence: &'a Evidence<'a>,
    pub(super) build: &'a Build,
    /// Those until the build ended, and for a written disk all.
    events: &'a [(Timestamp, Event)],
    /// The place in `events` of the one that shows each link.
    shown: BTreeMap<Link, usize>,
}

impl<'a> Trail<'a> {
    pub(super) fn read(evidence: &'a Evidence<'a>, build: &'a Build) -> Self {
        let end = build.closed_at.filter(|_| build.outcome != Some(Outcome::Built));
        let is_late = |(at, _): Seen<'_>| end.is_some_and(|end| *at > end);
        let events = &evidence.events
            [..evidence.events.iter().rposition(|it| !is_late(it)).map_or(0, |at| at + 1)];
        // Exchanges are written in batches, and so can stand behind what they led to.
        let mut order = Vec::from_iter(0..events.len());
        order.sort_by_key(|&at| events[at].0);

        let powered_at =
            events.iter().find(|(_, it)| link_of(it) == Some(Link::Power)).map(|it| it.0);
        let mut shown = BTreeMap::new();
        for at in order {
            let Some(link) = link_of(&events[at].1) else { continue };
            let is_firmware = (Link::Dhcp..=Link::Ipxe).contains(&link);
            // Until the power is on, they are of the boot before. After a script, they are the way
            // back to the disk, or lead to another attempt with a script of its own.
            let is_off = powered_at.is_some_and(|on| events[at].0 < on);
            if is_firmware && (is_off || shown.contains_key(&Link::Script)) {
                continue;
            }
            if link == Link::Script {
                shown.retain(|&earlier, _| earlier < link);
            }
            shown.entry(link).or_insert(at);
        }
        Self { evidence, build, events, shown }
    }

    fn links(&self) -> impl DoubleEndedIterator<Item = Link> {
        Link::ALL.iter().copied().filter(|link| link.is_part_of(self.build))
    }

    /// The one after the furthest that happened.
    pub(super) fn missing(&self) -> Option<Link> {
        let furthest =
            self.links().rfind(|it| self.shown.contains_key(it) || it.is_on_record(self.build));
        // That the BMC was asked does not show that it obeyed.
        let is_unpowered = self.build.has_bmc && !Link::Power.is_on_record(self.build);
        let furthest = furthest.min(Some(if is_unpowered { Link::Image } else { Link::CheckIn }));
        self.links().find(|&link| Some(link) > furthest)
    }

    pub(super) fn event(&self, link: Link) -> Option<Seen<'a>> {
        self.shown.get(&link).map(|&at| &self.events[at])
    }

    /// When the last link happened.
    pub(super) fn last_sign(&self) -> Timestamp {
        let times = self.shown.values().map(|&at| self.events[at].0);
        times.max().unwrap_or(self.build.opened_at)
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = &'a Event> + use<'a> {
        self.events.iter().rev().map(|(_, event)| event)
    }

    /// What has happened from the last link on, newest first, without the DHCP of its BMC.
    pub(super) fn since(&self) -> impl Iterator<Item = &'a Event> + use<'a> {
        let (start, own) = (self.last_sign(), &self.evidence.host.declared.macs);
        let events = self.events.iter().rev().filter(move |(at, _)| *at >= start);
        let is_own = move |event: &&Event| dhcp_client(event).is_none_or(|mac| own.contains(&mac));
        events.map(|(_, event)| event).filter(is_own)
    }

    /// What has kept it from an address since its last lease, newest first. Firmware that gives up
    /// goes on to its other NICs, and what those meet is not why it gave up.
    pub(super) fn refusals(&self) -> impl Iterator<Item = &'a Event> + use<'a> {
        let offer = self.event(Link::Ipxe).or(self.event(Link::Dhcp));
        let nic = offer.and_then(|(_, event)| dhcp_client(event));
        let unleased = self.since().take_while(|it| !matches!(it, Event::DhcpAcknowledged { .. }));
        unleased.filter(move |event| match event {
            Event::DhcpUnanswered { mac, .. }
            | Event::DhcpRefused { mac, .. }
            | Event::DhcpDeclined { mac, .. } => nic.is_none_or(|nic| nic == *mac),
            _ => false,
        })
    }

    /// What came after the build had ended.
    pub(super) fn too_late(&self) -> impl Iterator<Item = &'a Event> + use<'a> {
        self.evidence.events[self.events.len()..].iter().map(|(_, event)| event)
    }

    pub(super) fn steps(&self, of_the_missing: Standing) -> Vec<BootStep> {
        let missing = self.missing();
        let step = |link: Link| {
            let standing = match missing {
                Some(missing) if link == missing => of_the_missing,
                Some(missing) if link > missing => Standing::Pending,
                _ => Standing::Done,
            };
            let seen = self.event(link).filter(|_| standing == Standing::Done);
            BootStep {
                step: link,
                label: link.label(self.build).into(),
                standing,
                at: seen.map(|(at, _)| *at),
                detail: seen.map(|(_, event)| event.to_string()),
            }
        };
        self.links().map(step).collect()
    }
}

fn dhcp_client(event: &Event) -> Option<Mac> {
    match event {
        Event::DhcpOffered { mac, .. }
        | Event::DhcpProxied { mac, .. }
        | Event::DhcpAcknowledged { mac, .. }
        | Event::DhcpRefused { mac, .. }
        | Event::DhcpDeclined { mac, .. }
        | Event::DhcpUnanswered { mac, .. } => Some(*mac),
        _ => None,
    }
}

fn link_of(event: &Event) -> Option<Link> {
    Some(match event {
        Event::ImageReady { .. } => Link::Image,
        Event::PowerRequested { action: PowerAction::On } => Link::Power,
        Event::DhcpOffered { client, .. } | Event::DhcpProxied { client, .. } => {
            match client.as_str() {
                IPXE => Link::Ipxe,
                NO_FIRMWARE => return None,
                _ => Link::Dhcp,
            }
        }
        Event::TftpSent { .. } => Link::Loader,
        Event::HttpRequested { file } if file == "the kernel" => Link::Kernel,
        Event::HttpRequested { file } if !file.starts_with("the ") => Link::Loader,
        Event::InstallScriptServed { .. } | Event::LiveScriptServed { .. } => Link::Script,
        Event::IgnitionServed => Link::Ignition,
        Event::AgentEnrolled { .. } => Link::Agent,
        Event::LeaveGranted { .. } | Event::InstallerAdmitted { .. } => Link::Disk,
        Event::Service(ServiceEvent::WipeLeaveGranted { .. }) => Link::Disk,
        Event::Built | Event::GrantEnded { outcome: Outcome::Done, .. } => Link::Install,
        Event::FirstCheckIn { .. } => Link::CheckIn,
        _ => return None,
    })
}
