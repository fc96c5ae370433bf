use lariat_model::{
    Size,
    agent::{Install, Report},
    inventory::{Disk, DiskSelector},
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{
    disks::{Contents, Drive, Kind, choose, may_overwrite},
    failure::Failure,
};

fn drive(name: &str, serial: &str) -> Drive {
    let disk = Disk {
        device: format!("/dev/{name}"),
        serial: Some(serial.into()),
        wwn: Some(format!("0x5002538e{}", hex::encode(serial))),
        path: Some(format!("/dev/disk/by-path/slot-{serial}")),
        model: Some("SAMSUNG_PM883".into()),
        size: Size(480_000_000_000),
        rotational: Some(false),
        remote: false,
    };
    Drive { links: disk.path.iter().cloned().collect(), disk, ..Drive::default() }
}

fn with(mut drive: Drive, change: impl FnOnce(&mut Drive)) -> Drive {
    change(&mut drive);
    drive
}

fn order(keys: Value) -> Install {
    let mut order = json!({"identity": {}, "erase": false, "kernel_args": [], "ignition": {}});
    order.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    serde_json::from_value(order).unwrap()
}

fn cause(failure: Failure) -> String {
    let Report::Failed { cause, .. } = failure.report("nothing was written") else { panic!() };
    cause
}

fn chosen(drives: &[Drive], keys: Value) -> &str {
    choose(drives, &order(keys)).unwrap().target()
}

#[track_caller]
fn refused(drives: &[Drive], keys: Value, why: &str) {
    let cause = cause(choose(drives, &order(keys)).unwrap_err());
    assert!(cause.contains(why), "{cause}");
}

#[test]
fn disks_whose_names_swap_between_boots_are_chosen_by_serial_wwn_or_path() {
    let then = drive("sda", "A").disk;
    let now = [drive("sda", "B"), drive("sdb", "A")];
    for keys in [
        json!({"selector": {"serial": "A"}}),
        json!({"selector": {"wwn": "naa.5002538E41"}}),
        json!({"selector": {"path": then.path}}),
        json!({"recorded_disk": then}),
    ] {
        assert_eq!(chosen(&now, keys), "/dev/sdb");
    }
}

#[test]
fn a_reinstall_leaves_the_two_data_disks_alone() {
    let system = with(drive("sdb", "OS"), |it| it.labelled = Some(("/dev/sdb3".into(), "boot")));
    let keys = json!({"recorded_disk": system.disk, "erase": true});
    let drives = [drive("sda", "D1"), drive("sdc", "D2"), system];
    assert_eq!(chosen(&drives, keys.clone()), "/dev/sdb");
    // Not even when one of them is all that is left, under the old disk's name.
    refused(&[drive("sdb", "D1")], keys, "is gone");
}

#[test]
fn several_candidates_stop_the_build_and_are_listed() {
    let drives = [drive("sda", "A"), drive("sdb", "B")];
    refused(&drives, json!({"erase": true}), "2 disks are eligible");
    assert_eq!(
        cause(choose(&drives, &order(json!({"selector": {"model": "pm883"}}))).unwrap_err()),
        "2 disks match `model: pm883`, so nothing was written\n  \
         /dev/sda  A  480 GB  SAMSUNG_PM883  0x5002538e41\n  \
         /dev/sdb  B  480 GB  SAMSUNG_PM883  0x5002538e42"
    );
}

#[test]
fn a_selector_must_match_in_every_key_and_has_no_fallback() {
    let drives = [drive("sda", "A")];
    for (key, value) in [
        ("wwn", json!("0x5002538e")),
        ("path", json!("/dev/sda1")),
        ("model", json!("Intel")),
        ("min_size", json!("1TB")),
        ("max_size", json!("100GB")),
        ("rotational", json!(true)),
    ] {
        let keys =
            json!({"selector": {"serial": "A", key: value}, "recorded_disk": drives[0].disk});
        refused(&drives, keys, "no eligible disk matches");
    }
    refused(&drives, json!({"selector": {}}), "selects nothing");
}

#[test]
fn usb_removable_and_virtual_devices_are_written_only_when_named() {
    for kind in [Kind::Usb, Kind::Removable, Kind::Optical, Kind::Virtual] {
        let drives = [with(drive("sda", "A"), |it| it.kind = kind), drive("sdb", "B")];
        assert_eq!(chosen(&drives, json!({})), "/dev/sdb");
        assert_eq!(chosen(&drives, json!({"selector": {"min_size": "1GB"}})), "/dev/sdb");
        assert_eq!(chosen(&drives, json!({"selector": {"serial": "A"}})), "/dev/sda");
        refused(&drives, json!({"recorded_disk": drives[0].disk}), "no longer eligible");
        refused(&drives[..1], json!({}), "no eligible disk");
    }
}

#[test]
fn a_read_only_mounted_or_held_disk_stops_the_build_even_with_erase() {
    let keys = json!({"selector": {"serial": "A"}, "erase": true});
    refused(&[with(drive("sda", "A"), |it| it.read_only = true)], keys, "read-only");
    let held = with(drive("sda", "A"), |it| it.busy = Some("/dev/sda1 is held by md0".into()));
    refused(std::slice::from_ref(&held), json!({"erase": true}), "held by md0");
    // Being busy does not make its neighbour the only candidate.
    refused(&[held, drive("sdb", "B")], json!({}), "2 disks");
}

#[test]
fn a_disk_without_numbers_is_known_by_its_slot_and_size() {
    let plain =
        |name, slot| with(drive(name, slot), |it| (it.disk.serial, it.disk.wwn) = (None, None));
    let keys = || json!({"recorded_disk": plain("vda", "1").disk});
    assert_eq!(chosen(&[plain("vda", "2"), plain("vdb", "1")], keys()), "/dev/vdb");
    refused(&[with(plain("vda", "1"), |it| it.disk.size = Size(1 << 30))], keys(), "gone");
    refused(&[drive("vda", "1")], keys(), "gone");
    let nameless = with(plain("xvda", "1"), |it| it.disk.path = None);
    refused(std::slice::from_ref(&nameless), json!({"recorded_disk": nameless.disk}), "gone");
}

#[test]
fn namespaces_that_share_a_serial_are_told_apart_by_wwn() {
    let second = with(drive("nvme0n2", "A"), |it| it.disk.wwn = Some("eui.02".into()));
    let drives = [drive("nvme0n1", "A"), second];
    assert_eq!(chosen(&drives, json!({"recorded_disk": drives[1].disk})), "/dev/nvme0n2");
    refused(&drives, json!({"selector": {"serial": "A"}}), "2 disks");
}

#[test]
fn two_paths_to_one_disk_are_one_disk_but_two_copies_of_a_number_are_two() {
    let paths = ["sda", "sdb"].map(|name| {
        with(drive(name, "A"), |it| {
            (it.may_have_twins, it.labelled) = (true, Some((format!("{name}3"), "boot")))
        })
    });
    assert_eq!(chosen(&paths, json!({})), "/dev/sda");
    let assembled = paths.clone().map(|it| with(it, |it| it.multipath = Some("/dev/dm-0".into())));
    assert_eq!(chosen(&assembled, json!({})), "/dev/dm-0");
    let changes: [fn(&mut Drive); 3] = [
        |it| it.may_have_twins = false,
        |it| it.uuids = vec![it.disk.device.clone()],
        |it| it.disk.wwn = Some("0x0000000000000000".into()),
    ];
    for change in changes {
        refused(&paths.clone().map(|it| with(it, change)), json!({}), "2 disks");
    }
}

#[test]
fn a_boot_label_on_another_disk_stops_the_build() {
    let stick = with(drive("sdb", "B"), |it| {
        (it.kind, it.labelled) = (Kind::Usb, Some(("sdb3".into(), "boot")))
    });
    refused(&[drive("sda", "A"), stick], json!({"erase": true}), "sdb3 holds a file system");
}

#[test]
fn a_label_that_a_role_takes_for_its_own_is_on_no_other_disk() {
    let link = "/dev/disk/by-partlabel/var";
    let data = with(drive("sdb", "B"), |it| {
        (it.links, it.label_links) = (vec!["/dev/sdb".into()], vec![link.into()])
    });
    let drives = [drive("sda", "A"), data];
    let on = |serial, home: Option<&str>| json!({"selector": {"serial": serial}, "own_labels": {link: home}});
    refused(&drives, on("A", None), "could lead to /dev/sdb");
    refused(&drives, on("A", Some("/dev/sdc")), "could lead to /dev/sdb");
    assert_eq!(chosen(&drives, on("A", Some("/dev/sdb"))), "/dev/sda");
    assert_eq!(chosen(&drives, on("B", None)), "/dev/sdb");
}

#[test]
fn each_family_is_stopped_by_what_would_confuse_it_and_by_nothing_else() {
    let installer =
        json!({"program": "flatcar-install", "base_url": "", "version": "", "board": ""});
    let on = |serial| json!({"selector": {"serial": serial}, "installer": installer});
    let old = with(drive("sdb", "B"), |it| it.flatcar_part = Some(("sdb9".into(), "ROOT".into())));
    let drives = [drive("sda", "A"), old];
    refused(&drives, on("A"), "sdb9 holds ROOT");
    assert_eq!(chosen(&drives, on("B")), "/dev/sdb");
    assert_eq!(chosen(&drives, json!({"selector": {"serial": "A"}})), "/dev/sda");

    let other = with(drive("sdb", "B"), |it| it.labelled = Some(("sdb3".into(), "boot")));
    assert_eq!(chosen(&[drive("sda", "A"), other], on("A")), "/dev/sda");

    let native = [with(drive("sda", "A"), |it| it.has_large_sectors = true)];
    refused(&native, on("A"), "sectors");
    assert_eq!(chosen(&native, json!({})), "/dev/sda");
}

#[test]
fn a_used_disk_needs_erase_unless_this_build_began_it() {
    let (drive, other) = (drive("vda", "A"), drive("vda", "B").disk);
    let used = Contents::Used("signatures: xfs".into());
    let check = |contents, keys, begun| may_overwrite(&drive, contents, &order(keys), begun);
    assert!(check(&Contents::Blank, json!({}), None).is_ok());
    assert!(check(&used, json!({"erase": true}), None).is_ok());
    assert!(check(&used, json!({"begun_disk": drive.disk}), None).is_ok());
    assert!(check(&used, json!({}), Some(&drive.disk)).is_ok());
    let keys = json!({"begun_disk": other, "recorded_disk": drive.disk});
    assert!(cause(check(&used, keys, Some(&other)).unwrap_err()).starts_with(
        "/dev/vda is in use and the build was opened without --erase, so nothing was written"
    ));
    let unreadable = Contents::Unreadable("I/O error".into());
    assert!(check(&unreadable, json!({"erase": true}), Some(&drive.disk)).is_err());
}

/// Up to five distinct disks, and the same under other names.
fn two_boots() -> impl Strategy<Value = (Vec<Drive>, Vec<Drive>)> {
    let kinds = [Kind::Fixed, Kind::Fixed, Kind::Usb, Kind::Removable, Kind::Virtual];
    let rarely = || prop::bool::weighted(0.15);
    let traits = (prop::sample::select(kinds.to_vec()), 0..4u64, rarely(), rarely(), rarely());
    let machine = prop::collection::vec(traits, 1..6).prop_map(|traits| {
        let drives = traits.into_iter().enumerate().map(|(n, (kind, size, ro, boot, busy))| {
            with(drive(&format!("old{n}"), &format!("S{n}")), |it| {
                (it.kind, it.disk.size, it.read_only) = (kind, Size(size), ro);
                (it.labelled, it.busy) =
                    (boot.then_some((String::new(), "boot")), busy.then(String::new));
            })
        });
        drives.collect::<Vec<_>>()
    });
    machine.prop_flat_map(|first| (Just(first.clone()), Just(first).prop_shuffle())).prop_map(
        |(first, mut second)| {
            for (drive, namesake) in second.iter_mut().zip(&first) {
                drive.disk.device.clone_from(&namesake.disk.device);
            }
            (first, second)
        },
    )
}

fn orders() -> impl Strategy<Value = Install> {
    let serial = prop::option::of((0..5).prop_map(|n| format!("S{n}")));
    (serial, prop::option::of(0..4u64), prop::option::of(0..5)).prop_map(|(serial, size, last)| {
        let selector = DiskSelector { serial, min_size: size.map(Size), ..Default::default() };
        Install {
            selector: selector.check().is_ok().then_some(selector),
            recorded_disk: last.map(|n| drive("old0", &format!("S{n}")).disk),
            ..order(json!({"erase": true}))
        }
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn names_and_order_never_change_the_choice((first, second) in two_boots(), order in orders()) {
        let serial = |drives| choose(drives, &order).ok().map(|drive| &drive.disk.serial);
        prop_assert_eq!(serial(&first), serial(&second));
    }

    #[test]
    fn what_is_chosen_was_asked_for_and_is_safe((drives, _) in two_boots(), order in orders()) {
        let Ok(chosen) = choose(&drives, &order) else { return Ok(()) };
        let others = || drives.iter().filter(|drive| *drive != chosen);
        prop_assert!(!chosen.read_only && chosen.busy.is_none() && chosen.disk.size.0 > 0);
        prop_assert!(others().all(|other| other.labelled.is_none()));
        let least = order.selector.as_ref().and_then(|it| it.min_size).unwrap_or(Size(1));
        prop_assert!(chosen.disk.size >= least);
        let fits = |it: &Drive| {
            it.kind == Kind::Fixed && !it.read_only && it.disk.size >= least.max(Size(1))
        };
        match (&order.selector, &order.recorded_disk) {
            (Some(DiskSelector { serial: serial @ Some(_), .. }), _) => {
                prop_assert_eq!(&chosen.disk.serial, serial);
            }
            (None, Some(last)) => prop_assert!(fits(chosen) && chosen.disk.serial == last.serial),
            _ => prop_assert!(fits(chosen) && !others().any(fits)),
        }
    }
}
