//! Moves the open rollouts on.

use std::time::Duration;

use lariat_model::rollout::{Participant, Rollout, State, Turn};
use tokio::time::{Instant, sleep};

use super::{board::Board, numbered};
use crate::{App, Error, Result, timeline::Actor};

pub(crate) async fn drive(app: App) -> Result<()> {
    let (start, open) = (Instant::now(), app.store.read().await?.open_rollouts().await?);
    for (id, rollout) in open {
        if has_news(&app, id, rollout).await? {
            move_on(&app, id).await?;
        }
    }
    // Each look reads the whole fleet, which in a large one must not become all that the server does.
    sleep(start.elapsed().saturating_sub(Duration::from_millis(100)) * 4).await;
    Ok(())
}

/// Without the inventory's lock, since most looks find nothing to do.
async fn has_news(app: &App, id: i64, rollout: Rollout) -> Result<bool> {
    let mut tx = app.store.read().await?;
    if rollout.state == State::Failed {
        let seats = tx.seats(id).await?;
        if !seats.is_empty() && !seats.iter().any(|seat| seat.progress.state.is_under_way()) {
            return Ok(false);
        }
    }
    let mut board = Board::read(app, &mut tx, id, rollout).await?;
    board.advance(app);
    Ok(board.rollout != board.stored
        || !board.seats.iter().map(|seat| &seat.progress).eq(&board.hosts))
}

async fn move_on(app: &App, id: i64) -> Result<()> {
    let open = async || {
        let mut tx = app.store.write().await?;
        tx.lock_inventory().await?;
        let rollout = numbered(&mut tx, id).await?;
        Board::read(app, &mut tx, id, rollout).await.map(|board| (tx, board))
    };
    let (mut tx, mut board) = open().await?;
    let begun = board.advance(app);
    match (board.write(app, &mut tx, Actor::Server, &begun).await, board.acting) {
        (Ok(()), _) => {}
        (Err(error @ Error::Unavailable(_)), _) | (Err(error), None) => return Err(error),
        // A build that is refused may be half written, so the refusal is recorded afresh.
        (Err(refusal), Some(at)) => {
            let host = board.seats[at].host;
            drop(tx);
            (tx, board) = open().await?;
            if let Some(at) = board
                .seats
                .iter()
                .position(|seat| seat.host == host && board.rollout.state == State::Running)
            {
                board.hosts[at] = Participant {
                    state: Turn::Failed,
                    since: app.now(),
                    error: Some(refusal.to_string()),
                };
                board.rollout.fail(refusal.to_string(), app.now());
            }
            board.write(app, &mut tx, Actor::Server, &[]).await?;
        }
    }
    tx.commit().await?;
    app.announce_work();
    Ok(())
}
