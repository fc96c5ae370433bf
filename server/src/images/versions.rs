//! The versions that the server holds, who uses each, and the removal of those that nobody does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use lariat_model::{
    Digest, Size,
    access::Level,
    api::{BuiltFrom, ImageVersion, PruneRequest, Pruned, Pull},
    event::Event,
    inventory::ImageFiles,
};

use crate::{
    App, Error, Result,
    access::Operator,
    artifacts,
    servers::{self, Stock},
    store::{Holdings, Tx, VersionId},
    timeline::{self, Actor},
};

/// How long an upload may wait for its `apply`, and a broken pull for its next try.
const GRACE: SignedDuration = SignedDuration::from_hours(24);

struct Survey {
    versions: BTreeMap<VersionId, (ImageFiles, ImageVersion)>,
    /// By declared images and open builds.
    needed: BTreeSet<Digest>,
}

async fn survey(app: &App, tx: &mut Tx, holdings: &Holdings) -> Result<Survey> {
    let stock = Stock::of(app, &holdings.servers);
    let describe = |(id, files): (&VersionId, &ImageFiles)| {
        let VersionId { family, source, version, architecture } = id.clone();
        let distinct = BTreeSet::from_iter(files.digests());
        let size = Size(distinct.into_iter().filter_map(|digest| stock.size(digest)).sum());
        let (images, building, built) = Default::default();
        let view =
            ImageVersion { family, source, version, architecture, size, images, building, built };
        (id.clone(), (*files, view))
    };
    let mut versions: BTreeMap<_, _> = holdings.versions.iter().map(describe).collect();
    let mut needed = BTreeSet::new();

    for (name, image) in tx.catalog().await?.images {
        for release in holdings.releases(&image) {
            needed.extend(release.files.digests());
            if let Some((_, view)) = versions.get_mut(&VersionId::of(&image, &release)) {
                view.images.push(name.clone());
            }
        }
    }
    for host in tx.machines().await? {
        if let Some(terms) = host.open_build().map(|build| &build.terms) {
            needed.extend(terms.blobs());
            let releases = match terms.release {
                Some(_) => terms.releases().cloned().collect(),
                None => holdings.releases(&terms.image),
            };
            for release in releases {
                needed.extend(release.files.digests());
                if let Some((_, view)) = versions.get_mut(&VersionId::of(&terms.image, &release)) {
                    view.building.push(host.declared.name.clone());
                }
            }
        }
        if let Some(BuiltFrom { family, source, version, architecture, .. }) = host.built_from
            && let Some((_, view)) =
                versions.get_mut(&VersionId { family, source, version, architecture })
        {
            view.built.push(host.declared.name);
        }
    }
    Ok(Survey { versions, needed })
}

/// Those whose files are all there, on this server or another.
pub async fn versions(app: &App, operator: &Operator) -> Result<Vec<ImageVersion>> {
    operator.needs_site(Level::Viewer)?;
    let mut tx = app.store.read().await?;
    let holdings = tx.holdings().await?;
    let versions = survey(app, &mut tx, &holdings).await?.versions.into_values();
    let stock = Stock::of(app, &holdings.servers);
    let is_there = |files: &ImageFiles| files.digests().iter().all(|digest| stock.has(*digest));
    Ok(versions.filter(|(files, _)| is_there(files)).map(|(_, view)| view).collect())
}

/// Removes unused versions, and then every blob that nothing needs, listed or not. The other
/// servers follow, each when it can.
///
/// Whoever comes to need a blob takes the inventory's lock to say so, and looks for the file under
/// that lock or after it: an apply, an upload, a pull, and a build that settles its files.
pub async fn prune(app: &App, operator: &Operator, request: PruneRequest) -> Result<Pruned> {
    operator.needs_site(Level::Admin)?;
    sweep(app, Some(operator), request).await
}

/// After a prune on another server, which has chosen the versions.
pub(super) async fn follow_prune(app: &App) -> Result<()> {
    sweep(app, None, PruneRequest::default()).await.map(drop)
}

/// Without an operator, every version stays.
async fn sweep(app: &App, operator: Option<&Operator>, request: PruneRequest) -> Result<Pruned> {
    let trouble = |error| Error::Unavailable(format!("cannot prune the data folder: {error}"));
    let agents = app.executables.current(&app.data_dir).await;
    let long_ago = app.now() - GRACE;

    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let (holdings, awaited) = (tx.holdings().await?, tx.awaited_blobs(long_ago).await?);
    let Survey { versions: held, mut needed } = survey(app, &mut tx, &holdings).await?;
    needed.extend(awaited.iter().chain(&agents));
    let fellows = app.roster.others(holdings.servers.clone());
    needed.extend(fellows.iter().flat_map(|server| server.about.agents.values()));
    needed.extend(artifacts::sweep(app, &mut tx).await?);
    let mut versions = Vec::new();
    for (id, (files, view)) in held {
        let is_used = operator.is_none()
            || !view.images.is_empty()
            || !view.building.is_empty()
            || !view.built.is_empty() && !request.include_built
            || files.digests().iter().all(|digest| awaited.contains(digest));
        if is_used {
            needed.extend(files.digests());
        } else {
            tx.delete_version(&id).await?;
            versions.push(view);
        }
    }

    let mut litter = app.blobs.others_than(&needed).map_err(trouble)?;
    let is_pulling =
        holdings.streams.values().any(|stream| matches!(stream.pull, Pull::Running { .. }));
    let turn = app.blobs.downloading.try_lock().ok().filter(|_| !is_pulling);
    if turn.is_some() {
        litter.extend(app.blobs.downloads_before(long_ago).map_err(trouble)?);
    }
    let freed = Size(litter.iter().map(|(_, size)| size).sum());
    let pruned = Pruned { versions, files: litter.len() as u64, freed };
    let is_nothing = pruned.versions.is_empty() && litter.is_empty();
    if request.dry_run || is_nothing && fellows.is_empty() {
        return Ok(pruned);
    }

    if let Some(operator) = operator {
        tx.ask_servers_to_prune(app.roster.id()).await?;
        if !is_nothing {
            let versions = pruned.versions.iter().map(|view| view.version.clone()).collect();
            let event = Event::ImagesPruned { versions, freed };
            timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
        }
    }
    let bin =
        app.blobs.set_aside(litter.iter().map(|(path, _)| path.as_path())).map_err(trouble)?;
    tx.commit().await?;
    drop(turn);
    // Freeing gigabytes is slow, and leases wait for the same writer.
    let emptied = tokio::task::spawn_blocking(|| bin.close()).await;
    emptied.unwrap_or_else(|error| Err(error.into())).map_err(trouble)?;
    servers::note(app).await.map(|()| pruned)
}
