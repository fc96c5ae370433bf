//! `lariat host sensors` and the other commands of hardware health.

use std::{
    net::UdpSocket,
    process::{Child, Command, Stdio},
};

use super::{PASSWORD, Site};

struct Simulator(Child);

impl Drop for Simulator {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// With ipmi_sim as the BMC of `node02`. The server's retries cover the time that it takes to start.
fn site() -> (Site, Simulator) {
    let site = Site::new();
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let lan = include_str!("../../ipmi/tests/bmc/support/lan.conf")
        .replace("@IP@ @PORT@", &format!("127.0.0.1 {port}"))
        .replace("@DIR@", ".")
        .replace("@PASSWORD@", PASSWORD);
    let machine = concat!(
        include_str!("../../ipmi/tests/bmc/support/sim.emu"),
        include_str!("../../ipmi/tests/bmc/health/hardware.emu"),
    );
    site.write("bmc/lan.conf", lan);
    site.write("bmc/sim.emu", machine);
    site.write("bmc/chassis.sh", include_str!("../../ipmi/tests/bmc/support/chassis.sh"));
    site.write("bmc/power", "1");
    let mut command = Command::new("ipmi_sim");
    command
        .args(["-n", "-c", "lan.conf", "-f", "sim.emu", "-s", "."])
        .current_dir(site.path("bmc"));
    let started = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
    let simulator = Simulator(started.expect("ipmi_sim is needed: install the package openipmi"));

    let inventory =
        site.read("fleet/site.yaml").replace("127.0.0.1:9", &format!("127.0.0.1:{port}"));
    site.write("fleet/site.yaml", inventory);
    site.ok("apply -f fleet/site.yaml");
    (site, simulator)
}

/// With one space between its words.
fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn sensors_are_a_table_or_json() {
    let (site, _sim) = site();
    let table = lines(&site.ok("host sensors node02"));
    assert_eq!(table[2], "CPU Temp critical 91 °C below 75 °C Above the critical threshold");
    assert_eq!(table[3], "12V ok 12.081 V 11.01 to 13.53 V");
    assert_eq!(table[8], "DIMM Temp unavailable - - No reading");
    assert_eq!(site.json("host sensors node02")[0]["value"], 24.0);
    site.refuses("host sensors node01", &["node01 has no BMC"]);
}

#[test]
fn the_event_log_is_printed_whole_before_it_is_cleared() {
    let (site, _sim) = site();
    let newest = lines(&site.ok("host event-log node02 --limit 1"));
    assert_eq!(newest[2..], ["the newest 1 of 3 entries, 15% full"]);
    let printed = lines(&site.ok("host event-log node02 --clear"));
    assert_eq!(printed[2], "2 - critical PSU 2 Power Supply input lost (AC/DC)");
    let end = ["3 entries, 15% full", "cleared 3 entries from the event log of node02"];
    assert_eq!(printed[4..], end);
    assert_eq!(site.json("host event-log node02 --clear")["count"], 0);
    assert_eq!(site.json("host event-log node02 --clear --unread")["cleared"], 0);
}

#[test]
fn the_light_and_the_reset_land_on_the_timeline() {
    let (site, _sim) = site();
    assert_eq!(site.ok("host identify node02"), "the identify light of node02 is on\n");
    assert_eq!(site.json("host identify node02 30")["seconds"], 30);
    let refused = site.command("host identify node02 256").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("from 1 to 255"));
    // It has the privilege, and ipmi_sim has no such command.
    site.refuses("host reset-bmc node02", &["Cold Reset with code 0xc1"]);
    let timeline = site.ok("host events node02");
    assert!(timeline.contains("light on for 30 s") && timeline.contains("BMC to restart"));
    assert_eq!(site.ok("host missing-parts node02"), "no part of node02 is missing\n");
}
