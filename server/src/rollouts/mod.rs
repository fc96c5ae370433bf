//! Rollouts: beginning, steering and showing them. See docs/rollouts.md.
//!
//! [`lariat_model::rollout`] decides each move. A move is committed with what it does to its host,
//! so a successor never repeats one.

mod board;
mod drive;
mod holds;
mod sight;
mod start;

use std::collections::BTreeMap;

use board::Board;
pub(crate) use drive::drive;
use lariat_model::{
    access::Level,
    rollout::{Command, Options, Purpose, Rollout, RolloutView},
};
pub use start::start;

use crate::{App, Error, Result, access::Operator, store::Tx, timeline::Actor};

/// Newest first, without their hosts.
pub async fn before(
    app: &App,
    operator: &Operator,
    id: i64,
    limit: u16,
) -> Result<Vec<RolloutView>> {
    let (mut tx, mut views) = (app.store.read().await?, Vec::new());
    for (id, rollout) in tx.rollouts_before(id, i64::MAX).await? {
        match reaches(&mut tx, operator, id).await {
            Err(Error::Forbidden(_)) => continue,
            allowed => allowed?,
        }
        views.push(RolloutView { hosts: Vec::new(), ..view(&mut tx, id, rollout).await? });
        if views.len() == usize::from(limit) {
            break;
        }
    }
    Ok(views)
}

pub async fn one(app: &App, operator: &Operator, id: i64) -> Result<RolloutView> {
    let mut tx = app.store.read().await?;
    let rollout = numbered(&mut tx, id).await?;
    reaches(&mut tx, operator, id).await?;
    view(&mut tx, id, rollout).await
}

pub async fn steer(
    app: &App,
    operator: &Operator,
    id: i64,
    command: Command,
    options: Options,
) -> Result<RolloutView> {
    operator.needs(Level::Operator)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let rollout = numbered(&mut tx, id).await?;
    reaches(&mut tx, operator, id).await?;
    let rollout = obey(app, &mut tx, operator, (id, rollout), (command, options)).await?;
    if let (Command::Abort, Purpose::Config, Some(commit)) =
        (command, rollout.kind, &rollout.commit)
    {
        // The commit is every group's.
        operator.needs_site(Level::Operator)?;
        for other in tx.open_rollouts().await? {
            if other.1.commit == rollout.commit && !other.1.is_aborted {
                obey(app, &mut tx, operator, other, (command, options)).await?;
            }
        }
        tx.abort_commit(commit).await?;
        if let Some(mut sync) = tx.sync().await? {
            sync.asked += 1;
            tx.set_sync(Some(&sync)).await?;
        }
    }
    let view = view(&mut tx, id, rollout).await?;
    tx.commit().await?;
    app.announce_work();
    Ok(view)
}

/// A rollout is for those who have access to all of its hosts.
async fn reaches(tx: &mut Tx, operator: &Operator, id: i64) -> Result<()> {
    if operator.access().groups.is_none() {
        return Ok(());
    }
    let ids: Vec<_> = tx.seats(id).await?.iter().map(|seat| seat.host).collect();
    tx.hosts_among(&ids).await?.iter().try_for_each(|host| operator.needs_host(Level::Viewer, host))
}

async fn obey(
    app: &App,
    tx: &mut Tx,
    operator: &Operator,
    (id, rollout): (i64, Rollout),
    order: (Command, Options),
) -> Result<Rollout> {
    let mut board = Board::read(app, tx, id, rollout).await?;
    let skipped = board.rollout.obey(order, &mut board.hosts, &board.sights, app.now());
    let skipped = skipped.map_err(|why| Error::Conflict(format!("rollout {id} {why}")))?;
    board.write(app, tx, Actor::Operator(operator), &skipped).await?;
    Ok(board.rollout)
}

async fn numbered(tx: &mut Tx, id: i64) -> Result<Rollout> {
    let missing =
        || Error::NotFound(format!("there is no rollout {id}: `lariat rollout list` shows them"));
    tx.rollout(id).await?.ok_or_else(missing)
}

async fn view(tx: &mut Tx, id: i64, rollout: Rollout) -> Result<RolloutView> {
    let (hosts, mut counts) = (tx.participants(id).await?, BTreeMap::new());
    hosts.iter().for_each(|host| *counts.entry(host.progress.state).or_default() += 1);
    Ok(RolloutView { id, stages: rollout.strategy.stages(hosts.len()), rollout, counts, hosts })
}
