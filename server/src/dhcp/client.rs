//! What kind of program sent a request, and what it is to boot next.

use std::{collections::BTreeMap, fmt};

use lariat_model::inventory::Firmware;

use super::wire::{self, Request, option};
use crate::loaders::Loader;

/// iPXE's features, in option 175.
const HTTP: u8 = 0x13;
const BZIMAGE: u8 = 0x18;
const EFI: u8 = 0x24;

/// A number is the architecture, from option 93.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    Pxe(u16),
    HttpBoot(u16),
    Ipxe(u16),
    /// An iPXE, as a NIC's ROM may be, that cannot fetch a kernel over HTTP.
    WeakIpxe(u16),
    /// An operating system, or a BMC.
    Other,
}

pub(super) enum Next {
    Nothing,
    Tftp(&'static Loader),
    Http(&'static Loader),
    Script,
    UnknownArchitecture(u16),
}

impl Client {
    pub(super) fn of(request: &Request) -> Self {
        let vendor = request.option(option::VENDOR_CLASS).unwrap_or_default();
        // A ROM that leaves out option 93 may still say `PXEClient:Arch:00007`.
        let from_vendor = || std::str::from_utf8(vendor).ok()?.split(':').nth(2)?.parse().ok();
        let architecture = request.number(option::ARCHITECTURE).or_else(from_vendor).unwrap_or(0);

        // iPXE sends its user class without the length that RFC 3004 asks for.
        if matches!(request.option(option::USER_CLASS), Some(b"iPXE" | b"\x04iPXE")) {
            let can_boot = request.option(option::IPXE).is_none_or(|encapsulated| {
                let mut features = BTreeMap::new();
                wire::gather(encapsulated, &mut features);
                features.contains_key(&HTTP)
                    && (features.contains_key(&BZIMAGE) || features.contains_key(&EFI))
            });
            if can_boot { Self::Ipxe(architecture) } else { Self::WeakIpxe(architecture) }
        } else if vendor.starts_with(b"PXEClient") {
            Self::Pxe(architecture)
        } else if vendor.starts_with(b"HTTPClient") {
            Self::HttpBoot(architecture)
        } else {
            Self::Other
        }
    }

    pub(super) fn next(self) -> Next {
        let loader = |number, is_ipxe_rom, by: fn(&'static Loader) -> Next| {
            Loader::for_architecture(number, is_ipxe_rom)
                .map_or(Next::UnknownArchitecture(number), by)
        };
        match self {
            Self::Pxe(number) => loader(number, false, Next::Tftp),
            Self::WeakIpxe(number) => loader(number, true, Next::Tftp),
            Self::HttpBoot(number) => loader(number, false, Next::Http),
            Self::Ipxe(_) => Next::Script,
            Self::Other => Next::Nothing,
        }
    }

    pub(super) fn firmware(self) -> Option<Firmware> {
        match self {
            Self::Pxe(0) | Self::Ipxe(0) | Self::WeakIpxe(0) => Some(Firmware::Bios),
            Self::Other => None,
            _ => Some(Firmware::Uefi),
        }
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pxe(0) => "BIOS PXE",
            Self::Pxe(_) => "UEFI PXE",
            Self::HttpBoot(_) => "UEFI HTTP boot",
            Self::Ipxe(_) => "iPXE",
            Self::WeakIpxe(_) => "an iPXE without HTTP",
            Self::Other => "a DHCP client",
        })
    }
}
