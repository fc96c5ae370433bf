//! The memory modules, from SMBIOS's Memory Device structures (DSP0134, section 7.18).

use std::{fs::File, io::Read, path::Path};

use lariat_model::{identity::real_serial, text};
use serde::Serialize;
use smbioslib::{
    MemoryDeviceType, MemorySize, MemorySizeExtended, SMBiosData, SMBiosMemoryDevice, SMBiosString,
};

/// A large server's table takes some tens of kilobytes.
const LARGEST_TABLE: u64 = 1 << 20;
const LONGEST_TEXT: usize = 64;

#[derive(Debug, Serialize)]
pub(super) struct Dimm {
    locator: Option<String>,
    bank: Option<String>,
    size_bytes: Option<u64>,
    manufacturer: Option<String>,
    part_number: Option<String>,
    serial_number: Option<String>,
}

pub(super) fn find(root: &Path) -> Vec<Dimm> {
    let mut table = Vec::new();
    let file = File::open(root.join("sys/firmware/dmi/tables/DMI"));
    match file.and_then(|file| file.take(LARGEST_TABLE).read_to_end(&mut table)) {
        Ok(_) => parse(table),
        Err(_) => Vec::new(),
    }
}

pub(super) fn parse(table: Vec<u8>) -> Vec<Dimm> {
    let table = SMBiosData::from_vec_and_version(table, None);
    table.defined_struct_iter().filter_map(|device| dimm(&device)).collect()
}

fn dimm(device: &SMBiosMemoryDevice<'_>) -> Option<Dimm> {
    use MemoryDeviceType::{Eeprom, Eprom, Feprom, Flash, Rom};
    // Some boards list the chip that holds their firmware.
    if matches!(device.memory_type()?.value, Rom | Flash | Eeprom | Feprom | Eprom) {
        return None;
    }
    let size_bytes = match device.size()? {
        MemorySize::NotInstalled => return None,
        MemorySize::Unknown => None,
        MemorySize::Kilobytes(count) => Some(u64::from(count) << 10),
        MemorySize::Megabytes(count) => Some(u64::from(count) << 20),
        MemorySize::SeeExtendedSize => match device.extended_size() {
            Some(MemorySizeExtended::Megabytes(count)) => Some(u64::from(count) << 20),
            _ => None,
        },
    };
    let unless_placeholder = |field| clean(field).filter(|text| real_serial(text).is_some());
    Some(Dimm {
        locator: clean(device.device_locator()),
        bank: clean(device.bank_locator()),
        size_bytes,
        manufacturer: unless_placeholder(device.manufacturer()),
        part_number: unless_placeholder(device.part_number()),
        serial_number: unless_placeholder(device.serial_number()),
    })
}

fn clean(field: SMBiosString) -> Option<String> {
    Some(text::line(&field.to_utf8_lossy()?, LONGEST_TEXT)).filter(|text| !text.is_empty())
}
