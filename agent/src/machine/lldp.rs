//! Reads what a switch says of itself in an LLDP frame (IEEE 802.1AB, clause 8).

use std::{iter, net::IpAddr};

use lariat_model::{Mac, text};
use serde::Serialize;

pub(super) const ETHERTYPE: u16 = 0x88cc;
const LONGEST_TEXT: usize = 128;

const END: u8 = 0;
const CHASSIS_ID: u8 = 1;
const PORT_ID: u8 = 2;
const TIME_TO_LIVE: u8 = 3;
const PORT_DESCRIPTION: u8 = 4;
const SYSTEM_NAME: u8 = 5;
const ORGANIZATIONAL: u8 = 127;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(super) struct Advertisement {
    #[serde(skip)]
    pub sender: Option<Mac>,
    pub system_name: Option<String>,
    pub chassis_id: String,
    pub port_id: String,
    pub port_description: Option<String>,
    /// The VLAN of the port's untagged frames.
    pub vlan: Option<u16>,
}

/// `None` for a frame that is not LLDP, lacks a mandatory field, or says that the port shuts down.
pub(super) fn parse(frame: &[u8]) -> Option<Advertisement> {
    let (addresses, rest) = frame.split_at_checked(12)?;
    let mut fields = fields(rest.strip_prefix(&ETHERTYPE.to_be_bytes())?);
    let (
        (CHASSIS_ID, [chassis_kind, chassis @ ..]),
        (PORT_ID, [port_kind, port @ ..]),
        (TIME_TO_LIVE, &[high, low, ..]),
    ) = (fields.next()?, fields.next()?, fields.next()?)
    else {
        return None;
    };
    if [high, low] == [0, 0] {
        return None;
    }
    let mut heard = Advertisement {
        sender: Mac::from_bytes(&addresses[6..]),
        system_name: None,
        // The two fields number their subtypes differently.
        chassis_id: identifier(chassis, *chassis_kind == 4, *chassis_kind == 5)?,
        port_id: identifier(port, *port_kind == 3, *port_kind == 4)?,
        port_description: None,
        vlan: None,
    };
    for field in fields {
        match field {
            (PORT_DESCRIPTION, value) => heard.port_description = words(value),
            (SYSTEM_NAME, value) => heard.system_name = words(value),
            // IEEE 802.1's Port VLAN ID, in which zero is none.
            (ORGANIZATIONAL, &[0x00, 0x80, 0xc2, 1, high, low]) => {
                heard.vlan =
                    Some(u16::from_be_bytes([high, low])).filter(|id| (1..4095).contains(id));
            }
            _ => {}
        }
    }
    Some(heard)
}

/// Each has seven bits of type and nine of length. One that is cut short ends the list.
fn fields(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    iter::from_fn(move || {
        let (&[first, second], rest) = bytes.split_first_chunk()?;
        let length = u16::from_be_bytes([first & 1, second]);
        let (value, rest) = rest.split_at_checked(length.into())?;
        bytes = rest;
        Some((first >> 1, value))
    })
    .take_while(|(kind, _)| *kind != END)
}

fn identifier(value: &[u8], is_mac: bool, is_address: bool) -> Option<String> {
    // An address begins with IANA's number for its family.
    let address = match value {
        [1, rest @ ..] if is_address => <[u8; 4]>::try_from(rest).ok().map(IpAddr::from),
        [2, rest @ ..] if is_address => <[u8; 16]>::try_from(rest).ok().map(IpAddr::from),
        _ => None,
    };
    let is_text = str::from_utf8(value)
        .is_ok_and(|text| !text.trim_end_matches('\0').contains(char::is_control));
    if let Some(address) = address {
        Some(address.to_string())
    } else if is_text && !(is_mac && value.len() == 6) {
        words(value)
    } else {
        let pairs: Vec<String> = value.iter().map(|byte| format!("{byte:02x}")).collect();
        words(pairs.join(":").as_bytes())
    }
}

/// Some switches send a C string's final zero too.
fn words(value: &[u8]) -> Option<String> {
    let line = text::line(String::from_utf8_lossy(value).trim_end_matches('\0'), LONGEST_TEXT);
    (!line.trim().is_empty()).then_some(line)
}
