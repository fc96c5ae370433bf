//! Writes zeros to one disk, and reads them back.
//!
//! They are plain writes. A drive may answer a discard, or a command to write zeros, by changing
//! only its map of the blocks.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::FileExt,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use anyhow::{Context, Result, bail, ensure};
use lariat_model::inventory::Disk;
use serde::{Deserialize, Serialize};

use crate::disks::Drive;

/// Two buffers of this size a disk, in a live system that may have 2 GiB and a hundred disks.
const CHUNK: usize = 2 << 20;
/// O_DIRECT wants memory aligned to the disk's sectors, and Linux takes none larger than this.
const ALIGNMENT: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    disk: Disk,
    sequence: Option<String>,
    /// Settled before the first write, which may take the partition table away.
    extents: Vec<Range<u64>>,
    /// Bytes of the extents, in their order. A job that is taken up again goes on from here.
    written: AtomicU64,
    #[serde(skip)]
    checked: AtomicU64,
    #[serde(skip)]
    is_stopped: AtomicBool,
}

/// As it would be saved and read again.
impl Clone for Job {
    fn clone(&self) -> Self {
        Self {
            disk: self.disk.clone(),
            sequence: self.sequence.clone(),
            extents: self.extents.clone(),
            written: self.written().into(),
            checked: 0.into(),
            is_stopped: false.into(),
        }
    }
}

impl Job {
    pub(super) fn new(drive: &Drive, extents: Vec<Range<u64>>) -> Self {
        let (disk, sequence) = (drive.disk.clone(), drive.sequence.clone());
        Self {
            disk,
            sequence,
            extents,
            written: 0.into(),
            checked: 0.into(),
            is_stopped: false.into(),
        }
    }

    pub(super) fn is_for(&self, drive: &Drive) -> bool {
        (&self.disk, &self.sequence) == (&drive.disk, &drive.sequence)
    }

    pub(super) fn length(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }

    pub(super) fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub(super) fn checked(&self) -> u64 {
        self.checked.load(Relaxed)
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    /// Blocks for as long as it takes. Gives how many bytes it read back as zeros.
    pub(super) fn run(&self, file: &File) -> Result<u64> {
        let mut memory = vec![0; 2 * CHUNK + ALIGNMENT];
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let (zeros, found) = memory[start..].split_at_mut(CHUNK);

        self.each_chunk(&self.written, |at, length| {
            file.write_all_at(&zeros[..length], at)
                .with_context(|| format!("writing failed at byte {at}"))
        })?;
        file.sync_data().context("its write cache cannot be flushed")?;
        self.each_chunk(&self.checked, |at, length| {
            let found = &mut found[..length];
            file.read_exact_at(found, at)
                .with_context(|| format!("reading back failed at byte {at}"))?;
            if *found != zeros[..length] {
                let clean = found.iter().take_while(|&&byte| byte == 0).count();
                bail!("byte {} does not read back as zero", at + clean as u64);
            }
            Ok(())
        })?;
        Ok(self.checked())
    }

    /// Those that `done` does not count yet, each by its place and length.
    fn each_chunk(
        &self,
        done: &AtomicU64,
        mut work: impl FnMut(u64, usize) -> Result<()>,
    ) -> Result<()> {
        let mut skip = done.load(Relaxed);
        for extent in &self.extents {
            let skipped = skip.min(extent.end - extent.start);
            skip -= skipped;
            for at in (extent.start + skipped..extent.end).step_by(CHUNK) {
                ensure!(!self.is_stopped.load(Relaxed), "the wipe was stopped at byte {at}");
                let length = (extent.end - at).min(CHUNK as u64);
                work(at, length as usize)?;
                done.fetch_add(length, Relaxed);
            }
        }
        Ok(())
    }
}
