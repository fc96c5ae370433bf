//! Keeps this server on the roster, and its copy of the roster fresh.

use std::{collections::BTreeMap, time::Duration};

use lariat_model::text;
use tokio::time::{sleep, timeout};

use crate::{
    App, Error, Result,
    store::servers::{About, ServerRow},
};

const NOTE_EVERY: Duration = Duration::from_secs(2);

/// Before the server answers anyone. `settings` are the flags that all servers should agree on.
pub(crate) async fn join(app: &App, id: String, settings: BTreeMap<String, String>) -> Result<()> {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let lasting = About {
        name: text::line(name.trim(), 64),
        data_dir: app.data_dir.display().to_string(),
        version: env!("CARGO_PKG_VERSION").into(),
        advertised: app.site.advertised.clone(),
        interfaces: app.site.interfaces.iter().map(|interface| interface.name.clone()).collect(),
        http_port: app.site.http_port,
        https_port: app.site.https_port,
        settings,
        ..About::default()
    };
    app.roster.own.get_or_init(|| (id, lasting));
    if app.store.is_shared() {
        refuse_a_copy(app, &about(app)).await?;
        // The others may count on an agent that only this one has.
        super::stock::publish_agents(app).await;
    }
    app.store.add_server(app.roster.id(), &about(app)).await?;
    note(app).await
}

fn about(app: &App) -> About {
    let lasting = app.roster.own.get().map(|(_, about)| about.clone()).unwrap_or_default();
    About { addresses: app.site.own_addresses(), agents: app.executables.published(), ..lasting }
}

/// A live server with this id in another place is either the one whose folder was copied, or this
/// one before a crash and a move. Only the first goes on noting itself.
async fn refuse_a_copy(app: &App, own: &About) -> Result<()> {
    let place = |it: &About| (it.name.clone(), it.data_dir.clone(), it.advertised.clone());
    let is_double = |server: &ServerRow| {
        server.id == app.roster.id() && server.is_live() && place(&server.about) != place(own)
    };
    let mut first_seen = None;
    while let Some(other) = app.store.read().await?.servers().await?.into_iter().find(is_double) {
        if *first_seen.get_or_insert(other.seen_at) != other.seen_at {
            return Err(Error::Conflict(format!(
                "server {other} is running with the same id, so one data folder is a copy of the \
                 other: delete {} and start again",
                app.data_dir.join("server.id").display()
            )));
        }
        sleep(NOTE_EVERY / 4).await;
    }
    Ok(())
}

/// Runs for as long as the server does.
pub(crate) async fn run(app: App) {
    loop {
        sleep(NOTE_EVERY).await;
        // The database's trouble has been logged, and the next turn tries again.
        _ = note(&app).await;
    }
}

/// Says that this server is live and which blobs it has, and reads what the others have said.
pub(crate) async fn note(app: &App) -> Result<()> {
    if !app.store.is_shared() || app.roster.own.get().is_none() {
        return Ok(());
    }
    let _turn = app.roster.noting.lock().await;
    // A folder that cannot be read has nothing for the others.
    let (id, about, blobs) = (app.roster.id(), about(app), app.blobs.all().unwrap_or_default());
    let mut tx = app.store.write().await?;
    let all = tx.servers().await?;
    let Some(before) = all.iter().find(|server| server.id == id) else {
        drop(tx);
        tracing::warn!("this server was forgotten while it ran: restart it to renew admin.token");
        return Ok(app.store.add_server(id, &about).await?);
    };
    tx.set_server_seen(id, &about, &blobs).await?;
    if before.about.addresses != about.addresses {
        tx.mark_directory_changed().await?;
    }
    tx.commit().await?;
    app.roster.learn(app, all);
    Ok(())
}

/// At a clean stop. If the database does not hear of it, the server is soon silent instead.
pub(crate) async fn leave(app: &App) {
    let said = async {
        let mut tx = app.store.write().await?;
        tx.set_server_stopped(app.roster.id()).await?;
        Result::<()>::Ok(tx.commit().await?)
    };
    _ = timeout(NOTE_EVERY, said).await;
}
