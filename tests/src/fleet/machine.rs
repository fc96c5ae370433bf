//! One machine: its hardware, its power, and its record.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use lariat_model::Mac;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::bmc::Bmc;
use super::client::Files;
use super::dhcp::Relay;
use super::hold::{Gate, Lost};
use super::{Hold, Moment, Record, Step, firmware, lock};

const LOG_LINES: usize = 12;

#[derive(Clone)]
pub struct Machine(Arc<Parts>);

struct Parts {
    number: u32,
    mac: Mac,
    surroundings: Arc<Surroundings>,
    state: Mutex<State>,
    run_asked: Notify,
}

/// What all machines share.
pub(super) struct Surroundings {
    /// Its threads are in the machines' namespace.
    pub(super) runtime: Handle,
    pub(super) relay: Arc<Relay>,
    pub(super) pace: Duration,
    pub(super) seed: u64,
}

pub(super) struct State {
    pub(super) record: Record,
    pub(super) bmc: Bmc,
    pub(super) disk: Contents,
    /// Someone has chosen the network in the firmware's boot menu.
    pub(super) network_chosen: bool,
    /// The next run finds something to change.
    pub(super) has_drifted: bool,
    gates: Vec<Gate>,
    running: Option<AbortHandle>,
    random: fastrand::Rng,
}

#[derive(Clone)]
pub(super) enum Contents {
    Blank,
    HalfWritten,
    System(Arc<Files>),
}

impl Machine {
    pub(super) fn new(number: u32, surroundings: Arc<Surroundings>) -> Result<Self> {
        let mac = [&[0x02, 0x4c][..], &number.to_be_bytes()].concat();
        let mac = Mac::from_bytes(&mac).context("making a MAC")?;
        let state = Mutex::new(State {
            record: Record::default(),
            bmc: Bmc::new(number),
            disk: Contents::Blank,
            network_chosen: false,
            has_drifted: false,
            gates: Vec::new(),
            running: None,
            random: fastrand::Rng::with_seed(surroundings.seed ^ (u64::from(number) << 32)).fork(),
        });
        Ok(Self(Arc::new(Parts { number, mac, surroundings, state, run_asked: Notify::new() })))
    }

    /// Its host's name.
    pub fn name(&self) -> String {
        format!("m{}", self.0.number)
    }

    pub fn mac(&self) -> Mac {
        self.0.mac
    }

    pub fn record(&self) -> Record {
        self.state().record.clone()
    }

    /// Stops it the next time that it comes there.
    pub fn hold(&self, moment: Moment) -> Hold {
        let (hold, gate) = Hold::new(self.clone(), moment);
        self.state().gates.push(gate);
        hold
    }

    /// Switches it off and on, as someone at the rack would.
    pub fn reset(&self, from_network: bool) {
        let mut state = self.state();
        state.network_chosen = from_network;
        self.switch(&mut state, true);
    }

    /// Has the installed agent run now, and report.
    pub fn report_run(&self, changed: bool) {
        self.state().has_drifted |= changed;
        self.0.run_asked.notify_one();
    }

    pub(super) fn number(&self) -> u32 {
        self.0.number
    }

    pub(super) fn relay(&self) -> &Relay {
        &self.0.surroundings.relay
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub(super) async fn run_asked(&self) {
        self.0.run_asked.notified().await;
    }

    /// Whatever was running ends where it stands.
    pub(super) fn switch(&self, state: &mut State, on: bool) {
        if let Some(running) = state.running.take() {
            running.abort();
        }
        (state.record.on, state.record.step, state.record.stuck) = (on, None, None);
        let start = || self.0.surroundings.runtime.spawn(firmware::run(self.clone()));
        state.running = on.then(|| start().abort_handle());
    }

    /// One try at a step, between the two moments at which a test may hold it.
    pub(super) async fn exchange<T, E: From<Lost> + fmt::Display>(
        &self,
        step: Step,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.state().record.step = Some(step);
        let held = async {
            self.pass(Moment::Before(step)).await?;
            let answer = work.await?;
            self.pass(Moment::After(step)).await?;
            Ok(answer)
        };
        held.await.inspect_err(|error: &E| self.log(format!("{step:?}: {error:#}")))
    }

    async fn pass(&self, moment: Moment) -> Result<(), Lost> {
        let gate = self.state().take_gate(moment);
        match gate {
            Some(gate) => gate.pass().await,
            None => Ok(()),
        }
    }

    pub(super) fn log(&self, trouble: String) {
        let log = &mut self.state().record.log;
        if log.len() == LOG_LINES {
            log.remove(0);
        }
        log.push(trouble);
    }

    /// The time of a self-test, a kernel's start or a write of the disk.
    pub(super) async fn take_time(&self) {
        let time = self.0.surroundings.pace.mul_f64(0.5 + self.state().random.f64());
        sleep(time).await;
    }

    /// Up to a fifth less, as the agent's pauses are.
    pub(super) fn jittered(&self, pause: Duration) -> Duration {
        self.shortened(pause, 0.2)
    }

    pub(super) fn shortened(&self, pause: Duration, by_up_to: f64) -> Duration {
        pause.mul_f64(1.0 - self.state().random.f64() * by_up_to)
    }
}

impl State {
    pub(super) fn has_gates(&self) -> bool {
        !self.gates.is_empty()
    }

    pub(super) fn take_gate(&mut self, moment: Moment) -> Option<Gate> {
        self.gates.iter().position(|gate| gate.is_at(moment)).map(|at| self.gates.remove(at))
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {:?}", self.name(), self.record())
    }
}
