//! What can go wrong with a Redfish BMC, in words for the operator.

use std::{io, net::SocketAddr};

use lariat_ipmi::Power;
use lariat_model::inventory::Fingerprint;
use reqwest::StatusCode;

/// Each message follows the BMC's address, and has the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "does not answer over HTTPS ({0}): check its address and cable, and that Redfish is enabled"
    )]
    Unreachable(String),

    #[error(
        "cannot agree on TLS ({0}): it needs TLS 1.2 or later with ECDHE, and a key of at least 2048 bits if RSA; update its firmware or its certificate, or use ipmi://"
    )]
    Tls(String),

    #[error(
        "presents a certificate that cannot be verified ({why}), so no password was sent: if it is the BMC's own, add `fingerprint: {presented}` to the host's `bmc`, or give the server its CA with --bmc-ca"
    )]
    Unverified { presented: Fingerprint, why: &'static str },

    #[error(
        "presents another certificate than the one in `bmc.fingerprint`, so no password was sent: if it was replaced on purpose, write `fingerprint: {0}` in the host's `bmc`"
    )]
    NotPinned(Fingerprint),

    #[error(
        "refuses the password for {0:?}: correct the login before trying again, as repeated failures can lock the account"
    )]
    WrongLogin(String),

    #[error("has no free session: close other Redfish clients, or wait for theirs to expire")]
    Busy,

    #[error("refused {request} with {status}{said}: {}", advice(*.status, *.passing))]
    Refused { request: String, status: StatusCode, said: String, passing: bool },

    #[error("gave {0}: check that this is a Redfish service, or update its firmware")]
    Malformed(String),

    #[error("points to {0}, which is not followed: give the BMC's own address in `bmc.url`")]
    Elsewhere(String),

    #[error("has {count} systems, so `bmc.url` must name one: {urls}")]
    SeveralSystems { count: usize, urls: String },

    #[error("has no system {wanted}: correct `bmc.url`; it has {urls}")]
    NoSuchSystem { wanted: String, urls: String },

    #[error("does not offer {wanted}, only [{offered}]: update its firmware, or use ipmi://")]
    Unsupported { wanted: String, offered: String },

    #[error(
        "was told to switch the power {0}, but it did not change: check the power supplies and the BMC's event log"
    )]
    PowerUnchanged(Power),

    #[error("gives the power state as {0}: it may be starting up; try again shortly")]
    UnknownState(String),

    #[error("says that the machine is still powering off: try again, or cycle it")]
    StillPoweringOff,

    /// The action may have run, so repeating it could run it twice.
    #[error(
        "did not confirm the {0}, which may have happened: look at the machine's power state before repeating it"
    )]
    Unconfirmed(&'static str),
}

impl Error {
    pub(super) fn of_transport(error: &reqwest::Error) -> Self {
        let mut cause: &(dyn std::error::Error + 'static) = error;
        // An I/O error's `source` skips the error that it wraps.
        while let Some(next) = match cause.downcast_ref::<io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
            None => cause.source(),
        } {
            cause = next;
        }
        match cause.is::<rustls::Error>() {
            true => Self::Tls(cause.to_string()),
            false if error.is_timeout() => Self::Unreachable("timed out".into()),
            false => Self::Unreachable(cause.to_string()),
        }
    }

    /// Whether trying the same again later is safe and may help.
    pub(super) fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::Busy
                | Self::UnknownState(_)
                | Self::Refused { passing: true, .. }
        )
    }

    /// Whether the BMC may have counted a failure against the account.
    pub(crate) fn is_of_the_login(&self) -> bool {
        matches!(self, Self::WrongLogin(_) | Self::Refused { status: StatusCode::FORBIDDEN, .. })
    }

    /// Keeps a caller from retrying an `action` that may have run.
    pub(super) fn in_doubt(self, action: &'static str) -> Self {
        if self.is_transient() { Self::Unconfirmed(action) } else { self }
    }

    pub(crate) fn at(self, bmc: SocketAddr) -> crate::Error {
        let (transient, silent) = (self.is_transient(), matches!(self, Self::Unreachable(_)));
        crate::Error::Bmc { message: format!("BMC {bmc} {self}"), transient, silent }
    }
}

fn advice(status: StatusCode, passing: bool) -> &'static str {
    match status {
        _ if passing => "it is busy or starting up; try again shortly",
        StatusCode::FORBIDDEN => "give the account the Operator or Administrator role",
        StatusCode::NOT_FOUND => "check `bmc.url`, and that Redfish is enabled",
        _ => "see its event log, and reset it if this lasts",
    }
}
