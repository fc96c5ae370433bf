//! Which artifacts revisions name. That decides who may fetch a file, and how long it is kept.

use std::{collections::BTreeSet, path::PathBuf};

use lariat_model::{
    Digest,
    api::ArtifactState,
    revision::{Node, Remote},
};

use super::status;
use crate::{
    App, Error, Result,
    blobs::Health,
    servers::{self, Stock},
    store::{HostRow, Tx},
};

/// Where the artifact is, for the agent of `host`, which was read in `tx`.
pub(crate) async fn file_for(
    app: &App,
    mut tx: Tx,
    host: &HostRow,
    digest: Digest,
) -> Result<PathBuf> {
    // What a host has applied is its own word, so that gives it only what it has had before.
    let was_granted = tx.was_granted(host.id, digest).await?;
    let applied = host.config.last_run.and_then(|run| run.applied).filter(|_| was_granted);
    let mut is_named = false;
    for revision in host.config.target.into_iter().chain(applied) {
        for part in tx.revision(revision).await?.into_iter().flat_map(|it| it.parts) {
            is_named = is_named || named_by(app, &mut tx, part).await?.contains(&digest);
        }
    }
    if !is_named {
        return Err(Error::Conflict("none of this host's roles names it".into()));
    }
    drop(tx);

    if !is_intact(app, digest).await? {
        return Err(why_absent(app, digest).await?);
    }
    if !was_granted {
        let mut tx = app.store.write().await?;
        tx.grant_artifact(host.id, digest).await?;
        tx.commit().await?;
    }
    Ok(app.blobs.path(digest))
}

/// A damaged file is removed, and so fetched or mirrored again.
pub(super) async fn is_intact(app: &App, digest: Digest) -> Result<bool> {
    match servers::verify(app, digest).await {
        Ok(health) => Ok(health == Health::Intact),
        Err(error) => Err(Error::Unavailable(format!("the server cannot read its copy: {error}"))),
    }
}

/// It goes into the host's report, which more people may read than the artifact's URL.
async fn why_absent(app: &App, digest: Digest) -> Result<Error> {
    let mut tx = app.store.read().await?;
    let (mut declared, mirrors) = (tx.artifacts().await?, tx.mirrors().await?);
    declared.retain(|_, artifact| artifact.digest() == Ok(digest));
    let stock = Stock::read(app, &mut tx).await?;
    let states = declared.iter().map(|(name, artifact)| (name, status(&stock, artifact, &mirrors)));
    Ok(match states.min_by_key(|(_, status)| status.error.is_some()) {
        Some((_, status)) if status.error.is_none() => {
            Error::Unavailable("the server has not finished mirroring it".into())
        }
        Some((name, status)) => Error::NotFound(format!(
            "the server {} it: `lariat artifact show {name}` says what to do",
            if status.state == ArtifactState::Missing { "has lost" } else { "cannot mirror" }
        )),
        None => Error::NotFound(
            "the server lacks it, and no artifact has its SHA-256 now: declare one that has".into(),
        ),
    })
}

/// Gives the files that artifacts and revisions name, and forgets the others. The inventory must
/// be locked.
pub(crate) async fn sweep(app: &App, tx: &mut Tx) -> Result<BTreeSet<Digest>> {
    let declared = tx.artifacts().await?;
    let mut kept: BTreeSet<_> = declared.values().filter_map(|it| it.digest().ok()).collect();
    let known = tx.mirrors().await?.into_keys().map(|origin| origin.digest);
    let mut former: BTreeSet<_> = known.filter(|digest| !kept.contains(digest)).collect();
    // A host that a rollout has not reached, or that an abort sends back, needs the file before.
    for part in tx.part_ids().await? {
        if former.is_empty() {
            break;
        }
        kept.extend(named_by(app, tx, part).await?.into_iter().filter(|it| former.remove(it)));
    }
    for digest in former {
        tx.forget_artifact_file(digest).await?;
    }
    Ok(kept)
}

async fn named_by(app: &App, tx: &mut Tx, part: Digest) -> Result<Vec<Digest>> {
    let part = app.vault.open_part(tx.sealed_part(part).await?.as_deref())?;
    let sources = part.nodes.iter().flat_map(Node::remotes).filter_map(Remote::artifact);
    Ok(sources.map(|source| source.digest).collect())
}
