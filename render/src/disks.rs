//! Which disks a config may write, beside the one that it is installed on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::json::Json;

const BOOT_DISK: &str = "/dev/disk/by-id/coreos-boot-disk";
/// What the images of Fedora CoreOS and Flatcar have.
const OWN_LABELS: [&str; 5] = ["root", "boot", "ROOT", "OEM", "EFI-SYSTEM"];

fn devices(config: &Value) -> impl Iterator<Item = &str> {
    let named = |list: &str| config.list(&format!("storage/{list}"));
    let entries = ["disks", "filesystems", "luks"].into_iter().flat_map(named);
    let members = named("raid").iter().flat_map(|raid| raid.texts("devices"));
    entries.map(|entry| entry.text("device")).chain(members)
}

/// The labels by which the config means partitions that it makes or that the image has. Each is
/// with the disk that it makes it on, or None for the installed one.
///
/// udev gives a label's link to any disk that has it, so the agent must see that no other does.
pub fn own_labels(config: &Value) -> BTreeMap<String, Option<String>> {
    let mut own = BTreeMap::new();
    for label in OWN_LABELS {
        own.extend(["label", "partlabel"].map(|by| (format!("/dev/disk/by-{by}/{label}"), None)));
    }
    for disk in config.list("storage/disks") {
        let device = disk.given("device").filter(|device| device != BOOT_DISK);
        for label in disk.list("partitions").iter().filter_map(|it| it.given("label")) {
            own.insert(format!("/dev/disk/by-partlabel/{label}"), device.clone());
        }
    }
    own.retain(|link, _| devices(config).any(|device| device == link));
    own
}

/// Ignition may format a device even where nothing says `wipe`, so any mention counts.
pub(crate) fn others(config: &Value) -> Vec<String> {
    let named = |list: &str| config.list(&format!("storage/{list}"));
    let mut own: BTreeSet<String> = own_labels(config).into_keys().collect();
    // What these are made of is counted instead.
    own.extend(named("raid").iter().map(|raid| format!("/dev/md/{}", raid.text("name"))));
    for name in named("luks").iter().map(|luks| luks.text("name")) {
        own.extend([format!("/dev/mapper/{name}"), format!("/dev/disk/by-id/dm-name-{name}")]);
    }

    let others =
        devices(config).filter(|device| !device.starts_with(BOOT_DISK) && !own.contains(*device));
    let mut others: BTreeSet<String> = others.map(String::from).collect();
    if !config.list("ignition/config/merge").is_empty() {
        others.insert("any that a fetched config names".into());
    }
    others.into_iter().collect()
}
