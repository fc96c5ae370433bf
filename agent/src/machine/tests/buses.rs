use super::{Drive, Neighbours, Tree, drive, json, mac};
use crate::disks::Kind;

/// Returns its folder.
fn pci_function(tree: &Tree, address: &str, class: &str, driver: Option<&str>) -> String {
    let folder = format!("sys/devices/pci0000:00/{address}");
    tree.file(&format!("{folder}/class"), class);
    tree.link(&format!("{folder}/subsystem"), "sys/bus/pci");
    tree.link(&format!("sys/bus/pci/devices/{address}"), &folder);
    if let Some(driver) = driver {
        tree.link(&format!("{folder}/driver"), &format!("sys/bus/pci/drivers/{driver}"));
    }
    folder
}

#[test]
fn a_device_that_is_lent_out_is_told_from_one_that_lost_its_driver() {
    let tree = Tree::new();
    let used = pci_function(&tree, "0000:01:00.0", "0x020000", Some("virtio-pci"));
    tree.file(&format!("{used}/virtio0/net/eno1/ifindex"), "2");
    tree.nic("eno1", 1, "0", None);
    tree.link("sys/class/net/eno1/device", &format!("{used}/virtio0"));
    pci_function(&tree, "0000:02:00.0", "0x010802", Some("vfio-pci"));
    pci_function(&tree, "0000:03:00.0", "0x020000", Some("ixgbe"));
    pci_function(&tree, "0000:04:00.0", "0x020000", None);
    pci_function(&tree, "0000:05:00.0", "0x010802", Some("nvme"));
    let facts = tree.facts(&[], &Neighbours::new());
    assert_eq!(
        facts["passed_through"],
        json!({"0000:02:00.0": "vfio-pci", "0000:03:00.0": "ixgbe"})
    );
    assert_eq!(
        facts["networking"]["interfaces"],
        json!({"eno1": {"mac": mac(1), "pci_address": "0000:01:00.0"}})
    );
}

#[test]
fn disks_that_come_and_go_are_marked() {
    let tree = Tree::new();
    tree.link("sys/block/sda/device", "sys/devices/pci0000:00/ata1/host0/target0:0:0/0:0:0:0");
    tree.link("sys/block/sdb/device", "sys/devices/platform/host2/session1/target2:0:0/2:0:0:1");
    tree.link("sys/block/sdc/device", "sys/devices/pci0000:00/host3/rport-3:0-0/3:0:0:1");
    for (number, transport) in [(0, "pcie"), (1, "tcp")] {
        let subsystem = format!("sys/devices/virtual/nvme-subsystem/nvme-subsys{number}");
        tree.link(&format!("sys/block/nvme{number}n1/device"), &subsystem);
        tree.file(&format!("{subsystem}/nvme{number}/transport"), transport);
    }
    let mut drives = ["sda", "sdb", "sdc", "nvme0n1", "nvme1n1"].map(|n| drive(n, n)).to_vec();
    drives.push(Drive { kind: Kind::Usb, ..drive("sdd", "stick") });
    let facts = tree.facts(&drives, &Neighbours::new());
    let marked = |mark: &str| {
        let disks = facts["disks"].as_object().unwrap().iter();
        let mut names: Vec<_> = disks.filter(|(_, d)| d[mark] == true).map(|(n, _)| n).collect();
        names.sort();
        names
    };
    assert_eq!(marked("remote"), ["nvme1n1", "sdb", "sdc"]);
    assert_eq!(marked("removable"), ["sdd"]);
}
