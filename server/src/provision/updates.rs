//! Installed agents follow the server's.

use std::path::PathBuf;

use lariat_model::{Digest, agent::Executable, inventory::Architecture};

use super::credentials::{Caller, Intent, identify};
use crate::{App, Error, Result, servers, store::HostRow};

/// The agent that a build would install now.
pub(crate) async fn current(app: &App, architecture: Architecture) -> Result<Digest, String> {
    servers::agent(app, architecture).await
}

pub(super) async fn offer(
    app: &App,
    host: &HostRow,
    running: Executable,
) -> Result<Option<Executable>> {
    let Some(digest) = current(app, running.architecture)
        .await
        .ok()
        .filter(|it| *it != running.digest && !servers::is_fellows_agent(app, running.digest))
    else {
        return Ok(None);
    };
    let keys = app.store.read().await?.catalog().await?.effective(&host.declared.spec);
    Ok(keys.agent_updates.then_some(Executable { digest, ..running }))
}

/// Where its blob is.
pub(crate) async fn download(app: &App, caller: Caller, wanted: Executable) -> Result<PathBuf> {
    identify(app, &mut app.store.read().await?, caller, Intent::Read).await?;
    match current(app, wanted.architecture).await {
        Ok(digest) if digest == wanted.digest => Ok(app.blobs.path(digest)),
        _ => Err(Error::Conflict("the server has another agent now".into())),
    }
}
