//! Mirrors a Fedora CoreOS stream's present release. A pull is a row, so it outlives a crash.

use std::time::Duration;

use lariat_model::{
    Digest, Size,
    api::{Pull, Release},
    event::Event,
    inventory::{ImageFiles, ImageSource},
    text,
};
use serde::Deserialize;
use tokio::sync::watch;

use super::download::{self, Downloader};
use crate::{
    App, Result,
    timeline::{self, Actor},
};

const LARGEST_METADATA: usize = 4 << 20;

/// `architectures.x86_64.artifacts.metal` of a stream's metadata.
#[derive(Deserialize)]
struct Metal {
    release: String,
    formats: Formats,
}

/// The disk image is not needed: the installer makes it from the root file system.
#[derive(Deserialize)]
struct Formats {
    pxe: Pxe,
}

#[derive(Deserialize)]
struct Pxe {
    kernel: Artifact,
    initramfs: Artifact,
    rootfs: Artifact,
}

/// File names have changed between releases, so they are never built, only read.
#[derive(Deserialize)]
struct Artifact {
    location: String,
    sha256: Digest,
}

/// The metadata URLs of the pulls that have been asked for and have not ended.
pub(crate) async fn pending_pulls(app: &App) -> Result<Vec<String>> {
    let streams = app.store.read().await?.streams().await?.into_iter();
    Ok(streams
        .filter(|(_, status)| matches!(status.pull, Some(Pull::Running { .. })))
        .map(|(url, _)| url)
        .collect())
}

/// Does nothing if another server is at it.
pub(crate) async fn run_pull(app: &App, url: &str) -> Result<()> {
    let Some(claim) = app.store.claim(url).await? else { return Ok(()) };
    claim.hold(pull(app, url)).await?
}

async fn pull(app: &App, url: &str) -> Result<()> {
    if !pending_pulls(app).await?.iter().any(|pending| pending == url) {
        return Ok(());
    }
    let (progress, mut latest) = watch::channel(None);
    let saving = async {
        while latest.changed().await.is_ok() {
            let Some(pull) = latest.borrow_and_update().clone() else { continue };
            let mut tx = app.store.write().await?;
            tx.save_pull(url, &pull, None).await?;
            tx.commit().await?;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        Result::<()>::Ok(())
    };
    // A failure to save progress is logged, and is no reason to stop.
    let (mirrored, _) = tokio::join!(mirror(app, url, progress), saving);

    let mut tx = app.store.write().await?;
    match mirrored {
        Ok(release) => {
            tx.save_pull(url, &Pull::Done, Some(&release)).await?;
            let version = release.version.unwrap_or_default();
            for (image, spec) in tx.catalog().await?.images {
                if spec.source() == Ok(ImageSource::Stream(url.into())) {
                    let pulled = Event::ImagePulled { image, version: version.clone() };
                    timeline::record(app, &mut tx, Actor::Server, None, pulled).await?;
                }
            }
        }
        Err(error) => {
            let error = text::line(&error, 1_000);
            tracing::warn!(url, error, "a pull failed");
            tx.save_pull(url, &Pull::Failed { error }, None).await?;
        }
    }
    Ok(tx.commit().await?)
}

async fn mirror(
    app: &App,
    url: &str,
    progress: watch::Sender<Option<Pull>>,
) -> Result<Release, String> {
    let downloader = Downloader::new()?;
    let Metal { release, formats: Formats { pxe } } =
        metal(&downloader.small(url, LARGEST_METADATA).await?)
            .map_err(|why| format!("{url} is not a Fedora CoreOS stream's metadata: {why}"))?;
    for (file, artifact) in
        [("kernel", &pxe.kernel), ("initramfs", &pxe.initramfs), ("rootfs", &pxe.rootfs)]
    {
        let report = |done, total: Option<u64>| {
            progress.send_replace(Some(Pull::Running {
                file: file.into(),
                done: Size(done),
                total: total.map(Size),
            }));
        };
        let location = download::resolve(url, &artifact.location)?;
        downloader.blob(&app.blobs, &location, artifact.sha256, report).await?;
    }
    let files = ImageFiles {
        kernel: pxe.kernel.sha256,
        initramfs: pxe.initramfs.sha256,
        rootfs: pxe.rootfs.sha256,
    };
    Ok(Release { version: Some(text::line(&release, 64)), files })
}

fn metal(metadata: &[u8]) -> Result<Metal, String> {
    let metadata: serde_json::Value =
        serde_json::from_slice(metadata).map_err(|error| error.to_string())?;
    let metal = metadata.pointer("/architectures/x86_64/artifacts/metal");
    Metal::deserialize(metal.ok_or("it has no metal artifacts for x86_64")?)
        .map_err(|error| error.to_string())
}
