//! `lariat host explain`, `overview` and `subnet addresses`.

use serde_json::json;

use crate::Site;

#[test]
fn explain_names_the_missing_step_its_causes_and_the_next_boot() {
    let site = Site::new();
    site.refuses("host explain node09", &["no host named node09"]);
    let idle = site.ok("host explain node01");
    assert!(
        idle.starts_with("node01 has had no build\n") && idle.contains("its own disk"),
        "{idle}"
    );

    site.ok("host provision node01 --yes");
    site.eventually("the wait for DHCP", || {
        (site.json("host explain node01")["missing"] == "dhcp").then_some(())
    });
    let told = site.ok("host explain node01");
    for phrase in [
        "node01: it is waiting for a DHCP request",
        "  done     Image      +0:",
        "  waiting  DHCP\n  -        Loader\n",
        "If it does not come:\n\n1. Lariat does not answer DHCP for it\n   Try: ",
        "   | Nothing has been heard from 02:00:00:00:00:01\n",
        "it would now boot the installer",
    ] {
        assert!(told.contains(phrase), "`{phrase}` is missing from: {told}");
    }
}

#[test]
fn the_overview_counts_hosts_and_names_those_being_built() {
    let site = Site::new();
    site.ok("host provision node01 --yes");
    let told = site.ok("overview");
    assert!(told.starts_with("hosts       2: 1 building, 1 built"), "{told}");
    assert!(
        told.contains("node01 is building") && told.contains("private: 2 of 254 used"),
        "{told}"
    );
    assert_eq!(site.json("overview")["counts"]["all"], 2);
}

#[test]
fn a_reservation_stands_in_the_address_map_and_is_given_to_no_host() {
    let site = Site::new();
    site.ok(r#"subnet set private reservations={"198.18.11.3":"printer"}"#);
    site.ok("host set node03 group=rack macs=[02:00:00:00:00:03]");
    let map = site.json("subnet addresses private");
    assert_eq!(
        map[2],
        json!({"address": "198.18.11.3", "use": "reserved", "holder": "printer", "host": null})
    );
    assert!(
        site.ok("subnet addresses private").contains("198.18.11.4  allocated  node03"),
        "{map}"
    );
    site.refuses("subnet addresses nowhere", &["no subnet named nowhere"]);
}
