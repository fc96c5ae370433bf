//! Reads back what the installer left on the disk.

use std::{
    fs::{self, File},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use lariat_model::Digest;
use rustix::{
    fs::{Advice, fadvise},
    mount::{MountFlags, UnmountFlags, mount, unmount},
};

use crate::{disks, program};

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

pub(super) fn digest(bytes: &[u8]) -> Digest {
    let mut digest = [0; 32];
    digest.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref());
    Digest(digest)
}

/// Checks that the first-boot config is on this disk, and gives the disk's partitions.
pub(super) async fn read_back(
    device: &str,
    expected: Digest,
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
    expected: Digest,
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
    let boot = partitions.iter().find(|partition| partition.label == "boot").cloned();
    let boot = boot.with_context(|| format!("{device} has no file system labelled `boot`"))?;
    let (device, mount_point) = (device.to_owned(), mount_point.to_owned());
    let config = program::blocking(move || {
        drop_cache(&device).and(drop_cache(&boot.device))?;
        read_config(&boot, &mount_point)
    });
    ensure!(digest(&config.await?) == expected, "the disk holds another");
    Ok(partitions)
}

/// So that what is read next comes from the disk, and not from the memory that it was written to.
fn drop_cache(device: &str) -> Result<()> {
    let file = File::open(device).with_context(|| format!("cannot open {device}"))?;
    file.sync_all().with_context(|| format!("cannot flush {device}"))?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}

fn read_config(boot: &Partition, mount_point: &Path) -> Result<Vec<u8>> {
    fs::create_dir_all(mount_point)?;
    // An agent that was killed just here has left its mount.
    unmount(mount_point, UnmountFlags::empty()).ok();
    let flags = MountFlags::RDONLY | MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOSUID;
    mount(&boot.device, mount_point, &boot.file_system, flags, None)
        .with_context(|| format!("cannot mount {}", boot.device))?;
    let config = fs::read(mount_point.join("ignition/config.ign"));
    unmount(mount_point, UnmountFlags::empty())
        .with_context(|| format!("cannot unmount {}", boot.device))?;
    config.with_context(|| format!("cannot read ignition/config.ign on {}", boot.device))
}
