//! Whether a disk is blank, read from the disk and not from udev's memory of it.

use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use lariat_model::text;
use rustix::fs::OFlags;

use super::{Contents, Drive};
use crate::program;

const EDGE: u64 = 1 << 20;

pub(crate) async fn inspect(drive: &Drive) -> Contents {
    look(drive).await.unwrap_or_else(|error| Contents::Unreadable(format!("{error:#}")))
}

async fn look(drive: &Drive) -> Result<Contents> {
    // First, even where partitions settle the question: a disk that cannot be read is not written.
    let owned = drive.clone();
    let uniform = program::blocking(move || edges_are_uniform(&owned)).await?;
    let list = ["--no-act", "--noheadings", "--output", "TYPE", drive.target()];
    let signatures = program::output("wipefs", &list).await?;
    let mut signatures: Vec<&str> = signatures.split_whitespace().collect();
    signatures.dedup();
    Ok(if !drive.partitions.is_empty() {
        Contents::Used(format!("partitions: {}", text::list(&drive.partitions)))
    } else if !signatures.is_empty() {
        Contents::Used(format!("signatures: {}", text::list(signatures)))
    } else if !uniform {
        Contents::Used("data of an unknown kind in its first or last MiB".into())
    } else {
        Contents::Blank
    })
}

/// Plain dm-crypt and some databases leave no signature. An erased disk reads as one byte, which
/// on some flash is not zero.
fn edges_are_uniform(drive: &Drive) -> Result<bool> {
    let file = drive.open(OFlags::RDONLY)?;
    let size = drive.disk.size.0;
    let mut edge = vec![0; EDGE.min(size) as usize];
    let mut uniform = true;
    for offset in [0, size.saturating_sub(EDGE)] {
        file.read_exact_at(&mut edge, offset).with_context(|| format!("at byte {offset}"))?;
        uniform &= edge.iter().all(|byte| Some(byte) == edge.first());
    }
    Ok(uniform)
}
