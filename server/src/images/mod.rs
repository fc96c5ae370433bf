//! Images: files that an operator uploads, and Fedora CoreOS streams that the server mirrors.

mod download;
mod pull;

use std::{collections::BTreeMap, time::Duration};

use axum::body::Bytes;
use futures_util::{Stream, StreamExt};
use lariat_model::{
    Digest, Name, Size,
    api::{ImageStatus, Pull, Release},
    event::Event,
    inventory::{Image, ImageSource},
};
pub(crate) use pull::{pending_pulls, run_pull};
use tokio::io::AsyncWriteExt;

use crate::{
    App, Error, Result,
    access::Operator,
    blobs::{self, Health},
    store::Tx,
    timeline::{self, Actor},
};

/// `streams` is [`Tx::streams`]. A release whose files are gone counts as none.
pub(crate) fn status(
    app: &App,
    image: &Image,
    streams: &BTreeMap<String, ImageStatus>,
) -> ImageStatus {
    let mut status = match image.source() {
        Ok(ImageSource::Files(files)) => {
            ImageStatus { release: Some(Release { version: None, files }), pull: None }
        }
        source => {
            let url = source.ok().and_then(stream_url).unwrap_or_default();
            streams.get(&url).cloned().unwrap_or(ImageStatus { release: None, pull: None })
        }
    };
    status
        .release
        .take_if(|release| !release.files.named().iter().all(|(_, file)| app.blobs.has(*file)));
    status
}

fn stream_url(source: ImageSource) -> Option<String> {
    match source {
        ImageSource::Stream(url) => Some(url),
        ImageSource::Files(_) => None,
    }
}

/// Starts to mirror the stream's present release, unless that is already under way.
pub(crate) async fn pull(app: &App, operator: &Operator, name: &Name) -> Result<()> {
    let mut tx = app.store.write().await?;
    let image = tx.catalog().await?.images.remove(name);
    let image = image.ok_or_else(|| Error::NotFound(format!("there is no image named {name}")))?;
    if !request_pull(app, &mut tx, Actor::Operator(operator), name, &image).await? {
        return Err(Error::Conflict(format!(
            "image {name} is made of local files, so there is nothing to pull: `lariat apply` uploads them"
        )));
    }
    tx.commit().await?;
    app.work_waiting.notify_one();
    Ok(())
}

/// Gives false for an image that is not a stream.
pub(crate) async fn request_pull(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    name: &Name,
    image: &Image,
) -> Result<bool> {
    let Some(url) = image.source().ok().and_then(stream_url) else { return Ok(false) };
    if !matches!(status(app, image, &tx.streams().await?).pull, Some(Pull::Running { .. })) {
        let starting = Pull::Running { file: "metadata".into(), done: Size(0), total: None };
        tx.save_pull(&url, &starting, None).await?;
        timeline::record(app, tx, actor, None, Event::ImagePullRequested { image: name.clone() })
            .await?;
    }
    Ok(true)
}

/// The image's release with every file checked. What is missing or damaged is pulled, and waited
/// for; a release that is whole is used as it is, however old.
pub(crate) async fn ensure(app: &App, name: &Name, image: &Image) -> Result<Release> {
    let why_not = match intact_release(app, image).await? {
        Ok(release) => return Ok(release),
        Err(why) => why,
    };
    let mut tx = app.store.write().await?;
    if !request_pull(app, &mut tx, Actor::Server, name, image).await? {
        return Err(Error::Conflict(format!("image {name} cannot be used: {why_not}")));
    }
    tx.commit().await?;
    app.work_waiting.notify_one();
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let streams = app.store.read().await?.streams().await?;
        let why_not = match status(app, image, &streams).pull {
            Some(Pull::Running { .. }) => continue,
            Some(Pull::Failed { error }) => error,
            Some(Pull::Done) | None => match intact_release(app, image).await? {
                Ok(release) => return Ok(release),
                Err(why) => why,
            },
        };
        return Err(Error::Conflict(format!("image {name} could not be pulled: {why_not}")));
    }
}

async fn intact_release(app: &App, image: &Image) -> Result<Result<Release, String>> {
    let streams = app.store.read().await?.streams().await?;
    let Some(release) = status(app, image, &streams).release else {
        return Ok(Err("its files are not in the server's data folder".into()));
    };
    for (file, digest) in release.files.named() {
        match app.blobs.verify(digest).await {
            Ok(Health::Intact) => {}
            Ok(_) => {
                return Ok(Err(format!(
                    "its {file} is corrupt: the file no longer has its SHA-256"
                )));
            }
            Err(error) => return Ok(Err(format!("its {file} cannot be read: {error}"))),
        }
    }
    Ok(Ok(release))
}

/// Whether the server has this file, undamaged.
pub(crate) async fn has_file(app: &App, _: &Operator, digest: Digest) -> bool {
    app.blobs.verify(digest).await.is_ok_and(|health| health == Health::Intact)
}

/// Keeps a file if it arrives whole, with the SHA-256 that was promised.
pub(crate) async fn upload(
    app: &App,
    _: &Operator,
    digest: Digest,
    mut body: impl Stream<Item = Result<Bytes, axum::Error>> + Unpin,
) -> Result<()> {
    let unwritable =
        |error| Error::Unavailable(format!("cannot write to the data folder: {error}"));
    let temporary = app.blobs.upload_file().map_err(unwritable)?;
    let mut file = tokio::fs::File::from_std(temporary.reopen().map_err(unwritable)?);
    let mut size = 0;
    while let Some(chunk) = body.next().await {
        let chunk =
            chunk.map_err(|error| Error::Invalid(format!("the upload broke off: {error}")))?;
        size += chunk.len() as u64;
        if size > blobs::LARGEST {
            return Err(Error::TooLarge(format!(
                "a file may have {} at most",
                Size(blobs::LARGEST)
            )));
        }
        file.write_all(&chunk).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    match app.blobs.adopt(temporary.path(), digest).await.map_err(unwritable)? {
        actual if actual == digest => Ok(()),
        actual => {
            Err(Error::Invalid(format!("what arrived is {actual}, not {digest}: send it again")))
        }
    }
}
