//! Whether a channel takes logins (22.22), and carries the serial console (24.6, 26.2).

use serde::{Deserialize, Serialize};

use super::interface::{APP, Bmc, Interface, Op, TRANSPORT};
use super::users::ADMINISTRATOR;
use super::{Error, optional};

const SET_CHANNEL: Op = Op("Set Channel Access", APP, 0x40);
const GET_CHANNEL: Op = Op("Get Channel Access", APP, 0x41);
const SET_PAYLOADS: Op = Op("Set User Payload Access", APP, 0x4c);
const GET_PAYLOADS: Op = Op("Get User Payload Access", APP, 0x4d);
const SET_SOL: Op = Op("Set SOL Configuration Parameters", TRANSPORT, 0x21);
const GET_SOL: Op = Op("Get SOL Configuration Parameters", TRANSPORT, 0x22);

/// A channel has its settings for after a reset, and those for now.
const STORES: [u8; 2] = [0x40, 0x80];
const MODE: u8 = 0x07;
const ALWAYS_AVAILABLE: u8 = 0x02;
const SOL_ENABLE: u8 = 1;
const SOL_PAYLOAD: u8 = 0x02;

/// What is None, the BMC would not say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Access {
    /// For each of [`STORES`], the mode with its flags, and the highest privilege.
    channel: [Option<[u8; 2]>; 2],
    sol: Option<bool>,
    user_has_sol: Option<bool>,
}

impl<I: Interface> Bmc<I> {
    pub(super) fn access(&mut self, channel: u8, slot: u8) -> Result<Access, Error> {
        let [lasting, present] = STORES.map(|store| self.channel_access(channel, store));
        let sol = optional(self.read(GET_SOL, &[channel, SOL_ENABLE, 0, 0]))?;
        let payloads = optional(self.read(GET_PAYLOADS, &[channel, slot]))?;
        Ok(Access {
            channel: [lasting?, present?],
            sol: sol.map(|[_revision, enabled]| enabled & 1 == 1),
            user_has_sol: payloads.map(|[standard]| standard & SOL_PAYLOAD != 0),
        })
    }

    fn channel_access(&mut self, channel: u8, store: u8) -> Result<Option<[u8; 2]>, Error> {
        let access = optional(self.read(GET_CHANNEL, &[channel, store]))?;
        Ok(access.map(|[mode, privilege]| [mode & 0x3f, privilege & 0x0f]))
    }

    /// Gives what the BMC refused. Some refuse these commands and work all the same, so a login
    /// over the LAN has the last word.
    pub(super) fn open_access(
        &mut self,
        channel: u8,
        slot: u8,
        was: &Access,
    ) -> Result<Vec<String>, Error> {
        let mut outcomes = Vec::new();
        for (store, was) in STORES.into_iter().zip(was.channel) {
            let [mode, privilege] = was.unwrap_or_default();
            let open = [mode & !MODE | ALWAYS_AVAILABLE, privilege.max(ADMINISTRATOR)];
            if was != Some(open) {
                outcomes.push(("IPMI over LAN", self.set_channel_access(channel, store, open)));
            }
        }
        if was.sol != Some(true) {
            outcomes.push(("Serial over LAN", self.set_sol(channel, true)));
        }
        // Always, as naming a slot may have reset it.
        outcomes.push(("Serial over LAN for the user", self.set_user_sol(channel, slot, true)));

        let mut refusals = Vec::new();
        for (what, outcome) in outcomes {
            match outcome {
                Err(error @ Error::Refused { .. }) => {
                    refusals.push(format!("{what} may be off: {error}"))
                }
                outcome => outcome?,
            }
        }
        refusals.dedup();
        Ok(refusals)
    }

    pub(super) fn restore_access(
        &mut self,
        channel: u8,
        slot: u8,
        was: &Access,
    ) -> Result<(), Error> {
        let now = self.access(channel, slot)?;
        let mut outcome = Ok(());
        for ((store, was), now) in STORES.into_iter().zip(was.channel).zip(now.channel) {
            if let Some(was) = was.filter(|&was| Some(was) != now) {
                outcome = outcome.and(self.set_channel_access(channel, store, was));
            }
        }
        if (was.sol, now.sol) == (Some(false), Some(true)) {
            outcome = outcome.and(self.set_sol(channel, false));
        }
        if (was.user_has_sol, now.user_has_sol) == (Some(false), Some(true)) {
            outcome = outcome.and(self.set_user_sol(channel, slot, false));
        }
        outcome
    }

    fn set_channel_access(
        &mut self,
        channel: u8,
        store: u8,
        [mode, privilege]: [u8; 2],
    ) -> Result<(), Error> {
        self.call(SET_CHANNEL, &[channel, store | mode, store | privilege]).map(drop)
    }

    fn set_sol(&mut self, channel: u8, on: bool) -> Result<(), Error> {
        self.call(SET_SOL, &[channel, SOL_ENABLE, on.into()]).map(drop)
    }

    fn set_user_sol(&mut self, channel: u8, slot: u8, on: bool) -> Result<(), Error> {
        let user = if on { slot } else { 0x40 | slot };
        self.call(SET_PAYLOADS, &[channel, user, SOL_PAYLOAD, 0, 0, 0]).map(drop)
    }
}
