//! Stops all that a restored site was in the middle of. The world has gone on since its backup, so
//! none of that can be known to be still wanted.

use jiff::Timestamp;
use lariat_model::{
    HostName,
    event::Event,
    lifecycle::{Grant, Input, Outcome},
    rollout::{Purpose, RolloutEvent, State},
    sync::{self, SyncEvent},
};
use serde::Serialize;

use super::Result;
use crate::{
    StartError,
    store::{BuildRow, HostId, HostRow, NewEvent, RunNotes, Tx, dump::Table},
};

/// More than a site uses up between two backups. Other programs remember hosts' and events' ids,
/// and agents the inventory's count.
const SKIPPED_HOST_IDS: i64 = 1_000_000;
const SKIPPED_COUNTS: i64 = 1_000_000_000;

#[derive(Debug, Default, Serialize)]
pub struct Settled {
    /// The hosts whose grants were open.
    pub cancelled: Vec<HostName>,
    pub paused_rollouts: Vec<i64>,
    pub paused_sync: bool,
}

pub(super) fn skip_ids(tables: &mut [Table]) {
    for table in tables {
        let skipped = match table.name.as_str() {
            "hosts" => SKIPPED_HOST_IDS,
            "events" => SKIPPED_COUNTS,
            _ => 0,
        };
        table.last_id = table.last_id.map(|last| last.saturating_add(skipped));
    }
}

pub(super) async fn settle(tx: &mut Tx, made_at: Timestamp) -> Result<Settled> {
    let mut settled = Settled::default();
    record(tx, None, Event::Restored { made_at }).await?;
    // Each may have been spent or ended since.
    tx.forget_passes_and_enrollments().await?;
    tx.skip_inventory_counts(SKIPPED_COUNTS).await?;
    for host in tx.machines().await? {
        if let Some(build) = host.open_build() {
            cancel(tx, &host, build).await?;
            settled.cancelled.push(host.declared.name.clone());
        }
        leave_alone(tx, &host).await?;
    }
    settled.paused_rollouts = pause_rollouts(tx).await?;
    if let Some(mut sync) = tx.sync().await? {
        (sync.status.state, sync.status.next_check) = (sync::State::Paused, None);
        (sync.approved, sync.is_forced, sync.answered) = (None, false, sync.asked);
        tx.set_sync(Some(&sync)).await?;
        record(tx, None, Event::Sync(SyncEvent::SyncPaused)).await?;
        settled.paused_sync = true;
    }
    Ok(settled)
}

async fn cancel(tx: &mut Tx, host: &HostRow, build: &BuildRow) -> Result<()> {
    let progress = build.progress.advance(&Input::Cancelled, Timestamp::now());
    let progress = progress.map_err(|why| StartError(format!("{}: {why}", host.declared.name)))?;
    let mut build = BuildRow { progress, ..build.clone() };
    build.terms.image.answer = None;
    tx.save_build(&build).await?;
    let event = match build.progress.grant {
        Grant::Install => {
            // It has most likely been installed since, so the next build needs `erase`.
            tx.remember_installed(&host.declared.spec.macs).await?;
            Event::BuildCancelled
        }
        grant => Event::GrantEnded { grant, outcome: Outcome::Cancelled },
    };
    record(tx, Some(host.id), event).await
}

/// Or every agent with a later config would go back to the backup's at once, whatever its quorum.
async fn leave_alone(tx: &mut Tx, host: &HostRow) -> Result<()> {
    let config = &host.config;
    if config.departure.is_some() {
        tx.set_departure(host.id, false).await?;
    }
    if let Some(target) = config.target
        && config.last_run.is_some_and(|run| run.applied.is_some())
    {
        let notes = RunNotes { restored: Some((target, config.asked)), ..config.notes.clone() };
        tx.set_run_notes(host.id, &notes).await?;
    }
    Ok(())
}

async fn pause_rollouts(tx: &mut Tx) -> Result<Vec<i64>> {
    let mut paused = Vec::new();
    for (id, mut rollout) in tx.open_rollouts().await? {
        match rollout.kind {
            // Paused, it would fail at its cancelled build, whose cause would replace this warning.
            Purpose::Reinstall => {
                let warning = "a backup was restored: to resume it reinstalls hosts that may have \
                               been done since";
                rollout.fail(warning.into(), Timestamp::now());
            }
            // It waits for a person already.
            Purpose::Config if rollout.state == State::Failed => continue,
            Purpose::Config => {
                let note = "a backup was restored, and its hosts may have gone further since";
                (rollout.state, rollout.paused_until, rollout.note) =
                    (State::Paused, None, Some(note.into()));
            }
        }
        tx.save_rollout(id, &rollout).await?;
        record(tx, None, Event::Rollout(RolloutEvent::of(id, &rollout))).await?;
        paused.push(id);
    }
    Ok(paused)
}

async fn record(tx: &mut Tx, host: Option<HostId>, event: Event) -> Result<()> {
    let event = NewEvent { host, at: Timestamp::now(), actor: "restore".into(), event };
    Ok(tx.add_event(&event).await?)
}
