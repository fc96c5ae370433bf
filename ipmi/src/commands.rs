//! The commands that ipmi-rs lacks.

use ipmi_rs::app::auth::PrivilegeLevel;
use ipmi_rs::connection::{IpmiCommand, Message, NetFn, NotEnoughData};

/// Whether the machine has power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    On,
    Off,
}

impl std::fmt::Display for Power {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::On => "on",
            Self::Off => "off",
        })
    }
}

/// What the machine boots from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootDevice {
    Network,
    Disk,
    Cdrom,
    /// The firmware's own menus.
    Setup,
}

/// An order to the firmware that goes before its own boot order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootOverride {
    pub device: BootDevice,
    /// False asks for a legacy boot, and some firmware switches its mode to oblige.
    pub uefi: bool,
    /// For every boot from now on, rather than the next.
    pub persistent: bool,
}

/// A command, and what errors call it.
pub(crate) trait Command: IpmiCommand + Clone {
    const NAME: &'static str;
}

/// For a command whose reply is its completion code alone.
macro_rules! acknowledged {
    ($command:ty, $name:literal) => {
        impl $crate::commands::Command for $command {
            const NAME: &'static str = $name;
        }

        impl ipmi_rs::connection::IpmiCommand for $command {
            type Output = ();
            type Error = std::convert::Infallible;

            fn parse_success_response(_: &[u8]) -> Result<(), Self::Error> {
                Ok(())
            }
        }
    };
}
pub(crate) use acknowledged;

/// 22.18. Every session starts at User, whatever it asked for when logging in.
#[derive(Clone, Copy)]
pub(crate) struct SetSessionPrivilege(pub(crate) PrivilegeLevel);
acknowledged!(SetSessionPrivilege, "Set Session Privilege Level");

impl From<SetSessionPrivilege> for Message {
    fn from(SetSessionPrivilege(level): SetSessionPrivilege) -> Self {
        Self::new_request(NetFn::App, 0x3b, vec![level.into()])
    }
}

/// 22.19, with the BMC's id for the session.
#[derive(Clone, Copy)]
pub(crate) struct CloseSession(pub(crate) u32);
acknowledged!(CloseSession, "Close Session");

impl From<CloseSession> for Message {
    fn from(CloseSession(id): CloseSession) -> Self {
        Self::new_request(NetFn::App, 0x3c, id.to_le_bytes().to_vec())
    }
}

/// 28.3. Cycle and reset are left out: they end in the state in which they began, so after a
/// lost reply nothing can tell whether they ran.
#[derive(Clone, Copy)]
pub(crate) enum ChassisControl {
    PowerOff = 0,
    PowerOn = 1,
    SoftOff = 5,
}
acknowledged!(ChassisControl, "Chassis Control");

impl From<ChassisControl> for Message {
    fn from(control: ChassisControl) -> Self {
        Self::new_request(NetFn::Chassis, 0x02, vec![control as u8])
    }
}

/// 28.12, with the parameters of table 28-14.
#[derive(Clone, Copy)]
pub(crate) enum SetBootOption {
    /// Keeps the boot flags when no power command follows them within 60 seconds.
    StopTimer,
    Flags(BootOverride),
}
acknowledged!(SetBootOption, "Set System Boot Options");

impl From<SetBootOption> for Message {
    fn from(option: SetBootOption) -> Self {
        let data = match option {
            SetBootOption::StopTimer => vec![3, 0x08],
            SetBootOption::Flags(BootOverride { device, uefi, persistent }) => {
                const VALID: u8 = 0x80;
                let flags = VALID | u8::from(persistent) << 6 | u8::from(uefi) << 5;
                let device = match device {
                    BootDevice::Network => 0x04,
                    BootDevice::Disk => 0x08,
                    BootDevice::Cdrom => 0x14,
                    BootDevice::Setup => 0x18,
                };
                vec![5, flags, device, 0, 0, 0]
            }
        };
        Self::new_request(NetFn::Chassis, 0x08, data)
    }
}

/// 28.2.
#[derive(Clone, Copy)]
pub(crate) struct GetChassisStatus;

impl Command for GetChassisStatus {
    const NAME: &'static str = "Get Chassis Status";
}

impl From<GetChassisStatus> for Message {
    fn from(_: GetChassisStatus) -> Self {
        Self::new_request(NetFn::Chassis, 0x01, Vec::new())
    }
}

impl IpmiCommand for GetChassisStatus {
    type Output = Power;
    type Error = NotEnoughData;

    fn parse_success_response(data: &[u8]) -> Result<Power, NotEnoughData> {
        let state = data.first().ok_or(NotEnoughData)?;
        Ok(if state & 1 == 1 { Power::On } else { Power::Off })
    }
}

/// 22.14.
#[derive(Clone, Copy)]
pub(crate) struct GetSystemGuid;

impl Command for GetSystemGuid {
    const NAME: &'static str = "Get System GUID";
}

impl From<GetSystemGuid> for Message {
    fn from(_: GetSystemGuid) -> Self {
        Self::new_request(NetFn::App, 0x37, Vec::new())
    }
}

impl IpmiCommand for GetSystemGuid {
    type Output = [u8; 16];
    type Error = NotEnoughData;

    fn parse_success_response(data: &[u8]) -> Result<[u8; 16], NotEnoughData> {
        data.first_chunk().copied().ok_or(NotEnoughData)
    }
}
