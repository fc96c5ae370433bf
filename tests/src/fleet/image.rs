//! The files that machines boot. Each is a few packets long, and is compared when it arrives.

use anyhow::{Result, ensure};

pub(super) const LOADER: &str = "ipxe-x86_64.efi";
pub(super) const KERNEL: &str = "kernel";
pub(super) const INITRAMFS: &str = "initramfs";
pub(super) const ROOTFS: &str = "rootfs";

pub(super) fn content(file: &str) -> String {
    format!("This stands for the {file}.\n").repeat(128)
}

pub(super) fn check(file: &str, received: &[u8]) -> Result<()> {
    ensure!(received == content(file).as_bytes(), "{} bytes are not the {file}", received.len());
    Ok(())
}
