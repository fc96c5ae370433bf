//! Disks, DIMMs and NICs, by what tells one from another. A device's name never does.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    hardware::{Dimm, Hardware, Nic},
    identity::real_serial,
    inventory::Disk,
    text, words,
};

words! {
    PartKind { Disk = "disk", Dimm = "dimm", Nic = "nic" }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    pub kind: PartKind,
    /// A NIC's is its permanent MAC.
    pub serial: Option<String>,
    pub wwn: Option<String>,
    /// A disk's name under `/dev/disk/by-path`, a DIMM's label, or a NIC's PCI address.
    pub slot: Option<String>,
    /// For people: its size and model, or what a NIC was last called.
    pub description: String,
}

/// `disk S45NNA0M (480 GB PM883) at pci-0000:00:17.0-ata-1`
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            PartKind::Disk => "disk",
            PartKind::Dimm => "DIMM",
            PartKind::Nic => "NIC",
        })?;
        if let Some(id) = self.serial.as_ref().or(self.wwn.as_ref()) {
            write!(f, " {id}")?;
        }
        if !self.description.is_empty() {
            write!(f, " ({})", self.description)?;
        }
        self.slot.iter().try_for_each(|slot| write!(f, " at {slot}"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissingPart {
    #[serde(flatten)]
    pub part: Part,
    #[schemars(with = "crate::Time")]
    pub since: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub old: Part,
    pub new: Part,
}

impl fmt::Display for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {}", Part { slot: None, ..self.old.clone() }, self.new)
    }
}

/// The parts in one upload of the agent's.
pub(super) struct Listing {
    pub(super) built_in: Vec<Part>,
    /// Those that are free to leave: USB sticks and adapters, and disks across a network.
    pub(super) visiting: Vec<Part>,
    /// The PCI addresses that the system has lent out.
    pub(super) passed_through: Vec<String>,
}

impl Listing {
    pub(super) fn of(facts: &Map<String, Value>, hardware: &Hardware) -> Self {
        let fact = |path: &[&str]| {
            path[1..].iter().try_fold(facts.get(path[0])?, |value, key| value.get(key))
        };
        let is_set = |path: &[&str]| fact(path) == Some(&Value::Bool(true));
        let disks = hardware.disks.iter().map(|disk| {
            let name = disk.device.trim_start_matches("/dev/");
            let is_marked = ["removable", "remote"].iter().any(|key| is_set(&["disks", name, key]));
            (Part::disk(disk), is_marked || disk.path.as_deref().is_some_and(is_outside))
        });
        let nics = hardware.nics.iter().map(|nic| {
            let path = |key| ["networking", "interfaces", &nic.name, key];
            let address = fact(&path("pci_address")).and_then(Value::as_str);
            let is_usb = is_set(&path("removable")) || address.is_none() && is_usb_name(&nic.name);
            (Part::nic(nic, address), is_usb)
        });
        let dimms = hardware.dimms.iter().map(|dimm| (Part::dimm(dimm), false));
        let lent = fact(&["passed_through"]).and_then(Value::as_object).into_iter().flatten();
        let mut listing = Self {
            built_in: Vec::new(),
            visiting: Vec::new(),
            passed_through: lent.map(|(address, _)| address.clone()).take(256).collect(),
        };
        for (part, is_visiting) in disks.chain(dimms).chain(nics) {
            // A disk with two paths is listed once for each. DIMMs do share serials.
            let is_twin = |other: &Part| part.kind != PartKind::Dimm && part.has_ids_of(other);
            if is_visiting {
                listing.visiting.push(part);
            } else if !listing.built_in.iter().any(is_twin) {
                listing.built_in.push(part);
            }
        }
        listing
    }
}

/// For an agent that marks nothing: udev's names for USB, iSCSI and Fibre Channel.
fn is_outside(path: &str) -> bool {
    ["-usb", "-iscsi-", "-fc-", "/fc-"].iter().any(|bus| path.contains(bus))
}

/// For the same agents: `enx020000000001`, `enp0s20u1`.
fn is_usb_name(name: &str) -> bool {
    name.starts_with("enx")
        || name.starts_with("usb")
        || name.starts_with("en") && name.contains('u')
}

impl Part {
    fn new(kind: PartKind, [serial, wwn, slot]: [Option<&str>; 3], description: &str) -> Self {
        let clean = |value: &str| text::line(value, 100);
        Self {
            kind,
            serial: serial.and_then(real_serial).map(clean),
            wwn: wwn.filter(|wwn| real_serial(wwn.trim_start_matches("0x")).is_some()).map(clean),
            slot: slot.filter(|slot| !slot.is_empty()).map(clean),
            description: clean(description),
        }
    }

    fn disk(disk: &Disk) -> Self {
        let slot = disk.path.as_deref().map(|path| path.trim_start_matches("/dev/disk/by-path/"));
        let description = format!("{} {}", disk.size, disk.model.as_deref().unwrap_or_default());
        Self::new(PartKind::Disk, [disk.serial.as_deref(), disk.wwn.as_deref(), slot], &description)
    }

    fn dimm(dimm: &Dimm) -> Self {
        Self::new(PartKind::Dimm, [dimm.serial.as_deref(), None, Some(&dimm.slot())], &dimm.kind())
    }

    fn nic(nic: &Nic, address: Option<&str>) -> Self {
        Self::new(PartKind::Nic, [Some(&nic.mac.to_string()), None, address], &nic.name)
    }

    pub(super) fn has_id(&self) -> bool {
        self.serial.is_some() || self.wwn.is_some()
    }

    pub(super) fn has_ids_of(&self, other: &Self) -> bool {
        self.has_id()
            && (self.kind, &self.serial, &self.wwn) == (other.kind, &other.serial, &other.wwn)
    }

    /// Systems differ in which of the two they can read, and in how they spell a WWN.
    pub(super) fn shares_an_id_with(&self, other: &Self) -> bool {
        let same = |a: &Option<String>, b| a.is_some() && a == b;
        self.kind == other.kind
            && (same(&self.serial, &other.serial) || same(&self.wwn, &other.wwn))
    }

    pub(super) fn has_slot_of(&self, other: &Self) -> bool {
        self.kind == other.kind && self.slot.is_some() && self.slot == other.slot
    }
}
