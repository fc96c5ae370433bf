//! The machine's disks: what there is, what is on them, and which may be written. Nothing in
//! this module writes.

mod contents;
mod listed;
mod lsblk;
mod rules;
#[cfg(test)]
mod tests;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, bail};
use lariat_model::inventory::Disk;
use rustix::fs::{Mode, OFlags};

pub(crate) use self::{
    contents::inspect,
    listed::{Listed, find_listed},
    lsblk::{list, partitions},
    rules::{choose, may_overwrite},
};
use crate::program;

/// A whole block device, with all that the rules need to know of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Drive {
    pub disk: Disk,
    pub kind: Kind,
    pub read_only: bool,
    /// Its other names, under `/dev/disk` and `/dev/mapper`.
    pub links: Vec<String>,
    /// The kernel's count of attached disks, which tells one from its successor in the same slot.
    pub sequence: Option<String>,
    /// Whether its bus can show one disk under two names.
    pub may_have_twins: bool,
    /// The multipath device that it is a path of.
    pub multipath: Option<String>,
    /// The UUIDs of its partition table and file systems.
    pub uuids: Vec<String>,
    pub partitions: Vec<String>,
    /// Where on it a file system is labelled `boot` or `root`, and which.
    pub labelled: Option<(String, &'static str)>,
    /// Where on it is something that Flatcar looks for on all disks, and what that is.
    pub flatcar_part: Option<(String, String)>,
    /// The links by label that udev would give to it or its partitions.
    pub label_links: Vec<String>,
    /// Whether its logical sectors are larger than 512 bytes.
    pub has_large_sectors: bool,
    /// Why the running system will not let go of it.
    pub busy: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Fixed,
    Usb,
    Removable,
    Optical,
    Virtual,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Contents {
    Blank,
    /// With what was found.
    Used(String),
    /// With the error.
    Unreadable(String),
}

impl Drive {
    /// The device to open. The paths of an assembled multipath device are held by it.
    pub(crate) fn target(&self) -> &str {
        self.multipath.as_ref().unwrap_or(&self.disk.device)
    }

    /// Opens it for this process alone. That fails on a disk that the kernel uses in a way that
    /// lsblk does not show, as it does a second member of a btrfs.
    pub(crate) fn open(&self, flags: OFlags) -> Result<File> {
        // A multipath device is always held, by its own partitions.
        let exclusive = if self.multipath.is_none() { OFlags::EXCL } else { OFlags::empty() };
        let flags = flags | OFlags::CLOEXEC | exclusive;
        Ok(rustix::fs::open(self.target(), flags, Mode::empty())?.into())
    }
}

pub(crate) async fn settle() -> Result<()> {
    let settled = program::output("udevadm", &["settle", "--timeout=110"]).await;
    settled.map(drop).context("udev has not finished with the machine's devices")
}

/// The drives, once they have stopped changing. udev knows nothing of a controller that is still
/// scanning its bus, and its disks would turn "the only disk" into a wrong guess.
pub(crate) async fn survey() -> Result<Vec<Drive>> {
    let mut last = None;
    for _ in 0..20 {
        settle().await?;
        let drives = lsblk::list_with_contents().await?;
        if last.as_ref() == Some(&drives) {
            return Ok(drives);
        }
        last = Some(drives);
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    bail!("disks keep appearing and disappearing")
}
