//! Images: files that an operator uploads, and streams and channels that the server mirrors.

mod fedora_coreos;
mod flatcar;
mod follow;
mod kernel;
mod pull;
mod upload;
mod versions;

use std::time::Duration;

pub(crate) use flatcar::DISK as FLATCAR_DISK;
pub(crate) use follow::follow;
use lariat_model::{
    Digest, Name, Size,
    access::Level,
    api::{ImageStatus, Pull, Release},
    event::Event,
    inventory::{Architecture, Image, Upstream},
};
pub(crate) use pull::{pending_pulls, run_pull};
pub use upload::receive;
pub(crate) use upload::{copy_in, has_file};
pub use versions::{prune, versions};

use crate::{
    App, Error, Result,
    access::Operator,
    blobs::Health,
    servers::{self, Stock},
    store::{Holdings, Tx},
    timeline::{self, Actor},
};

pub(crate) fn status(app: &App, image: &Image, holdings: &Holdings) -> ImageStatus {
    let architectures = image.architectures().iter();
    let releases: Vec<Release> =
        architectures.filter_map(|&each| present_release(app, image, each, holdings)).collect();
    let is_whole = releases.len() == image.architectures().len();
    // Each architecture has a pull of its own. One that is running has the most to say.
    let pulls = image.upstreams().into_iter().filter_map(|upstream| pull_of(&upstream, holdings));
    let pull = pulls.max_by_key(|pull| match pull {
        Pull::Done => (0, 0),
        Pull::Failed { .. } => (1, 0),
        Pull::Running { done, .. } => (2, done.0),
    });
    ImageStatus { release: releases.first().filter(|_| is_whole).cloned(), releases, pull }
}

/// A release whose files are gone from every server counts as none.
pub(crate) fn present_release(
    app: &App,
    image: &Image,
    architecture: Architecture,
    holdings: &Holdings,
) -> Option<Release> {
    let stock = Stock::of(app, &holdings.servers);
    let is_present = |release: &Release| release.files.digests().iter().all(|it| stock.has(*it));
    holdings.release(image, architecture).filter(is_present)
}

fn pull_of(upstream: &Upstream, holdings: &Holdings) -> Option<Pull> {
    holdings.streams.get(upstream).map(|stream| stream.pull.clone())
}

/// Starts to mirror the image's present or pinned release, unless that is already under way.
pub async fn pull(app: &App, operator: &Operator, name: &Name) -> Result<()> {
    operator.needs_site(Level::Operator)?;
    let mut tx = app.store.write().await?;
    let image = tx.catalog().await?.images.remove(name);
    let image = image.ok_or_else(|| Error::NotFound(format!("there is no image named {name}")))?;
    if !request_pulls(app, &mut tx, Actor::Operator(operator), name, image.upstreams()).await? {
        return Err(Error::Conflict(format!(
            "image {name} is made of local files, so there is nothing to pull: `lariat apply` uploads them"
        )));
    }
    tx.commit().await?;
    app.work_waiting.notify_one();
    Ok(())
}

/// Asks for this architecture and for any other that is missing, and moves no other to a newer
/// release. Gives false for an image of local files.
pub(crate) async fn request_missing(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    (name, image): (&Name, &Image),
    wanted: Architecture,
) -> Result<bool> {
    let (holdings, mut upstreams) = (tx.holdings().await?, image.upstreams());
    upstreams.retain(|&Upstream { architecture, .. }| {
        architecture == wanted || present_release(app, image, architecture, &holdings).is_none()
    });
    request_pulls(app, tx, actor, name, upstreams).await
}

async fn request_pulls(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    name: &Name,
    mut upstreams: Vec<Upstream>,
) -> Result<bool> {
    if upstreams.is_empty() {
        return Ok(false);
    }
    let holdings = tx.holdings().await?;
    upstreams
        .retain(|upstream| !matches!(pull_of(upstream, &holdings), Some(Pull::Running { .. })));
    // Two requests lock their rows in one order.
    upstreams.sort();
    for upstream in &upstreams {
        let starting = Pull::Running { file: "metadata".into(), done: Size(0), total: None };
        tx.save_pull(upstream, &starting, None).await?;
    }
    if !upstreams.is_empty() {
        timeline::record(app, tx, actor, None, Event::ImagePullRequested { image: name.clone() })
            .await?;
    }
    Ok(true)
}

/// The image's release with every file checked. What is missing or damaged is pulled, and waited
/// for; a release that is whole is used as it is, however old.
pub(crate) async fn ensure(
    app: &App,
    name: &Name,
    image: &Image,
    architecture: Architecture,
) -> Result<Release> {
    let why_not = match intact_release(app, image, architecture).await? {
        Ok(release) => return Ok(release),
        Err(why) => why,
    };
    let why_not = leave_to_a_fellow(app, name, image, architecture).await?.unwrap_or(why_not);
    let mut tx = app.store.write().await?;
    if !request_missing(app, &mut tx, Actor::Server, (name, image), architecture).await? {
        return Err(Error::Conflict(format!("image {name} cannot be used: {why_not}")));
    }
    tx.commit().await?;
    app.work_waiting.notify_one();
    let holdings = loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let holdings = app.store.read().await?.holdings().await?;
        if !matches!(status(app, image, &holdings).pull, Some(Pull::Running { .. })) {
            break holdings;
        }
    };
    let pulled = match image.upstream(architecture).and_then(|own| pull_of(&own, &holdings)) {
        Some(Pull::Failed { error }) => Err(error),
        _ => intact_release(app, image, architecture).await?,
    };
    if pulled.is_err() {
        leave_to_a_fellow(app, name, image, architecture).await?;
    }
    pulled.map_err(|why| Error::Conflict(format!("image {name} could not be pulled: {why}")))
}

/// For a release whose files this server could not get. It is `Unavailable`, which fails no build,
/// while another server has them that is live, or should soon be and there is no other way.
/// Otherwise it may name a server that has them and has long been down.
async fn leave_to_a_fellow(
    app: &App,
    name: &Name,
    image: &Image,
    architecture: Architecture,
) -> Result<Option<String>> {
    let holdings = app.store.read().await?.holdings().await?;
    let stock = Stock::of(app, &holdings.servers);
    let files = holdings.release(image, architecture).map(|release| release.files.digests());
    let mut holders = Vec::new();
    for digest in files.into_iter().flatten().filter(|digest| !app.blobs.has(*digest)) {
        let best = stock.holders(digest).min_by_key(|it| (!it.is_live(), it.unseen_for));
        let Some(best) = best else { return Ok(None) };
        holders.push(best);
    }
    let worst = holders.into_iter().max_by_key(|it| (!it.is_live(), it.unseen_for));
    let Some(server) = worst else { return Ok(None) };
    let may_pull = image
        .upstream(architecture)
        .is_some_and(|it| !matches!(pull_of(&it, &holdings), Some(Pull::Failed { .. })));
    if server.is_live() || server.is_expected() && !may_pull {
        return Err(Error::Unavailable(format!("image {name} has yet to come from {server}")));
    }
    Ok(Some(format!("its files are only on server {server}, which is down")))
}

/// The inner error says what is wrong with the image's files.
pub(crate) async fn intact_release(
    app: &App,
    image: &Image,
    architecture: Architecture,
) -> Result<Result<Release, String>> {
    let holdings = app.store.read().await?.holdings().await?;
    let Some(release) = present_release(app, image, architecture, &holdings) else {
        return Ok(Err("its files are not in the server's data folder".into()));
    };
    for (file, digest) in release.files.named() {
        match servers::verify(app, digest).await {
            Ok(Health::Intact) => {}
            Ok(Health::Missing) => {
                return Ok(Err(format!("its {file} cannot be fetched from another server")));
            }
            Ok(Health::Corrupt) => {
                return Ok(Err(format!(
                    "its {file} is corrupt: the file no longer has its SHA-256"
                )));
            }
            Err(error) => return Ok(Err(format!("its {file} cannot be read: {error}"))),
        }
    }
    Ok(match kernel::architecture(&app.blobs.path(release.files.kernel)).await {
        Some(actual) if actual != architecture => Err(format!(
            "its kernel is built for {actual}, not {architecture}: correct its files or its `architectures`"
        )),
        _ => Ok(release),
    })
}

/// Keeps pruning from these files, which are about to become part of a version. Call it before
/// looking whether they are there.
async fn await_blobs(app: &App, digests: &[Digest]) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    for &digest in digests {
        tx.await_blob(digest, app.now()).await?;
    }
    Ok(tx.commit().await?)
}
