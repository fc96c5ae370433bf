//! Mirrors a release of Flatcar: the live system, and the disk image that `flatcar-install` writes.

use lariat_model::{
    Name,
    api::Release,
    hash::sha256,
    inventory::{ImageFiles, Upstream},
};

use super::pull::Puller;
use crate::download::unwritable;

const KERNEL: &str = "flatcar_production_pxe.vmlinuz";
const INITRAMFS: &str = "flatcar_production_pxe_image.cpio.gz";
pub(crate) const DISK: &str = "flatcar_production_image.bin.bz2";
/// Of `version.txt`, a `.DIGESTS` or a `.sig`.
const LARGEST_NOTE: usize = 64 << 10;

pub(super) async fn mirror(puller: &Puller<'_>) -> Result<Release, String> {
    let Upstream { url, architecture, .. } = puller.upstream;
    let (blobs, board) = (&puller.app.blobs, format!("{url}/{}", architecture.flatcar_board()));
    let version = version(puller, &board).await?;
    // Not `current`, which may move on between two files.
    let folder = format!("{board}/{version}");
    let signature = signature(puller, &format!("{folder}/{DISK}.sig")).await?;

    let _turn = blobs.downloading.lock().await;
    let held = puller.held(version.as_str()).await?.map(|release| release.files);
    let (mut digests, mut arrived) = (Vec::new(), Vec::new());
    for (file, name, held) in [
        ("kernel", KERNEL, held.map(|files| files.kernel)),
        ("initramfs", INITRAMFS, held.map(|files| files.initramfs)),
        ("disk", DISK, held.and_then(|files| files.disk)),
    ] {
        if let Some(digest) = held
            && puller.is_intact(digest).await
        {
            digests.push(digest);
            continue;
        }
        let url = format!("{folder}/{name}");
        let list = puller.downloader.small(&format!("{url}.DIGESTS"), LARGEST_NOTE).await?;
        let sha512 = sha512_of(name, &String::from_utf8_lossy(&list)).ok_or_else(|| {
            format!("{url}.DIGESTS gives no SHA-512 for {name}: check the mirror")
        })?;
        let (path, digest) =
            puller.downloader.by_sha512(blobs, &url, &sha512, puller.reporter(file)).await?;
        digests.push(digest);
        arrived.push((path, digest));
    }

    // Only now: a blob cannot be found by its SHA-512, so a later try would fetch it again.
    let files = ImageFiles {
        disk: Some(digests[2]),
        signature: Some(sha256(&signature)),
        ..ImageFiles::new(digests[0], digests[1])
    };
    puller.keep(&files.digests()).await?;
    for (path, digest) in arrived {
        blobs.adopt(&path, digest).await.map_err(unwritable)?;
    }
    blobs.put(signature).await.map_err(unwritable)?;
    Ok(Release { version: Some(version.to_string()), architecture: *architecture, files })
}

async fn version(puller: &Puller<'_>, board: &str) -> Result<Name, String> {
    if let Some(pinned) = &puller.upstream.version {
        return Ok(pinned.clone());
    }
    let url = format!("{board}/current/version.txt");
    let text = puller.downloader.small(&url, LARGEST_NOTE).await?;
    version_in(&String::from_utf8_lossy(&text))
        .ok_or_else(|| format!("{url} gives no usable FLATCAR_VERSION: check the mirror"))
}

/// `flatcar-install` finds out that a signature is bad only when it has overwritten the disk, so
/// at least a proxy's error page must not pass for one.
async fn signature(puller: &Puller<'_>, url: &str) -> Result<Vec<u8>, String> {
    let bytes = puller.downloader.small(url, LARGEST_NOTE).await?;
    // The first byte of a signature packet, in either format (RFC 9580 section 4.2).
    let is_packet = matches!(bytes.first(), Some(0x88..=0x8b | 0xc2));
    if !is_packet && !bytes.starts_with(b"-----BEGIN PGP SIGNATURE-----") {
        return Err(format!("{url} is not a GPG signature: check the mirror and any proxy"));
    }
    Ok(bytes)
}

fn version_in(text: &str) -> Option<Name> {
    let value = text.lines().find_map(|line| line.strip_prefix("FLATCAR_VERSION="))?;
    // `flatcar-install` would take a word such as `stable` for a channel.
    value.trim().parse().ok().filter(|_| value.starts_with(|c: char| c.is_ascii_digit()))
}

/// The list has `HEX  NAME` for MD5, SHA-1 and SHA-512, which their lengths tell apart.
fn sha512_of(name: &str, list: &str) -> Option<[u8; 64]> {
    list.lines().find_map(|line| {
        let (hex, mut sum) = (line.trim_end().strip_suffix(name)?.strip_suffix(' ')?, [0; 64]);
        hex::decode_to_slice(hex.trim_end(), &mut sum).ok().map(|()| sum)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_sha512_is_that_of_the_file_named() {
        let [md5, other, own] = ["11".repeat(16), "22".repeat(64), "33".repeat(64)];
        let list =
            format!("# MD5 HASH\n{md5}  a.gz\n# SHA512 HASH\n{other}  data.gz\n{own}  a.gz\r\n");
        assert_eq!((sha512_of("a.gz", &list), sha512_of("b.gz", &list)), (Some([0x33; 64]), None));
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn a_mirrors_version_is_only_ever_one_part_of_a_path(value in "[0-9a./ ?#%\r-]{0,8}") {
            if let Some(version) = version_in(&format!("FLATCAR_VERSION_ID=1\nFLATCAR_VERSION={value}\n")) {
                prop_assert_eq!(version.as_str(), value.trim());
                prop_assert!(!version.as_str().contains(['/', ' ', '?', '#', '%', '\r']));
            }
        }
    }
}
