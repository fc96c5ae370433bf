//! Whether a machine is the one that a host stands for.
//!
//! MACs identify. A serial or UUID can only veto, since boards are sold with placeholders and
//! with copies of one another's.

use serde::{Deserialize, Serialize};

use crate::{Mac, text};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The permanent addresses of the physical NICs, without the BMC's USB NIC.
    pub macs: Vec<Mac>,
    /// DMI's system serial number.
    pub serial: Option<String>,
    /// DMI's system UUID.
    pub uuid: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("none of this machine's NICs ({}) has a MAC declared for the host", text::list(found))]
    Macs { found: Vec<Mac> },
    #[error("this machine's {what} is {found}, but the host was installed on {recorded}")]
    Veto { what: &'static str, found: String, recorded: String },
}

impl Mismatch {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Macs { .. } => "correct the host's `macs`",
            Self::Veto { .. } => {
                "if the NIC or the board was moved on purpose, run `lariat host forget` on the host"
            }
        }
    }
}

impl Identity {
    /// Checks a machine against `self`, the declared MACs with the recorded serial and UUID.
    pub fn admits(&self, machine: &Self) -> Result<(), Mismatch> {
        if !machine.macs.iter().any(|mac| self.macs.contains(mac)) {
            return Err(Mismatch::Macs { found: machine.macs.clone() });
        }
        let veto = |what, recorded: &str, found: &str| {
            Err(Mismatch::Veto { what, found: text::line(found, 80), recorded: recorded.into() })
        };
        match (&self.serial, &machine.serial, &self.uuid, &machine.uuid) {
            (Some(a), Some(b), _, _) if serials_differ(a, b) => veto("serial number", a, b),
            (_, _, Some(a), Some(b)) if uuids_differ(a, b) => veto("UUID", a, b),
            _ => Ok(()),
        }
    }
}

/// The serial number, unless it is one of the placeholders that board makers leave.
pub fn real_serial(serial: &str) -> Option<&str> {
    const PLACEHOLDERS: &[&str] = &[
        "0123456789",
        "123456789",
        "1234567890",
        "base board serial number",
        "chassis serial number",
        "default string",
        "empty",
        "invalid",
        "n/a",
        "none",
        "not applicable",
        "not available",
        "not specified",
        "system serial number",
        "to be filled by o.e.m.",
        "unknown",
    ];
    let serial = serial.trim();
    let one_character = serial.chars().all(|c| serial.starts_with(c));
    (!one_character && !PLACEHOLDERS.contains(&serial.to_lowercase().as_str())).then_some(serial)
}

fn serials_differ(a: &str, b: &str) -> bool {
    real_serial(a).zip(real_serial(b)).is_some_and(|(a, b)| !a.eq_ignore_ascii_case(b))
}

/// Whether two UUIDs are certainly of two machines.
pub fn uuids_differ(a: &str, b: &str) -> bool {
    real_uuid(a).zip(real_uuid(b)).is_some_and(|(a, b)| a != b && a != swapped(b))
}

fn real_uuid(text: &str) -> Option<[u8; 16]> {
    /// AMI's default, on many Supermicro and consumer boards.
    const AMI: [u8; 16] = [0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8, 0, 9];
    let uuid: [u8; 16] = hex::decode(text.trim().replace('-', "")).ok()?.try_into().ok()?;
    (![[0; 16], [0xff; 16], AMI, swapped(AMI)].contains(&uuid)).then_some(uuid)
}

/// SMBIOS 2.6 made the first three fields little-endian, and readers still disagree.
fn swapped(mut uuid: [u8; 16]) -> [u8; 16] {
    uuid[..4].reverse();
    uuid[4..6].reverse();
    uuid[6..8].reverse();
    uuid
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";
    const ZERO: &str = "00000000-0000-0000-0000-000000000000";

    fn machine(mac: u8, serial: &str, uuid: &str) -> Identity {
        Identity {
            macs: vec![Mac::from_bytes(&[2, 0, 0, 0, 0, mac]).unwrap()],
            serial: Some(serial.into()),
            uuid: Some(uuid.into()),
        }
    }

    #[test]
    fn a_serial_and_a_uuid_never_identify_alone() {
        let refusal = machine(1, "S1", UUID).admits(&machine(2, "S1", UUID));
        assert!(matches!(refusal, Err(Mismatch::Macs { .. })));
    }

    #[test]
    fn another_serial_or_uuid_vetoes() {
        let host = machine(1, "S1", UUID);
        for other in [machine(1, "S2", UUID), machine(1, "S1", &UUID.replace("ff", "00"))] {
            assert!(matches!(host.admits(&other), Err(Mismatch::Veto { .. })));
        }
    }

    #[test]
    fn placeholders_neither_identify_nor_veto() {
        for serial in ["0123456789", "Default string", "To Be Filled By O.E.M.", "0", ""] {
            assert!(machine(1, serial, ZERO).admits(&machine(2, serial, ZERO)).is_err());
            assert_eq!(machine(1, serial, ZERO).admits(&machine(1, "S1", UUID)), Ok(()));
            assert_eq!(machine(1, "S1", UUID).admits(&machine(1, serial, ZERO)), Ok(()));
        }
    }

    #[test]
    fn a_byte_swapped_uuid_is_the_same_machine() {
        let swapped = machine(1, "S1", "33221100-5544-7766-8899-AABBCCDDEEFF");
        assert_eq!(machine(1, "S1", UUID).admits(&swapped), Ok(()));
    }
}
