//! Reading and switching a system's power.

use std::time::Duration;

use lariat_ipmi::Power;
use lariat_model::text;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Error, Session, choose};

// Reset types, the best first. A press of the button toggles, so the state is read just before.
const ON: &[&str] = &["On", "ForceOn", "PushPowerButton"];
const OFF: &[&str] = &["ForceOff"];
const SOFT: &[&str] = &["GracefulShutdown", "PushPowerButton"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Or on its way there, which lasts through the whole self-test on some machines.
    On,
    PoweringOff,
    Off,
}

impl Session {
    /// A machine is on until it is quite off.
    pub(crate) async fn power(&self) -> Result<Power, Error> {
        Ok(if self.state().await? == State::Off { Power::Off } else { Power::On })
    }

    /// Returns once the machine is on. If it is not, `turn` is awaited before the command.
    pub(crate) async fn power_on_after(&self, turn: impl Future<Output = ()>) -> Result<(), Error> {
        match self.state().await? {
            State::On => return Ok(()),
            State::Off => {}
            // Told now, it would either refuse or go off all the same.
            State::PoweringOff => {
                if !self.reaches(State::Off, self.timing.power_change).await? {
                    return Err(Error::StillPoweringOff);
                }
            }
        }
        self.start(turn).await
    }

    /// Cuts the power, and returns once it is off.
    pub(crate) async fn power_off(&self) -> Result<(), Error> {
        match self.state().await? {
            State::Off => Ok(()),
            State::On | State::PoweringOff => self.switch(Power::Off).await,
        }
    }

    /// Off and then on, confirming each, where no reading could tell whether a restart had run.
    pub(crate) async fn power_cycle_after(
        &self,
        turn: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        if self.state().await? != State::Off {
            self.switch(Power::Off).await?;
            sleep(self.timing.poll).await;
        }
        self.start(turn).await.map_err(|error| error.in_doubt("power cycle"))
    }

    /// Asks the operating system to shut down, and does not wait for it.
    pub(crate) async fn soft_off(&self) -> Result<(), Error> {
        match self.state().await? {
            State::On => self.reset(SOFT).await.map_err(|it| it.in_doubt("shutdown request")),
            State::PoweringOff | State::Off => Ok(()),
        }
    }

    async fn start(&self, turn: impl Future<Output = ()>) -> Result<(), Error> {
        turn.await;
        match self.reset_type(ON).await? {
            // Someone may have pressed it meanwhile.
            "PushPowerButton" if self.state().await? == State::On => Ok(()),
            _ => self.switch(Power::On).await,
        }
    }

    async fn switch(&self, wanted: Power) -> Result<(), Error> {
        let (types, state) = match wanted {
            Power::On => (ON, State::On),
            Power::Off => (OFF, State::Off),
        };
        let sent = self.reset(types).await;
        let patience = match &sent {
            Ok(()) => self.timing.power_change,
            // It may be under way.
            Err(error) if error.is_transient() => self.timing.power_change / 4,
            // Someone may have got there first, which many BMCs answer with 409.
            Err(_) => Duration::ZERO,
        };
        match self.reaches(state, patience).await? {
            true => Ok(()),
            false => sent.and(Err(Error::PowerUnchanged(wanted))),
        }
    }

    /// Silence is borne meanwhile, because a BMC that shares the machine's network port loses its
    /// link for a while when the power changes.
    async fn reaches(&self, wanted: State, within: Duration) -> Result<bool, Error> {
        let deadline = Instant::now() + within;
        loop {
            match self.state().await {
                Ok(state) if state == wanted => return Ok(true),
                Err(error) if !error.is_transient() => return Err(error),
                last if Instant::now() >= deadline => return last.map(|_| false),
                _ => sleep(self.timing.poll).await,
            }
        }
    }

    async fn state(&self) -> Result<State, Error> {
        let state = &self.client.get(&self.path).await?.body["PowerState"];
        match state.as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("on" | "poweringon" | "paused") => Ok(State::On),
            Some("poweringoff") => Ok(State::PoweringOff),
            Some("off") => Ok(State::Off),
            _ => Err(Error::UnknownState(text::line(&state.to_string(), 40))),
        }
    }

    async fn reset(&self, types: &[&'static str]) -> Result<(), Error> {
        let target = self.action()["target"].as_str();
        let target = target.ok_or_else(|| Error::Malformed("a system with no Reset".into()))?;
        let body = json!({"ResetType": self.reset_type(types).await?});
        self.client.change(Method::POST, target, &body, &self.path).await
    }

    /// What is allowed is listed beside the action or, as OpenBMC does, in a resource of its own.
    async fn reset_type(&self, types: &[&'static str]) -> Result<&'static str, Error> {
        let listed = &self.action()["ResetType@Redfish.AllowableValues"];
        let (Value::Null, Some(link)) = (listed, self.action()["@Redfish.ActionInfo"].as_str())
        else {
            return choose(types, listed);
        };
        let info = self.client.get_if_there(link).await?;
        let mut parameters = info["Parameters"].as_array().into_iter().flatten();
        let parameter = parameters.find(|parameter| parameter["Name"] == "ResetType");
        choose(types, parameter.map_or(&Value::Null, |it| &it["AllowableValues"]))
    }

    fn action(&self) -> &Value {
        &self.system["Actions"]["#ComputerSystem.Reset"]
    }
}
