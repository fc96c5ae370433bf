//! `lariat host import`, and `list --csv`.

use std::fs::File;

use super::{Site, succeeds};

const RACK: &str = "Rack A\r\nHost name;MAC address;IP address;Owner\r\n\
                    db01;02-00-00-00-01-01;198.18.11.101;Zoë\r\n";

#[test]
fn a_spreadsheet_is_previewed_and_then_imported() {
    let site = Site::new();
    site.write("rack.csv", RACK.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let added = "added host db01 (group rack; 02:00:00:00:01:01; 198.18.11.101, 2001:db8:11::101";
    let preview = site.ok("host import rack.csv --group rack --dry-run");
    for phrase in [added, "; installed)", "ignored: Owner", "--new", "nothing was done"] {
        assert!(preview.contains(phrase), "{preview}");
    }
    site.refuses("host show db01", &["no host"]);

    assert_eq!(site.json("host import rack.csv --group rack --new")["hosts"][0]["place"], "row 3");
    assert_eq!(site.json("host show db01")["state"], "ready");
}

#[test]
fn a_refusal_lists_every_fault() {
    let site = Site::new();
    site.write("rack.csv", format!("{RACK}db02;2E+10\r\ndb03;020000000103;192.0.2.1\r\n"));
    let faults = ["row 4, column B (MAC address)", "row 5, column C (IP address)"];
    site.refuses("host import rack.csv --group rack", &faults);
    site.refuses("host import none.csv --group rack", &["cannot read none.csv"]);
    site.refuses("host import rack.csv --group rack --format foreman", &["not JSON"]);
    site.refuses("host show db01", &["no host"]);
}

#[test]
fn the_export_imports_back_to_no_change() {
    let site = Site::new();
    site.write("hosts.csv", site.ok("host list --csv"));
    let file = File::open(site.path("hosts.csv")).unwrap();
    let said = succeeds(site.command("host import - --group rack").stdin(file));
    assert!(said.ends_with("no changes: 2 unchanged\n"), "{said}");
    assert_eq!(site.ok("host list --csv node02").lines().count(), 2);
    site.refuses("host list --csv --json", &["not both"]);
}
