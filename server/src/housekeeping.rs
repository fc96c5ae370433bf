//! Keeps the database and the process from growing.

use std::time::Duration;

use crate::{App, Result, heap, inventory::census};

/// Well within [`TRIM_EVERY`], so that no server's census falls behind the list of changes.
const LOOK_EVERY: Duration = Duration::from_secs(20);
/// By one of the servers.
const TRIM_EVERY: Duration = Duration::from_secs(60);

/// Runs for as long as the server does.
pub(crate) async fn run(app: &App) {
    loop {
        // The database's trouble has been logged, and the next look tries again.
        _ = look(app).await;
        tokio::time::sleep(LOOK_EVERY).await;
        _ = tokio::task::spawn_blocking(heap::give_back).await;
    }
}

async fn look(app: &App) -> Result<()> {
    census::keep_up(app).await?;
    match app.store.take_turn("next_trim", TRIM_EVERY, TRIM_EVERY).await? {
        Some(_) => Ok(()),
        None => trim(app).await,
    }
}

async fn trim(app: &App) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.trim_host_changes().await?;
    tx.trim_strangers().await?;
    tx.trim_passes(app.now()).await?;
    tx.trim_console_records(app.now()).await?;
    tx.commit().await?;

    let mut has_more = true;
    while has_more {
        let mut tx = app.store.write().await?;
        has_more = tx.trim_events(app.now()).await?;
        tx.commit().await?;
    }

    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    tx.trim_rollouts().await?;
    tx.trim_revisions().await?;
    Ok(tx.commit().await?)
}
