//! `lariat host rescue`, `wipe`, `replace` and `retire`.

use std::process::Command;

use serde_json::json;

use crate::{Site, succeeds};

fn report_disks(site: &Site) {
    let disks = json!({
        "sda": {"serial": "S1", "model": "PM883", "size_bytes": 480_000_000_000_u64},
        "sdb": {"wwn": "0x5000c500a1", "size_bytes": 1_000_000},
        "sdc": {"size_bytes": 1_000_000},
        "sdd": {"serial": "LUN7", "size_bytes": 1_000_000, "remote": true},
    });
    site.write("facts.json", json!({"name": "node01", "facts": {"disks": disks}}).to_string());
    let token = site.read("data/admin.token");
    site.write("headers", format!("authorization: Bearer {token}\ncontent-type: application/json"));
    let mut curl = Command::new("curl");
    curl.current_dir(site.path(".")).args(["-fsS", "--noproxy", "*", "-H", "@headers"]);
    let url = format!("{}/api/hosts/facts", site.read("data/url").trim());
    succeeds(curl.args(["-d", "@facts.json", &url]));
}

#[test]
fn rescue_needs_keys_asks_first_and_says_how_to_log_in_and_leave() {
    let site = Site::new();
    site.refuses("host rescue node01 --yes", &["no `ssh_keys`"]);
    let key = "ssh_keys=[ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBjFSk4B0vVLbJ1sZfYKxXqLRc0cEoVfJqE6vXWc0lqn]";
    succeeds(site.command("host set node01").arg(key));
    site.refuses("host rescue node01", &["restarts node01", "nothing was done"]);
    let said = site.ok("host rescue node01 --yes");
    assert!(said.contains("ssh core@198.18.11.1") && said.contains("host cancel node01"), "{said}");
    assert!(site.ok("host cancel node01").contains("cancelled the rescue"));
}

#[test]
fn wipe_names_each_disk_before_it_asks_and_sends_exactly_those() {
    let site = Site::new();
    site.refuses("host wipe node01 --yes", &["reported no local disk", "--disk"]);
    report_disks(&site);
    site.refuses(
        "host wipe node01",
        &["ZEROES every byte", "S1  480 GB  PM883", "0x5000c500a1", "/dev/sdc (1", "NOT wiped"],
    );
    site.refuses("host wipe node01", &["(LUN7, 1.0 MB) is on a SAN, and is NOT wiped"]);
    site.refuses("host wipe node01 --disk LUN7", &["other machines may use it"]);
    site.refuses("host wipe node01 --disk S9 --quick", &["S9  not in the host's", "signatures"]);
    site.refuses("host wipe node01 --disk /dev/sda --yes", &["serial number or WWN"]);
    assert_eq!(site.json("host show node01")["state"], "ready");

    assert_eq!(site.json("host wipe node01 --yes")["build"]["grant"], "wipe");
    assert!(site.ok("host events node01").contains("a full wipe of S1, 0x5000c500a1\n"));
    site.ok("host cancel node01");
    site.ok("host set node01 protected=true");
    site.refuses("host wipe node01 --yes", &["is protected"]);
}

#[test]
fn replace_takes_several_macs_and_reminds_of_the_file() {
    let site = Site::new();
    let before = site.json("host show node01");
    let said = site.ok("host replace node01 --mac 02:00:00:00:00:07 02-00-00-00-00-08");
    assert!(said.contains("Change `macs` in the inventory file"), "{said}");
    let after = site.json("host show node01");
    assert_eq!(after["macs"], json!(["02:00:00:00:00:07", "02:00:00:00:00:08"]));
    assert_eq!(after["addresses"], before["addresses"]);
    site.refuses("host replace node01 --mac 02:00:00:00:00:02", &["node02"]);
}

#[test]
fn retire_asks_first_and_yes_does_not_say_that_the_machine_is_off() {
    let site = Site::new();
    site.refuses("host retire node01 --already-off", &["198.18.11.1", "nothing was done"]);
    site.refuses("host retire node01 --yes", &["--already-off"]);
    assert_eq!(site.json("host retire node01 --yes --already-off")["freed"][0], "198.18.11.1");
    site.refuses("host show node01", &["no host named node01"]);
}
