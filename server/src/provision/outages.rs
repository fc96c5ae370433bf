//! Makes up to builds for the time in which no server could serve them.
//!
//! Every server that can write leaves a pulse in the database. Whoever finds a gap since the last
//! one moves the deadlines on by it, in the same transaction, and until then none is enforced.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lariat_model::{event::Event, lifecycle::Input, power::PowerEvent, text};
use tokio::time::{Instant, sleep};

use super::advance;
use crate::{
    App, Result,
    store::{BuildRow, HostRow, Tx},
    timeline::{self, Actor},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const PULSE_EVERY: Duration = Duration::from_secs(15);
/// Each search for stalled builds reads all that are open.
const BETWEEN_SEARCHES: SignedDuration = SignedDuration::from_secs(10);

/// Runs for as long as the server does.
pub(crate) async fn watch(app: App) {
    let (mut next_pulse, mut stalled) = (Instant::now(), Stalled::default());
    loop {
        // The database's trouble has been logged, and the next look tries again.
        let is_due = Instant::now() >= next_pulse || app.store.outages.present().is_some();
        if is_due && pulse(&app).await.is_ok() {
            next_pulse = Instant::now() + PULSE_EVERY;
        }
        if app.store.outages.present().is_none() {
            _ = stalled.look(&app).await;
        }
        sleep(LOOK_EVERY).await;
    }
}

/// Does what the time asks of a locked host's open build: it fails one that is overdue, and
/// restarts one that an outage has cut off.
pub(super) async fn tick(
    app: &App,
    tx: &mut Tx,
    host: &HostRow,
    mut build: BuildRow,
) -> Result<()> {
    let (before, input) =
        (build.progress.step, Input::TickAfterOutage(app.store.outages.last_ended()));
    advance(app, tx, Actor::Server, host, &mut build, &input).await?;
    if build.progress.step < before {
        let event = Event::Power(PowerEvent::RestartingAfterOutage);
        timeline::record(app, tx, Actor::Server, host.id, event).await?;
    }
    Ok(())
}

async fn pulse(app: &App) -> Result<()> {
    // A full disk fails only the commit, so all that follows would be done and undone each second.
    if app.store.outages.present().is_some() {
        app.store.try_writing().await?;
    }
    let mut tx = app.store.write().await?;
    let Some(gap) = tx.pulse().await? else { return Ok(tx.commit().await?) };
    let (now, mut excused) = (app.now(), 0);
    app.store.outages.note_gap();
    let mut hosts: Vec<_> = tx.open_builds().await?.into_iter().map(|it| it.host_id).collect();
    hosts.sort_unstable();
    for id in hosts {
        let Some(host) = tx.lock_host(id).await? else { continue };
        let Some(mut build) = host.open_build().cloned() else { continue };
        build.progress = build.progress.lapsed_in(gap, now);
        if let Some(progress) = build.progress.excused(gap, now) {
            tx.save_build(&BuildRow { progress, ..build }).await?;
            excused += 1;
        } else {
            // At once, or one that was waiting for its turn would be postponed.
            tick(app, &mut tx, &host, build).await?;
        }
    }
    // Ten thousand builds take long enough to look like another gap.
    tx.pulse().await?;
    tx.commit().await?;
    if excused > 0 {
        let (gap, builds) = (text::span(gap), text::count(excused, "build"));
        tracing::info!("no server could work for {gap}, so the deadlines of {builds} were moved");
    }
    Ok(())
}

/// The search for live systems whose downloads an outage cut off.
#[derive(Default)]
struct Stalled {
    /// The end of the last outage that was searched after.
    after: Timestamp,
    last: Timestamp,
    /// When the next of those that were found will have had its time.
    next: Option<Timestamp>,
}

impl Stalled {
    async fn look(&mut self, app: &App) -> Result<()> {
        let (ended, now) = (app.store.outages.last_ended(), app.now());
        let is_due = ended != self.after || self.next.is_some_and(|next| next <= now);
        if !is_due || now.duration_since(self.last).abs() < BETWEEN_SEARCHES {
            return Ok(());
        }
        let open = app.store.read().await?.open_builds().await?;
        let mut next = None;
        for build in open {
            let Some(at) = build.progress.restarts_at(ended) else { continue };
            if at > now || !restart(app, &build).await? {
                next = Some(next.map_or(at, |next| at.min(next)));
            }
        }
        *self = Self { after: ended, last: now, next };
        Ok(())
    }
}

/// Gives false while the deadlines have yet to allow for an outage.
async fn restart(app: &App, seen: &BuildRow) -> Result<bool> {
    let mut tx = app.store.write().await?;
    let host = tx.lock_host(seen.host_id).await?;
    if tx.gap_since_pulse().await?.is_some() {
        return Ok(false);
    }
    if let Some(host) = host
        && let Some(build) = host.open_build()
    {
        tick(app, &mut tx, &host, build.clone()).await?;
    }
    tx.commit().await?;
    Ok(true)
}
