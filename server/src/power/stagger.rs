//! Keeps power-ons apart, across all servers, so that a rack does not trip its breaker.
//!
//! A machine passes two gates, each of which opens once a gap. The long wait is at the first,
//! before its power is touched and with its BMC's queue free. The second is just before the command
//! to switch on, since machines that began a gap apart take different times to get there.
//!
//! Nobody books a time ahead, so whoever gives up waiting leaves no hole.

use std::{
    collections::HashSet,
    sync::{self, MutexGuard, PoisonError},
    time::Duration,
};

use lariat_model::{event::Event, power::PowerEvent};
use tokio::{sync::Mutex, time::sleep};

use super::Settings;
use crate::{
    App, Result,
    store::HostId,
    timeline::{self, Actor},
};

/// How long the first in line sleeps before it looks whether it still needs its turn.
const LONGEST_NAP: Duration = Duration::from_millis(500);

pub(crate) struct Stagger {
    gap: Duration,
    turn: Gate,
    power_on: Gate,
    pub(crate) builds: Lane,
}

/// Hosts that wait in order. Lanes take turns, so one operator does not wait behind 250 builds.
#[derive(Default)]
pub(crate) struct Lane {
    head: Mutex<()>,
    waiting: sync::Mutex<HashSet<HostId>>,
}

struct Gate {
    counter: &'static str,
    head: Mutex<()>,
}

impl Stagger {
    pub(super) fn new(gap: Duration) -> Self {
        let gate = |counter| Gate { counter, head: Mutex::new(()) };
        let (turn, power_on) = (gate("next_power_turn"), gate("next_power_on"));
        Self { gap, turn, power_on, builds: Lane::default() }
    }

    pub(super) fn is_off(&self) -> bool {
        self.gap.is_zero()
    }
}

/// Takes a turn, if that needs no waiting.
pub(super) async fn try_turn(app: &App) -> Result<bool> {
    let gate = &app.power.stagger.turn;
    let Ok(_head) = gate.head.try_lock() else { return Ok(false) };
    Ok(gate.knock(app).await?.is_none())
}

/// Gives false, and takes no turn, if the host has stopped needing one.
pub(crate) async fn wait_for_turn<F: Future<Output = Result<bool>>>(
    app: &App,
    actor: Actor<'_>,
    host: HostId,
    lane: &Lane,
    is_needed: impl Fn() -> F,
) -> Result<bool> {
    let gap_ms = app.power.stagger.gap.as_millis() as u32;
    timeline::note(app, actor, host, Event::Power(PowerEvent::WaitingForPowerTurn { gap_ms }));
    let _place = Place::take(lane, host);
    let _head = lane.head.lock().await;
    app.power.stagger.turn.pass(app, is_needed).await
}

/// Returns when a machine may be switched on.
pub(super) async fn keep_gap(app: &App) {
    let stagger = &app.power.stagger;
    if !stagger.is_off() && stagger.power_on.pass(app, || async { Ok(true) }).await.is_err() {
        // The database's trouble has been logged, and is no reason to leave a machine off.
        let _head = stagger.power_on.head.lock().await;
        sleep(stagger.gap).await;
    }
}

impl Gate {
    async fn pass<F: Future<Output = Result<bool>>>(
        &self,
        app: &App,
        is_needed: impl Fn() -> F,
    ) -> Result<bool> {
        let _head = self.head.lock().await;
        while is_needed().await? {
            match self.knock(app).await? {
                Some(left) => sleep(left.min(LONGEST_NAP)).await,
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Passes, or gives the time until it opens.
    async fn knock(&self, app: &App) -> Result<Option<Duration>> {
        Ok(app.store.take_turn(self.counter, app.power.stagger.gap, Settings::LONGEST_GAP).await?)
    }
}

impl Lane {
    pub(crate) fn has(&self, host: HostId) -> bool {
        self.waiting().contains(&host)
    }

    fn waiting(&self) -> MutexGuard<'_, HashSet<HostId>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Place<'a>(&'a Lane, HostId);

impl<'a> Place<'a> {
    fn take(lane: &'a Lane, host: HostId) -> Self {
        lane.waiting().insert(host);
        Self(lane, host)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.waiting().remove(&self.1);
    }
}
