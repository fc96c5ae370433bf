//! The builds that wait for the server, and those whose time is up. However many are open, a look
//! reads few and the server works on few, so a build costs the same in a fleet of any size.

use std::collections::HashSet;

use jiff::SignedDuration;
use lariat_model::lifecycle::Step;

use super::{outages, steps};
use crate::{
    App, Result,
    store::{BuildRow, HostId, HostRow, Tx},
};

/// Of each queue. It is also how many builds one look may fail or postpone.
const AT_ONCE: usize = 256;
/// A build whose turn comes has at least this long for its step.
const LEAST_TIME: SignedDuration = SignedDuration::from_mins(4);

/// Fails the builds that are overdue, and gives the ids of those whose turn it is.
pub(crate) async fn look(app: &App) -> Result<Vec<i64>> {
    let mut tx = app.store.read().await?;
    let heads = tx.heads_of_queues(AT_ONCE as i64).await?;
    let mut waiting = tx.queued_until(app.now() + LEAST_TIME).await?;
    let mut overdue = tx.overdue_builds(app.now(), AT_ONCE as i64).await?;
    drop(tx);

    let has_turn: HashSet<_> = heads.iter().collect();
    waiting.retain(|(id, host)| !has_turn.contains(id) || app.power.stagger.builds.has(*host));
    let spared: HashSet<_> = waiting.iter().map(|(id, _)| *id).collect();
    waiting.truncate(AT_ONCE);
    overdue.retain(|(id, _)| !spared.contains(id));
    postpone(app, waiting).await?;
    expire(app, overdue).await?;
    Ok(heads)
}

/// Takes the build's next step, if that is still the server's.
pub(crate) async fn serve(app: App, id: i64) -> Result<()> {
    let build = app.store.read().await?.open_build(id).await?;
    match build.filter(is_queued) {
        Some(build) => steps::take_step(&app, &build).await,
        None => Ok(()),
    }
}

fn is_queued(build: &BuildRow) -> bool {
    matches!(build.progress.step, Step::Image | Step::PowerOff | Step::PowerOn)
}

/// To wait for a turn is not the BMC's failure, so that time does not count. The deadline is moved
/// in the database, where other servers and a successor see it. Each move is longer than the last,
/// or a queue that takes hours would be written anew every minute.
async fn postpone(app: &App, builds: Vec<(i64, HostId)>) -> Result<()> {
    let Some((mut tx, open)) = lock(app, builds).await? else { return Ok(()) };
    for (_, mut build) in open.into_iter().filter(|(_, build)| is_queued(build)) {
        let waited = app.now().duration_since(build.progress.opened_at).max(SignedDuration::ZERO);
        build.progress.deadline = app.now() + LEAST_TIME + SignedDuration::from_mins(1) + waited;
        tx.save_build(&build).await?;
    }
    Ok(tx.commit().await?)
}

/// One that proves not to be overdue is only saved again.
async fn expire(app: &App, builds: Vec<(i64, HostId)>) -> Result<()> {
    let Some((mut tx, open)) = lock(app, builds).await? else { return Ok(()) };
    for (host, build) in open {
        outages::tick(app, &mut tx, &host, build).await?;
    }
    Ok(tx.commit().await?)
}

/// Those that are still open, with their hosts. None, and no transaction, for an empty list, or
/// while the deadlines have yet to allow for an outage.
async fn lock(
    app: &App,
    mut builds: Vec<(i64, HostId)>,
) -> Result<Option<(Tx, Vec<(HostRow, BuildRow)>)>> {
    if builds.is_empty() {
        return Ok(None);
    }
    builds.sort_by_key(|(_, host)| *host);
    let (mut tx, mut open) = (app.store.write().await?, Vec::new());
    for (id, host) in builds {
        let Some(host) = tx.lock_host(host).await? else { continue };
        open.extend(host.open_build().filter(|open| open.id == id).cloned().map(|it| (host, it)));
    }
    Ok(tx.gap_since_pulse().await?.is_none().then_some((tx, open)))
}
