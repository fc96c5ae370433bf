use proptest::{collection::vec, prelude::*};

use super::{Hardware, Neighbours, Size, Tree, fs, json, seeded};
use crate::machine::dimms::parse;

/// The table of QEMU 7.2 from its type 16 on, with `-m 40G` and strings given by `-smbios type=17`.
const QEMU: &str = "\
    1017001001030600008002feff030000000000000000000000112800110010feffffffffff004009000102070200\
    0000030400050000000000000000000000000044494d4d20300050300053616d73756e6700303341314232433400\
    4d33393341324b34300000112801110010feffffffffff0040090001020702000000030400050000000000000000\
    000000000044494d4d20310050300053616d73756e67003033413142324334004d33393341324b34300000112802\
    110010feffffffffff0020090001020702000000030400050000000000000000000000000044494d4d2032005030\
    0053616d73756e67003033413142324334004d33393341324b34300000131f001300000000ffff1f000010010000\
    00000000000000000000000000000000131f011300004000ffff9f02001001000000000000000000000000000000\
    000000200b00200000000000000000007f04007f0000";

/// A structure as long as SMBIOS 2.7's, laid out by table 75 of the specification.
fn device(kind: u8, size: u16, extended: u32, serial: &[u8]) -> Vec<u8> {
    let mut bytes = [0; 0x22];
    bytes[..2].copy_from_slice(&[17, 0x22]);
    bytes[0x0c..0x0e].copy_from_slice(&size.to_le_bytes());
    (bytes[0x10], bytes[0x12], bytes[0x18]) = (1, kind, 2);
    bytes[0x1c..0x20].copy_from_slice(&extended.to_le_bytes());
    [&bytes[..], b"A1\0", serial, b"\0\0"].concat()
}

const DDR4: u8 = 0x1a;
const FLASH: u8 = 0x09;

#[test]
fn qemus_table_reaches_the_server_whole() {
    let (tree, path) = (Tree::new(), "sys/firmware/dmi/tables/DMI");
    tree.file(path, "");
    fs::write(tree.root().join(path), hex::decode(QEMU).unwrap()).unwrap();
    let dimms = Hardware::from_facts(&tree.facts(&[], &Neighbours::new())).dimms;
    let sizes: Vec<_> = dimms.iter().filter_map(|dimm| dimm.size).collect();
    assert_eq!(sizes, [16, 16, 8].map(|count| Size(count << 30)));
    let last = json!({
        "locator": "DIMM 2", "bank": "P0", "size": 8_u64 << 30, "vendor": "Samsung",
        "part": "M393A2K40", "serial": "03A1B2C4",
    });
    assert_eq!(json!(dimms[2]), last);
}

#[test]
fn a_size_is_in_kibibytes_mebibytes_or_the_extended_field() {
    for (size, extended, bytes) in [
        (0x8100, 0, Some(256_u64 << 10)),
        (0x0100, 0, Some(256 << 20)),
        (0x7fff, 0x0002_0000, Some(128 << 30)),
        (0xffff, 0, None),
    ] {
        assert_eq!(
            json!(parse(device(DDR4, size, extended, b"S1")))[0]["size_bytes"],
            json!(bytes)
        );
    }
}

#[test]
fn empty_slots_firmware_chips_and_placeholders_are_left_out() {
    let table = [
        device(DDR4, 0, 0, b"NO DIMM"),
        device(FLASH, 16, 0, b"S1"),
        device(DDR4, 1024, 0, b"00000000"),
        device(DDR4, 1024, 0, b"S\xff2  "),
    ];
    let dimms = parse(table.concat());
    let serials: Vec<_> = dimms.iter().map(|dimm| json!(dimm)["serial_number"].clone()).collect();
    assert_eq!(serials, [json!(null), json!("S\u{fffd}2")]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_table_gives_only_short_printable_text(
        damage in vec(any::<(prop::sample::Index, u8)>(), 0..24),
        end in any::<prop::sample::Index>(),
    ) {
        let mut table = [hex::decode(QEMU).unwrap(), device(DDR4, 1, 0, &[b'x'; 300])].concat();
        for (place, byte) in damage {
            *place.get_mut(&mut table) = byte;
        }
        for table in [table[..end.index(table.len())].to_vec(), table] {
            for dimm in parse(table) {
                for text in json!(dimm).as_object().unwrap().values().filter_map(|v| v.as_str()) {
                    prop_assert!(text.chars().count() <= 65 && !text.contains(char::is_control));
                }
            }
        }
    }
}
