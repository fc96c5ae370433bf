//! Which server has which blob. Each copies all that the others have, and whoever needs one before
//! that is done fetches it at once.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, WeakShared},
};
use lariat_model::{Digest, inventory::Architecture};
use tokio::io::AsyncWriteExt;

use super::{calls, note};
use crate::{
    App, Error, Result,
    blobs::Health,
    download::unwritable,
    error::chain,
    store::{Tx, servers::ServerRow},
};

/// The blobs of this server and of the others, as one transaction saw them.
pub(crate) struct Stock<'a> {
    app: &'a App,
    fellows: Vec<ServerRow>,
}

impl<'a> Stock<'a> {
    pub(crate) async fn read(app: &'a App, tx: &mut Tx) -> Result<Self> {
        Ok(Self::of(app, &tx.servers().await?))
    }

    pub(crate) fn of(app: &'a App, roster: &[ServerRow]) -> Self {
        Self { app, fellows: app.roster.others(roster.to_vec()) }
    }

    /// The other servers that had it when they were last heard of, however long ago.
    pub(crate) fn holders(&self, digest: Digest) -> impl Iterator<Item = &ServerRow> {
        self.fellows.iter().filter(move |server| server.blobs.contains_key(&digest))
    }

    /// None unless this server has it, or one that is live or should soon be.
    pub(crate) fn size(&self, digest: Digest) -> Option<u64> {
        let elsewhere = || self.holders(digest).find(|it| it.is_expected())?.blobs.get(&digest);
        self.app.blobs.size(digest).or_else(|| elsewhere().copied())
    }

    pub(crate) fn has(&self, digest: Digest) -> bool {
        self.size(digest).is_some()
    }
}

/// Those under way. All who need a blob share one, which ends if they all give up.
#[derive(Default)]
pub(super) struct Fetches(Mutex<HashMap<Digest, WeakShared<BoxFuture<'static, bool>>>>);

/// Gives whether this server has the blob now.
pub(crate) async fn fetch(app: &App, digest: Digest) -> bool {
    if app.blobs.has(digest) || !app.store.is_shared() {
        return app.blobs.has(digest);
    }
    let shared = {
        let mut fetches = app.roster.fetches.0.lock().unwrap_or_else(PoisonError::into_inner);
        fetches.retain(|_, fetch| fetch.upgrade().is_some_and(|it| it.peek().is_none()));
        fetches.get(&digest).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let new = from_any(app.clone(), digest).boxed().shared();
            fetches.extend(new.downgrade().map(|weak| (digest, weak)));
            new
        })
    };
    shared.await
}

async fn from_any(app: App, digest: Digest) -> bool {
    let stock = async { Stock::read(&app, &mut app.store.read().await?).await };
    let Ok(stock) = stock.await else { return false };
    // A silent one may only have lost the database for a moment.
    let mut holders: Vec<_> = stock.holders(digest).filter(|it| it.is_expected()).collect();
    holders.sort_by_key(|server| server.state());
    for server in holders {
        match from(&app, server, digest).await {
            Ok(()) => {
                tracing::info!(%digest, %server, "fetched a file from another server");
                return true;
            }
            Err(error) => tracing::warn!(%digest, %server, error, "cannot fetch a file"),
        }
    }
    app.blobs.has(digest)
}

async fn from(app: &App, server: &ServerRow, digest: Digest) -> Result<(), String> {
    let mut reply = calls::get(app, server, &format!("{}/{digest}", calls::BLOBS)).await?;
    let temporary = app.blobs.upload_file().map_err(unwritable)?;
    let mut file = tokio::fs::File::from_std(temporary.reopen().map_err(unwritable)?);
    let mut room = crate::blobs::LARGEST;
    while let Some(chunk) = reply.chunk().await.map_err(|error| chain(&error.without_url()))? {
        room = room.checked_sub(chunk.len() as u64).ok_or("it is too large")?;
        file.write_all(&chunk).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    match app.blobs.adopt(temporary.path(), digest).await.map_err(unwritable)? {
        actual if actual == digest => Ok(()),
        actual => Err(format!("what arrived is {actual}")),
    }
}

/// Checks this server's copy, and fetches another for one that is missing or damaged.
pub(crate) async fn verify(app: &App, digest: Digest) -> io::Result<Health> {
    match app.blobs.verify(digest).await? {
        Health::Intact => Ok(Health::Intact),
        _ if fetch(app, digest).await => Ok(Health::Intact),
        health => Ok(health),
    }
}

/// Where a file of an open build is, whichever server settled on it.
pub(crate) async fn blob_for_a_machine(app: &App, digest: Digest) -> Result<PathBuf> {
    if !fetch(app, digest).await {
        // It may be the agent of a server that has died, and this one's is usually the same.
        publish_agents(app).await;
    }
    let lacking = || Error::Unavailable("the server does not have that file now".into());
    app.blobs.has(digest).then(|| app.blobs.path(digest)).ok_or_else(lacking)
}

/// This server's agent, or where it has none for that architecture, another's. The error says why
/// its own would not run.
pub(crate) async fn agent(app: &App, architecture: Architecture) -> Result<Digest, String> {
    let own = app.executables.publish(&app.data_dir, &app.blobs, architecture).await;
    let fellows = app.roster.fellows();
    let mut theirs = fellows.iter().filter_map(|server| {
        let digest = *server.about.agents.get(&architecture)?;
        (server.is_expected() || app.blobs.has(digest)).then_some(digest)
    });
    let (Err(_), Some(digest)) = (&own, theirs.next()) else { return own };
    // If that fails, a build waits for the file and does not fail.
    fetch(app, digest).await;
    Ok(digest)
}

/// Such an agent is left as it is, or servers of two versions would each keep replacing it.
pub(crate) fn is_fellows_agent(app: &App, digest: Digest) -> bool {
    let hands_out = |server: &ServerRow| server.about.agents.values().any(|it| *it == digest);
    app.roster.fellows().iter().any(|server| server.is_expected() && hands_out(server))
}

pub(super) async fn publish_agents(app: &App) {
    for &architecture in Architecture::ALL {
        // The doctor tells of one that would not run, and so does a build that needs it.
        _ = app.executables.publish(&app.data_dir, &app.blobs, architecture).await;
    }
}

/// What a server should copy. One that has yet to follow a prune has what the others removed.
pub(super) fn on_offer(servers: &[ServerRow]) -> BTreeSet<Digest> {
    let sources = servers.iter().filter(|server| server.is_live() && server.prunes_due == 0);
    sources.flat_map(|server| server.blobs.keys().copied()).collect()
}

/// Gives false if there is one that could not be fetched.
pub(crate) async fn copy_from_fellows(app: &App) -> Result<bool> {
    publish_agents(app).await;
    let mut tried = BTreeSet::new();
    loop {
        // Afresh for each, as a large file leaves time for a prune.
        let fellows = app.roster.others(app.store.read().await?.servers().await?);
        let mut lacking = on_offer(&fellows);
        lacking.retain(|digest| !app.blobs.has(*digest));
        let Some(&digest) = lacking.difference(&tried).next() else {
            return Ok(lacking.is_empty());
        };
        tried.insert(digest);
        if fetch(app, digest).await {
            note(app).await?;
        }
    }
}
