//! Which files of a data folder belong in a backup.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use super::{
    Result, cannot,
    database::{ON_POSTGRES, SQLITE},
};
use crate::StartError;

pub(super) const BLOBS: &str = "blobs/sha256";
const KEYS: [&str; 3] = ["secret.key", "admin.token", "ca.pem"];
const FOLDERS: [&str; 5] = ["boot-templates", "ipxe", "agents", "files", BLOBS];
/// The server makes these again, but for what is kept of `blobs`.
const SCRATCH: [&str; 7] = ["blobs", "lock", "lost+found", "server.id", "sync", "url", ON_POSTGRES];

/// Paths within the folder, in the order of the alphabet.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) files: Vec<PathBuf>,
    /// Each with the reason.
    pub(super) left_out: Vec<String>,
}

/// Whether a backup may hold this path of the folder, and so a restore write it.
pub(super) fn is_kept(path: &Path) -> bool {
    let is_within = |folder: &&str| path.starts_with(folder) && path != Path::new(folder);
    path.components().all(|part| matches!(part, Component::Normal(_)))
        && (KEYS.iter().any(|key| path == Path::new(key)) || FOLDERS.iter().any(is_within))
}

/// Whether `folder`, a canonical path, is one whose files a backup of `dir` takes.
pub(super) fn keeps_folder(dir: &Path, folder: &Path) -> bool {
    FOLDERS.iter().flat_map(|it| dir.join(it).canonicalize()).any(|it| folder.starts_with(it))
}

/// Root follows no link on the way to `path` that the folder's user could have planted.
pub(super) fn ensure_no_planted_link(dir: &Path, path: &Path) -> Result<()> {
    let is_planted = |path: &PathBuf| {
        path.symlink_metadata().is_ok_and(|found| found.is_symlink() && found.uid() != 0)
    };
    let way = path.ancestors().filter(|step| !step.as_os_str().is_empty());
    match way.map(|step| dir.join(step)).find(is_planted) {
        Some(link) if rustix::process::geteuid().is_root() => Err(StartError(format!(
            "{} is a link that root did not make: run this as the folder's owner",
            link.display()
        ))),
        _ => Ok(()),
    }
}

impl Contents {
    /// The keys and folders themselves may be links, as to another disk. No link within a folder
    /// is followed: it could have root copy a file that the service may not read.
    pub(super) fn of(dir: &Path) -> Result<Self> {
        for name in KEYS.iter().chain(&FOLDERS).chain([&SQLITE]) {
            ensure_no_planted_link(dir, Path::new(name))?;
        }
        let mut contents = Self::default();
        contents.files.extend(KEYS.iter().filter(|key| dir.join(key).exists()).map(PathBuf::from));
        for folder in FOLDERS.iter().filter(|folder| dir.join(folder).exists()) {
            contents.walk(dir, Path::new(folder))?;
        }
        for entry in entries(dir)? {
            let name = entry.file_name().to_string_lossy().into_owned();
            let mut known = KEYS.iter().chain(&FOLDERS).chain(&SCRATCH);
            if !known.any(|it| *it == name) && !name.starts_with(SQLITE) {
                contents.left_out.push(format!("{name}, which is not Lariat's"));
            }
        }
        Ok(contents)
    }

    fn walk(&mut self, dir: &Path, folder: &Path) -> Result<()> {
        for entry in entries(&dir.join(folder))? {
            let path = folder.join(entry.file_name());
            match entry.file_type().map_err(cannot("read", &entry.path()))? {
                kind if kind.is_dir() => self.walk(dir, &path)?,
                kind if kind.is_file() => self.files.push(path),
                _ => self.left_out.push(format!("{}, a link or a special file", path.display())),
            }
        }
        Ok(())
    }
}

fn entries(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect);
    let mut entries: Vec<fs::DirEntry> = entries.map_err(cannot("read", folder))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries)
}
