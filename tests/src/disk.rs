//! A machine's disks: sparse files, each with a copy of how it began.

use std::fs::{self, File};
use std::io::{self, Read};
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
    stray_data: bool,
}

impl DiskSpec {
    /// A disk that holds only zeros.
    pub fn blank(serial: &'static str) -> Self {
        Self { serial, size_mib: None, used: false, stray_data: false }
    }

    /// A disk that holds a partition with someone's file system.
    pub fn used(serial: &'static str) -> Self {
        Self { used: true, ..Self::blank(serial) }
    }

    pub fn size_mib(self, size: u64) -> Self {
        Self { size_mib: Some(size), ..self }
    }

    /// Every byte that nothing else claims is other than zero, so the file is not sparse.
    pub fn with_stray_data(self) -> Self {
        Self { stray_data: true, ..self }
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
        let (mut file, size) =
            (File::create_new(&path)?, spec.size_mib.unwrap_or(default_size_mib) << 20);
        file.set_len(size)?;
        if spec.stray_data {
            io::copy(&mut io::repeat(0xa5).take(size), &mut file)?;
        }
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

    /// Fails unless every byte is zero.
    pub fn ensure_zeroed(&self) -> Result<()> {
        let size = format!("--bytes={}", fs::metadata(&self.original)?.len());
        let zero = Command::new("cmp").args([&size, "/dev/zero"]).arg(&self.path).run();
        zero.map(drop).with_context(|| format!("disk {} still holds data", self.serial))
    }

    /// Whether it has a GPT, which is the last part of the image that coreos-installer writes.
    pub fn is_partitioned(&self) -> Result<bool> {
        let mut signature = [0; 8];
        File::open(&self.path)?.read_exact_at(&mut signature, 512)?;
        Ok(&signature == b"EFI PART")
    }
}
