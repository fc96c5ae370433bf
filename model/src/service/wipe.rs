//! A wipe, from the list that the operator confirms to the result for each disk.
//!
//! A disk is named by its serial number or by its WWN, and never by its device, which may be
//! another disk after the next boot.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, Size, identity::Identity, inventory::Disk, text, words};

/// As many as a machine's facts list.
const MOST_DISKS: usize = 256;

words! {
    #[derive(Default)]
    WipeMethod {
        #[default]
        Full = "full",
        Quick = "quick",
    }
}

impl WipeMethod {
    /// What it zeroes of a disk.
    pub fn reach(self) -> &'static str {
        match self {
            Self::Full => "every byte",
            Self::Quick => "only the signatures and both ends of the disk and of its partitions",
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WipeRequest {
    /// Serial numbers or WWNs. Nothing stands for all disks.
    pub disks: Vec<String>,
    #[serde(default)]
    pub method: WipeMethod,
    /// Whose live system to boot, if not that of the host's own image.
    #[serde(default)]
    pub image: Option<Name>,
    /// As [`crate::api::ProvisionRequest::target`].
    #[serde(default)]
    pub target: Option<String>,
}

impl WipeRequest {
    pub fn check(&self) -> Result<(), String> {
        if !(1..=MOST_DISKS).contains(&self.disks.len()) {
            return Err(format!("name 1 to {MOST_DISKS} disks, each by its serial number or WWN"));
        }
        for (place, name) in self.disks.iter().enumerate() {
            if name.is_empty() || *name != text::line(name, 255) {
                let rule = "one line of 1 to 255 characters, with no space around it";
                return Err(format!("a disk's serial number or WWN is {rule}"));
            } else if name.starts_with("/dev/") {
                let why = "may be another disk after a restart: give its serial number or WWN";
                return Err(format!("{name} {why}"));
            } else if self.disks[..place].contains(name) {
                return Err(format!("disk {name} is named twice"));
            }
        }
        Ok(())
    }
}

/// What a wipe may write, as it was confirmed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WipeTerms {
    pub disks: Vec<String>,
    pub method: WipeMethod,
    /// Those disks, as the attempt that last had leave found them.
    pub begun: Vec<Disk>,
    /// Leave was given for the installed system's disk, or for one that may be it.
    pub ends_system: bool,
    /// Each disk's result is on the timeline.
    pub reported: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WipeOrder {
    pub identity: Identity,
    pub disks: Vec<String>,
    pub method: WipeMethod,
    /// An earlier attempt had leave, so the disks may be partly wiped.
    pub begun: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WipeLeave {
    pub identity: Identity,
    /// One for each name in the order, and in its sequence.
    pub disks: Vec<Disk>,
    /// The machine's other disks.
    pub spared: Vec<Disk>,
}

impl WipeLeave {
    /// Whether a system that was installed on `disk` is certain to outlive the wipe.
    pub fn spares(&self, disk: &Disk) -> bool {
        let holds = |disks: &[Disk]| disks.iter().any(|now| disk.is_found_again(now));
        holds(&self.spared) && !holds(&self.disks)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WipeReport {
    /// One for each disk of the leave, and in its sequence.
    pub results: Vec<DiskResult>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum DiskResult {
    /// So much was written, and then read back as zeros.
    Wiped {
        checked: Size,
    },
    Failed {
        error: String,
    },
}

/// A machine's disks, as a wipe offers them.
#[derive(Debug, Default)]
pub struct DiskList {
    /// Each with the name that is its alone.
    pub named: Vec<(String, Disk)>,
    /// Those that have no such name, and so cannot be wiped.
    pub nameless: Vec<Disk>,
}

impl DiskList {
    pub fn of(reported: &[Disk]) -> Self {
        // Facts list a multipath disk once for each path. The agent makes sure that it is one.
        let mut disks: Vec<&Disk> = Vec::new();
        for disk in reported.iter().filter(|disk| disk.size.0 > 0) {
            let is_twin = |other: &&Disk| {
                (other.real_wwn(), &other.serial, other.size)
                    == (disk.real_wwn(), &disk.serial, disk.size)
            };
            if disk.real_wwn().is_none() || !disks.iter().any(is_twin) {
                disks.push(disk);
            }
        }
        let mut list = Self::default();
        for &disk in &disks {
            let is_own = |name: &&String| {
                disk.is_named(name) && disks.iter().filter(|it| it.is_named(name)).count() == 1
            };
            match disk.serial.iter().chain(&disk.wwn).find(is_own) {
                Some(name) => list.named.push((name.clone(), disk.clone())),
                None => list.nameless.push(disk.clone()),
            }
        }
        list
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn disk(serial: &str, wwn: &str) -> Disk {
        let given = |text: &str| (!text.is_empty()).then(|| text.into());
        Disk { serial: given(serial), wwn: given(wwn), size: Size(1), ..Disk::default() }
    }

    #[test]
    fn disks_are_listed_by_serial_and_by_wwn_where_that_is_shared_or_missing() {
        let list = DiskList::of(&[
            disk("PLAIN", "0x1"),
            disk("NVME", "eui.2"),
            disk("NVME", "eui.3"),
            disk("PATHS", "0x4"),
            disk("PATHS", "0x4"),
            disk("", "0x5"),
            disk("CLONE", "0x0000"),
            disk("CLONE", "0x0000"),
            disk("", ""),
            Disk { size: Size(0), ..disk("NO-MEDIUM", "") },
        ]);
        let names: Vec<_> = list.named.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names, ["PLAIN", "eui.2", "eui.3", "PATHS", "0x5"]);
        assert_eq!(list.nameless.len(), 3);
    }

    #[test]
    fn a_system_is_spared_only_if_its_disk_is_seen_among_the_others() {
        let leave = |disks, spared| WipeLeave { identity: Identity::default(), disks, spared };
        let (system, data) = (disk("NVME", "eui.2"), disk("NVME", "eui.3"));
        assert!(leave(vec![data.clone()], vec![system.clone()]).spares(&system));
        assert!(!leave(vec![system.clone()], vec![data.clone()]).spares(&system));
        assert!(!leave(vec![data.clone()], vec![]).spares(&system));
        assert!(!leave(vec![data], vec![system]).spares(&disk("NVME", "")));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_listed_name_fits_a_disk_that_is_listed_apart(
            ids in prop::collection::vec(("[12A]?", "(0x[012])?"), 0..6)
        ) {
            let disks: Vec<Disk> = ids.iter().map(|(serial, wwn)| disk(serial, wwn)).collect();
            let list = DiskList::of(&disks);
            for (name, own) in &list.named {
                let all = list.named.iter().map(|(_, disk)| disk).chain(&list.nameless);
                prop_assert_eq!(all.filter(|it| it.is_named(name)).collect::<Vec<_>>(), [own]);
            }
        }
    }
}
