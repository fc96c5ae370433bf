//! What a file should hold, and how that differs from what it does.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Result, ensure};
use lariat_model::{report::LARGEST_DIFF, text};

use super::tree::{Found, Place};

/// For a file that must be read whole: to append to it, or to edit its keys.
const LARGEST_EDITED: u64 = 64 << 20;
const LARGEST_COMPARED: u64 = 256 << 10;

pub(super) enum Content {
    Memory(Vec<u8>),
    /// A download may be large.
    Disk(PathBuf),
}

impl Content {
    pub(super) fn reader(&self) -> io::Result<Box<dyn BufRead + '_>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(&bytes[..]),
            Self::Disk(path) => Box::new(BufReader::new(File::open(path)?)),
        })
    }

    pub(super) fn into_bytes(self) -> Result<Vec<u8>> {
        match self {
            Self::Memory(bytes) => Ok(bytes),
            Self::Disk(path) => read_whole(File::open(path)?),
        }
    }

    fn size(&self) -> io::Result<u64> {
        match self {
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::Disk(path) => Ok(fs::metadata(path)?.len()),
        }
    }

    pub(super) fn is_in(&self, place: &Place, found: &Found) -> io::Result<bool> {
        if self.size()? != found.size {
            return Ok(false);
        }
        let (mut wanted, mut file, mut buffer) = (self.reader()?, place.open()?, [0; 8_192]);
        while let length @ 1.. = wanted.fill_buf()?.len().min(buffer.len()) {
            if file.read_exact(&mut buffer[..length]).is_err()
                || buffer[..length] != wanted.fill_buf()?[..length]
            {
                return Ok(false);
            }
            wanted.consume(length);
        }
        Ok(true)
    }

    /// From what is there, if anything is. None unless both are text of a size to read.
    pub(super) fn diff(&self, there: Option<&Place>) -> Option<String> {
        let text = |reader: &mut dyn Read| {
            let text = io::read_to_string(reader.take(LARGEST_COMPARED + 1)).ok()?;
            (text.len() as u64 <= LARGEST_COMPARED && !text.contains('\0')).then_some(text)
        };
        let found = there.map_or(Some(String::new()), |place| text(&mut place.open().ok()?))?;
        let wanted = text(&mut self.reader().ok()?)?;
        let lines = similar::TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(&found, &wanted);
        let diff = lines.unified_diff().header("found", "wanted").to_string();
        Some(text::block(&diff, LARGEST_DIFF)).filter(|diff| !diff.is_empty())
    }
}

pub(super) fn read_whole(file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LARGEST_EDITED + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_EDITED, "it is too large to edit: the limit is 64 MiB");
    Ok(bytes)
}

/// Where `block` last stands at the start of a line, or failing that `anywhere`.
pub(super) fn position(bytes: &[u8], block: &[u8], anywhere: bool) -> Option<usize> {
    let last = bytes.len().checked_sub(block.len())?;
    let places = || (0..=last).rev().filter(|&at| bytes[at..].starts_with(block));
    let is_start = |&at: &usize| at == 0 || bytes[at - 1] == b'\n' || block.starts_with(b"\n");
    places().find(is_start).or_else(|| places().find(|_| anywhere))
}

pub(super) fn without(mut bytes: Vec<u8>, block: &[u8]) -> Vec<u8> {
    if let Some(at) = position(&bytes, block, true) {
        bytes.drain(at..at + block.len());
    }
    bytes
}
