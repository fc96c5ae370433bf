//! Hardware health: sensors, the event log, the identify light, and resetting the BMC.
//!
//! The words for types, units and events are ipmi-rs's. Its commands are not used: they read a
//! record only whole, and one that they cannot parse loses the way to the next.

mod commands;
mod controls;
mod event_log;
mod meaning;
mod record;
mod repository;
mod scale;
mod sensors;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

pub use controls::Light;
pub use event_log::{Clearing, EventLog, LogEntry};
pub use meaning::Severity;
pub use repository::Repository;
pub use sensors::{Reading, Sensor, Thresholds, Unavailable};

use crate::commands::Command;
use crate::{Error, Session};

/// What this module needs of a session.
trait Bmc {
    async fn call<C: Command>(&mut self, command: C) -> Result<C::Output, Error>;
    async fn call_once<C: Command>(&mut self, command: C) -> Result<C::Output, Error>;
    async fn pause(&mut self);
    fn address(&self) -> SocketAddr;

    fn malformed<C: Command>(&self) -> Error {
        Error::Malformed { address: self.address(), command: C::NAME }
    }
}

impl Bmc for Session {
    async fn call<C: Command>(&mut self, command: C) -> Result<C::Output, Error> {
        Session::call(self, command).await
    }

    async fn call_once<C: Command>(&mut self, command: C) -> Result<C::Output, Error> {
        Session::call_once(self, command).await
    }

    async fn pause(&mut self) {
        tokio::time::sleep(self.timing.poll).await;
    }

    fn address(&self) -> SocketAddr {
        Session::address(self)
    }
}

impl Session {
    /// The BMC's descriptions of its sensors. They take some hundreds of commands to read, so
    /// `known` is given back if the BMC says that they have not changed since.
    pub async fn repository(&mut self, known: Option<Repository>) -> Result<Repository, Error> {
        repository::read(self, known).await
    }

    /// Reads every sensor. One that the BMC will not read is listed as unavailable.
    pub async fn sensors(&mut self, repository: &Repository) -> Result<Vec<Sensor>, Error> {
        sensors::read(self, repository).await
    }

    /// The newest `limit` entries of the system event log.
    pub async fn event_log(&mut self, names: &Repository, limit: u16) -> Result<EventLog, Error> {
        event_log::read(self, names, limit).await
    }

    /// Empties the event log, if it is still as [`EventLog::mark`] says. With no mark it is
    /// emptied whatever it holds.
    pub async fn clear_event_log(&mut self, mark: Option<&str>) -> Result<Clearing, Error> {
        event_log::clear(self, mark).await
    }

    /// Sets the identify light, and says how: not every BMC can leave it on for good.
    pub async fn identify(&mut self, light: Light) -> Result<Light, Error> {
        controls::identify(self, light).await
    }

    /// Restarts the BMC, and says whether it acknowledged that. Many restart before they reply.
    /// The command is sent again only if it was refused for want of Administrator privilege.
    pub async fn reset_bmc(mut self) -> Result<bool, Error> {
        let mut reset = controls::reset(&mut self).await;
        if let Err(Error::Refused { code: 0xd4, .. }) = reset {
            self = self.into_administrator().await?;
            reset = controls::reset(&mut self).await;
        }
        // A BMC that is restarting would leave Close Session unanswered.
        if reset.is_err() {
            self.close().await;
        }
        reset
    }
}
