//! What the agent finds in a machine: one NIC, one disk, and a serial number of its own.

use anyhow::Result;
use lariat_model::agent::{Facts, Stage};
use lariat_model::identity::Identity;
use lariat_model::inventory::Disk;
use serde_json::json;

use super::Machine;

pub(super) fn uuid(number: u32) -> [u8; 16] {
    (0x4c41_5249_4154_4000_8000_0000_0000_0000 + u128::from(number)).to_be_bytes()
}

fn uuid_text(machine: &Machine) -> String {
    let hex = hex::encode(uuid(machine.number()));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(super) fn identity(machine: &Machine) -> Identity {
    let serial = Some(format!("SYS{}", machine.number()));
    Identity { macs: vec![machine.mac()], serial, uuid: Some(uuid_text(machine)) }
}

pub(super) fn disk(machine: &Machine) -> Result<Disk> {
    let serial = format!("DISK{}", machine.number());
    let disk = json!({"device": "/dev/sda", "serial": serial, "size": 480_103_981_056_u64});
    Ok(serde_json::from_value(disk)?)
}

pub(super) fn facts(machine: &Machine, stage: Stage) -> Result<Facts> {
    let facts = (include_str!("facts.json").replace("$NUMBER", &machine.number().to_string()))
        .replace("$MAC", &machine.mac().to_string())
        .replace("$UUID", &uuid_text(machine))
        .replace("$STAGE", stage.as_str())
        .replace("$VERSION", env!("CARGO_PKG_VERSION"));
    Ok(Facts { facts: serde_json::from_str(&facts)? })
}
