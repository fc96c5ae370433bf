//! What a restore or a move adds to a data folder: all of it its owner's, and all or nothing.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
};

use super::{Result, cannot, contents::ensure_no_planted_link};
use crate::data_dir::DataDir;

const PARTIAL: &str = ".lariat-partial";

/// Holds the folder's lock. To drop it removes what was added, unless that has been kept.
pub(super) struct Additions {
    pub(super) dir: DataDir,
    /// The folder's user and group.
    owner: (u32, u32),
    /// Oldest first.
    added: Vec<PathBuf>,
}

impl Additions {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let names = || -> BTreeSet<_> {
            fs::read_dir(path).into_iter().flatten().flatten().map(|it| it.file_name()).collect()
        };
        let (is_new, before) = (!path.exists(), names());
        let dir = DataDir::open(path)?;
        let folder = dir.path.metadata().map_err(cannot("read", path))?;
        let mut added = Vec::from_iter(is_new.then(|| dir.path.clone()));
        added.extend(names().difference(&before).map(|name| dir.path.join(name)));
        let additions = Self { dir, owner: (folder.uid(), folder.gid()), added };
        for added in &additions.added {
            additions.hand_over(added).map_err(cannot("change the owner of", added))?;
        }
        Ok(additions)
    }

    /// Whole or not at all, and never over a file that is there.
    pub(super) fn add(&mut self, path: &Path, mode: u32, content: impl Read) -> Result<()> {
        ensure_no_planted_link(&self.dir.path, path)?;
        let path = self.dir.path.join(path);
        self.write(&path, mode, content).map_err(cannot("write", &path))
    }

    /// For a file whose being there is what counts.
    pub(super) fn mark(&mut self, name: &str, text: &str) -> Result<()> {
        if !self.dir.path.join(name).exists() {
            self.add(name.as_ref(), 0o644, text.as_bytes())?;
        }
        self.sync()
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (self.dir.path.join(from), self.dir.path.join(to));
        fs::rename(&from, &to).map_err(cannot("rename", &from))?;
        self.added.iter_mut().filter(|it| **it == from).for_each(|it| it.clone_from(&to));
        self.sync()
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let path = self.dir.path.join(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(cannot("remove", &path)).and_then(|()| self.sync()),
        }
    }

    /// Puts the names of all that has been added on disk.
    pub(super) fn sync(&self) -> Result<()> {
        let folders = self.added.iter().filter_map(|path| path.parent());
        for folder in BTreeSet::from_iter(folders.chain([self.dir.path.as_path()])) {
            File::open(folder).and_then(|it| it.sync_all()).map_err(cannot("write", folder))?;
        }
        Ok(())
    }

    /// What has been added so far stays, whatever happens next.
    pub(super) fn keep(&mut self) {
        self.added.clear();
    }

    fn write(&mut self, path: &Path, mode: u32, mut content: impl Read) -> io::Result<()> {
        let folder = path.with_file_name("");
        let missing: Vec<_> = folder.ancestors().take_while(|it| !it.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            self.added.push(folder.into());
            self.hand_over(folder)?;
        }
        // Always the same name, so that the next try clears up after one that was killed.
        _ = fs::remove_file(folder.join(PARTIAL));
        let mut file =
            tempfile::Builder::new().prefix(PARTIAL).rand_bytes(0).tempfile_in(folder)?;
        self.hand_over(file.path())?;
        io::copy(&mut content, file.as_file_mut())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        self.added.push(path.into());
        Ok(())
    }

    /// Root may be working in the service's folder.
    fn hand_over(&self, path: &Path) -> io::Result<()> {
        let (user, group) = self.owner;
        match path.symlink_metadata()?.uid() == user {
            true => Ok(()),
            false => lchown(path, Some(user), Some(group)),
        }
    }
}

impl Drop for Additions {
    fn drop(&mut self) {
        for path in self.added.iter().rev() {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}
