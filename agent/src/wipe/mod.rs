//! Wipes the disks that an order lists: check, ask leave, write, read back.

mod extents;
#[cfg(test)]
mod tests;
mod zero;

use std::{
    fs::File,
    io::{Seek, SeekFrom},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use lariat_model::{
    Size,
    agent::{self, CheckIn, Order, Orders, Report, Stage},
    service::{DiskResult, WipeLeave, WipeOrder, WipeReport, routes},
};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use self::zero::Job;
use crate::{
    client::{CallError, Client},
    disks::{self, Drive, Listed},
    failure::Failure,
    machine, program,
    state::State,
};

/// A [`Record`]. The live system's /var is in memory, so it lasts for one boot.
const RECORD: &str = "/var/lib/lariat/wipe.json";
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
/// The timeline gets a line for each such part of the work.
const PARTS: u64 = 20;

/// How far this boot has got, for an agent that is restarted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    /// They go on only after fresh checks and fresh leave.
    Writing(Vec<Job>),
    Refused(Report),
    Ended(WipeReport),
}

/// Carries out the order, once in a boot, and reports. After that it gives the same report again.
pub(crate) async fn run(state: &State, client: &Client, order: &WipeOrder) -> Result<()> {
    let record = match state.read_json(RECORD)? {
        None => wipe(state, client, order, Vec::new()).await?,
        Some(Record::Writing(begun)) => wipe(state, client, order, begun).await?,
        Some(ended) => ended,
    };
    state.write_json(RECORD, &record)?;
    let delivered = match &record {
        Record::Writing(_) => Ok(()),
        Record::Refused(report) => client.call(agent::routes::REPORT, report).await,
        Record::Ended(report) => client.call(routes::WIPE_REPORT, report).await,
    };
    if let Err(refusal) = delivered {
        tracing::warn!("the server refused the report: {refusal}");
    }
    Ok(())
}

async fn wipe(
    state: &State,
    client: &Client,
    order: &WipeOrder,
    begun: Vec<Job>,
) -> Result<Record> {
    let (files, jobs) = match prepare(client, order, &begun).await {
        Ok(ready) => ready,
        Err(failure) => {
            tracing::error!("{}: {}", failure.cause, failure.remedy);
            return Ok(Record::Refused(failure.report(match order.begun {
                false => "nothing was written",
                true => "nothing more was written after an earlier try",
            })));
        }
    };
    state.write_json(RECORD, &Record::Writing(jobs.clone()))?;

    let jobs: Vec<Arc<Job>> = jobs.into_iter().map(Arc::new).collect();
    let threads: Vec<_> = (jobs.iter().cloned().zip(files))
        .map(|(job, file)| tokio::task::spawn_blocking(move || job.run(&file)))
        .collect();
    let results = async {
        let mut results = Vec::new();
        for thread in threads {
            results.push(match thread.await.map_err(Into::into).flatten() {
                Ok(checked) => DiskResult::Wiped { checked: Size(checked) },
                Err(error) => DiskResult::Failed { error: format!("{error:#}") },
            });
        }
        results
    };
    tokio::select! {
        results = results => Ok(Record::Ended(WipeReport { results })),
        never = watch(state, client, &jobs) => match never {},
    }
}

/// All that comes before the first write. Every disk is open and held when it returns.
async fn prepare(
    client: &Client,
    order: &WipeOrder,
    begun: &[Job],
) -> Result<(Vec<File>, Vec<Job>), Failure> {
    let identity = machine::identity_as(&order.identity).await?;
    let listed = resolve(order).await?;
    let mut jobs = Vec::new();
    for drive in &listed.drives {
        open(drive, OFlags::RDONLY).await?;
        jobs.push(match begun.iter().find(|job| job.is_for(drive)) {
            Some(job) => job.clone(),
            None => Job::new(
                drive,
                extents::of(drive, order.method).await.map_err(Failure::unexpected)?,
            ),
        });
    }

    let disks = |drives: &[Drive]| drives.iter().map(|drive| drive.disk.clone()).collect();
    let leave = WipeLeave { identity, disks: disks(&listed.drives), spared: disks(&listed.spared) };
    client.call::<()>(routes::WIPE_LEAVE, &leave).await.map_err(|refusal| {
        let cause = format!("the server gave no leave to write ({})", refusal.detail);
        Failure::new(cause, "see the host's timeline, then wipe again")
    })?;

    // Leave can be long in coming, and a disk can be swapped meanwhile.
    if resolve(order).await?.drives != listed.drives {
        let cause = "the disks changed while the server was being asked";
        return Err(Failure::new(cause, "check the disks and their cables, then wipe again"));
    }
    let mut files = Vec::new();
    for drive in &listed.drives {
        files.push(open(drive, OFlags::RDWR).await?);
    }
    Ok((files, jobs))
}

async fn resolve(order: &WipeOrder) -> Result<Listed, Failure> {
    disks::find_listed(&disks::survey().await.map_err(Failure::unexpected)?, &order.disks)
}

/// Past the page cache, so that what is read back comes from the disk.
async fn open(drive: &Drive, access: OFlags) -> Result<File, Failure> {
    let owned = drive.clone();
    let opened = program::blocking(move || {
        let mut file = owned.open(access | OFlags::DIRECT)?;
        ensure!(file.seek(SeekFrom::End(0))? == owned.disk.size.0, "its size has changed");
        Ok(file)
    });
    opened.await.with_context(|| format!("{} cannot be opened", drive.disk)).map_err(|error| {
        Failure::new(format!("{error:#}"), "see what holds it, or wipe again without it")
    })
}

/// Keeps the record and the timeline up to date, and stops the jobs if the grant ends. A server
/// that does not answer stops nothing.
async fn watch(state: &State, client: &Client, jobs: &[Arc<Job>]) -> std::convert::Infallible {
    let sum = |of: fn(&Job) -> u64| jobs.iter().map(|job| of(job)).sum::<u64>();
    let (total, mut told) = (sum(Job::length).max(1), None);
    loop {
        let record = Record::Writing(jobs.iter().map(|job| Job::clone(job)).collect());
        if let Err(error) = state.write_json(RECORD, &record) {
            tracing::warn!("{error:#}");
        }
        let (written, checked) = (sum(Job::written), sum(Job::checked));
        let part = Some((written + checked) * PARTS / (2 * total));
        if std::mem::replace(&mut told, part) != part {
            let [written, checked] = [written, checked].map(|bytes| bytes * 100 / total);
            let total = Size(total);
            client.note(&format!("Wiping {total}: {written}% written, {checked}% read back")).await;
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
        let check_in = CheckIn { stage: Stage::Bootstrap, executable: None, knows_roles: true };
        match client.call_once::<Orders>(agent::routes::CHECK_IN, &check_in).await {
            Ok(Orders { order: Order::Wipe(_), .. }) | Err(CallError::Unanswered(_)) => {}
            Ok(_) | Err(CallError::Refused(_)) => jobs.iter().for_each(|job| job.stop()),
        }
    }
}
