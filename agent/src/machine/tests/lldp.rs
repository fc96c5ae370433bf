use proptest::{collection::vec, prelude::*};

use super::{Hardware, Neighbours, PCI, Tree, json, mac, seeded};
use crate::machine::lldp::parse;

/// As lldpd 1.0.16 sent it.
const LLDPD: &str = "\
    0180c200000e020000000a0188cc020704020000000a010408074769312f302f37060200040a0573772d61310c06\
    7377697463680e04009c008010181102fe80000000000000206a90fffe9608fa02000000020008067261636b2034\
    fe0900120f030100000000fe0900120f010080000036fe060080c20100140000";

const ALIVE: (u8, &[u8]) = (3, &[0, 120]);

fn frame(fields: &[(u8, &[u8])]) -> Vec<u8> {
    let mut frame = hex::decode(&LLDPD[..28]).unwrap();
    for (kind, value) in fields {
        frame.extend((u16::from(*kind) << 9 | value.len() as u16).to_be_bytes());
        frame.extend(*value);
    }
    frame
}

#[test]
fn lldpds_frame_reaches_the_server_whole() {
    let tree = Tree::new();
    tree.nic("eno1", 1, "0", PCI);
    tree.nic("eno2", 2, "0", PCI);
    let heard = Neighbours::from([(mac(2), parse(&hex::decode(LLDPD).unwrap()).unwrap())]);
    let facts = tree.facts(&[], &heard);
    let expected = json!({"eno2": {
        "system_name": "sw-a1", "chassis_id": "02:00:00:00:0a:01", "port_id": "Gi1/0/7",
        "port_description": "rack 4", "vlan": 20, "local_mac": mac(2),
    }});
    assert_eq!(facts["lldp"], expected);
    let nics = Hardware::from_facts(&facts).nics;
    assert_eq!(nics[0].neighbour, None);
    assert_eq!(nics[1].neighbour.as_ref().unwrap().to_string(), "sw-a1 port Gi1/0/7");
}

#[test]
fn an_identifier_is_spelled_as_its_subtype_says() {
    let cases: [(&[u8], &[u8], [&str; 2]); 4] = [
        (b"\x04PQRSTU", b"\x03PQRSTV", ["50:51:52:53:54:55", "50:51:52:53:54:56"]),
        (&[5, 1, 10, 0, 0, 1], b"\x05Eth1/7\0", ["10.0.0.1", "Eth1/7"]),
        (b"\x07core-1", &[4, 1, 10, 0, 0, 2], ["core-1", "10.0.0.2"]),
        (&[7, 0xff, 0x1b], &[7, 7], ["ff:1b", "07"]),
    ];
    for (chassis, port, expected) in cases {
        let heard = parse(&frame(&[(1, chassis), (2, port), ALIVE])).unwrap();
        assert_eq!([heard.chassis_id, heard.port_id], expected);
    }
}

#[test]
fn a_farewell_and_a_frame_without_its_mandatory_fields_name_no_neighbour() {
    let (chassis, port) = ((1, &b"\x07sw"[..]), (2, &b"\x077"[..]));
    assert!(parse(&frame(&[chassis, port, ALIVE])).is_some());
    assert_eq!(parse(&frame(&[chassis, port, (3, &[0, 0])])), None);
    assert_eq!(parse(&frame(&[port, chassis, ALIVE])), None);
    assert_eq!(parse(&frame(&[chassis, (2, &[7]), ALIVE])), None);
    assert_eq!(parse(&frame(&[chassis, port])), None);
}

#[test]
fn what_follows_the_end_is_not_read_and_vlan_zero_is_none() {
    let no_vlan: (u8, &[u8]) = (127, &[0, 0x80, 0xc2, 1, 0, 0]);
    let fields = [(1, &b"\x07sw"[..]), (2, b"\x077"), ALIVE, no_vlan, (0, b""), (5, b"padding")];
    let heard = parse(&frame(&fields)).unwrap();
    assert_eq!((heard.vlan, heard.system_name), (None, None));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_fields_cut_anywhere_give_only_short_printable_text(
        values in vec(vec(any::<u8>(), 0..512), 4),
        end in any::<prop::sample::Index>(),
    ) {
        let fields = [(1, &values[0][..]), (2, &values[1]), ALIVE, (4, &values[2]), (5, &values[3])];
        let frame = frame(&fields);
        for heard in [&frame[..], &frame[..end.index(frame.len())]].into_iter().filter_map(parse) {
            for text in json!(heard).as_object().unwrap().values().filter_map(|v| v.as_str()) {
                prop_assert!(text.chars().count() <= 129 && !text.contains(char::is_control));
            }
        }
    }
}
