//! Facts, laid out as Facter's structured ones are. None of them changes on an idle machine.

use std::{collections::BTreeMap, path::Path};

use lariat_model::agent::Stage;
use serde_json::{Map, Value, json};

use super::{Neighbours, Nic, buses, dimms, dmi, firmware};
use crate::{
    disks::{Drive, Kind},
    sysfs::read,
};

/// Together these keep an upload under 1 MiB.
const MOST_ITEMS: usize = 256;
const LONGEST_TEXT: usize = 255;

pub(super) fn gather(
    root: &Path,
    stage: Stage,
    nics: &[Nic],
    drives: &[Drive],
    neighbours: &Neighbours,
) -> Map<String, Value> {
    let dmi = |name| dmi(root, name);
    let mut facts = json!({
        "lifecycle_stage": stage,
        "lariat_version": env!("CARGO_PKG_VERSION"),
        "firmware": firmware(root),
        "kernelrelease": read(root.join("proc/sys/kernel/osrelease")),
        "os": os(root),
        "networking": networking(root, nics),
        "processors": processors(root),
        "memory": {"system": {"total_bytes": memory(root)}},
        "dimms": dimms::find(root).into_iter().take(MOST_ITEMS).collect::<Vec<_>>(),
        "disks": disks(root, drives),
        "lldp": lldp(nics, neighbours),
        "passed_through":
            buses::passed_through(root).into_iter().take(MOST_ITEMS).collect::<BTreeMap<_, _>>(),
        "dmi": {
            "manufacturer": dmi("sys_vendor"),
            "product": {
                "name": dmi("product_name"),
                "serial_number": dmi("product_serial"),
                "uuid": dmi("product_uuid"),
            },
            "board": {
                "manufacturer": dmi("board_vendor"),
                "product": dmi("board_name"),
                "serial_number": dmi("board_serial"),
            },
            "bios": {
                "vendor": dmi("bios_vendor"),
                "version": dmi("bios_version"),
                "release_date": dmi("bios_date"),
            },
            "chassis": {"asset_tag": dmi("chassis_asset_tag")},
        },
    });
    prune(&mut facts);
    facts.as_object_mut().map(std::mem::take).unwrap_or_default()
}

/// Takes out what could not be read, and says whether anything is left.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => text.len() <= LONGEST_TEXT,
        Value::Array(items) => {
            items.retain_mut(prune);
            !items.is_empty()
        }
        Value::Object(members) => {
            members.retain(|_, member| prune(member));
            !members.is_empty()
        }
        Value::Bool(_) | Value::Number(_) => true,
    }
}

/// The values of `key` in lines of the form `key = value` or `key: value`.
fn values<'a>(text: &'a str, separator: char, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = text.lines().filter_map(move |line| line.split_once(separator));
    pairs.filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn os(root: &Path) -> Value {
    let text = read(root.join("etc/os-release")).unwrap_or_default();
    let field = |key| values(&text, '=', key).next().map(|value| value.trim_matches(['"', '\'']));
    // Fedora CoreOS calls itself Fedora Linux, and its VERSION_ID is only the major release.
    let name = match (field("ID"), field("VARIANT_ID")) {
        (Some("fedora"), Some("coreos")) => Some("Fedora CoreOS"),
        _ => field("NAME"),
    };
    let release = field("OSTREE_VERSION").or(field("VERSION_ID"));
    json!({"name": name, "hardware": std::env::consts::ARCH, "release": {"full": release}})
}

fn networking(root: &Path, nics: &[Nic]) -> Value {
    let name = read(root.join("proc/sys/kernel/hostname"));
    let interfaces = nics.iter().map(|nic| {
        let facts = json!({
            "mac": nic.mac,
            "pci_address": nic.pci_address,
            "removable": nic.usb.then_some(true),
        });
        (nic.name.clone(), facts)
    });
    json!({
        "hostname": name.as_ref().and_then(|name| name.split('.').next()),
        "fqdn": name,
        "interfaces": interfaces.take(MOST_ITEMS).collect::<Map<_, _>>(),
    })
}

/// Each names its NIC's address too, since the installed system may call the NIC otherwise.
fn lldp(nics: &[Nic], neighbours: &Neighbours) -> Map<String, Value> {
    let facts = nics.iter().filter_map(|nic| {
        let mut facts = json!(neighbours.get(&nic.mac)?);
        facts["local_mac"] = json!(nic.mac);
        Some((nic.name.clone(), facts))
    });
    facts.take(MOST_ITEMS).collect()
}

fn processors(root: &Path) -> Value {
    let text = read(root.join("proc/cpuinfo")).unwrap_or_default();
    let count = values(&text, ':', "processor").count();
    let mut models: Vec<&str> = values(&text, ':', "model name").take(MOST_ITEMS).collect();
    models.dedup();
    json!({"count": (count > 0).then_some(count), "models": models})
}

fn memory(root: &Path) -> Option<u64> {
    let text = read(root.join("proc/meminfo"))?;
    let total = values(&text, ':', "MemTotal").next()?;
    total.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

fn disks(root: &Path, drives: &[Drive]) -> Map<String, Value> {
    let real = drives.iter().filter(|drive| !matches!(drive.kind, Kind::Virtual | Kind::Optical));
    let facts = real.map(|Drive { disk, kind, .. }| {
        let name = disk.device.trim_start_matches("/dev/");
        let facts = json!({
            "serial": disk.serial,
            "wwn": disk.wwn,
            "path": disk.path,
            "model": disk.model,
            "size_bytes": disk.size,
            "type": disk.rotational.map(|spins| if spins { "hdd" } else { "ssd" }),
            "removable": (*kind != Kind::Fixed).then_some(true),
            "remote": buses::is_remote(root, name).then_some(true),
        });
        (name.to_owned(), facts)
    });
    facts.take(MOST_ITEMS).collect()
}
