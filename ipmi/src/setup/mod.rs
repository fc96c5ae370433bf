//! A BMC's LAN settings and users.
//!
//! From inside its machine a BMC asks for no login: [`Bmc`] reads it, saves what a set-up will
//! change, makes the change and puts it back. That blocks. Over the LAN, [`answers`] finds out
//! whether an address is taken, and [`OwnUser`] changes a password.

mod access;
mod interface;
mod lan;
mod remote;
mod rotation;
mod users;

use std::io;
use std::net::Ipv4Addr;

pub use interface::{Bmc, Device, Interface, Patience};
pub use lan::{Channel, Lan, Source};
pub use remote::answers;
pub use rotation::OwnUser;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use self::access::Access;
use self::users::User;

/// What a BMC is to have.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// By default, the LAN channel that is in use.
    pub channel: Option<u8>,
    pub address: Ipv4Addr,
    pub netmask: Ipv4Addr,
    pub gateway: Option<Ipv4Addr>,
    pub vlan: Option<u16>,
    pub username: String,
    pub password: SecretString,
}

/// All that a set-up changes, as it was before. No BMC gives a password away, so none is here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    channel: u8,
    lan: Lan,
    access: Access,
    user: User,
}

impl Saved {
    /// Whether the user was there already, and so keeps its new password when all else is put back.
    pub fn had_user(&self) -> bool {
        self.user.existed
    }
}

impl std::fmt::Display for Saved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "user slot {} and channel {}, which had {}",
            self.user.slot, self.channel, self.lan
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the BMC did not answer {command}: {cause}")]
    Silent { command: &'static str, cause: io::Error },
    #[error("the BMC refused {command} with code {code:#04x}")]
    Refused { command: &'static str, code: u8 },
    #[error("the BMC gave an unreadable reply to {command}")]
    Malformed { command: &'static str },
    #[error("the BMC took too long, and {command} was not sent")]
    OutOfTime { command: &'static str },
    #[error("the BMC acknowledged its new {setting}, but did not take it")]
    NotTaken { setting: &'static str },
    #[error("the BMC has no LAN channel")]
    NoLan,
    #[error("the BMC has no LAN on channel {wanted}, only on {found:?}")]
    NoSuchChannel { wanted: u8, found: Vec<u8> },
    #[error("the BMC has no free user slot")]
    NoSlot,
    #[error("the {0} is longer than the 16 bytes that every BMC takes")]
    TooLong(&'static str),
}

impl Error {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Silent { .. } | Self::Malformed { .. } | Self::OutOfTime { .. } => {
                "reset the BMC, or update its firmware"
            }
            Self::Refused { .. } | Self::NotTaken { .. } => {
                "let the host configure the BMC (see its lockdown or KCS policy), and look at its password rules"
            }
            Self::NoLan => "set `bmc_setup: false` on the host",
            Self::NoSuchChannel { .. } => "correct `bmc_setup.channel`, or leave it out",
            Self::NoSlot => "delete a user that the BMC does not need",
            Self::TooLong(_) => "choose a shorter one",
        }
    }
}

/// None where the BMC says no: much of IPMI is optional.
fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Refused { code, .. }) if !crate::error::means_not_now(code) => Ok(None),
        Err(Error::Malformed { .. }) => Ok(None),
        result => result.map(Some),
    }
}

impl<I: Interface> Bmc<I> {
    /// Chooses a channel and a user slot, and reads what is there. It changes nothing.
    pub fn save(&mut self, wanted: &Wanted) -> Result<Saved, Error> {
        let channels = self.channels()?;
        let Channel { number: channel, lan, .. } = match wanted.channel {
            Some(wanted) => {
                *channels.iter().find(|found| found.number == wanted).ok_or_else(|| {
                    let found = channels.iter().map(|found| found.number).collect();
                    Error::NoSuchChannel { wanted, found }
                })?
            }
            None => Channel::in_use(&channels, Some(wanted.address)).ok_or(Error::NoLan)?,
        };
        let user = self.choose_user(channel, &wanted.username)?;
        Ok(Saved { channel, lan, access: self.access(channel, user.slot)?, user })
    }

    /// Gives what the BMC refused and a login may do without. After an error, [`Bmc::restore`].
    pub fn apply(&mut self, saved: &Saved, wanted: &Wanted) -> Result<Vec<String>, Error> {
        let Wanted { address, netmask, gateway, vlan, .. } = *wanted;
        let gateway = gateway.unwrap_or(Ipv4Addr::UNSPECIFIED);
        self.set_lan(
            saved.channel,
            Lan { source: Source::STATIC, address, netmask, gateway, vlan },
        )?;
        // After what is likelier to fail, as a password cannot be put back.
        self.set_user(saved.channel, &saved.user, &wanted.password)?;
        self.open_access(saved.channel, saved.user.slot, &saved.access)
    }

    /// Undoes however much of [`Bmc::apply`] was done, and can be repeated. It tries every part,
    /// and gives the first error.
    pub fn restore(&mut self, saved: &Saved) -> Result<(), Error> {
        // The network comes first: without it, nobody can reach the BMC to mend the rest.
        let lan = self.set_lan(saved.channel, saved.lan);
        let access = self.restore_access(saved.channel, saved.user.slot, &saved.access);
        let user = self.restore_user(saved.channel, &saved.user);
        lan.and(access).and(user)
    }
}
