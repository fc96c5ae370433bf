//! Why an operation did not happen. The doors turn it into HTTP.

use lariat_model::lifecycle::Refusal;

use crate::store;

/// Each message is for the operator: it names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request could never succeed as it is.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The request clashes with how things stand.
    #[error("{0}")]
    Conflict(String),
    /// The thing is no longer as the caller last saw it.
    #[error("{0}")]
    Stale(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    TooMany(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    /// A BMC did not do as it was asked. Where it is `silent`, there may be none at that address.
    #[error("{message}")]
    Bmc { message: String, transient: bool, silent: bool },
    /// The server's own trouble, which may pass.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The database's own words may quote stored values, so they go to the log alone.
impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        use store::Error::{Backlog, ClaimLost, Outage};
        if let Outage(_) | Backlog | ClaimLost(_) = error {
            return Self::Unavailable(error.to_string());
        }
        tracing::error!(%error, "the database failed");
        Self::Unavailable("the database failed: see the server's log, then try again".into())
    }
}

impl From<lariat_ipmi::Error> for Error {
    fn from(error: lariat_ipmi::Error) -> Self {
        use lariat_ipmi::Error::{Network, Unreachable};
        let silent = matches!(error, Unreachable { .. } | Network { .. });
        Self::Bmc { message: error.to_string(), transient: error.is_transient(), silent }
    }
}

impl From<lariat_model::Invalid> for Error {
    fn from(invalid: lariat_model::Invalid) -> Self {
        Self::Invalid(invalid.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            // It is about to fail or to be excused, and an agent would take a refusal as final.
            Refusal::Overdue => Self::Unavailable(format!("{refusal}: try again")),
            _ => Self::Conflict(refusal.to_string()),
        }
    }
}

/// An error and all that led to it, on one line.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut causes: Vec<String> = causes.map(ToString::to_string).collect();
    causes.dedup_by(|cause, effect| effect.ends_with(cause.as_str()));
    causes.join(": ")
}
