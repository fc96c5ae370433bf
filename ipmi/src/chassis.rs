//! Power and boot operations.
//!
//! An acknowledgement does not mean that a power command ran, nor silence that it did not. So
//! the state is read before and after, and a command is never repeated blindly.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::commands::{ChassisControl, GetChassisStatus, GetSystemGuid, SetBootOption};
use crate::{BootOverride, Error, Power, Session};

/// A BMC forgets a session after a minute without a command (6.12.15).
const KEEP_ALIVE: Duration = Duration::from_secs(20);

impl Session {
    /// Reads the power state.
    pub async fn power(&mut self) -> Result<Power, Error> {
        self.call(GetChassisStatus).await
    }

    /// Returns once the machine is on. Sends no command if it already is.
    pub async fn power_on(&mut self) -> Result<(), Error> {
        self.power_on_after(async {}).await
    }

    /// As [`Self::power_on`], with a wait for `turn` before the command.
    pub async fn power_on_after(&mut self, turn: impl Future<Output = ()>) -> Result<(), Error> {
        match self.power().await? {
            Power::On => Ok(()),
            Power::Off => self.start(turn).await,
        }
    }

    /// Cuts the power, and returns once it is off. Sends no command if it already is.
    pub async fn power_off(&mut self) -> Result<(), Error> {
        match self.power().await? {
            Power::On => self.switch(Power::Off).await,
            Power::Off => Ok(()),
        }
    }

    /// Switches the machine off, if it is on, and then on, confirming each.
    ///
    /// After an error that [`Error::is_transient`], the machine has not been started, and the
    /// call can be repeated.
    pub async fn power_cycle(&mut self) -> Result<(), Error> {
        self.power_cycle_after(async {}).await
    }

    /// As [`Self::power_cycle`], with a wait for `turn` between off and on.
    pub async fn power_cycle_after(&mut self, turn: impl Future<Output = ()>) -> Result<(), Error> {
        if self.power().await? == Power::On {
            self.switch(Power::Off).await?;
            // As in the BMC's own cycle, which stays off for a second or more (28.3).
            sleep(self.timing.poll).await;
        }
        self.start(turn).await.map_err(|error| self.in_doubt("power cycle", error))
    }

    /// Asks the operating system to shut down, through ACPI, and does not wait for it.
    ///
    /// To the machine this is a press of its power button, and a second press could start it
    /// again. So it is sent at most once, and not at all to a machine that is off.
    pub async fn soft_off(&mut self) -> Result<(), Error> {
        if self.power().await? == Power::Off {
            return Ok(());
        }
        let Err(error) = self.call_once(ChassisControl::SoftOff).await else { return Ok(()) };
        match (self.power().await, error) {
            (Ok(Power::Off), _) => Ok(()),
            (_, refused @ Error::Refused { .. }) => Err(refused),
            (_, error) => Err(self.in_doubt("shutdown request", error)),
        }
    }

    /// Chooses what the machine boots from. Call it just before the power command: a BMC that
    /// cannot stop its timer forgets the choice after 60 seconds.
    pub async fn set_boot(&mut self, boot: BootOverride) -> Result<(), Error> {
        match self.call(SetBootOption::StopTimer).await {
            // The parameter is optional.
            Ok(()) | Err(Error::Refused { .. }) => self.call(SetBootOption::Flags(boot)).await,
            Err(error) => Err(error),
        }
    }

    /// The machine's GUID as the BMC sends it, or `None` if it has none to give. Vendors differ
    /// in the order of the bytes.
    pub async fn system_guid(&mut self) -> Result<Option<[u8; 16]>, Error> {
        match self.call(GetSystemGuid).await {
            Ok(guid) => Ok(Some(guid)),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn start(&mut self, turn: impl Future<Output = ()>) -> Result<(), Error> {
        let keep_alive = async {
            loop {
                sleep(KEEP_ALIVE).await;
                // If the session is lost all the same, the command will say so.
                _ = self.power().await;
            }
        };
        tokio::select! {
            () = turn => {}
            () = keep_alive => {}
        }
        self.switch(Power::On).await
    }

    /// Takes the power from the other state to `wanted`.
    async fn switch(&mut self, wanted: Power) -> Result<(), Error> {
        let control = match wanted {
            Power::On => ChassisControl::PowerOn,
            Power::Off => ChassisControl::PowerOff,
        };
        let deadline = Instant::now() + self.timing.power_change;
        loop {
            let sent = self.call_once(control).await;
            let watch_until = match &sent {
                Ok(()) => deadline,
                // It may be under way. It is sent again only if the state then stays as it was.
                Err(error) if error.is_transient() => Instant::now() + self.timing.give_up,
                // Someone may have got there first: some BMCs refuse "off" while off.
                Err(_) => Instant::now(),
            };
            if self.reaches(wanted, watch_until, deadline).await? {
                return Ok(());
            }
            match sent {
                Ok(()) => return Err(Error::PowerUnchanged { address: self.address(), wanted }),
                Err(error) if error.is_transient() && Instant::now() < deadline => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Polls until the power is `wanted`, or has been seen not to be at `until` or later.
    ///
    /// Silence is borne up to `deadline`, because a BMC that shares the machine's network port
    /// loses its link for a while when the power changes.
    async fn reaches(
        &mut self,
        wanted: Power,
        until: Instant,
        deadline: Instant,
    ) -> Result<bool, Error> {
        loop {
            match self.power().await {
                Ok(power) if power == wanted => return Ok(true),
                Ok(_) if Instant::now() >= until.min(deadline) => return Ok(false),
                Err(error) if !error.is_transient() || Instant::now() >= deadline => {
                    return Err(error);
                }
                _ => sleep(self.timing.poll).await,
            }
        }
    }

    /// Keeps a caller from retrying an `action` that may have run.
    fn in_doubt(&self, action: &'static str, error: Error) -> Error {
        if !error.is_transient() {
            return error;
        }
        tracing::debug!(%error, action, "the outcome is unknown");
        Error::Unconfirmed { address: self.address(), action }
    }
}
