//! Checks a whole backup, and only then gives its members.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
};

use lariat_model::{Size, hash, text};
use serde::Deserialize;
use tar::{Archive, EntryType};

use super::{CHECKSUM, FILES, FORMAT, LARGEST_PART, MANIFEST, MOST_MEMBERS, Manifest, ROWS};
use crate::{
    StartError,
    backup::{Result, cannot, contents},
    store::{self, dump::Cell},
};

const BLOCK: u64 = 512;
/// The checksum's header, its one block, and the two of zeros that end an archive.
const TRAILER: u64 = 4 * BLOCK;
const LARGEST_MANIFEST: u64 = 1 << 20;
const LONGEST_NAME: u64 = 4_096;

pub(in crate::backup) struct Reader {
    file: File,
    pub(in crate::backup) manifest: Manifest,
    /// Each with its table's place in the manifest.
    pub(in crate::backup) parts: Vec<(usize, Span)>,
    /// Each with its path within the data folder, and its mode.
    pub(in crate::backup) files: Vec<(PathBuf, u32, Span)>,
}

#[derive(Clone, Copy)]
pub(in crate::backup) struct Span {
    start: u64,
    pub(in crate::backup) size: u64,
}

/// Whether it begins as one does.
pub(in crate::backup) fn is_backup(file: &File) -> bool {
    let mut name = [0; MANIFEST.len()];
    file.read_exact_at(&mut name, 0).is_ok() && name == MANIFEST.as_bytes()
}

impl Reader {
    pub(in crate::backup) fn open(path: &Path) -> Result<Self> {
        let refuse = |why: &str| StartError(format!("{} {why}", path.display()));
        let damaged = |error: io::Error| {
            let why = text::line(&error.to_string(), 300);
            refuse(&format!("is damaged: {why}. Use another copy, or an earlier backup"))
        };
        let too_new = |what: String| {
            refuse(&format!("was made by a newer Lariat ({what}): restore it with that release"))
        };
        if !path.metadata().map_err(cannot("read", path))?.is_file() {
            return Err(refuse("is not a plain file, and a backup is read twice"));
        }
        let file = File::open(path).map_err(cannot("read", path))?;
        if !is_backup(&file) {
            return Err(refuse("is not a Lariat backup; if it is compressed, unpack that first"));
        }
        let manifest = read_manifest(&file).map_err(damaged)?;
        // Another format may have another checksum.
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        if let Ok(Versioned { format }) = serde_json::from_slice(&manifest)
            && format > FORMAT
        {
            return Err(too_new(format!("format {format}")));
        }
        let end = verify(&file).map_err(damaged)?;
        let manifest: Manifest =
            serde_json::from_slice(&manifest).map_err(|error| damaged(error.into()))?;
        if let Some(version) = store::migrations::first_unknown(&manifest.migrations) {
            let release = text::line(&manifest.release, 40);
            return Err(too_new(format!("{release}, migration {version}")));
        }
        let mut reader = Self { file, manifest, parts: Vec::new(), files: Vec::new() };
        reader.index(end).map_err(damaged)?;
        Ok(reader)
    }

    /// Lists the members, which stop at `end`.
    fn index(&mut self, end: u64) -> io::Result<()> {
        let mut file = &self.file;
        file.rewind()?;
        let (mut archive, mut long_name) = (Archive::new(file), None);
        // Raw, or the crate would read a name of any length into memory.
        for entry in archive.entries_with_seek()?.raw(true).skip(1) {
            let mut entry = entry?;
            let span = Span { start: entry.raw_file_position(), size: entry.size() };
            let kind = entry.header().entry_type();
            if kind == EntryType::GNULongName && span.size <= LONGEST_NAME {
                let mut name = Vec::new();
                entry.read_to_end(&mut name)?;
                name.pop_if(|last| *last == 0);
                long_name = Some(name);
                continue;
            }
            let name = long_name.take().unwrap_or_else(|| entry.path_bytes().into_owned());
            let path = Path::new(OsStr::from_bytes(&name));
            let bad = |why: &str| Err(io::Error::other(format!("{path:?} {why}")));
            let table = path.strip_prefix(ROWS).ok().and_then(Path::parent).and_then(|name| {
                self.manifest.tables.iter().position(|table| Path::new(&table.name) == name)
            });
            let kept = path.strip_prefix(FILES).ok().filter(|path| contents::is_kept(path));
            match (table, kept) {
                _ if kind != EntryType::Regular => return bad("is not a plain file"),
                _ if path == Path::new(CHECKSUM) && span.start == end + BLOCK => return Ok(()),
                _ if span.start.saturating_add(span.size) > end => {
                    return bad("is larger than the archive");
                }
                _ if self.parts.len() + self.files.len() == MOST_MEMBERS => {
                    return bad(&format!("comes after {MOST_MEMBERS} other files"));
                }
                (Some(_), _) if span.size > LARGEST_PART => {
                    return bad(&format!("is larger than {}", Size(LARGEST_PART)));
                }
                (Some(table), _) => self.parts.push((table, span)),
                (_, Some(path)) => self.files.push((path.into(), entry.header().mode()?, span)),
                (None, None) => return bad("has no place in a data folder"),
            }
        }
        Err(io::Error::other("it ends before its checksum"))
    }

    pub(in crate::backup) fn content(&self, span: Span) -> io::Result<impl Read + '_> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(span.start))?;
        Ok(file.take(span.size))
    }

    pub(in crate::backup) fn rows(
        &self,
        part: Span,
    ) -> io::Result<impl Iterator<Item = io::Result<Vec<Cell>>> + '_> {
        // The parser's own words may quote the row.
        let parse = |line: String| {
            serde_json::from_str(&line)
                .map_err(|_| io::Error::other("a row is not a list of cells"))
        };
        Ok(BufReader::new(self.content(part)?).lines().map(move |line| parse(line?)))
    }
}

fn read_manifest(file: &File) -> io::Result<Vec<u8>> {
    let (mut archive, mut bytes) = (Archive::new(file), Vec::new());
    match archive.entries()?.raw(true).next().transpose()? {
        Some(mut entry) if entry.size() <= LARGEST_MANIFEST => {
            entry.read_to_end(&mut bytes).map(|_| bytes)
        }
        _ => Err(io::Error::other(format!("{MANIFEST} is over {}", Size(LARGEST_MANIFEST)))),
    }
}

/// Gives the number of bytes that the checksum covers.
fn verify(mut file: &File) -> io::Result<u64> {
    let wrong = || io::Error::other("it has been cut short or altered, as its checksum shows");
    let end = file.metadata()?.len().checked_sub(TRAILER).ok_or_else(wrong)?;
    file.rewind()?;
    let mut expected = format!("{}\n", hash::of_reader(file.take(end))?.hex()).into_bytes();
    let mut found = [0; (TRAILER - BLOCK) as usize];
    expected.resize(found.len(), 0);
    file.read_exact_at(&mut found, end + BLOCK)?;
    if expected == found { Ok(end) } else { Err(wrong()) }
}
