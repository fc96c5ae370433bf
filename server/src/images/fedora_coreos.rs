//! Mirrors a release of Fedora CoreOS. The disk image is not needed: the installer makes it from
//! the root file system.

use lariat_model::{
    Digest,
    api::Release,
    inventory::{ImageFiles, Upstream},
    text,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::pull::Puller;
use crate::download::resolve;

const LARGEST_METADATA: usize = 4 << 20;

/// What one document says of one architecture.
struct Listing {
    url: String,
    version: String,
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

pub(super) async fn mirror(puller: &Puller<'_>) -> Result<Release, String> {
    let Listing { url, version, pxe: Pxe { kernel, initramfs, rootfs } } = listing(puller).await?;
    let files = ImageFiles {
        rootfs: Some(rootfs.sha256),
        ..ImageFiles::new(kernel.sha256, initramfs.sha256)
    };
    puller.keep(&files.digests()).await?;
    for (file, artifact) in [("kernel", kernel), ("initramfs", initramfs), ("rootfs", rootfs)] {
        if puller.is_intact(artifact.sha256).await {
            continue;
        }
        let (location, report) = (resolve(&url, &artifact.location)?, puller.reporter(file));
        puller.downloader.blob(&puller.app.blobs, &location, artifact.sha256, report).await?;
    }
    let version = Some(text::line(&version, 64));
    Ok(Release { version, architecture: puller.upstream.architecture, files })
}

/// A stream's metadata has only its present release. Each earlier one has a document of its own
/// (coreos/fedora-coreos-tracker, `metadata/release/sample.json`).
async fn listing(puller: &Puller<'_>) -> Result<Listing, String> {
    let Upstream { url, architecture, version: pinned, .. } = puller.upstream;
    let metal = format!("/architectures/{architecture}/artifacts/metal");
    let places = [format!("{metal}/release"), format!("{metal}/formats/pxe")];
    let present = read(puller, url.clone(), "stream", places).await?;
    let Some(pinned) = pinned.as_ref().filter(|pinned| pinned.as_str() != present.version) else {
        return Ok(present);
    };

    let stream = url.rsplit('/').next().unwrap_or_default().trim_end_matches(".json");
    let url = resolve(url, &format!("../prod/streams/{stream}/builds/{pinned}/release.json"))?;
    let places =
        ["/release".into(), format!("/architectures/{architecture}/media/metal/artifacts/pxe")];
    let why = match read(puller, url, "release", places).await {
        Ok(earlier) if earlier.version == pinned.as_str() => return Ok(earlier),
        Ok(other) => format!("{} describes {}", other.url, other.version),
        Err(why) => why,
    };
    Err(format!("the stream is at {}, and version {pinned} was not found: {why}", present.version))
}

async fn read(
    puller: &Puller<'_>,
    url: String,
    kind: &str,
    [version, pxe]: [String; 2],
) -> Result<Listing, String> {
    let bytes = puller.downloader.small(&url, LARGEST_METADATA).await?;
    let architecture = puller.upstream.architecture;
    let unfit = |why: String| {
        format!("{url} is not a Fedora CoreOS {kind}'s metadata for {architecture}: {why}")
    };
    let document: Value =
        serde_json::from_slice(&bytes).map_err(|error| unfit(error.to_string()))?;
    let (version, pxe) =
        (part(&document, &version).map_err(unfit)?, part(&document, &pxe).map_err(unfit)?);
    Ok(Listing { url, version, pxe })
}

fn part<T: DeserializeOwned>(document: &Value, pointer: &str) -> Result<T, String> {
    let part = document.pointer(pointer).ok_or_else(|| format!("it has no {pointer}"))?;
    T::deserialize(part).map_err(|error| error.to_string())
}
