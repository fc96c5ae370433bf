//! Disks, and how an operator picks the one to install on.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::is_default;
use crate::{Size, text};

/// Every key that is given must match.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiskSelector {
    #[serde(deserialize_with = "not_blank", skip_serializing_if = "is_default")]
    pub serial: Option<String>,
    #[serde(deserialize_with = "not_blank", skip_serializing_if = "is_default")]
    pub wwn: Option<String>,
    /// A device, or a link to one under `/dev/disk`.
    #[serde(deserialize_with = "not_blank", skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// A part of the model's name.
    #[serde(deserialize_with = "not_blank", skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(deserialize_with = "not_blank", skip_serializing_if = "is_default")]
    pub min_size: Option<Size>,
    #[serde(deserialize_with = "not_blank", skip_serializing_if = "is_default")]
    pub max_size: Option<Size>,
    #[serde(deserialize_with = "not_blank", skip_serializing_if = "is_default")]
    pub rotational: Option<bool>,
}

/// `serial:` with nothing after it is an unfilled template, and to drop it would widen the choice.
fn not_blank<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let blank =
        || de::Error::custom("a key under `disk` has no value: give it one, or remove the key");
    Option::deserialize(deserializer)?.map(Some).ok_or_else(blank)
}

impl DiskSelector {
    /// An empty value would match disks that nobody meant.
    pub fn check(&self) -> Result<(), &'static str> {
        let texts = [&self.serial, &self.wwn, &self.path, &self.model];
        let unfit = |value: &String| value.is_empty() || *value != text::line(value, 255);
        if is_default(self) {
            Err("`disk` selects nothing: give it a key, or leave it out")
        } else if texts.into_iter().flatten().any(unfit) {
            Err("a value under `disk` is one line of 1 to 255 characters, with no space around it")
        } else if self.path.as_ref().is_some_and(|path| !path.starts_with("/dev/")) {
            Err("`disk.path` must begin with /dev/, as in /dev/disk/by-path/pci-0000:00:17.0-ata-1")
        } else if self.min_size.zip(self.max_size).is_some_and(|(min, max)| min > max) {
            Err("`disk.min_size` is more than `disk.max_size`")
        } else {
            Ok(())
        }
    }
}

/// As in the inventory: `model: PM883, rotational: false`.
impl fmt::Display for DiskSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = [
            ("serial", self.serial.clone()),
            ("wwn", self.wwn.clone()),
            ("path", self.path.clone()),
            ("model", self.model.clone()),
            ("min_size", self.min_size.map(|size| size.to_string())),
            ("max_size", self.max_size.map(|size| size.to_string())),
            ("rotational", self.rotational.map(|yes| yes.to_string())),
        ];
        let given = keys.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}", value?)));
        f.write_str(&text::list(given))
    }
}

/// A whole disk, as a machine reports it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Disk {
    /// `/dev/sda`, which may be another disk after the next boot.
    pub device: String,
    pub serial: Option<String>,
    pub wwn: Option<String>,
    /// Its link under `/dev/disk/by-path`: the slot that it sits in.
    pub path: Option<String>,
    pub model: Option<String>,
    pub size: Size,
    pub rotational: Option<bool>,
    /// On a SAN, so other machines may be using it. Only facts say so.
    #[serde(skip_serializing_if = "is_default")]
    pub remote: bool,
}

/// A WWN without the prefix that each program spells in its own way.
pub fn bare_wwn(wwn: &str) -> String {
    let wwn = wwn.to_lowercase();
    ["0x", "naa.", "eui."].iter().find_map(|prefix| wwn.strip_prefix(prefix)).unwrap_or(&wwn).into()
}

impl Disk {
    /// Cheap drives leave theirs zero, which names nothing.
    pub fn real_wwn(&self) -> Option<String> {
        self.wwn.as_deref().map(bare_wwn).filter(|wwn| wwn.bytes().any(|digit| digit != b'0'))
    }

    /// Whether this is its serial number or its WWN.
    pub fn is_named(&self, name: &str) -> bool {
        self.serial.as_deref() == Some(name) || self.real_wwn() == Some(bare_wwn(name))
    }

    /// Whether this disk, seen in another boot, is `now`. The device name says nothing about that.
    pub fn is_found_again(&self, now: &Self) -> bool {
        // Neither is enough where both are known: an NVMe drive's namespaces share a serial, and
        // some makers give a whole batch one WWN.
        let ids = |disk: &Self| [disk.real_wwn(), disk.serial.clone()];
        if ids(self) == [None, None] {
            let same_slot = self.path.is_some() && self.path == now.path;
            return ids(now) == [None, None] && same_slot && self.size == now.size;
        }
        ids(self).into_iter().zip(ids(now)).all(|(then, now)| then.is_none() || then == now)
    }

    /// What finds this disk again: its serial, or its WWN, or else its slot and size.
    pub fn selector(&self) -> DiskSelector {
        let (serial, wwn, any) = (self.serial.clone(), self.wwn.clone(), DiskSelector::default());
        match (&serial, &wwn) {
            (Some(_), _) => DiskSelector { serial, ..any },
            (None, Some(_)) => DiskSelector { wwn, ..any },
            (None, None) => {
                let size = Some(self.size);
                DiskSelector { path: self.path.clone(), min_size: size, max_size: size, ..any }
            }
        }
    }

    /// The same disk with text that is safe to keep and to print.
    pub fn cleaned(self) -> Self {
        let clean = |value: Option<String>| value.map(|value| text::line(&value, 255));
        Self {
            device: text::line(&self.device, 255),
            serial: clean(self.serial),
            wwn: clean(self.wwn),
            path: clean(self.path),
            model: clean(self.model),
            ..self
        }
    }
}

/// `/dev/sda (S45NNA0M, 480 GB)`
impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.serial.as_ref().or(self.wwn.as_ref()) {
            Some(id) => write!(f, "{} ({id}, {})", self.device, self.size),
            None => write!(f, "{} ({})", self.device, self.size),
        }
    }
}
