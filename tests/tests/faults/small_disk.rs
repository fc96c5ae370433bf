//! A file system that really fills up.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use lariat_tests::Run;
use nix::sched::{CloneFlags, unshare};

pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Only this thread sees it, with the threads and programs that it starts from now on.
    pub(crate) fn mount(folder: &Path) -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWNS)?;
        // Network namespaces are mounts too, and must go from here when they are deleted.
        Command::new("mount").args(["--make-rslave", "/"]).run()?;
        Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m", "tmpfs"]).arg(folder).run()?;
        Ok(Self(folder.into()))
    }

    pub(crate) fn fill(&self) -> Result<()> {
        let mut filler = File::options().create(true).append(true).open(self.0.join("filler"))?;
        let ended = io::copy(&mut io::repeat(1), &mut filler).map_err(|error| error.kind());
        ensure!(ended == Err(io::ErrorKind::StorageFull), "filling the disk ended with {ended:?}");
        Ok(())
    }

    pub(crate) fn make_room(&self) -> Result<()> {
        Ok(fs::remove_file(self.0.join("filler"))?)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).run();
    }
}
