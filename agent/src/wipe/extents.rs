//! Which bytes of a disk a wipe zeroes.

use std::ops::Range;

use anyhow::{Context, Result};
use lariat_model::service::WipeMethod;

use crate::{disks::Drive, program};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// Partition tables, superblocks and the labels of RAID, LVM and ZFS all lie this near to an end.
/// The largest is LUKS2's header, whose key slots fill 16 MiB.
const EDGE: u64 = 32 * MIB;
/// btrfs keeps copies of its superblock at the first two, and Ceph's BlueStore of its label at the
/// others.
const COPIES: [u64; 6] = [64 * MIB, 256 * GIB, GIB, 10 * GIB, 100 * GIB, 1_000 * GIB];

/// In the order to write them.
pub(super) async fn of(drive: &Drive, method: WipeMethod) -> Result<Vec<Range<u64>>> {
    let size = drive.disk.size.0;
    Ok(match method {
        WipeMethod::Full => std::iter::once(0..size).collect(),
        WipeMethod::Quick if drive.partitions.is_empty() => quick(size, &[]),
        WipeMethod::Quick => quick(size, &partitions(drive.target()).await?),
    })
}

pub(super) async fn partitions(device: &str) -> Result<Vec<Range<u64>>> {
    let columns = ["--raw", "--noheadings", "--output", "START,SECTORS", device];
    let table = program::output("partx", &columns).await?;
    // partx counts in sectors of 512 bytes whatever the disk's own are.
    let bytes = |sectors: &str| sectors.parse::<u64>().ok()?.checked_mul(512);
    let extent = |line: &str| {
        let (start, length) = line.split_once(' ')?;
        Some(bytes(start)?..bytes(start)?.checked_add(bytes(length)?)?)
    };
    table.lines().map(extent).collect::<Option<_>>().context("partx's output is not understood")
}

/// From the end of the disk to its start, so that a wipe which is cut short leaves the partition
/// table for the next one to read. A table may claim more than the disk has.
pub(super) fn quick(size: u64, partitions: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut wanted = Vec::new();
    for Range { start, end } in partitions.iter().cloned().chain(std::iter::once(0..size)) {
        let end = end.min(size);
        let tail = end.saturating_sub(start).saturating_sub(EDGE);
        let places = [(0, EDGE), (tail, EDGE)].into_iter().chain(COPIES.map(|at| (at, MIB)));
        wanted.extend(places.map(|(at, length)| {
            let from = start.saturating_add(at);
            from..from.saturating_add(length).min(end)
        }));
    }
    wanted.retain(|extent| !extent.is_empty());
    wanted.sort_by_key(|extent| extent.start);
    let mut merged: Vec<Range<u64>> = Vec::new();
    for extent in wanted {
        match merged.last_mut().filter(|last| extent.start <= last.end) {
            Some(last) => last.end = last.end.max(extent.end),
            None => merged.push(extent),
        }
    }
    // The first extent is often also that of a partition or two.
    if let Some(first) = merged.first_mut().filter(|first| first.end > MIB) {
        first.start = MIB;
        merged.insert(0, 0..MIB);
    }
    merged.reverse();
    merged
}
