//! Why a machine did not boot: how far it came, and what would stop it there. See docs/explain.md.

mod advice;
mod causes;
mod link;
mod trail;

#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;

pub use advice::Cause;
use jiff::{SignedDuration, Timestamp};
pub use link::Link;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trail::Trail;

use crate::{
    Mac,
    api::HostView,
    event::Event,
    inventory::LocalBoot,
    lifecycle::{Build, Grant, Input, MOST_ATTEMPTS, Outcome},
    text, words,
};

/// What a DHCP event calls an iPXE that can fetch a script.
pub const IPXE: &str = "iPXE";
/// And what it calls a client that is no firmware.
pub const NO_FIRMWARE: &str = "a DHCP client";

/// All that the server has seen.
pub struct Evidence<'a> {
    pub host: &'a HostView,
    /// Since its latest build was opened, oldest first.
    pub events: &'a [(Timestamp, Event)],
    /// Likewise.
    pub strangers: &'a [Stranger],
    /// Whether Lariat's own DHCP tells this host what to boot.
    pub answers_its_dhcp: bool,
    pub now: Timestamp,
}

/// Firmware that asked for something to boot, from a MAC that no host has.
#[derive(Debug, Clone, PartialEq)]
pub struct Stranger {
    pub mac: Mac,
    pub client: String,
    /// The relay's address, or else the server's own on that link.
    pub network: Ipv4Addr,
    pub at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub summary: String,
    /// Of its latest build, in order.
    pub steps: Vec<BootStep>,
    /// The step that has not happened.
    pub missing: Option<Link>,
    /// False while that step may well be on its way.
    pub overdue: bool,
    /// The likeliest first.
    pub causes: Vec<LikelyCause>,
    pub next_boot: NextBoot,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BootStep {
    pub step: Link,
    pub label: String,
    pub standing: Standing,
    /// Null for one that is done but went unseen, as when another server gave the address.
    #[schemars(with = "Option<crate::Time>")]
    pub at: Option<Timestamp>,
    /// The event that shows it.
    pub detail: Option<String>,
}

words! {
    Standing { Done = "done", Current = "current", Failed = "failed", Cancelled = "cancelled", Pending = "pending" }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LikelyCause {
    pub cause: Cause,
    pub title: String,
    pub evidence: Vec<String>,
    pub remedy: String,
}

/// What the machine would get if it booted from the network now.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct NextBoot {
    pub boots: Boots,
    pub why: String,
}

words! {
    Boots { Disk = "disk", Installer = "installer", Live = "live" }
}

impl Boots {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Disk => "its own disk",
            Self::Installer => "the installer",
            Self::Live => "the live system",
        }
    }
}

impl Explanation {
    /// `+2:05`, from the opening of the build.
    pub fn clock(opened_at: Timestamp, at: Timestamp) -> String {
        let seconds = at.duration_since(opened_at).as_secs().max(0);
        format!("+{}:{:02}", seconds / 60, seconds % 60)
    }
}

pub fn explain(evidence: &Evidence<'_>) -> Explanation {
    let (next_boot, name) = (next_boot(evidence), &evidence.host.name);
    let Some(build) = &evidence.host.status.build else {
        let summary = format!("{name} has had no build");
        let (steps, causes) = (Vec::new(), Vec::new());
        return Explanation { summary, steps, missing: None, overdue: false, causes, next_boot };
    };
    let trail = Trail::read(evidence, build);
    let (missing, noun) = (trail.missing(), build.grant.noun());
    let waited = evidence.now.duration_since(trail.last_sign());
    let is_late = |link: Link| waited > SignedDuration::from_mins(link.usual_minutes(build));
    let causes = missing.map(|link| causes::of(&trail, link)).unwrap_or_default();
    let overdue = match build.outcome {
        Some(Outcome::Failed) => missing.is_some(),
        Some(Outcome::Cancelled | Outcome::Done) => false,
        None | Some(Outcome::Built) => {
            missing.is_some_and(is_late) || causes.iter().any(|it| it.cause.is_conclusive())
        }
    };
    let standing = match build.outcome {
        Some(Outcome::Failed) => Standing::Failed,
        Some(Outcome::Cancelled | Outcome::Done) => Standing::Cancelled,
        None | Some(Outcome::Built) => Standing::Current,
    };
    let summary = match (missing.map(|link| link.awaited(build)), standing) {
        (None, _) => format!("every step of its {noun} has happened"),
        (Some(what), Standing::Failed) => format!("its {noun} failed while it waited for {what}"),
        (Some(what), Standing::Cancelled) => {
            format!("its {noun} was ended while it waited for {what}")
        }
        (Some(what), _) if overdue => format!("it has waited {} for {what}", text::span(waited)),
        (Some(what), _) => format!("it is waiting for {what}, which is not yet late"),
    };
    Explanation { summary, steps: trail.steps(standing), missing, overdue, causes, next_boot }
}

fn next_boot(&Evidence { host, answers_its_dhcp, now, .. }: &Evidence<'_>) -> NextBoot {
    let open = host.status.build.as_ref().filter(|build| build.is_open());
    let is_barred = |build: &Build| host.declared.protected && build.grant.writes();
    let (boots, mut why) = match open.map(|build| (build, build.advance(&Input::NetworkBoot, now)))
    {
        None if host.status.effective.local_boot == Some(LocalBoot::Firmware) => (
            Boots::Disk,
            "no build is open, so with `local_boot: firmware` it gets no boot file".into(),
        ),
        None => (Boots::Disk, "no build is open".into()),
        Some((build, _)) if is_barred(build) => (Boots::Disk, "the host is protected".into()),
        Some((build, Ok(next))) if next.is_open() => (
            if build.grant == Grant::Install { Boots::Installer } else { Boots::Live },
            format!(
                "its {} is open, and that would be attempt {} of {MOST_ATTEMPTS}",
                build.grant.noun(),
                next.attempts
            ),
        ),
        Some((_, Ok(Build { outcome: Some(Outcome::Failed), .. }))) => {
            (Boots::Disk, format!("it has had its {MOST_ATTEMPTS} attempts"))
        }
        Some((build, Ok(_))) => (Boots::Disk, format!("a restart ends its {}", build.grant.noun())),
        Some((_, Err(refusal))) => (Boots::Disk, refusal.to_string()),
    };
    if !answers_its_dhcp {
        why += "; another DHCP server must send it to Lariat";
    }
    NextBoot { boots, why }
}
