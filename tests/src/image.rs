//! The operating system that the lab's machines boot, and what it asks of them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::{Run, checkout};

/// The live PXE files of Fedora CoreOS, or of the lab's likeness of it.
pub(crate) struct Image {
    folder: PathBuf,
    kernel_args: &'static [&'static str],
    pub(crate) needs: Needs,
}

/// The smallest machine on which an image installs.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    pub(crate) memory_mib: u32,
    pub(crate) disk_mib: u64,
    pub(crate) emulated_cpu: &'static str,
}

const LAB_KERNEL_ARGS: &[&str] = &[
    // These three nearly halve an emulated boot.
    "norandmaps",
    "mitigations=off",
    "cryptomgr.notests",
    // A serial port is slow, so it carries what services say and not the kernel's chatter.
    "quiet",
    "systemd.show_status=1",
    "systemd.default_standard_output=journal+console",
];

impl Image {
    /// The files in `$LARIAT_LAB_IMAGES`, or else the lab's own, built first if need be.
    pub(crate) fn find() -> Result<Self> {
        Ok(match env::var_os("LARIAT_LAB_IMAGES").filter(|folder| !folder.is_empty()) {
            Some(folder) => Self {
                folder: folder.into(),
                kernel_args: &[],
                needs: Needs { memory_mib: 4096, disk_mib: 16 << 10, emulated_cpu: "max" },
            },
            None => Self {
                folder: Self::build_own()?,
                kernel_args: LAB_KERNEL_ARGS,
                // The fewer vector instructions a guest finds, the faster it is emulated.
                needs: Needs { memory_mib: 1536, disk_mib: 2 << 10, emulated_cpu: "qemu64" },
            },
        })
    }

    /// That of the lab's own OS, whatever its machines boot.
    pub(crate) fn own_rootfs() -> Result<PathBuf> {
        file_named(&Self::build_own()?, "rootfs")
    }

    fn build_own() -> Result<PathBuf> {
        Ok(Command::new(checkout("tests/os/build")).stderr(Stdio::inherit()).run()?.into())
    }

    /// Its entry in the inventory.
    pub(crate) fn declaration(&self) -> Result<Value> {
        Ok(json!({
            "family": "fedora-coreos",
            "kernel": file_named(&self.folder, "kernel")?,
            "initramfs": file_named(&self.folder, "initramfs")?,
            "rootfs": file_named(&self.folder, "rootfs")?,
            "kernel_args": self.kernel_args,
        }))
    }
}

/// The one file with `word` in its name. Fedora's names change from release to release, and
/// `coreos-installer download` leaves a signature beside each file.
fn file_named(folder: &Path, word: &str) -> Result<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.contains(word) && !name.ends_with(".sig") {
            found.push(entry.path());
        }
    }
    match &found[..] {
        [file] => Ok(file.canonicalize()?),
        _ => bail!("{} must hold one file named *{word}*, and holds {found:?}", folder.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_files_are_found_by_a_word_unless_two_releases_share_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let add = |name| fs::write(folder.path().join(name), "").unwrap();
        add("fedora-coreos-43-live-kernel.x86_64");
        add("fedora-coreos-43-live-kernel.x86_64.sig");

        let kernel = file_named(folder.path(), "kernel").unwrap();
        assert!(kernel.ends_with("fedora-coreos-43-live-kernel.x86_64"));
        assert!(file_named(folder.path(), "rootfs").is_err());

        add("fedora-coreos-36-live-kernel-x86_64");
        assert!(file_named(folder.path(), "kernel").is_err());
    }
}
