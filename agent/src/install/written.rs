//! Completes what the installer left on the disk, and reads it back.

use std::{
    fs::{self, File},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use lariat_model::{Digest, hash};
use rustix::{
    fs::{Advice, fadvise},
    mount::{MountFlags, UnmountFlags, mount, unmount},
};
use serde::{Deserialize, Serialize};

use super::flatcar;
use crate::{disks, family::Family, program};

/// A partition as blkid finds it on the disk. udev may still remember the old system's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Partition {
    pub device: String,
    pub label: String,
    pub file_system: String,
    pub number: String,
    pub uuid: String,
    pub type_uuid: String,
}

impl Partition {
    /// From `blkid --probe --output export`.
    pub(super) fn parse(device: &str, export: &str) -> Self {
        let field = |key: &str| {
            let value = export.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            value.unwrap_or_default().to_owned()
        };
        Self {
            device: device.into(),
            label: field("LABEL"),
            file_system: field("TYPE"),
            number: field("PART_ENTRY_NUMBER"),
            uuid: field("PART_ENTRY_UUID"),
            type_uuid: field("PART_ENTRY_TYPE"),
        }
    }
}

/// What the disk must hold for its first boot.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Expected {
    pub family: Family,
    /// Of the first-boot config.
    pub digest: Digest,
    /// The end of the grub.cfg beside that config, which the installer has no option to write.
    pub grub_lines: String,
}

impl Expected {
    /// `root` is that of the file system with the first-boot config.
    pub(super) fn check(&self, root: &Path) -> Result<()> {
        let (_, path) = self.family.first_boot_config();
        let config = fs::read(root.join(path)).with_context(|| format!("cannot read {path}"))?;
        ensure!(hash::sha256(&config) == self.digest, "the disk holds another");
        ensure!(
            self.grub_lines.is_empty() || flatcar::grub_config(root)?.ends_with(&self.grub_lines),
            "grub.cfg lacks the console or the kernel arguments"
        );
        Ok(())
    }
}

/// Adds GRUB's lines, checks that all is on this disk, and gives the disk's partitions.
pub(super) async fn read_back(
    device: &str,
    expected: &Expected,
    mount_point: &Path,
) -> Result<Vec<Partition>> {
    // After a write udev has the table read again, and for a moment the partitions are gone.
    for _ in 0..3 {
        match try_read_back(device, expected, mount_point).await {
            Ok(partitions) => return Ok(partitions),
            Err(error) => tracing::warn!("reading back: {error:#}; trying again"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    try_read_back(device, expected, mount_point).await
}

async fn try_read_back(
    device: &str,
    expected: &Expected,
    mount_point: &Path,
) -> Result<Vec<Partition>> {
    if let Err(error) = disks::settle().await {
        tracing::warn!("{error:#}");
    }
    let mut partitions = Vec::new();
    for name in disks::partitions(device).await? {
        // blkid fails where it finds nothing, as it may on the BIOS boot partition.
        let export = program::output("blkid", &["--probe", "--output", "export", &name]).await;
        partitions.push(Partition::parse(&name, &export.unwrap_or_default()));
    }
    let (label, _) = expected.family.first_boot_config();
    let holder = partitions.iter().find(|partition| partition.label == label).cloned();
    let holder =
        holder.with_context(|| format!("{device} has no file system labelled `{label}`"))?;
    let (device, expected, place) = (device.to_owned(), expected.clone(), mount_point.to_owned());
    program::blocking(move || {
        if !expected.grub_lines.is_empty() {
            let extend = || {
                flatcar::extend_grub_config(&place, &expected.grub_lines)
                    .context("cannot write grub.cfg")
            };
            while_mounted(&holder, &place, MountFlags::empty(), extend)?;
        }
        drop_cache(&holder.device).and(drop_cache(&device))?;
        while_mounted(&holder, &place, MountFlags::RDONLY, || expected.check(&place))
    })
    .await?;
    Ok(partitions)
}

/// So that what is read next comes from the disk, and not from the memory that it was written to.
fn drop_cache(device: &str) -> Result<()> {
    let file = File::open(device).with_context(|| format!("cannot open {device}"))?;
    file.sync_all().with_context(|| format!("cannot flush {device}"))?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}

fn while_mounted(
    partition: &Partition,
    mount_point: &Path,
    flags: MountFlags,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let Partition { device, file_system, .. } = partition;
    fs::create_dir_all(mount_point)?;
    // An agent that was killed just here has left its mount.
    unmount(mount_point, UnmountFlags::empty()).ok();
    let flags = flags | MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOSUID;
    mount(device, mount_point, file_system, flags, None)
        .with_context(|| format!("cannot mount {device}"))?;
    let result = work();
    unmount(mount_point, UnmountFlags::empty())
        .with_context(|| format!("cannot unmount {device}"))?;
    result.with_context(|| format!("on {device}"))
}
