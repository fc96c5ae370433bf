//! Decides which consoles are recorded, and saves what they print.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    console::{ConsoleEvent, Status},
    event::Event,
    lifecycle::{Build, Grant, Outcome, Step},
};
use tokio::time::Instant;

use super::{
    line::Line,
    lock,
    tape::{Batch, Tape},
};
use crate::{
    App, Result,
    store::{
        HostId,
        consoles::{RecordId, Subject},
    },
    timeline::{self, Actor},
};

/// Often, to have the console while the build is still checking its image and its power.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// All consoles share one commit.
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// Each has a session with its BMC and a claim to renew.
const MOST_RECORDED: usize = 512;
/// For a first boot from the disk that does not end in a check-in.
const AFTER_BUILT: SignedDuration = SignedDuration::from_mins(30);
/// The serial port is slower than the report of a failure.
const AFTER_FAILED: SignedDuration = SignedDuration::from_secs(15);

fn is_recorded(build: &Build, now: Timestamp) -> bool {
    let closed_within = |span| build.closed_at.is_some_and(|at| now < at + span);
    match (build.grant, build.outcome) {
        (Grant::Discover, _) => false,
        // Only its boot: what follows is someone's work.
        (Grant::Rescue, _) if build.step == Step::Waiting => false,
        (_, None) => true,
        (_, Some(Outcome::Built)) => build.first_check_in.is_none() && closed_within(AFTER_BUILT),
        (_, Some(Outcome::Failed)) => closed_within(AFTER_FAILED),
        (_, Some(Outcome::Cancelled | Outcome::Done)) => false,
    }
}

pub(super) async fn run(app: &App) {
    let mut next_save = Instant::now();
    loop {
        let round = async {
            let now = Instant::now();
            if now >= next_save {
                next_save = now + SAVE_EVERY;
                save(app, &app.consoles.all()).await?;
            }
            look(app).await
        };
        // The database's trouble has been logged, and the next round tries again.
        let pause = if round.await.is_ok() { LOOK_EVERY } else { SAVE_EVERY };
        tokio::time::sleep(pause).await;
    }
}

/// Begins and ends records, and gives each line the tape that it should have.
async fn look(app: &App) -> Result<()> {
    let subjects = app.store.read().await?.console_subjects(MOST_RECORDED).await?;
    let lines = app.consoles.all();
    let tape_of = |line: &Line| lock(&line.tape).as_ref().map(|tape| (tape.id, tape.is_stopped));
    let tapes: HashMap<RecordId, bool> = lines.iter().filter_map(|line| tape_of(line)).collect();

    let (mut wanted, mut ended) = (HashMap::<HostId, (RecordId, Grant)>::new(), Vec::new());
    for Subject { id, host, build, has_record } in subjects {
        let is_stopped = tapes.get(&id) == Some(&true);
        match build.filter(|build| is_recorded(build, app.now()) && !is_stopped) {
            Some(build) if has_record || begin(app, id, host, &build).await? => {
                wanted.insert(host, (id, build.grant));
            }
            None if has_record => ended.push(id),
            _ => {}
        }
    }

    let is_stale = |line: &Arc<Line>| {
        tape_of(line)
            .is_some_and(|(id, _)| wanted.get(&line.host).is_none_or(|(wanted, _)| *wanted != id))
    };
    let stale: Vec<_> = lines.into_iter().filter(is_stale).collect();
    save(app, &stale).await?;
    // Before the tapes go, so that a stopped one is not followed by another for the same record.
    end(app, &ended).await?;
    for line in stale {
        *lock(&line.tape) = None;
        line.demand.send_modify(|demand| demand.is_recorded = wanted.contains_key(&line.host));
    }
    for (host, (id, grant)) in wanted.into_iter().filter(|(_, (id, _))| !tapes.contains_key(id)) {
        app.consoles.line(host, |line| {
            *lock(&line.tape) = Some(Tape::new(id, grant));
            line.demand.send_modify(|demand| demand.is_recorded = true);
            line.try_again();
        });
    }
    Ok(())
}

/// Gives false while Lariat cannot log in to the host's BMC.
async fn begin(app: &App, id: RecordId, host: HostId, build: &Build) -> Result<bool> {
    if !app.store.read().await?.host(host).await?.is_some_and(|host| host.has_bmc_login()) {
        return Ok(false);
    }
    let mut tx = app.store.write().await?;
    if tx.lock_host(host).await?.is_none() {
        return Ok(false);
    }
    tx.begin_console_record(id, host, build).await?;
    tx.commit().await?;
    Ok(true)
}

async fn end(app: &App, records: &[RecordId]) -> Result<()> {
    for &id in records {
        let mut tx = app.store.write().await?;
        tx.end_console_record(id, app.now()).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn save(app: &App, lines: &[Arc<Line>]) -> Result<()> {
    let mut batches: Vec<_> = lines.iter().filter_map(|line| Some((line, take(line)?))).collect();
    if batches.is_empty() {
        return Ok(());
    }
    batches.sort_by_key(|(line, _)| line.host);
    let saving = async {
        let mut tx = app.store.write().await?;
        for (line, Batch { id, bytes, panic, trouble }) in &batches {
            tx.add_to_console_record(*id, bytes).await?;
            if let Some(trouble) = trouble {
                tx.set_console_trouble(*id, trouble.as_deref()).await?;
            }
            if let Some(panic) = panic
                && tx.set_console_panic(*id, panic).await?
            {
                let event = Event::Console(ConsoleEvent::KernelPanic { line: panic.clone() });
                timeline::record(app, &mut tx, Actor::Machine, line.host, event).await?;
            }
        }
        Result::<()>::Ok(tx.commit().await?)
    };
    let saved = saving.await;
    if saved.is_err() {
        for (line, batch) in batches {
            if let Some(tape) = &mut *lock(&line.tape) {
                tape.put_back(batch);
            }
        }
    }
    saved
}

/// Only the server that has the claim knows how the console stands.
fn take(line: &Line) -> Option<Batch> {
    let status = line.status.borrow().clone();
    let is_known = line.is_claimed.load(Ordering::SeqCst) && status != Status::Connecting;
    lock(&line.tape).as_mut()?.take(is_known.then(|| status.message()))
}
