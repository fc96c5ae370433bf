//! LAN channels and their addresses (chapter 23).

use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::interface::{APP, Bmc, Interface, Op, TRANSPORT};
use super::{Error, optional};

const GET_CHANNEL_INFO: Op = Op("Get Channel Info", APP, 0x42);
const SET: Op = Op("Set LAN Configuration Parameters", TRANSPORT, 0x01);
const GET: Op = Op("Get LAN Configuration Parameters", TRANSPORT, 0x02);

/// Table 6-3.
const MEDIUM_802_3: u8 = 0x04;

// Table 23-4.
const SET_IN_PROGRESS: u8 = 0;
const ADDRESS: u8 = 3;
const SOURCE: u8 = 4;
const MAC: u8 = 5;
const NETMASK: u8 = 6;
const GATEWAY: u8 = 12;
const VLAN: u8 = 20;

const COMPLETE: u8 = 0;
const IN_PROGRESS: u8 = 1;
const COMMIT: u8 = 2;

const TAGGED: u16 = 0x8000;
const TAG: u16 = 0x0fff;

/// Firmware restarts its network for each change, and until then reads as it did before.
const MOST_READINGS: u32 = 15;

/// Where a BMC's address comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source(u8);

impl Source {
    pub(crate) const STATIC: Self = Self(1);
    pub const DHCP: Self = Self(2);
}

/// In ipmitool's words, which Facter passes on.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            0 => "Unspecified",
            1 => "Static Address",
            2 => "DHCP Address",
            3 => "BIOS Assigned Address",
            _ => "Other",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lan {
    pub source: Source,
    pub address: Ipv4Addr,
    pub netmask: Ipv4Addr,
    /// 0.0.0.0 for none.
    pub gateway: Ipv4Addr,
    pub vlan: Option<u16>,
}

impl fmt::Display for Lan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.netmask.to_bits().leading_ones())?;
        if self.source == Source::DHCP {
            f.write_str(" by DHCP")?;
        }
        if !self.gateway.is_unspecified() {
            write!(f, " via {}", self.gateway)?;
        }
        self.vlan.map_or(Ok(()), |vlan| write!(f, " on VLAN {vlan}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channel {
    pub number: u8,
    pub lan: Lan,
    pub mac: Option<[u8; 6]>,
}

impl Channel {
    /// The one that has `address`, or else any address, or else the first. A link-local address
    /// counts least: it is what the USB link to the host has, which some BMCs call a LAN too.
    pub fn in_use(channels: &[Self], address: Option<Ipv4Addr>) -> Option<Self> {
        channels.iter().copied().min_by_key(|channel| {
            let held = channel.lan.address;
            (Some(held) != address, held.is_link_local(), held.is_unspecified())
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Vlan(Option<u16>),
    Source(Source),
    Address(Ipv4Addr),
    Netmask(Ipv4Addr),
    Gateway(Ipv4Addr),
}

impl Setting {
    fn name(self) -> &'static str {
        match self {
            Self::Vlan(_) => "VLAN",
            Self::Source(_) => "address source",
            Self::Address(_) => "address",
            Self::Netmask(_) => "netmask",
            Self::Gateway(_) => "gateway",
        }
    }

    /// Firmware may have no way to be without a gateway, or to go back to a source that only it
    /// can choose.
    fn is_essential(self) -> bool {
        match self {
            Self::Gateway(gateway) => !gateway.is_unspecified(),
            Self::Source(source) => [Source::STATIC, Source::DHCP].contains(&source),
            _ => true,
        }
    }
}

impl<I: Interface> Bmc<I> {
    /// The 802.3 channels. Most BMCs have one, number 1; HPE's is 2, and Intel's are 1 and 3.
    pub fn channels(&mut self) -> Result<Vec<Channel>, Error> {
        let mut channels = Vec::new();
        for number in 1..=11 {
            let is_lan = match self.read(GET_CHANNEL_INFO, &[number]) {
                Ok([_, medium]) => medium & 0x7f == MEDIUM_802_3,
                Err(error @ (Error::Silent { .. } | Error::OutOfTime { .. })) => return Err(error),
                Err(_) => false,
            };
            // A channel whose port is not fitted is listed, and has no settings.
            if is_lan && let Some(lan) = optional(self.lan(number))? {
                channels.push(Channel { number, lan, mac: optional(self.get(number, MAC))? });
            }
        }
        Ok(channels)
    }

    fn lan(&mut self, channel: u8) -> Result<Lan, Error> {
        Ok(Lan {
            source: self.source(channel)?,
            address: self.get::<4>(channel, ADDRESS)?.into(),
            netmask: self.get::<4>(channel, NETMASK)?.into(),
            gateway: optional(self.get::<4>(channel, GATEWAY))?.unwrap_or_default().into(),
            vlan: self.vlan(channel)?,
        })
    }

    fn source(&mut self, channel: u8) -> Result<Source, Error> {
        self.get(channel, SOURCE).map(|[source]| Source(source & 0x0f))
    }

    fn vlan(&mut self, channel: u8) -> Result<Option<u16>, Error> {
        Ok(Some(self.vlan_bits(channel)?).filter(|bits| bits & TAGGED != 0).map(|bits| bits & TAG))
    }

    fn vlan_bits(&mut self, channel: u8) -> Result<u16, Error> {
        Ok(optional(self.get(channel, VLAN))?.map_or(0, u16::from_le_bytes))
    }

    fn get<const N: usize>(&mut self, channel: u8, parameter: u8) -> Result<[u8; N], Error> {
        let reply = self.call(GET, &[channel, parameter, 0, 0])?;
        // The first byte is the parameter's revision.
        let value = reply.get(1..).and_then(<[u8]>::first_chunk);
        value.copied().ok_or(Error::Malformed { command: GET.0 })
    }

    pub(super) fn set_lan(&mut self, channel: u8, lan: Lan) -> Result<(), Error> {
        // OpenBMC would keep the static address beside the leased one, and not show it.
        if lan.source == Source::DHCP && self.source(channel)? == Source::STATIC {
            optional(self.call(SET, &[channel, ADDRESS, 0, 0, 0, 0]))?;
        }
        // A new tag can make a new interface, which has no address. And no address is taken while
        // DHCP is on.
        let mut settings = vec![Setting::Vlan(lan.vlan)];
        if lan.source != Source::DHCP {
            settings.extend([
                Setting::Source(Source::STATIC),
                Setting::Address(lan.address),
                Setting::Netmask(lan.netmask),
                Setting::Gateway(lan.gateway),
            ]);
        }
        if lan.source != Source::STATIC {
            settings.push(Setting::Source(lan.source));
        }

        // Twice, since firmware checks one setting against the others, and resets some with others.
        for is_last_round in [false, true] {
            // What was leased may still be shown when DHCP has been turned off, and then be dropped.
            let was_leased = !is_last_round && self.source(channel)? == Source::DHCP;
            for &setting in &settings {
                let is_doubtful =
                    was_leased && !matches!(setting, Setting::Vlan(_) | Setting::Source(_));
                if !is_doubtful && self.has(channel, setting)? {
                    continue;
                }
                match self.change(channel, setting) {
                    Err(Error::Refused { .. } | Error::NotTaken { .. })
                        if !(is_last_round && setting.is_essential()) => {}
                    changed => changed?,
                }
            }
        }
        Ok(())
    }

    fn has(&mut self, channel: u8, setting: Setting) -> Result<bool, Error> {
        Ok(match setting {
            Setting::Vlan(vlan) => self.vlan(channel)? == vlan,
            Setting::Source(source) => self.source(channel)? == source,
            Setting::Address(address) => self.get(channel, ADDRESS)? == address.octets(),
            Setting::Netmask(netmask) => self.get(channel, NETMASK)? == netmask.octets(),
            Setting::Gateway(gateway) => {
                optional(self.get::<4>(channel, GATEWAY))?.unwrap_or_default() == gateway.octets()
            }
        })
    }

    /// Each setting has a transaction of its own, as firmware is tested against ipmitool.
    fn change(&mut self, channel: u8, setting: Setting) -> Result<(), Error> {
        let (parameter, value) = match setting {
            Setting::Vlan(Some(vlan)) => (VLAN, (TAGGED | vlan).to_le_bytes().to_vec()),
            // Zero is not a valid tag, even for one that is off.
            Setting::Vlan(None) => (VLAN, (self.vlan_bits(channel)? & TAG).to_le_bytes().to_vec()),
            Setting::Source(Source(source)) => (SOURCE, vec![source]),
            Setting::Address(address) => (ADDRESS, address.octets().to_vec()),
            Setting::Netmask(netmask) => (NETMASK, netmask.octets().to_vec()),
            Setting::Gateway(gateway) => (GATEWAY, gateway.octets().to_vec()),
        };
        // The lock is optional, and only advises. One that is held is a dead program's, perhaps ours.
        optional(self.call(SET, &[channel, SET_IN_PROGRESS, IN_PROGRESS]))?;
        let written = self.write(&[&[channel, parameter][..], &value].concat());
        let committed = optional(self.call(SET, &[channel, SET_IN_PROGRESS, COMMIT]));
        let completed = optional(self.call(SET, &[channel, SET_IN_PROGRESS, COMPLETE]));
        written.and(committed).and(completed)?;

        for _ in 0..MOST_READINGS {
            if optional(self.has(channel, setting))? == Some(true) || !setting.is_essential() {
                return Ok(());
            }
            self.pause();
        }
        Err(Error::NotTaken { setting: setting.name() })
    }

    fn write(&mut self, request: &[u8]) -> Result<(), Error> {
        let mut tries = 0;
        loop {
            tries += 1;
            match self.call(SET, request) {
                // "Invalid data" is also said while the last change is still being made.
                Err(Error::Refused { code: 0xcc, .. }) if tries < 5 => self.pause(),
                // "Unspecified error" is also said of a change that is made.
                Ok(_) | Err(Error::Refused { code: 0xff, .. }) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }
}
