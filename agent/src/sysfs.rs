//! Reads /sys, /proc and the like, where what cannot be read is as good as not there.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// A file's text, if it has any. Firmware strings are not always UTF-8.
pub(crate) fn read(path: impl AsRef<Path>) -> Option<String> {
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned();
    (!text.is_empty()).then_some(text)
}

pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
