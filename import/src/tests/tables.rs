use lariat_model::text;

use super::{listing, machines, refused, says};
use crate::columns::{Field, field};

const CLEAN: &str = "name,mac,ip,room\n\
                     n1,52:54:00:00:00:01,10.0.0.1,Zürich\n\
                     n2,52:54:00:00:00:02,10.0.0.2,Genève\n";
const READ: [&str; 2] = ["n1 52:54:00:00:00:01 10.0.0.1", "n2 52:54:00:00:00:02 10.0.0.2"];

#[test]
fn however_a_table_is_saved_it_gives_the_same_machines() {
    let layouts = [
        CLEAN.into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(",10.0.0.1,", ", \"10.0.0.1/24\",\u{a0}"),
        CLEAN.replace("52:54:00:00:00:01", "=\"525400000001\""),
        CLEAN.replace("n1,", "N1.Example.org.,"),
        CLEAN.replace("n2", "Rack B\n# spare, not yet cabled\nname,mac,ip,room\nn2"),
        format!("sep=^\n{}", CLEAN.replace(',', "^")),
        format!("[draft] Rack A, 2nd floor\n\n{}", CLEAN.replace(',', ";")),
        format!("{}\x1a", CLEAN.trim_end()),
    ];
    for text in layouts {
        let marked = format!("\u{feff}{text}");
        for text in [&text, &marked] {
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for file in [text.as_bytes(), &little, &big] {
                assert_eq!(machines(file), READ, "{text}");
            }
        }
        assert_eq!(machines(encoding_rs::WINDOWS_1252.encode(&text).0), READ, "{text}");
    }
}

#[test]
fn a_heading_counts_only_if_all_of_its_words_are_known() {
    for (meaning, headings) in [
        (Some(Field::Name { rank: 0 }), "Hostname|HOST_NAME|Host name *"),
        (Some(Field::Mac), "MAC|macAddress|MAC-Adresse|NIC 2 MAC|MAC (eth0)|MAC(s)|hwaddr|PXE MAC"),
        (Some(Field::Address), "IP|IPv6 Address|ip6|addresses|Primary IP"),
        (Some(Field::Bmc), "BMC|iDRAC IP|IPMI address|bmc_url|IP (iLO 5)"),
        (Some(Field::BmcMac), "BMC MAC|MAC (IPMI)|ilo_mac_address"),
        (Some(Field::BmcUsername), "IPMI user|bmc_username"),
        (Some(Field::BmcPassword), "iDRAC Password|bmc_pass"),
        (Some(Field::DiskSerial), "disk_serial|Boot drive serial number"),
        (None, "Switch MAC|Old IP|Gateway IP|DNS IP|Mgmt MAC|Serial|Host Group|BMC name|Password"),
        (None, "Installed OS|NIC name|Id|#|Machine type|Email address"),
    ] {
        for heading in headings.split('|') {
            assert_eq!(field(heading), meaning, "{heading}");
        }
    }
}

#[test]
fn the_columns_that_were_not_read_are_listed() {
    let file = "Name,Hostname,MAC,Rack,\nThe web server,n1,52:54:00:00:00:01,A,spare\n";
    assert_eq!(machines(file), ["n1 52:54:00:00:00:01"]);
    assert_eq!(listing(file).ignored, ["Name", "Rack", "column E (no heading)"]);
}

#[test]
fn macs_come_from_several_columns_and_in_every_spelling() {
    let file = "name,PXE MAC,MAC 1,MAC 2\n\
                n1,0:c:29:1:2:3,000c.2901.0203,\"00-0C-29-01-02-04\n000c29010205\"\n\
                n2,52 54 00 00 00 02,n/a,-\n";
    let read = ["n1 00:0c:29:01:02:03 00:0c:29:01:02:04 00:0c:29:01:02:05", "n2 52:54:00:00:00:02"];
    assert_eq!(machines(file), read);
}

#[test]
fn what_a_spreadsheet_made_of_a_mac_is_refused_by_name() {
    for mac in ["5.254E+11", "5,25E+11", "1122334455", "12:34:56", "1:02:03 PM", "525400.123456"] {
        let file = format!("name;mac\nn1;{mac}\n");
        refused(file, &["row 2, column B (mac)", mac, "a spreadsheet", "as text"]);
    }
    refused("name,mac\nn1,525400000000\n", &["rounded", "colons"]);
    refused("name,mac,ip\nn1,525400000001,192168100101\n", &["column C (ip)", "a spreadsheet"]);
}

#[test]
fn every_fault_is_told_with_the_row_that_a_spreadsheet_shows() {
    let file = "Rack A\r\n\r\nname,mac,ip,installed,notes\r\n\
                n_1,52:54:00:00:00:01,10.0.0.300,,\"two\r\nlines\"\r\n\r\n\
                n2,,,perhaps\r\n\
                n3,52:54:00:00:00:03\r\n\
                N3,52:54:00:00:00:04\r\n\
                10.0.0.5,52:54:00:00:00:05\r\n\
                n6,52:54:00:00:00:03\r\n\
                #REF!,52:54:00:00:00:07\r\n";
    let places = listing(file).faults.into_iter().map(|fault| fault.place);
    assert_eq!(
        text::list(places),
        "row 4, column A (name), row 4, column C (ip), row 6, column B (mac), \
         row 6, column D (installed), row 8, column A (name), row 9, column A (name), \
         row 10, column B (mac), row 11, column A (name)"
    );
    refused(file, &["n3 is also in row 7", "is also n3's, in row 7, column B (mac)"]);
}

#[test]
fn no_row_is_lost_or_shifted_in_silence() {
    let (first, second) = ("n1,52:54:00:00:00:01", "n2,52:54:00:00:00:02");
    refused(
        format!("name,mac,notes\n{first},\"19 rack\n{second},\n"),
        &["row 2, column C", "quote"],
    );
    refused(format!("name,mac,notes\n{first},\"a\n{second},\"b\n"), &["row 2, column C", "quote"]);
    refused(format!("name,mac\n{first},52:54:00:00:00:09\n"), &["row 2", "more cells"]);
    refused(format!("name;mac\n{}\n", first.replace(',', ", ")), &["row 2"]);
    refused(format!("name,MAC,MAC\n{first},\n"), &["row 1, column C", "BMC MAC"]);
    refused(format!("{first}\n"), &["headings", "name,mac"]);
    says(text::list(listing(format!("{first}\nname,mac\n{second}\n")).notes), &["row 1: left out"]);
}

#[test]
fn a_password_is_never_quoted_nor_guessed_at() {
    let file =
        b"name,mac,bmc,bmc password\nn1,52:54:00:00:00:01,admin:hunter2@10.0.0.9,hunter2\xe9\n";
    let faults = text::list(listing(file).faults);
    assert!(!faults.contains("hunter2"), "{faults}");
    says(faults, &["column C (bmc)", "column D (bmc password)", "UTF-8"]);
}

#[test]
fn what_is_no_list_is_refused_with_its_cause() {
    refused("", &["empty"]);
    refused("name,mac\n", &["no machine"]);
    refused(b"\x1f\x8b\x08\0\0\0\0\0\0\x03", &["not text"]);
    refused(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", &[".xls", "password"]);
    refused(vec![b' '; 32_000_001], &["32 MB"]);
    refused(format!("name,mac\n{}", ",".repeat(20_000)), &["too many cells"]);
}

#[test]
fn a_column_that_may_mean_something_else_is_ignored() {
    let file = "Host #,Server,MAC,Port MAC,Secondary disk serial,Disk 2 serial,BMC password,OS installed\n\
                1,n1,52:54:00:00:00:01,52:54:00:00:00:99,DATA,DATA,n/a,yes";
    assert_eq!(machines(file), ["n1 52:54:00:00:00:01 installed=true"]);
    let machine = listing(file).machines.remove(0);
    assert!(machine.disk_serial.is_none() && machine.bmc_password.is_none());
}

#[test]
fn a_note_that_quotes_dnsmasq_does_not_make_the_file_dnsmasqs() {
    let file = "name,mac,note\nn1,52:54:00:00:00:01,\"was\ndhcp-host=52:54:00:00:00:02,n2\n\"\n";
    assert_eq!(machines(file), ["n1 52:54:00:00:00:01"]);
}
