//! A machine's disks: sparse files, each with a copy of how it began.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Run;

/// A disk to put in a machine. Unless told otherwise, it is large enough for the image.
#[derive(Clone)]
pub struct DiskSpec {
    serial: &'static str,
    size_mib: Option<u64>,
    used: bool,
}

impl DiskSpec {
    /// A disk that holds only zeros.
    pub fn blank(serial: &'static str) -> Self {
        Self { serial, size_mib: None, used: false }
    }

    /// A disk that holds a partition with someone's file system.
    pub fn used(serial: &'static str) -> Self {
        Self { used: true, ..Self::blank(serial) }
    }

    pub fn size_mib(self, size: u64) -> Self {
        Self { size_mib: Some(size), ..self }
    }
}

pub struct Disk {
    serial: &'static str,
    path: PathBuf,
    original: PathBuf,
}

impl Disk {
    pub(crate) fn create(spec: &DiskSpec, folder: &Path, default_size_mib: u64) -> Result<Self> {
        let path = folder.join(format!("{}.raw", spec.serial));
        File::create_new(&path)?.set_len(spec.size_mib.unwrap_or(default_size_mib) << 20)?;
        if spec.used {
            Command::new("sgdisk").arg("--new=1:1M:+32M").arg(&path).run()?;
            let ext4 = ["-F", "-t", "ext4", "-L", "data", "-E", "offset=1048576"];
            Command::new("mke2fs").args(ext4).arg(&path).arg("32M").run()?;
        }
        let original = path.with_extension("original");
        Command::new("cp").arg("--sparse=always").args([&path, &original]).run()?;
        Ok(Self { serial: spec.serial, path, original })
    }

    pub fn serial(&self) -> &str {
        self.serial
    }

    /// Fails unless the disk is, byte for byte, as it was made.
    pub fn ensure_unchanged(&self) -> Result<()> {
        let same = Command::new("cmp").args([&self.original, &self.path]).run();
        same.map(drop).with_context(|| format!("disk {} was written to", self.serial))
    }

    /// Whether it has a GPT, which is the last part of the image that coreos-installer writes.
    pub fn is_partitioned(&self) -> Result<bool> {
        let mut signature = [0; 8];
        File::open(&self.path)?.read_exact_at(&mut signature, 512)?;
        Ok(&signature == b"EFI PART")
    }
}
