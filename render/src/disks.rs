//! Which disks a config may write, beside the one that it is installed on.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::Json;

const BOOT_DISK: &str = "/dev/disk/by-id/coreos-boot-disk";
/// What the images of Fedora CoreOS and Flatcar have.
const OWN_LABELS: [&str; 5] = ["root", "boot", "ROOT", "OEM", "EFI-SYSTEM"];

/// Ignition may format a device even where nothing says `wipe`, so any mention counts.
pub(crate) fn others(config: &Value) -> Vec<String> {
    let named = |list: &str| config.list(&format!("storage/{list}"));
    let mut own = BTreeSet::new();
    let partitions = named("disks").iter().flat_map(|disk| disk.list("partitions"));
    for label in partitions.map(|partition| partition.text("label")).chain(OWN_LABELS) {
        own.insert(format!("/dev/disk/by-partlabel/{label}"));
    }
    own.extend(OWN_LABELS.map(|label| format!("/dev/disk/by-label/{label}")));
    // What these are made of is counted instead.
    own.extend(named("raid").iter().map(|raid| format!("/dev/md/{}", raid.text("name"))));
    for name in named("luks").iter().map(|luks| luks.text("name")) {
        own.extend([format!("/dev/mapper/{name}"), format!("/dev/disk/by-id/dm-name-{name}")]);
    }

    let entries = ["disks", "filesystems", "luks"].into_iter().flat_map(named);
    let members = named("raid").iter().flat_map(|raid| raid.texts("devices"));
    let devices = entries.map(|entry| entry.text("device")).chain(members);
    let others = devices.filter(|device| !device.starts_with(BOOT_DISK) && !own.contains(*device));
    let mut others: BTreeSet<String> = others.map(String::from).collect();
    if !config.list("ignition/config/merge").is_empty() {
        others.insert("any that a fetched config names".into());
    }
    others.into_iter().collect()
}
