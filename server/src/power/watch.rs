//! Keeps the fleet's power state fresh. It only ever reads.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use lariat_model::{api::Power, inventory::Fingerprint};
use tokio::{
    sync::Semaphore,
    task::{AbortHandle, JoinSet},
    time::sleep,
};

use super::{connection::login_mark, reading};
use crate::{App, Result, store::HostId, timeline::Actor};

/// How often new hosts are looked for, and a server looks whether the watch has fallen to it.
const LOOK_EVERY: Duration = Duration::from_secs(10);
/// Readings at once, in each of the [`Lanes`].
const MOST_AT_ONCE: usize = 128;
const MOST_ROUNDS_SKIPPED: u32 = 15;

/// BMCs that answered last time never wait for those that did not.
struct Lanes {
    answering: Semaphore,
    silent: Semaphore,
}

/// Runs for as long as the server does.
pub(crate) async fn run(app: App) {
    let Some(interval) = app.power.interval else { return std::future::pending().await };
    loop {
        // The database's trouble has been logged, and the next look tries again.
        _ = lead(&app, interval).await;
        sleep(interval.min(LOOK_EVERY)).await;
    }
}

/// Watches every BMC for as long as there are any, unless another server does.
async fn lead(app: &App, interval: Duration) -> Result<()> {
    if app.store.read().await?.hosts_with_a_bmc().await?.is_empty() {
        return Ok(());
    }
    let Some(claim) = app.store.claim("power watch").await? else { return Ok(()) };
    let lane = || Semaphore::new(MOST_AT_ONCE);
    let lanes = Arc::new(Lanes { answering: lane(), silent: lane() });
    let watching = async {
        let (mut tasks, mut watched) = (JoinSet::new(), HashMap::<HostId, AbortHandle>::new());
        loop {
            while tasks.try_join_next().is_some() {}
            watched.retain(|_, task| !task.is_finished());
            for id in app.store.read().await?.hosts_with_a_bmc().await? {
                let follow = || tasks.spawn(follow(app.clone(), id, interval, lanes.clone()));
                watched.entry(id).or_insert_with(follow);
            }
            if watched.is_empty() {
                return Ok(());
            }
            sleep(interval.min(LOOK_EVERY)).await;
        }
    };
    claim.hold(watching).await?
}

/// Ends when the host is deleted or loses its BMC.
async fn follow(app: App, id: HostId, interval: Duration, lanes: Arc<Lanes>) {
    let mut watch = Watch { id, lanes, back_off: BackOff::default(), last: None };
    // Spreads the fleet over the interval.
    sleep(interval.mul_f64(random())).await;
    while watch.round(&app).await.unwrap_or(true) {
        sleep(interval.mul_f64(0.9 + 0.2 * random())).await;
    }
}

struct Watch {
    id: HostId,
    lanes: Arc<Lanes>,
    back_off: BackOff,
    /// The login and the fingerprint that `back_off` is about.
    last: Option<(String, Option<Fingerprint>)>,
}

impl Watch {
    /// Gives whether there is still a BMC to watch.
    async fn round(&mut self, app: &App) -> Result<bool> {
        let (lanes, is_silent) =
            (self.lanes.clone(), self.back_off.has_failed() || self.last.is_none());
        let _room = if is_silent { &lanes.silent } else { &lanes.answering }.acquire().await;
        // Boxed, or each host would hold the memory of a session while it sleeps or queues.
        Box::pin(self.read(app)).await
    }

    async fn read(&mut self, app: &App) -> Result<bool> {
        let mut tx = app.store.read().await?;
        let Some(host) = tx.host(self.id).await? else { return Ok(false) };
        let Some(bmc) = host.declared.bmc_url else { return Ok(false) };
        if !host.has_bmc_login() {
            return Ok(true);
        }
        let login = login_mark(app, &host)?;
        let is_refused = tx.refused_login(self.id).await?.as_ref() == Some(&login);
        let is_in_use = tx.is_claimed(&bmc.to_string()).await?;
        drop(tx);

        let way_in = Some((login, host.declared.spec.bmc.as_ref().and_then(|it| it.fingerprint)));
        if way_in != self.last || host.power != Power::Unknown {
            (self.last, self.back_off) = (way_in, BackOff::default());
        }
        if !is_refused
            && !is_in_use
            && self.back_off.is_due()
            && reading::take(app, Actor::Server, &host).await.is_err()
        {
            self.back_off.fail();
        }
        Ok(true)
    }
}

/// Doubles the time between readings with each failure.
#[derive(Default)]
struct BackOff {
    after_next_failure: u32,
    left: u32,
}

impl BackOff {
    fn has_failed(&self) -> bool {
        self.after_next_failure > 0
    }

    /// Counts a round.
    fn is_due(&mut self) -> bool {
        let is_due = self.left == 0;
        self.left = self.left.saturating_sub(1);
        is_due
    }

    fn fail(&mut self) {
        self.left = self.after_next_failure;
        self.after_next_failure = (2 * self.left + 1).min(MOST_ROUNDS_SKIPPED);
    }
}

/// From 0 to 1.
fn random() -> f64 {
    RandomState::new().hash_one(()) as f64 / u64::MAX as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_bmc_is_asked_half_as_often_each_time_down_to_every_sixteenth_round() {
        let (mut back_off, mut asked) = (BackOff::default(), Vec::new());
        for round in 0..64 {
            if back_off.is_due() {
                asked.push(round);
                back_off.fail();
            }
        }
        assert_eq!(asked, [0, 1, 3, 7, 15, 31, 47, 63]);
    }
}
