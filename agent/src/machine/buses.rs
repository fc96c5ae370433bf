//! How devices are attached, which tells one that has failed from one that was free to leave.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use crate::sysfs::{entries, read};

/// The drivers that hold a device for a guest or for a program, as DPDK's and SPDK's do.
const LENDERS: &[&str] = &["igb_uio", "pci-stub", "pciback", "uio_pci_generic"];

/// The PCI functions that are in their slots but that this system does not use, each with its
/// driver: those lent out, and NICs whose interface is in another network namespace.
pub(super) fn passed_through(root: &Path) -> BTreeMap<String, String> {
    let lent = |device: PathBuf| {
        let driver = name(&fs::read_link(device.join("driver")).ok()?)?;
        let is_ethernet = read(device.join("class"))?.starts_with("0x0200");
        let is_lent = driver.contains("vfio")
            || LENDERS.contains(&driver.as_str())
            || (is_ethernet && !has_interface(&device));
        (is_lent && !device.join("physfn").exists()).then_some((name(&device)?, driver))
    };
    entries(&root.join("sys/bus/pci/devices")).filter_map(lent).collect()
}

/// virtio puts a device of its own between the function and the interface.
fn has_interface(device: &Path) -> bool {
    let virtio = entries(device).filter(|child| is_named(child, "virtio"));
    virtio.chain([device.into()]).any(|folder| entries(&folder.join("net")).next().is_some())
}

/// The PCI function nearest to a device, from its real path in sysfs: `0000:03:00.1`.
pub(super) fn pci_address(device: &Path) -> Option<String> {
    let is_on_pci = |folder: &&Path| {
        fs::read_link(folder.join("subsystem")).is_ok_and(|bus| bus.ends_with("pci"))
    };
    name(device.ancestors().find(is_on_pci)?)
}

/// Whether a disk is reached by iSCSI, Fibre Channel or NVMe over Fabrics.
pub(super) fn is_remote(root: &Path, disk: &str) -> bool {
    let Ok(device) = root.join("sys/block").join(disk).join("device").canonicalize() else {
        return false;
    };
    let is_fabric =
        |controller: &Path| read(controller.join("transport")).is_some_and(|by| by != "pcie");
    device.ancestors().any(|folder| is_named(folder, "session") || is_named(folder, "rport-"))
        || is_fabric(&device)
        // With native multipath the device is a subsystem, which links to its controllers.
        || entries(&device).any(|child| is_named(&child, "nvme") && is_fabric(&child))
}

fn name(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_str()?.into())
}

/// Whether its name is `prefix` and then a number.
fn is_named(path: &Path, prefix: &str) -> bool {
    let name = name(path).unwrap_or_default();
    name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}
