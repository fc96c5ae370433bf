//! Files of text, as people save them.

use std::{borrow::Cow, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use lariat_model::inventory::LARGEST_SECRET;

/// UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        let line = text.split(['\u{fffd}', '\0']).next().unwrap_or_default().split('\n').count();
        bail!("line {line} is not UTF-8 text: save the file as UTF-8");
    }
    Ok(text)
}

pub(crate) fn at_most(file: impl Read, limit: usize, too_large: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ensure!(file.take(limit as u64 + 1).read_to_end(&mut bytes)? <= limit, "{too_large}");
    Ok(bytes)
}

pub(crate) fn secret(file: File) -> Result<String> {
    let bytes = at_most(file, LARGEST_SECRET, "a secret may have 64 KiB at most")?;
    // An editor adds these, and they are no part of the password.
    Ok(decode(&bytes)?.trim_end_matches(['\r', '\n']).into())
}

pub fn read_secret(path: &Path) -> Result<String> {
    let read = || secret(File::open(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
