//! On files. The lab wipes a guest's disks.

use std::{
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt,
    process::Command,
};

use lariat_model::{Size, agent::Report, inventory::Disk};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{extents, zero::Job};
use crate::disks::{Drive, Kind, find_listed};

const MIB: u64 = 1 << 20;

fn filled(size: u64) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, vec![0xa5; size as usize]).unwrap();
    file
}

fn job(extents: impl IntoIterator<Item = Range<u64>>) -> Job {
    Job::new(&Drive::default(), extents.into_iter().collect())
}

/// As an agent that is restarted finds it.
fn resumed(job: &Job, written: u64) -> Job {
    let mut saved = json!(job);
    saved["written"] = written.into();
    serde_json::from_value(saved).unwrap()
}

#[test]
fn the_extents_are_zeroed_to_their_last_byte_and_nothing_else_is() {
    let (disk, end) = (filled(6 * MIB), 5 * MIB + 512);
    assert_eq!(job([MIB..end, 0..512]).run(disk.as_file()).unwrap(), end - MIB + 512);
    let mut expected = vec![0xa5; 6 * MIB as usize];
    expected[..512].fill(0);
    expected[MIB as usize..end as usize].fill(0);
    assert!(fs::read(&disk).unwrap() == expected);
}

#[test]
fn a_resumed_job_goes_on_where_it_was_and_reads_all_of_it_back() {
    let (disk, whole) = (filled(6 * MIB), job([3 * MIB..6 * MIB, 0..3 * MIB]));
    disk.as_file().write_all_at(&vec![0; 3 * MIB as usize], 3 * MIB).unwrap();
    assert_eq!(resumed(&whole, 3 * MIB).run(disk.as_file()).unwrap(), 6 * MIB);

    // As on a disk that took a write and dropped it.
    disk.as_file().write_all_at(&[1], 4 * MIB + 7).unwrap();
    let error = resumed(&whole, 4 * MIB).run(disk.as_file()).unwrap_err();
    assert_eq!(error.to_string(), "byte 4194311 does not read back as zero");
}

#[test]
fn a_job_that_is_stopped_or_cannot_write_is_no_success() {
    let (disk, stopped) = (filled(MIB), job(Some(0..MIB)));
    stopped.stop();
    assert!(stopped.run(disk.as_file()).unwrap_err().to_string().contains("stopped"));
    let error = job(Some(0..MIB)).run(&File::open(&disk).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "writing failed at byte 0");
    assert!(fs::read(&disk).unwrap() == vec![0xa5; MIB as usize]);
}

#[tokio::test]
async fn a_quick_wipe_leaves_no_signature_on_the_disk_or_where_its_partitions_were() {
    let disk = NamedTempFile::new().unwrap();
    disk.as_file().set_len(400 * MIB).unwrap();
    let path = disk.path().to_str().unwrap();
    let run = |line: String| {
        let mut words = line.split(' ');
        Command::new(words.next().unwrap()).args(words).output().unwrap().status.success()
    };
    assert!(run(format!("sgdisk --new=1:1M:+149M --new=2:150M:+200M {path}")));
    assert!(run(format!("mke2fs -F -t ext4 -E offset={} {path} 200M", 150 * MIB)));
    let is_found = |at: u64| run(format!("blkid --probe --offset {at} {path}"));
    assert!(is_found(0) && is_found(150 * MIB));
    disk.as_file().write_all_at(b"kept", 250 * MIB).unwrap();

    let partitions = extents::partitions(path).await.unwrap();
    assert_eq!(partitions, [MIB..150 * MIB, 150 * MIB..350 * MIB]);
    job(extents::quick(400 * MIB, &partitions)).run(disk.as_file()).unwrap();
    assert!(!is_found(0) && !is_found(150 * MIB));
    let mut middle = [0; 4];
    disk.as_file().read_exact_at(&mut middle, 250 * MIB).unwrap();
    assert_eq!(&middle, b"kept");
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn quick_extents_stay_on_the_disk_cover_each_end_and_take_the_table_last(
        sectors in 1..1_u64 << 22,
        table in prop::collection::vec((0..1_u64 << 22, 1..1_u64 << 21), 0..5),
    ) {
        let size = sectors * 512;
        let partitions: Vec<_> =
            table.iter().map(|(start, length)| start * 512..(start + length) * 512).collect();
        let extents = extents::quick(size, &partitions);
        prop_assert_eq!(extents[0].end, size);
        prop_assert_eq!(extents.last().cloned(), Some(0..size.min(MIB)));
        prop_assert!(extents.windows(2).all(|pair| pair[1].end <= pair[0].start));
        prop_assert!(extents.iter().all(|it| it.start < it.end && (it.start | it.end) % 512 == 0));
        for byte in partitions.iter().flat_map(|it| [it.start, it.end - 1]).filter(|&at| at < size) {
            prop_assert!(extents.iter().any(|extent| extent.contains(&byte)));
        }
    }
}

fn drive(device: &str, serial: &str, wwn: &str) -> Drive {
    let (serial, wwn) = (Some(serial.into()), Some(wwn.into()));
    let disk = Disk { device: device.into(), serial, wwn, size: Size(MIB), ..Disk::default() };
    Drive { disk, ..Drive::default() }
}

fn machine() -> Vec<Drive> {
    let path = |device| Drive { may_have_twins: true, ..drive(device, "SAN", "0x4") };
    vec![
        drive("sda", "PLAIN", "0x1"),
        drive("nvme0n1", "NVME", "eui.2"),
        drive("nvme0n2", "NVME", "eui.3"),
        path("sdb"),
        path("sdc"),
        Drive { busy: Some("sdd1 is active swap".into()), ..drive("sdd", "BUSY", "0x5") },
        Drive { read_only: true, ..drive("sde", "LOCKED", "0x6") },
        Drive { kind: Kind::Virtual, ..drive("md0", "ARRAY", "0x7") },
    ]
}

#[test]
fn a_list_means_its_disks_and_spares_all_others() {
    let listed = find_listed(&machine(), &["SAN".into(), "eui.3".into()]).unwrap();
    let devices = |drives: &[Drive]| drives.iter().map(Drive::target).collect::<Vec<_>>().join(" ");
    assert_eq!(devices(&listed.drives), "sdb nvme0n2");
    assert_eq!(devices(&listed.spared), "sda nvme0n1 sdd sde");
}

#[test]
fn one_doubtful_name_refuses_the_whole_list() {
    for (name, why) in [
        ("GONE", "no disk has the serial number or WWN GONE"),
        ("ARRAY", "no disk has"),
        ("NVME", "more than one disk is named NVME"),
        ("naa.1", "sda is listed twice"),
        ("BUSY", "sdd1 is active swap"),
        ("LOCKED", "sde is read-only"),
    ] {
        let failure = find_listed(&machine(), &["PLAIN".into(), name.into()]).unwrap_err();
        let Report::Failed { cause, .. } = failure.report("nothing was written") else { panic!() };
        assert!(cause.contains(why), "{cause}");
    }
}
