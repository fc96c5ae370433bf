//! Ethernet addresses.

use std::{fmt, str::FromStr};

use crate::{Invalid, serde_as_text};

/// The address of one NIC: never zero, broadcast or multicast.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mac([u8; 6]);

impl Mac {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let bytes: [u8; 6] = bytes.try_into().ok()?;
        (bytes != [0; 6] && bytes[0] & 1 == 0).then_some(Self(bytes))
    }

    pub fn bytes(self) -> [u8; 6] {
        self.0
    }

    /// `52-54-00-00-00-01`, as in URLs and `BOOTIF=`.
    pub fn hyphenated(self) -> String {
        self.to_string().replace(':', "-")
    }
}

impl FromStr for Mac {
    type Err = Invalid;

    /// Reads pairs split by colons or hyphens, Cisco's dotted quads, and bare hex.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let groups: Vec<&str> = text.trim().split([':', '-', '.']).collect();
        let even = matches!(groups.len(), 1 | 2 | 3 | 6)
            && groups.iter().all(|group| group.len() == 12 / groups.len());
        let bytes = hex::decode(groups.concat()).ok().filter(|_| even).ok_or_else(|| {
            Invalid::new(text, "a MAC address", "write six hex pairs, as in 52:54:00:12:34:56")
        })?;
        Self::from_bytes(&bytes).ok_or_else(|| {
            Invalid::new(text, "a NIC's own MAC address", "it is zero, broadcast or multicast")
        })
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

impl fmt::Debug for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(Mac);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_usual_spelling_is_one_mac() {
        for text in ["02:00:0A:BB:CC:0D", "02-00-0a-bb-cc-0d", "02000abbcc0d", "0200.0abb.cc0d"] {
            assert_eq!(text.parse::<Mac>().unwrap().to_string(), "02:00:0a:bb:cc:0d");
        }
    }

    #[test]
    fn what_names_no_single_nic_is_refused() {
        for text in ["", "02:00:0a:bb:cc", "2:000:0a:bb:cc:0d", "ff:ff:ff:ff:ff:ff", "000000000000"]
        {
            assert!(text.parse::<Mac>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_parses_prints_as_itself(text in "([0-9a-fA-Fé]{2}[:-]?){5,7}") {
            if let Ok(mac) = text.parse::<Mac>() {
                prop_assert_eq!(mac.to_string().parse(), Ok(mac));
                prop_assert_eq!(mac.hyphenated().parse(), Ok(mac));
            }
        }
    }
}
