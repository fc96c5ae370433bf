//! Writes a backup, a member at a time.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use tar::{Builder, EntryType, Header};

use super::{CHECKSUM, FILES, Hashing, LARGEST_PART, MANIFEST, MOST_MEMBERS, Manifest, ROWS};
use crate::store::dump::Cell;

/// A member's size goes before it, so rows are gathered into parts of about this size.
const PART: usize = 1 << 20;

pub(in crate::backup) struct Writer<'a> {
    tar: Builder<Hashing<BufWriter<&'a File>>>,
    made_at: u64,
    members: usize,
    part: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub(in crate::backup) fn begin(file: &'a File, manifest: &Manifest) -> io::Result<Self> {
        let tar = Builder::new(Hashing::new(BufWriter::with_capacity(PART, file)));
        let made_at = manifest.made_at.as_second().try_into().unwrap_or_default();
        let mut writer = Self { tar, made_at, members: 0, part: Vec::new() };
        writer.add_bytes(MANIFEST, &serde_json::to_vec(manifest)?).map(|()| writer)
    }

    pub(in crate::backup) fn add_row(&mut self, table: &str, row: &[Cell]) -> io::Result<()> {
        serde_json::to_writer(&mut self.part, row)?;
        self.part.push(b'\n');
        if self.part.len() < PART { Ok(()) } else { self.end_part(table) }
    }

    /// After a table's last row too.
    pub(in crate::backup) fn end_part(&mut self, table: &str) -> io::Result<()> {
        match std::mem::take(&mut self.part) {
            part if part.is_empty() => Ok(()),
            part if part.len() as u64 > LARGEST_PART => {
                Err(io::Error::other(format!("a row of `{table}` is too large to be restored")))
            }
            part => self.add_bytes(&format!("{ROWS}/{table}/{:06}.jsonl", self.members), &part),
        }
    }

    /// `path` is within the data folder.
    pub(in crate::backup) fn add_file(&mut self, path: &Path, file: &File) -> io::Result<()> {
        let before = file.metadata()?;
        let content = file.take(before.len());
        self.add(&Path::new(FILES).join(path), before.mode() & 0o777, before.len(), content)?;
        let after = file.metadata()?;
        match (before.len(), before.modified()?) == (after.len(), after.modified()?) {
            true => Ok(()),
            false => Err(io::Error::other("it changed while it was read, so try again")),
        }
    }

    pub(in crate::backup) fn finish(mut self) -> io::Result<()> {
        let checksum = format!("{}\n", self.tar.get_ref().so_far().hex());
        self.add_bytes(CHECKSUM, checksum.as_bytes())?;
        self.tar.into_inner()?.flush()
    }

    fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.add(Path::new(name), 0o600, bytes.len() as u64, bytes)
    }

    fn add(&mut self, path: &Path, mode: u32, size: u64, content: impl Read) -> io::Result<()> {
        self.members += 1;
        if self.members > MOST_MEMBERS {
            return Err(io::Error::other(format!("a backup holds {MOST_MEMBERS} files at most")));
        }
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.made_at);
        header.set_size(size);
        self.tar.append_data(&mut header, path, content)
    }
}
