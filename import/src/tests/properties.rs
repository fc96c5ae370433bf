use lariat_model::{Mac, import::Format};
use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

use super::{
    machines,
    others::{DHCPD, DNSMASQ},
};
use crate::{formula, read};

const TABLE: &str = "sep=;\nname;mac;ip;bmc;installed\n\"n1\";52:54:00:00:00:01;::1;10.0.0.9;yes\n";
const FOREMAN: &str = r#"{"subtotal": 2, "results": [{"name": "n1.a", "mac": "525400000001"}]}"#;

fn workbook() -> Vec<u8> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook
        .add_worksheet()
        .write_row_matrix(0, 0, [["name", "mac"], ["n1", "525400000001"]])
        .unwrap();
    workbook.save_to_buffer().unwrap()
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn damaged_text_never_panics(
        sample in select(&[TABLE, FOREMAN, DHCPD, DNSMASQ][..]),
        edits in prop::collection::vec((any::<Index>(), 0..9_usize, "[\"{};,#=\\\\\n\0 aé\u{2028}]{0,3}"), 1..5),
    ) {
        let mut file = sample.as_bytes().to_vec();
        for (at, length, text) in edits {
            let at = at.index(file.len());
            file.splice(at..file.len().min(at + length), text.bytes());
        }
        for &format in Format::ALL {
            _ = read(&file, Some(format), None);
        }
    }

    #[test]
    fn a_damaged_workbook_never_panics(
        (mut file, at, byte) in (Just(workbook()), any::<Index>(), any::<u8>()),
    ) {
        *at.get_mut(&mut file) = byte;
        _ = read(&file, None, None);
    }

    #[test]
    fn what_stands_in_other_columns_changes_nothing(
        rows in prop::collection::vec((any::<[u8; 4]>(), "[ -~äß\n]{0,12}"), 1..6),
        separator in select(&b",;\t|"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["name", "notes", "mac"]).unwrap();
        let mut expected = Vec::new();
        for (number, ([a, b, c, d], notes)) in (0..).zip(rows) {
            let (name, mac) = (format!("n{number}"), Mac::from_bytes(&[2, number, a, b, c, d]).unwrap());
            writer.write_record([&name, &notes, &mac.to_string()]).unwrap();
            expected.push(format!("{name} {mac}"));
        }
        prop_assert_eq!(machines(writer.into_inner().unwrap()), expected);
    }

    #[test]
    fn a_guarded_cell_begins_no_formula_and_comes_back_whole(cell in "[-=+@'\",;\t a]{0,8}") {
        let guarded = formula::guard(&cell);
        for part in guarded.split([',', ';', '\t']) {
            prop_assert!(!part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']));
        }
        prop_assert_eq!(formula::unguard(&guarded), cell);
    }
}
