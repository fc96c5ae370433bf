//! Takes files out of a tar or tar.gz in one pass. No path in it is ever used on this machine.

use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use lariat_model::text;
use tar::{Archive, Entry, EntryType};
use tempfile::NamedTempFile;

const LARGEST_MEMBER: u64 = 4 << 30;
const LARGEST_UNPACKED: u64 = 32 << 30;
const MOST_ENTRIES: usize = 1_000_000;
/// For the long names and extended headers of one entry, which are read into memory.
const LARGEST_HEADERS: u64 = 1 << 20;

const OTHER_FORMATS: [(&str, &[u8]); 4] = [
    ("xz", b"\xfd7zXZ\0"),
    ("zstd", b"\x28\xb5\x2f\xfd"),
    ("bzip2", b"BZh"),
    ("zip", b"PK\x03\x04"),
];

/// What has turned up for one wanted member.
enum Found {
    Nothing,
    /// Its path, and what it is.
    Irregular(String, String),
    One(String, NamedTempFile),
    Two(String, String),
}

/// Gives each member as a file in `folder`, or why not. The outer error is for them all.
pub(super) fn extract(
    packed: impl Read,
    members: &[&str],
    folder: &Path,
) -> Result<Vec<Result<NamedTempFile>>> {
    let mut packed = BufReader::with_capacity(256 << 10, packed);
    let start = packed.fill_buf()?;
    // A plain tar begins with a name, which may be any text.
    let is_tar = start.get(257..262) == Some(b"ustar");
    if let Some((format, _)) = OTHER_FORMATS.iter().find(|it| !is_tar && start.starts_with(it.1)) {
        bail!("it is packed with {format}, and `#` reads only tar and tar.gz: repack it");
    }
    let reader: Box<dyn Read> = match start.starts_with(b"\x1f\x8b") {
        true => Box::new(MultiGzDecoder::new(packed)),
        false => Box::new(packed),
    };
    let allowance = Cell::new(LARGEST_HEADERS);
    let mut archive = Archive::new(Rationed { reader, allowance: &allowance });
    let mut all: Vec<_> = members.iter().map(|_| Found::Nothing).collect();
    let mut unpacked = 0_u64;
    for (number, entry) in archive.entries()?.enumerate() {
        // The library's words may quote the file, which may be no archive but a secret.
        let mut entry = entry.map_err(|_| match number {
            _ if allowance.get() == 0 => anyhow!("an entry has more than 1 MiB of headers"),
            0 => anyhow!("it is no tar or tar.gz: leave out the `#` to take all of it"),
            _ => anyhow!("the archive is damaged after its entry {number}"),
        })?;
        unpacked = unpacked.saturating_add(entry.size());
        ensure!(unpacked <= LARGEST_UNPACKED, "it unpacks to more than 32 GiB");
        ensure!(number < MOST_ENTRIES, "it has more than a million entries");
        allowance.set(entry.size() + LARGEST_HEADERS);
        consider(&mut entry, members, &mut all, folder)?;
    }
    Ok(all.into_iter().zip(members).map(|(found, member)| verdict(found, member)).collect())
}

fn consider(
    entry: &mut Entry<'_, impl Read>,
    members: &[&str],
    all: &mut [Found],
    folder: &Path,
) -> Result<()> {
    let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
    let parts = path.split('/').filter(|part| !["", "."].contains(part));
    let path: String = parts.flat_map(|part| ["/", part]).collect();
    let is_meant = |member: &str| match member.starts_with('/') {
        true => path == member,
        false => path.strip_suffix(member).is_some_and(|rest| rest.ends_with('/')),
    };
    // An entry can be read once, and two members may both mean it.
    let mut first: Option<std::path::PathBuf> = None;
    for (found, _) in all.iter_mut().zip(members).filter(|(_, member)| is_meant(member)) {
        let shown = text::line(&path, 200);
        *found = match (irregularity(entry), &*found) {
            (Some(what), Found::Nothing) => Found::Irregular(shown, what),
            (Some(_), _) | (None, Found::Two(..)) => continue,
            (None, Found::One(other, _)) => Found::Two(other.clone(), shown),
            (None, _) => {
                ensure!(entry.size() <= LARGEST_MEMBER, "{shown} is larger than 4 GiB");
                let mut file = NamedTempFile::new_in(folder)?;
                let copied = match &first {
                    Some(first) => std::fs::copy(first, file.path()),
                    None => {
                        io::copy(entry, &mut io::BufWriter::with_capacity(256 << 10, &mut file))
                    }
                };
                let size = copied.with_context(|| format!("cannot unpack {shown}"))?;
                let written = file.as_file().metadata()?.len();
                ensure!(size == entry.size(), "the archive ends in the middle of {shown}");
                ensure!(written == size, "cannot write all of {shown}: is the disk full?");
                first = Some(file.path().into());
                Found::One(shown, file)
            }
        };
    }
    Ok(())
}

/// None for a regular file.
fn irregularity(entry: &mut Entry<'_, impl Read>) -> Option<String> {
    match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous => {
            // Such an entry holds a map of the holes, and not the file's bytes.
            let mut extensions = entry.pax_extensions().ok().flatten()?.flatten();
            let is_sparse = extensions.any(|it| it.key_bytes().starts_with(b"GNU.sparse."));
            is_sparse.then(|| "a sparse file".into())
        }
        EntryType::GNUSparse => Some("a sparse file".into()),
        EntryType::Directory => Some("a directory".into()),
        EntryType::Symlink | EntryType::Link => {
            let target = entry.link_name_bytes().unwrap_or_default();
            Some(format!("a link to {}", text::line(&String::from_utf8_lossy(&target), 200)))
        }
        _ => Some("a special file".into()),
    }
}

fn verdict(found: Found, member: &str) -> Result<NamedTempFile> {
    match found {
        Found::One(_, file) => Ok(file),
        Found::Nothing => bail!("it has no file {member}: `tar -tf` lists what it has"),
        Found::Irregular(path, what) => bail!("{path} in it is {what}: name a regular file"),
        Found::Two(one, other) if one == other => bail!("it has {one} twice: repack it"),
        Found::Two(one, other) => {
            bail!("both {one} and {other} in it match {member}: put one of them after the `#`")
        }
    }
}

/// Fails once the allowance is spent.
struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.reader.read(buffer)?;
        self.allowance.set(self.allowance.get().saturating_sub(length as u64));
        Ok(length)
    }
}
