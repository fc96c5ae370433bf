//! What kind of program sent a request, and what it is to boot next.

use std::fmt;

use dhcproto::v4::MessageType;
use lariat_model::{
    explain::{IPXE, NO_FIRMWARE},
    inventory::Firmware,
};

use crate::{
    Network, Request,
    wire::{self, option},
};

/// iPXE's features, in option 175.
const HTTP: u8 = 0x13;
const BZIMAGE: u8 = 0x18;
const EFI: u8 = 0x24;

/// In option 93.
const ARM64: u16 = 11;
const ARM64_HTTP: u16 = 19;

/// A number is the architecture, from option 93.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Client {
    Pxe(u16),
    HttpBoot(u16),
    Ipxe(u16),
    /// An iPXE, as a NIC's ROM may be, that cannot fetch a kernel over HTTP.
    WeakIpxe(u16),
    /// An operating system, or a BMC.
    Other,
}

pub(crate) enum Next {
    Nothing,
    Tftp(&'static str),
    Http(&'static str),
    Script { query: &'static str },
    UnknownArchitecture(u16),
}

impl Client {
    pub(crate) fn of(request: &Request) -> Self {
        let vendor = request.option(option::VENDOR_CLASS).unwrap_or_default();
        // A ROM that leaves out option 93 may still say `PXEClient:Arch:00007`.
        let from_vendor = || std::str::from_utf8(vendor).ok()?.split(':').nth(2)?.parse().ok();
        let architecture = request.number(option::ARCHITECTURE).or_else(from_vendor).unwrap_or(0);

        // iPXE sends its user class without the length that RFC 3004 asks for.
        if matches!(request.option(option::USER_CLASS), Some(b"iPXE" | b"\x04iPXE")) {
            let can_boot = request.option(option::IPXE).is_none_or(|features| {
                let has = |feature| wire::suboption(features, feature).is_some();
                has(HTTP) && (has(BZIMAGE) || has(EFI))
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

    pub(crate) fn next(self, network: &Network<'_>) -> Next {
        let loader = |number, is_ipxe_rom, by: fn(&'static str) -> Next| {
            (network.loader)(number, is_ipxe_rom).map_or(Next::UnknownArchitecture(number), by)
        };
        match self {
            Self::Pxe(number) => loader(number, false, Next::Tftp),
            Self::WeakIpxe(number) => loader(number, true, Next::Tftp),
            Self::HttpBoot(number) => loader(number, false, Next::Http),
            Self::Ipxe(ARM64 | ARM64_HTTP) => Next::Script { query: "?arch=arm64" },
            Self::Ipxe(_) => Next::Script { query: "" },
            Self::Other => Next::Nothing,
        }
    }

    pub(crate) fn firmware(self) -> Option<Firmware> {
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
            Self::Ipxe(_) => IPXE,
            Self::WeakIpxe(_) => "an iPXE without HTTP",
            Self::Other => NO_FIRMWARE,
        })
    }
}

impl Request {
    /// What kind of firmware it is, if this is the start of a network boot.
    pub fn booting(&self) -> Option<String> {
        let client = Client::of(self);
        (self.kind == MessageType::Discover && client != Client::Other).then(|| client.to_string())
    }
}
