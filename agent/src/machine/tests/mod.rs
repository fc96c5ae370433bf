mod buses;
mod dimms;
mod lldp;

use std::{fs, os::unix::fs::symlink};

use lariat_model::{Size, hardware::Hardware, inventory::Disk};
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::disks::Drive;

struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn file(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    fn link(&self, path: &str, to: &str) {
        let (path, to) = (self.root().join(path), self.root().join(to));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::create_dir_all(&to).unwrap();
        symlink(to, path).unwrap();
    }

    fn facts(&self, drives: &[Drive], neighbours: &Neighbours) -> Map<String, Value> {
        let nics = nics::physical(self.root(), &[]);
        facts::gather(self.root(), Stage::Bootstrap, &nics, drives, neighbours)
    }

    /// The device is a bus, a driver and a vendor.
    fn nic(&self, name: &str, last: u8, assigned: &str, device: Option<[&str; 3]>) {
        self.file(&format!("sys/class/net/{name}/address"), &mac(last).to_string());
        self.file(&format!("sys/class/net/{name}/addr_assign_type"), assigned);
        let Some([bus, driver, vendor]) = device else { return };
        self.file(&format!("sys/devices/{name}/idVendor"), vendor);
        let device = self.root().join(format!("sys/devices/{name}/function"));
        fs::create_dir(&device).unwrap();
        symlink(format!("../../../bus/{bus}"), device.join("subsystem")).unwrap();
        symlink(format!("../../../bus/{bus}/drivers/{driver}"), device.join("driver")).unwrap();
        symlink(device, self.root().join(format!("sys/class/net/{name}/device"))).unwrap();
    }
}

const PCI: Option<[&str; 3]> = Some(["pci", "igb", "8086"]);

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn mac(last: u8) -> Mac {
    Mac::from_bytes(&[2, 0, 0, 0, 0, last]).unwrap()
}

#[test]
fn a_bmcs_nic_and_virtual_devices_never_identify_and_an_adapter_only_if_declared() {
    let tree = Tree::new();
    tree.nic("eno1", 1, "0", PCI);
    tree.nic("enu1", 2, "0", Some(["usb", "cdc_ncm", "0bda"]));
    tree.nic("idrac", 3, "0", Some(["usb", "cdc_ether", "413c"]));
    tree.nic("usb0", 4, "0", Some(["usb", "rndis_host", "0b1f"]));
    tree.nic("br0", 5, "0", None);
    tree.nic("eno1v0", 6, "0", PCI);
    tree.file("sys/devices/eno1v0/function/physfn", "");
    let nics = nics::physical(tree.root(), &[]);
    let all: Vec<Mac> = (1..=6).map(mac).collect();
    assert_eq!(identify(tree.root(), &nics, &all).macs, [mac(1), mac(2)]);
    assert_eq!(identify(tree.root(), &nics, &[]).macs, [mac(1)]);
}

#[test]
fn only_permanent_addresses_count() {
    let tree = Tree::new();
    tree.nic("bonded", 9, "3", PCI);
    tree.file("sys/class/net/bonded/bonding_slave/perm_hwaddr", &mac(1).to_string());
    tree.nic("cloned", 9, "3", PCI);
    tree.nic("random", 9, "1", PCI);
    tree.nic("unknown", 9, "3", PCI);
    let links = json!([{"ifname": "cloned", "address": mac(9), "permaddr": mac(2)}]);
    let nics = nics::physical(tree.root(), &serde_json::from_value::<Vec<_>>(links).unwrap());
    assert_eq!(nics.iter().map(|nic| nic.mac).collect::<Vec<_>>(), [mac(1), mac(2)]);
}

fn drive(name: &str, text: &str) -> Drive {
    let text = || Some(text.to_owned());
    let disk = Disk {
        device: format!("/dev/{name}"),
        serial: text(),
        wwn: text(),
        path: text(),
        model: text(),
        size: Size(1 << 30),
        rotational: Some(true),
        remote: false,
    };
    Drive { disk, ..Drive::default() }
}

#[test]
fn the_server_reads_the_facts_whole() {
    let tree = Tree::new();
    for name in ["sys_vendor", "product_name", "product_serial", "product_uuid", "board_serial"] {
        tree.file(&format!("sys/class/dmi/id/{name}"), name);
    }
    tree.file("sys/firmware/efi/fw_platform_size", "64");
    tree.file("proc/cpuinfo", &"processor\t: 0\nmodel\t\t: 49\nmodel name\t: EPYC\n\n".repeat(2));
    tree.file("proc/meminfo", "MemTotal:        2048 kB\nMemFree:  1 kB");
    tree.file("proc/sys/kernel/hostname", "node01.example.org");
    let release = "ID=fedora\nVERSION_ID=43\nVARIANT_ID=coreos\nOSTREE_VERSION='43.20260101.3.0'";
    tree.file("etc/os-release", release);
    tree.nic("eno1", 1, "0", PCI);
    let (nics, drives) = (nics::physical(tree.root(), &[]), [drive("sda", "x")]);
    let facts = facts::gather(tree.root(), Stage::Bootstrap, &nics, &drives, &Neighbours::new());
    let expected = json!({
        "vendor": "sys_vendor", "model": "product_name", "serial": "product_serial",
        "board_serial": "board_serial", "uuid": "product_uuid", "cpu": "EPYC", "cpus": 2,
        "architecture": std::env::consts::ARCH, "memory": 2 << 20,
        "os": "Fedora CoreOS 43.20260101.3.0", "nics": [{"name": "eno1", "mac": mac(1)}],
        "disks": [drives[0].disk],
    });
    assert_eq!(json!(Hardware::from_facts(&facts)), expected);
    assert_eq!([&facts["firmware"], &facts["lifecycle_stage"]], ["uefi", "bootstrap"]);
    assert_eq!(facts["networking"]["hostname"], "node01");
    assert_eq!(facts["networking"]["fqdn"], "node01.example.org");
}

#[test]
fn what_cannot_be_read_is_left_out() {
    let facts = facts::gather(Tree::new().root(), Stage::Production, &[], &[], &Neighbours::new());
    let mut names: Vec<&String> = facts.keys().collect();
    names.sort();
    assert_eq!(names, ["firmware", "lariat_version", "lifecycle_stage", "os"]);
}

#[test]
fn a_thousand_disks_with_long_names_stay_under_a_mebibyte() {
    let drives: Vec<Drive> =
        (0..1_000).map(|n| drive(&format!("sd{n}"), &"\"".repeat(255))).collect();
    let facts =
        facts::gather(Tree::new().root(), Stage::Production, &[], &drives, &Neighbours::new());
    assert!(facts.contains_key("disks") && json!(facts).to_string().len() < 1 << 20);
}
