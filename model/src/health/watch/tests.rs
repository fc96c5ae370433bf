use proptest::{collection::vec, prelude::*};
use serde_json::json;

use super::*;

const ETH: &str = "02:00:00:00:00:01";

fn disk(serial: &str, bay: u8) -> Value {
    let path = format!("/dev/disk/by-path/pci-0000:0{bay}:00.0-nvme-1");
    json!({"serial": serial, "path": path, "model": "PM9", "size_bytes": 480_000_000_000_u64})
}

fn dimm(serial: &str, slot: &str) -> Value {
    json!({"locator": slot, "serial_number": serial, "size_bytes": 1_u64 << 34})
}

fn machine() -> Value {
    json!({
        "lifecycle_stage": "production",
        "dmi": {"product": {"serial_number": "BOARD1"}},
        "disks": {"sda": disk("D1", 1), "sdb": disk("D2", 2)},
        "dimms": [dimm("M1", "A1"), dimm("M2", "A2")],
        "networking": {"interfaces": {
            "eno1": {"mac": ETH, "pci_address": "0000:07:00.0"},
            "eno2": {"mac": "02:00:00:00:00:02", "pci_address": "0000:07:00.1"},
        }},
    })
}

/// The machine with each place set to its value, or taken out for a null.
fn with(edits: &[(&str, Value)]) -> Value {
    let mut facts = machine();
    for (place, value) in edits {
        let (parent, key) = place.rsplit_once('/').unwrap();
        let parent = facts.pointer_mut(parent).unwrap().as_object_mut().unwrap();
        match value {
            Value::Null => _ = parent.remove(key).unwrap(),
            value => _ = parent.insert(key.into(), value.clone()),
        }
    }
    facts
}

const GONE: Value = Value::Null;
const ENO1: &str = "/networking/interfaces/eno1";
const ENO2: &str = "/networking/interfaces/eno2";

fn observe_as(watch: &mut Watch, facts: &Value, mac: &str) -> Vec<String> {
    let news = watch.observe(facts.as_object().unwrap(), &[mac.parse().unwrap()], Timestamp::MIN);
    news.iter().map(ToString::to_string).collect()
}

/// All that is told of these uploads.
fn told(uploads: &[Value]) -> Vec<String> {
    let mut watch = Watch::default();
    uploads.iter().flat_map(|facts| observe_as(&mut watch, facts, ETH)).collect()
}

#[test]
fn a_part_that_goes_is_told_once_and_again_when_it_is_back() {
    for (edit, part) in [
        (("/disks/sdb", GONE), "disk D2 (480 GB PM9) at pci-0000:02:00.0-nvme-1"),
        (("/dimms", json!([dimm("M1", "A1")])), "DIMM M2 (16 GiB) at A2"),
        ((ENO2, GONE), "NIC 02:00:00:00:00:02 (eno2) at 0000:07:00.1"),
    ] {
        let less = with(&[edit]);
        let expected = [format!("Missing: {part}"), format!("Back: {part}")];
        assert_eq!(told(&[machine(), less.clone(), less, machine()]), expected);
    }
}

#[test]
fn what_is_no_loss_is_not_told() {
    let mut stick = disk("USB1", 3);
    stick["removable"] = true.into();
    let cases = [
        (
            "renamed and moved",
            with(&[("/disks", json!({"sdx": disk("D2", 1), "sda": disk("D1", 5)}))]),
        ),
        (
            "a renamed NIC",
            with(&[(ENO1, GONE), ("/networking/interfaces/lan", json!({"mac": ETH}))]),
        ),
        ("DIMMs swapped", with(&[("/dimms", json!([dimm("M2", "A1"), dimm("M1", "A2")]))])),
        ("lsblk failed", with(&[("/disks", GONE)])),
        ("udev is behind", with(&[("/disks/sdb", json!({"size_bytes": 1}))])),
        ("no serial to be had", with(&[("/disks/sdb/serial", GONE)])),
        ("a WWN to be had", with(&[("/disks/sdb/wwn", json!("0x5002"))])),
        ("an older agent", with(&[("/dimms", GONE), (ENO1, json!({"mac": ETH}))])),
        ("a second path", with(&[("/disks/sdc", disk("D2", 3))])),
        ("a stick", with(&[("/disks/sdc", stick)])),
        ("a volume", with(&[("/disks/sdc", json!({"serial": "V1", "remote": true}))])),
        ("an unmarked stick", with(&[("/disks/sdc", json!({"path": "/x/pci-0-usb-0:1"}))])),
        (
            "an unmarked adapter",
            with(&[("/networking/interfaces/enp0s20u1", json!({"mac": "02:00:00:00:00:09"}))]),
        ),
        (
            "slow in the live system",
            with(&[("/lifecycle_stage", json!("bootstrap")), ("/disks/sdb", GONE), (ENO2, GONE)]),
        ),
    ];
    for (case, facts) in cases {
        assert_eq!(told(&[machine(), facts, machine()]), [""; 0], "{case}");
    }
}

#[test]
fn a_loss_is_noticed_across_an_upload_that_could_not_look() {
    let news = told(&[machine(), with(&[("/disks", GONE)]), with(&[("/disks/sdb", GONE)])]);
    assert_eq!(news, ["Missing: disk D2 (480 GB PM9) at pci-0000:02:00.0-nvme-1"]);
}

#[test]
fn parts_that_share_a_serial_or_have_none_are_told_apart_by_wwn_and_slot() {
    for serial in ["SerNum", "00000000"] {
        let dimms = |slots: &[&str]| {
            with(&[("/dimms", slots.iter().map(|slot| dimm(serial, slot)).collect())])
        };
        let news = told(&[dimms(&["A1", "A2", "A3"]), dimms(&["A1", "A3"])]);
        assert!(matches!(&news[..], [one] if one.ends_with("(16 GiB) at A2")), "{news:?}");
    }
    let volume = |wwn| json!({"serial": "RAID", "wwn": wwn, "model": wwn});
    let both = with(&[("/disks", json!({"sda": volume("0x61"), "sdb": volume("0x62")}))]);
    let news = told(&[both, with(&[("/disks", json!({"sda": volume("0x62")}))])]);
    assert_eq!(news, ["Missing: disk RAID (0 B 0x61)"]);
}

#[test]
fn another_part_in_the_same_slot_is_a_replacement_at_once_or_later() {
    let (pulled, fitted) = (with(&[("/disks/sdb", GONE)]), with(&[("/disks/sdb", disk("D3", 2))]));
    let replaced =
        "Replaced: disk D2 (480 GB PM9) by disk D3 (480 GB PM9) at pci-0000:02:00.0-nvme-1";
    assert_eq!(told(&[machine(), fitted.clone(), fitted.clone()]), [replaced]);
    assert_eq!(told(&[machine(), pulled, fitted.clone(), fitted])[1..], [replaced]);
}

#[test]
fn what_is_passed_through_is_missing_only_when_its_device_goes() {
    let gone = [("/disks/sdb", GONE), (ENO2, GONE)];
    let lent = ("/passed_through", json!({"0000:02:00.0": "vfio-pci", "0000:07:00.1": "vfio-pci"}));
    let lent = with(&[&gone[..], &[lent]].concat());
    let news = told(&[machine(), lent.clone(), lent, with(&gone)]);
    let parts = "disk D2 (480 GB PM9) at pci-0000:02:00.0-nvme-1; \
                 NIC 02:00:00:00:00:02 (eno2) at 0000:07:00.1";
    let expected =
        [format!("Passed through to a guest or a program: {parts}"), format!("Missing: {parts}")];
    assert_eq!(news, expected);
}

#[test]
fn a_new_board_is_a_new_baseline_even_under_the_old_serial() {
    const NEW: &str = "02:00:00:00:01:01";
    let nics = ("/networking/interfaces", json!({"eno1": {"mac": NEW}}));
    let serial = ("/dmi/product/serial_number", json!("BOARD2"));
    for board in [with(&[nics.clone(), serial, ("/disks/sdb", GONE)]), with(&[nics])] {
        let mut watch = Watch::default();
        observe_as(&mut watch, &with(&[]), ETH);
        observe_as(&mut watch, &with(&[(ENO2, GONE)]), NEW);
        assert_eq!(observe_as(&mut watch, &board, NEW), [""; 0]);
        assert_eq!(watch.missing(), []);
    }
}

#[test]
fn what_is_stored_stays_readable() {
    let part =
        json!({"kind": "disk", "serial": "D1", "wwn": null, "slot": null, "description": ""});
    let states = [
        json!("present"),
        json!("passed_through"),
        json!({"missing_since": "2026-01-01T00:00:00Z"}),
    ];
    let stored = json!({"parts": states.map(|state| json!({"part": part, "state": state}))});
    assert_eq!(Watch::deserialize(stored).unwrap().missing().len(), 1);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn exactly_the_disks_that_were_seen_and_are_not_listed_are_missing(
        uploads in vec(vec(1..8_u8, 1..8), 1..8),
    ) {
        let (mut watch, mut seen) = (Watch::default(), std::collections::BTreeSet::new());
        for bays in uploads {
            let disks = (0..).zip(&bays).map(|(n, &bay)| (format!("sd{n}"), disk(&format!("D{bay}"), bay)));
            let facts = with(&[("/disks", Value::Object(disks.collect()))]);
            observe_as(&mut watch, &facts, ETH);
            seen.extend(bays.clone());
            let mut missing: Vec<_> = watch.missing().into_iter().filter_map(|m| m.part.serial).collect();
            missing.sort();
            let expected = seen.iter().filter(|bay| !bays.contains(bay)).map(|bay| format!("D{bay}"));
            prop_assert_eq!(missing, expected.collect::<Vec<_>>());
            prop_assert_eq!(observe_as(&mut watch, &facts, ETH), [""; 0]);
        }
    }
}
