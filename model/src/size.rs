//! Sizes of disks and files.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Invalid;

/// A number of bytes. It reads `480GB` and `1.5 TiB` too, and prints as drive labels do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || Invalid::new(text, "a size", "write it like 480GB or 2TiB, or in bytes");
        let unit = text.trim().trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = text.trim().strip_suffix(unit).ok_or_else(invalid)?;
        let scale: u64 = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => return number.parse().map(Self).map_err(|_| invalid()),
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            "kib" => 1 << 10,
            "mib" => 1 << 20,
            "gib" => 1 << 30,
            "tib" => 1 << 40,
            _ => return Err(invalid()),
        };
        let bytes = (number.parse::<f64>().map_err(|_| invalid())? * scale as f64).round();
        if bytes < i64::MAX as f64 { Ok(Self(bytes as u64)) } else { Err(invalid()) }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
        let bytes = self.0 as f64;
        match units.into_iter().find(|(scale, _)| bytes >= *scale) {
            Some((scale, unit)) if bytes < scale * 10.0 => write!(f, "{:.1} {unit}", bytes / scale),
            Some((scale, unit)) => write!(f, "{:.0} {unit}", bytes / scale),
            None => write!(f, "{} B", self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_and_binary_units_are_told_apart() {
        assert_eq!("480GB".parse(), Ok(Size(480_000_000_000)));
        assert_eq!("1.5 GiB".parse(), Ok(Size(1_610_612_736)));
        assert_eq!(Size(480_103_981_056).to_string(), "480 GB");
    }

    #[test]
    fn a_unit_that_could_be_either_is_refused() {
        for text in ["480G", "GB", "-1", "1.5", "99999999999TB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
