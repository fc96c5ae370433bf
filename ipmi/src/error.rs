//! What can go wrong with a BMC, in words for the operator.

use std::io;
use std::net::SocketAddr;

use crate::Power;

/// Each message is one line with the BMC's address, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "BMC {address} does not answer: check its address and cable, that IPMI over LAN is enabled, and that no firewall drops UDP"
    )]
    Unreachable { address: SocketAddr },

    #[error("cannot send to BMC {address}: {cause}; check this server's routes and firewall")]
    Network { address: SocketAddr, cause: io::Error },

    #[error(
        "BMC {address} has no free session: close other IPMI clients, or wait a minute for their sessions to expire"
    )]
    Busy { address: SocketAddr },

    #[error(
        "BMC {address} answers but does not finish the login: try again, and reset the BMC if this lasts"
    )]
    LoginStalled { address: SocketAddr },

    #[error(
        "wrong password for {username:?} on BMC {address}: correct it before trying again, as repeated failures can lock the account"
    )]
    WrongPassword { address: SocketAddr, username: String },

    #[error(
        "BMC {address} does not know the user {username:?}: check the name, and that the account is enabled and not locked"
    )]
    UnknownUser { address: SocketAddr, username: String },

    #[error(
        "BMC {address} denies {username:?} the Operator privilege: enable the account for IPMI over LAN as Operator or Administrator"
    )]
    Privilege { address: SocketAddr, username: String },

    #[error(
        "the {field} for BMC {address} is longer than the {limit} bytes that IPMI allows: set a shorter one"
    )]
    TooLong { address: SocketAddr, field: &'static str, limit: usize },

    #[error(
        "BMC {address} takes neither cipher suite 17 nor 3: enable IPMI 2.0 with one of them, or update its firmware"
    )]
    NoCipherSuite { address: SocketAddr },

    #[error(
        "BMC {address} accepts the password but derives other session keys: set its IPMI encryption key (Kg) to all zeros"
    )]
    BmcKey { address: SocketAddr },

    #[error(
        "BMC {address} refused the login with RMCP+ status {status:#04x}: check its IPMI over LAN settings and the account"
    )]
    LoginRefused { address: SocketAddr, status: u8 },

    #[error("BMC {address} refused {command} with code {code:#04x}: {}", advice(*.code))]
    Refused { address: SocketAddr, command: &'static str, code: u8 },

    #[error(
        "BMC {address} gave an unreadable reply to {command}: reset it, or update its firmware"
    )]
    Malformed { address: SocketAddr, command: &'static str },

    #[error(
        "BMC {address} was told to switch the power {wanted}, but it did not change: check the power supplies and the BMC's event log"
    )]
    PowerUnchanged { address: SocketAddr, wanted: Power },

    /// The action may have run, so repeating it could run it twice.
    #[error(
        "BMC {address} did not confirm the {action}, which may have happened: look at the machine's power state before repeating it"
    )]
    Unconfirmed { address: SocketAddr, action: &'static str },
}

impl Error {
    /// Whether the BMC turned the account down, which it may count towards a lock-out.
    pub fn is_of_the_login(&self) -> bool {
        matches!(
            self,
            Self::WrongPassword { .. } | Self::UnknownUser { .. } | Self::Privilege { .. }
        )
    }

    /// Whether trying the same again later is safe and may help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. }
            | Self::Network { .. }
            | Self::Busy { .. }
            | Self::LoginStalled { .. } => true,
            Self::Refused { code, .. } => means_not_now(*code),
            Self::WrongPassword { .. }
            | Self::UnknownUser { .. }
            | Self::Privilege { .. }
            | Self::TooLong { .. }
            | Self::NoCipherSuite { .. }
            | Self::BmcKey { .. }
            | Self::LoginRefused { .. }
            | Self::Malformed { .. }
            | Self::PowerUnchanged { .. }
            | Self::Unconfirmed { .. } => false,
        }
    }
}

/// Whether a completion code (table 5-2) says busy, timed out, starting up or in the wrong state.
pub(crate) fn means_not_now(code: u8) -> bool {
    matches!(code, 0xc0 | 0xc3 | 0xce..=0xd2 | 0xd5)
}

fn advice(code: u8) -> &'static str {
    match code {
        0xc1 | 0xc2 | 0xc9 | 0xcc => "its firmware does not support this; look for an update",
        0xd4 => "Operator sessions may not do this; check its privilege and lockdown settings",
        0xd5 => "not possible in the machine's present state; try again shortly",
        0xd6 => "the function is disabled; enable it in the BMC's settings",
        _ if means_not_now(code) => "it is busy or starting up; try again shortly",
        _ => "see its event log, and reset it if this lasts",
    }
}
