use std::{
    fs,
    os::unix::fs::{FileExt, symlink},
    path::Path,
};

use lariat_model::{Size, inventory::Disk};
use serde_json::{Value, json};

use crate::disks::{Contents, Drive, Kind, inspect, lsblk};

fn node(name: &str, kind: &str, keys: Value) -> Value {
    let name = format!("/dev/{name}");
    let mut node = json!({
        "name": name, "kname": name, "type": kind, "size": 1024, "ro": false, "rm": false,
        "rota": false,
    });
    node.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    node
}

fn parse(nodes: &[Value]) -> Vec<Drive> {
    let root = tempfile::tempdir().unwrap();
    lsblk::parse(&json!({"blockdevices": nodes}).to_string(), root.path()).unwrap()
}

#[test]
fn old_and_new_lsblk_describe_the_same_disk() {
    let root = tempfile::tempdir().unwrap();
    let by_path = root.path().join("dev/disk/by-path");
    fs::create_dir_all(&by_path).unwrap();
    symlink("../../sda", by_path.join("pci-0000:00:17.0-ata-1")).unwrap();
    symlink("../../sda1", by_path.join("pci-0000:00:17.0-ata-0-part1")).unwrap();
    let old = r#""size": "480103981056", "ro": "0", "rm": "0", "rota": "1", "model": "PM883   ""#;
    let new = r#""size": 480103981056, "ro": false, "rm": false, "rota": true, "model": "PM883""#;
    for fields in [old, new] {
        let json = format!(
            r#"{{"blockdevices": [{{"name": "/dev/sda", "kname": "/dev/sda", "type": "disk",
                "tran": "sata", "serial": "S45N", "wwn": null, {fields}}}]}}"#
        );
        let expected = Disk {
            device: "/dev/sda".into(),
            serial: Some("S45N".into()),
            wwn: None,
            path: Some("/dev/disk/by-path/pci-0000:00:17.0-ata-1".into()),
            model: Some("PM883".into()),
            size: Size(480_103_981_056),
            rotational: Some(true),
            remote: false,
        };
        assert_eq!(lsblk::parse(&json, root.path()).unwrap()[0].disk, expected);
    }
    assert!(lsblk::parse(r#"{"blockdevices": [{"name": "/dev/sda"}]}"#, root.path()).is_err());
}

#[tokio::test]
async fn the_installed_lsblk_is_understood() {
    let drives = lsblk::list().await.unwrap();
    assert!(drives.iter().all(|drive| drive.disk.device.starts_with("/dev/")));
}

#[test]
fn what_is_no_fixed_disk_is_recognised() {
    for (name, kind, keys, expected) in [
        ("nvme0n1", "disk", json!({"tran": "nvme", "subsystems": "block"}), Kind::Fixed),
        ("sda", "disk", json!({"subsystems": "block:scsi:usb:pci"}), Kind::Usb),
        ("sda", "disk", json!({"rm": true, "size": null}), Kind::Removable),
        ("sr0", "rom", json!({}), Kind::Optical),
        ("zram0", "disk", json!({}), Kind::Virtual),
        ("loop0", "loop", json!({}), Kind::Virtual),
    ] {
        assert_eq!(parse(&[node(name, kind, keys)])[0].kind, expected, "{name}");
    }
}

#[test]
fn an_adaptec_array_is_a_fixed_disk_though_it_says_that_it_is_removable() {
    let root = tempfile::tempdir().unwrap();
    let controller = root.path().join("sys/devices/pci0000:00/0000:03:00.0");
    fs::create_dir_all(controller.join("host0/target0:0:0/0:0:0:0")).unwrap();
    symlink("../../../bus/pci/drivers/aacraid", controller.join("driver")).unwrap();
    fs::create_dir_all(root.path().join("sys/block/sda")).unwrap();
    symlink(controller.join("host0/target0:0:0/0:0:0:0"), root.path().join("sys/block/sda/device"))
        .unwrap();
    let json = json!({"blockdevices": [node("sda", "disk", json!({"rm": true}))]}).to_string();
    assert_eq!(lsblk::parse(&json, root.path()).unwrap()[0].kind, Kind::Fixed);
}

#[test]
fn an_old_root_counts_as_an_old_boot_does() {
    for (label, expected) in [("root", Some("root")), ("boot", Some("boot")), ("rootfs", None)] {
        let partition = node("sda4", "part", json!({"fstype": "xfs", "label": label}));
        let drive = parse(&[node("sda", "disk", json!({"children": [partition]}))]).remove(0);
        assert_eq!(drive.labelled.map(|(_, label)| label), expected);
    }
}

#[test]
fn a_part_of_flatcar_is_known_by_label_name_uuid_or_type() {
    for (key, value, is_part) in [
        ("label", "ROOT", true),
        ("label", "OEM", true),
        ("label", "EFI-SYSTEM", true),
        ("partlabel", "OEM", true),
        ("partlabel", "USR-A", true),
        ("partuuid", "7130c94a-213a-4e5a-8e26-6cce9662f132", true),
        ("parttype", "be9067b9-ea49-4f15-b4f6-f36f8c9e1818", true),
        ("label", "root", false),
        ("partlabel", "EFI System Partition", false),
    ] {
        let partition = node("sda3", "part", json!({key: value}));
        let keys = json!({"children": [partition], "log-sec": 4096});
        let drive = parse(&[node("sda", "disk", keys)]).remove(0);
        assert_eq!(drive.flatcar_part.is_some_and(|(_, what)| what.contains(value)), is_part);
        assert!(drive.has_large_sectors);
    }
}

#[test]
fn an_array_holds_its_members_and_a_mirrored_boot_counts_as_boot() {
    let member = |name: &str| {
        let array = node("md0", "raid1", json!({"mountpoint": "/mnt"}));
        let keys =
            json!({"fstype": "linux_raid_member", "label": "any:md-boot", "children": [array]});
        node(name, "disk", json!({"children": [node(&format!("{name}3"), "part", keys)]}))
    };
    let [array, sda, _] = &parse(&[member("sda"), member("sdb")])[..] else { panic!() };
    assert_eq!(array.busy.as_deref(), Some("/dev/md0 is mounted at /mnt"));
    assert_eq!(sda.busy.as_deref(), Some("/dev/sda3 is held by /dev/md0"));
    assert_eq!(sda.labelled, Some(("/dev/sda3".into(), "boot")));
}

#[test]
fn a_multipath_device_stands_for_its_paths_and_does_not_make_them_busy() {
    let boot = node("mapper/mpatha3", "part", json!({"label": "boot"}));
    let map = node("mapper/mpatha", "mpath", json!({"kname": "/dev/dm-0", "children": [boot]}));
    let drives = parse(&["sda", "sdb"].map(|name| node(name, "disk", json!({"children": [map]}))));
    assert_eq!(drives.len(), 2);
    for drive in drives {
        assert_eq!((drive.target(), &drive.busy), ("/dev/mapper/mpatha", &None));
        assert_eq!(drive.labelled, Some(("/dev/mapper/mpatha3".into(), "boot")));
    }
}

const SIZE: u64 = 8 << 20;

fn image(path: &Path) -> Drive {
    let disk = Disk { device: path.display().to_string(), size: Size(SIZE), ..Disk::default() };
    Drive { disk, ..Drive::default() }
}

async fn contents(fill: u8, offset: u64, bytes: &[u8]) -> Contents {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, vec![fill; SIZE as usize]).unwrap();
    file.as_file().write_all_at(bytes, offset).unwrap();
    inspect(&image(file.path())).await
}

#[tokio::test]
async fn a_disk_is_blank_only_without_signatures_and_with_uniform_ends() {
    assert_eq!(contents(0, 0, b"").await, Contents::Blank);
    assert_eq!(contents(0xff, 0, b"").await, Contents::Blank);
    for offset in [0, (1 << 20) - 1, SIZE - (1 << 20), SIZE - 1] {
        assert!(matches!(contents(0, offset, b"x").await, Contents::Used(_)), "{offset}");
    }
    // LUKS2's second header, which lies beyond both ends.
    let mut header = [0; 264];
    header[..8].copy_from_slice(b"SKUL\xba\xbe\0\x02");
    header[256..].copy_from_slice(&(4u64 << 20).to_be_bytes());
    let luks = contents(0, 4 << 20, &header).await;
    assert_eq!(luks, Contents::Used("signatures: crypto_LUKS".into()));
}

#[tokio::test]
async fn a_disk_that_cannot_be_read_to_its_end_is_not_blank() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(SIZE / 2).unwrap();
    assert!(matches!(inspect(&image(file.path())).await, Contents::Unreadable(_)));
}
