//! Members of archives, as `tar` makes them and as it never would.

use std::{fs, io::Write, process::Command};

use lariat_model::{Digest, inventory::ArtifactSource, revision::Remote};
use proptest::prelude::*;

use crate::keeper::{archive, artifacts};

/// What `script` prints.
fn packed(script: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Each member's text, or why it has none. Nothing else is left in the folder.
fn members(packed: &[u8], members: &[&str]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let told = match archive::extract(packed, members, folder.path()) {
        Ok(all) => (all.into_iter())
            .map(|it| {
                it.map_or_else(
                    |why| why.to_string(),
                    |it| String::from_utf8_lossy(&fs::read(it).unwrap()).into(),
                )
            })
            .collect(),
        Err(why) => vec![format!("{why:#}")],
    };
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    told
}

#[test]
fn a_member_is_found_by_the_end_of_its_path_in_each_format() {
    let long = "d".repeat(90);
    for flags in ["--format=gnu", "--format=pax -z", "--format=ustar -z"] {
        let packed = packed(&format!(
            "mkdir -p tool/{long}/{long}; printf 1 >tool/tool; printf 2 >tool/mytool
             printf 3 >tool/{long}/deep; printf 4 >top; printf 5 >tool/top; : >empty
             rmdir tool/{long}/{long}; tar {flags} -cf - ."
        ));
        let wanted = ["tool", "tool/tool", "mytool", "deep", "/top", "tool/top", "empty"];
        assert_eq!(members(&packed, &wanted), ["1", "1", "2", "3", "4", "5", ""], "{flags}");
    }
}

#[test]
fn only_one_regular_file_will_do() {
    for format in ["gnu", "pax"] {
        let packed = packed(&format!(
            "mkdir a b; printf 1 >a/same; printf 2 >b/same; printf 3 >file; ln file hard
             ln -s file soft; mkfifo pipe; truncate -s 1M holes; printf 4 >twice
             tar --format={format} --sparse -cf all.tar a b file hard soft pipe holes twice
             tar --format={format} -rf all.tar twice; cat all.tar"
        ));
        for (member, phrase) in [
            ("same", "both /a/same and /b/same in it match same"),
            ("twice", "it has /twice twice"),
            ("hard", "/hard in it is a link to file"),
            ("soft", "/soft in it is a link to file"),
            ("a", "/a in it is a directory"),
            ("pipe", "a special file"),
            ("holes", "a sparse file"),
            ("ile", "it has no file ile"),
        ] {
            let told = members(&packed, &[member]).concat();
            assert!(told.contains(phrase), "{format}: {told}");
        }
    }
}

#[test]
fn what_is_no_whole_archive_is_refused_without_quoting_it() {
    let whole = packed("seq 9999 >tool; tar -cf - tool");
    let mut endless_name = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    endless_name.append_data(&mut header, "n".repeat(2 << 20), &b""[..]).unwrap();
    for (bytes, phrase) in [
        ("password: hunter2\n".repeat(99).into_bytes(), "no tar or tar.gz"),
        (packed("seq 9999 | gzip"), "no tar or tar.gz"),
        (b"\xfd7zXZ\0 and so on".to_vec(), "packed with xz"),
        (whole[..2_000].to_vec(), "ends in the middle of /tool"),
        (endless_name.into_inner().unwrap(), "more than 1 MiB of headers"),
    ] {
        let told = members(&bytes, &["tool"]).concat();
        assert!(told.contains(phrase) && !told.contains("hunter2"), "{told}");
    }
}

#[test]
fn nothing_is_kept_of_a_download_with_another_hash() {
    let (folder, mut arrived) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
    arrived.write_all(b"forged").unwrap();
    let source =
        ArtifactSource { name: "a".parse().unwrap(), digest: Digest([1; 32]), member: None };
    let remote = Remote { url: source.to_string(), ..Remote::default() };
    let refusal =
        artifacts::unpack(&mut arrived, source.digest, &[remote], folder.path()).unwrap_err();
    assert!(refusal.to_string().contains("and not its own"), "{refusal}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_header_gives_one_answer(place in 0..500_usize, bytes in prop::collection::vec(any::<u8>(), 1..12)) {
        let mut header = tar::Header::new_gnu();
        header.set_path("bin/tool").unwrap();
        header.set_size(3);
        header.as_mut_bytes()[place..][..bytes.len()].copy_from_slice(&bytes);
        header.set_cksum();
        let packed = [&header.as_bytes()[..], b"one", &[0; 1_533]].concat();
        prop_assert_eq!(members(&packed, &["tool"]).len(), 1);
    }
}
