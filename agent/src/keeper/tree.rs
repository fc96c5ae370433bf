//! The node's files, reached one name at a time from an open folder.
//!
//! The agent is root and writes into users' homes, where a user could put a link to `/etc`. So it
//! follows only root's links, and never the last name of a path.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid},
    io::Errno,
    process::{getegid, geteuid},
};
use serde::{Deserialize, Serialize};

/// There is one writer, so what a crash leaves under this name is replaced by the next write.
const TEMPORARY: &str = ".lariat-new";
const MOST_LINKS: usize = 40;

pub(super) struct Tree(OwnedFd);

/// A name in an open folder.
pub(super) struct Place {
    folder: OwnedFd,
    name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Attributes {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

impl Attributes {
    /// The agent's own user is root, except under `--root`.
    pub(super) fn own(mode: u32) -> Self {
        Self { mode, user: geteuid().as_raw(), group: getegid().as_raw() }
    }

    fn owner(self) -> (Option<Uid>, Option<Gid>) {
        let given = |id: u32| Some(id).filter(|&id| id != u32::MAX);
        (given(self.user).map(Uid::from_raw), given(self.group).map(Gid::from_raw))
    }

    /// The owner first, as to change that clears setuid.
    fn set(self, file: impl AsFd) -> io::Result<()> {
        let (user, group) = self.owner();
        fs::fchown(&file, user, group)?;
        Ok(fs::fchmod(&file, Mode::from_raw_mode(self.mode))?)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Found {
    pub kind: Kind,
    pub attributes: Attributes,
    pub size: u64,
    pub inode: (u64, u64),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Kind {
    File,
    Directory,
    Link(String),
}

/// The nearest first, and without `/`.
pub(super) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at]).filter(|parent| !parent.is_empty())
}

impl Tree {
    pub(super) fn open(root: &Path) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(fs::open(root, flags, Mode::empty())?))
    }

    /// None if nothing is there.
    pub(super) fn look(&self, path: &str) -> Result<Option<(Place, Found)>> {
        let Some(place) = self.walk(path, false)? else { return Ok(None) };
        Ok(place.found()?.map(|found| (place, found)))
    }

    /// Makes the folders that lead to it.
    pub(super) fn reach(&self, path: &str) -> Result<Place> {
        self.walk(path, true)?.context("one of the folders above it is a file")
    }

    fn walk(&self, path: &str, makes: bool) -> Result<Option<Place>> {
        let (folders, name) = path.rsplit_once('/').context("the path is not absolute")?;
        let mut names: VecDeque<String> = folders.split('/').map(String::from).collect();
        let (mut open, mut links) = (Vec::<OwnedFd>::new(), 0);
        while let Some(next) = names.pop_front() {
            if next == ".." {
                open.pop();
            }
            if ["", ".", ".."].contains(&next.as_str()) {
                continue;
            }
            let here = open.last().unwrap_or(&self.0);
            let enter = || {
                fs::openat(
                    here,
                    &next,
                    OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                    Mode::empty(),
                )
            };
            let entry = match enter() {
                Err(Errno::NOENT) if makes => {
                    Place { folder: here.try_clone()?, name: next.clone() }
                        .make_directory(Attributes::own(0o755))?;
                    enter()?
                }
                Err(Errno::NOENT) => return Ok(None),
                entry => entry?,
            };
            let status = fs::fstat(&entry)?;
            match FileType::from_raw_mode(status.st_mode) {
                FileType::Directory => open.push(entry),
                FileType::Symlink => {
                    links += 1;
                    ensure!(links <= MOST_LINKS, "the links above it go round");
                    let is_trusted = [0, geteuid().as_raw()].contains(&status.st_uid);
                    ensure!(
                        is_trusted,
                        "`{next}` above it is a user's link, which the agent does not follow"
                    );
                    let target =
                        fs::readlinkat(&entry, "", Vec::new())?.to_string_lossy().into_owned();
                    if target.starts_with('/') {
                        open.clear();
                    }
                    target.rsplit('/').for_each(|name| names.push_front(name.into()));
                }
                _ => return Ok(None),
            }
        }
        let folder = open.pop().map_or_else(|| self.0.try_clone(), Ok)?;
        Ok(Some(Place { folder, name: name.into() }))
    }
}

impl Place {
    #[allow(clippy::useless_conversion, reason = "the widths in `stat` differ by architecture")]
    fn found(&self) -> Result<Option<Found>> {
        let status = match fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(None),
            status => status?,
        };
        let kind = match FileType::from_raw_mode(status.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Directory,
            FileType::Symlink => Kind::Link(
                fs::readlinkat(&self.folder, &self.name, Vec::new())?.to_string_lossy().into(),
            ),
            _ => bail!("it is a device, a socket or a pipe: remove it"),
        };
        let attributes =
            Attributes { mode: status.st_mode & 0o7777, user: status.st_uid, group: status.st_gid };
        let inode = (u64::from(status.st_dev), u64::from(status.st_ino));
        Ok(Some(Found { kind, attributes, size: status.st_size.unsigned_abs(), inode }))
    }

    /// A file or a directory. It does not wait for a pipe that has taken the file's place.
    pub(super) fn open(&self) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(fs::openat(&self.folder, &self.name, flags, Mode::empty())?.into())
    }

    pub(super) fn set(&self, attributes: Attributes) -> io::Result<()> {
        attributes.set(self.open()?)
    }

    /// Readers see the old file or the new one, and so does the next boot.
    pub(super) fn write(&self, mut content: impl Read, attributes: Attributes) -> io::Result<()> {
        self.replace(|| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file =
                File::from(fs::openat(&self.folder, TEMPORARY, flags, Mode::RUSR | Mode::WUSR)?);
            io::copy(&mut content, &mut file)?;
            attributes.set(&file)?;
            file.sync_all()
        })
    }

    pub(super) fn link(&self, target: &str, attributes: Attributes) -> io::Result<()> {
        self.replace(|| {
            let (user, group) = attributes.owner();
            fs::symlinkat(target, &self.folder, TEMPORARY)?;
            Ok(fs::chownat(&self.folder, TEMPORARY, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
        })
    }

    pub(super) fn hard_link(&self, to: &Self) -> io::Result<()> {
        self.replace(|| {
            Ok(fs::linkat(&to.folder, &to.name, &self.folder, TEMPORARY, AtFlags::empty())?)
        })
    }

    fn replace(&self, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let tidy = || _ = fs::unlinkat(&self.folder, TEMPORARY, AtFlags::empty());
        tidy();
        let rename = |()| Ok(fs::renameat(&self.folder, TEMPORARY, &self.folder, &self.name)?);
        make().and_then(rename).inspect_err(|_| tidy())?;
        self.sync()
    }

    pub(super) fn make_directory(&self, attributes: Attributes) -> io::Result<()> {
        fs::mkdirat(&self.folder, &self.name, Mode::RWXU)?;
        self.set(attributes)?;
        self.sync()
    }

    /// Gives false for a directory that is not empty, which stays.
    pub(super) fn remove(&self, kind: &Kind) -> io::Result<bool> {
        let flags = if *kind == Kind::Directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        match fs::unlinkat(&self.folder, &self.name, flags) {
            Err(Errno::NOTEMPTY | Errno::BUSY) if *kind == Kind::Directory => Ok(false),
            done => done.map_err(io::Error::from).and_then(|()| self.sync()).map(|()| true),
        }
    }

    fn sync(&self) -> io::Result<()> {
        File::from(fs::openat(&self.folder, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)
            .sync_all()
    }
}
