//! The records that describe sensors: full (43.1), compact (43.2) and event-only (43.3).
//! Offsets here are one less than the tables' byte numbers.

use super::scale::Scale;

/// A full record with a name of 16 bytes.
pub(super) const LONGEST: u8 = 64;

const FULL: u8 = 1;
const COMPACT: u8 = 2;
const EVENT_ONLY: u8 = 3;

/// What tells a sensor from all others, in a record and in the event log alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key {
    /// A controller's address, or with the low bit set the ID of some software.
    pub(super) owner: u8,
    pub(super) channel: u8,
    pub(super) lun: u8,
    pub(super) number: u8,
}

impl Key {
    pub(super) fn new(owner: u8, route: u8, number: u8) -> Self {
        Self { owner, channel: route >> 4, lun: route & 3, number }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) key: Key,
    pub(super) name: String,
    /// Table 42-3.
    pub(super) sensor_type: u8,
    /// Table 42-1.
    pub(super) reading_type: u8,
    pub(super) is_event_only: bool,
    pub(super) scale: Option<Scale>,
    /// As Get Sensor Thresholds would give them before anyone has set them.
    pub(super) thresholds: [u8; 7],
}

pub(super) fn describes_sensors(kind: u8) -> bool {
    matches!(kind, FULL | COMPACT | EVENT_ONLY)
}

/// One record may stand for several sensors. One that is cut short stands for none.
pub(super) fn parse(bytes: &[u8]) -> Vec<Record> {
    let (types_at, sharing_at, name_at) = match bytes.get(3) {
        Some(&FULL) => (12, None, 47),
        Some(&COMPACT) => (12, Some(23), 31),
        Some(&EVENT_ONLY) => (10, Some(12), 16),
        _ => return Vec::new(),
    };
    let Some((fixed, [code, text @ ..])) = bytes.split_at_checked(name_at) else {
        return Vec::new();
    };
    let full = fixed.first_chunk::<47>();
    let key = Key::new(fixed[5], fixed[6], fixed[7]);
    let record = Record {
        key,
        name: name(*code, text).unwrap_or_else(|| format!("Sensor {:#04x}", key.number)),
        sensor_type: fixed[types_at],
        reading_type: fixed[types_at + 1],
        is_event_only: fixed[3] == EVENT_ONLY,
        scale: full.and_then(Scale::of),
        thresholds: full.map_or([0; 7], |b| [b[18], b[41], b[40], b[39], b[38], b[37], b[36]]),
    };
    match sharing_at.map(|at| (fixed[at], fixed[at + 1])) {
        Some((sharing, first)) if sharing & 0x0f > 1 => {
            let one = |index: u8| {
                let suffix = suffix(sharing & 0x30 == 0x10, (first & 0x7f) + index);
                let key = Key { number: key.number.checked_add(index)?, ..key };
                Some(Record { key, name: format!("{}{suffix}", record.name), ..record.clone() })
            };
            (0..sharing & 0x0f).filter_map(one).collect()
        }
        _ => vec![record],
    }
}

/// Letters run from A to Z, and on from AA.
fn suffix(in_letters: bool, instance: u8) -> String {
    let letter = |index: u8| char::from(b'A' + index);
    match (in_letters, instance / 26) {
        (false, _) => instance.to_string(),
        (true, 0) => letter(instance).into(),
        (true, round) => [letter(round - 1), letter(instance % 26)].iter().collect(),
    }
}

/// 43.15.
fn name(code: u8, text: &[u8]) -> Option<String> {
    let text = &text[..text.len().min(usize::from(code & 0x1f))];
    let characters: Vec<u8> = match code >> 6 {
        1 => (text.iter().flat_map(|byte| [byte >> 4, byte & 0x0f]))
            .map(|digit| b"0123456789 -.:,_"[usize::from(digit)])
            .collect(),
        2 => text.chunks(3).flat_map(six_bit).collect(),
        // Latin-1, which firmware also sends under the code for Unicode.
        _ => text.iter().copied().take_while(|&byte| byte != 0).collect(),
    };
    let name: String = characters.into_iter().map(char::from).filter(|c| !c.is_control()).collect();
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

/// Three bytes hold four characters, the first in the lowest bits.
fn six_bit(bytes: &[u8]) -> impl Iterator<Item = u8> + use<> {
    let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
    (0..bytes.len() * 8 / 6).map(move |index| b' ' + (bits >> (6 * index) & 0x3f) as u8)
}
