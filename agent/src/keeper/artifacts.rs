//! Brings what a revision takes from one artifact, with one download.

use std::{fs::File, io::Seek, path::Path};

use anyhow::{Result, ensure};
use lariat_model::{Digest, hash, revision::Remote};
use tempfile::NamedTempFile;

use super::{archive, sources};

/// Puts each of `remotes` on the shelf `folder`, from the artifact as it arrived. The outer error
/// is for them all.
pub(super) fn unpack(
    arrived: &mut File,
    digest: Digest,
    remotes: &[Remote],
    folder: &Path,
) -> Result<Vec<Result<()>>> {
    arrived.rewind()?;
    let found = hash::of_reader(&mut *arrived)?;
    ensure!(found == digest, "what arrived has the SHA-256 {}, and not its own", found.hex());

    let members: Vec<_> = remotes.iter().map(|remote| remote.artifact()?.member).collect();
    let wanted: Vec<_> = members.iter().flatten().map(String::as_str).collect();
    arrived.rewind()?;
    let extracted = match wanted.as_slice() {
        [] => Ok(Vec::new()),
        _ => archive::extract(&mut *arrived, &wanted, folder),
    };
    // All of a file that is no archive can still be had.
    let failed = |error: anyhow::Error| -> Vec<Result<NamedTempFile>> {
        wanted.iter().map(|_| Err(anyhow::anyhow!("{error:#}"))).collect()
    };
    let mut extracted = extracted.unwrap_or_else(failed).into_iter();
    let keep = |(remote, member): (&Remote, &Option<String>)| match member
        .as_ref()
        .and_then(|_| extracted.next())
    {
        Some(file) if remote.gzip => sources::unpack(file?.reopen()?, remote, folder),
        Some(file) => sources::keep(file?, remote, folder),
        None => sources::unpack(arrived.try_clone()?, remote, folder),
    };
    Ok(remotes.iter().zip(&members).map(keep).collect())
}
