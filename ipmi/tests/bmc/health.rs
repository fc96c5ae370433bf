//! Sensors, the event log and the identify light of ipmi_sim, beside what ipmitool makes of them.

use std::fs;
use std::net::Ipv4Addr;

use lariat_ipmi::Power;
use lariat_ipmi::health::{Clearing, Light, Severity, Unavailable};

use crate::support::fake::{Fake, Habits};
use crate::support::sim::Sim;
use crate::support::{PASSWORD, PATIENT, open};

async fn machine() -> Sim {
    Sim::start_with(Ipv4Addr::LOCALHOST.into(), Power::On, |dir| {
        let usual = fs::read_to_string(dir.join("sim.emu")).unwrap();
        fs::write(dir.join("sim.emu"), usual + include_str!("health/hardware.emu")).unwrap();
    })
    .await
}

/// The cells of each line that it prints.
async fn ipmitool(sim: &Sim, command: &str) -> Vec<Vec<String>> {
    let output = tokio::process::Command::new("ipmitool")
        .args(["-I", "lanplus", "-C", "3", "-H", "127.0.0.1", "-U", "admin", "-P", PASSWORD])
        .args(["-p", &sim.address.port().to_string()])
        .args(command.split(' '))
        .output()
        .await
        .expect("ipmitool is needed: install the package ipmitool");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let cells = |line: &str| line.split('|').map(|cell| cell.trim().to_owned()).collect();
    String::from_utf8_lossy(&output.stdout).lines().map(cells).collect()
}

#[tokio::test]
async fn values_thresholds_and_verdicts_are_those_of_ipmitool() {
    let sim = machine().await;
    let mut bmc = open(sim.address, PATIENT).await;
    let repository = bmc.repository(None).await.unwrap();
    let ours = bmc.sensors(&repository).await.unwrap();
    let theirs = ipmitool(&sim, "sensor").await;
    assert_eq!((ours.len(), theirs.len()), (10, 10));

    let cell = |value: Option<f64>| value.map_or("na".into(), |value| format!("{value:.3}"));
    for (sensor, row) in ours.iter().zip(&theirs).take(7) {
        let reading = sensor.reading.as_ref().unwrap();
        assert_eq!([&sensor.name, &cell(reading.value)], [&row[0], &row[1]]);
        let thresholds = reading.thresholds.lower.into_iter().rev().chain(reading.thresholds.upper);
        assert_eq!(thresholds.map(cell).collect::<Vec<_>>(), row[4..10], "{}", sensor.name);
        let verdict = match reading.severity {
            Severity::Ok => "ok",
            Severity::Warning => "nc",
            Severity::Critical => "cr",
        };
        assert_eq!(verdict, row[3], "{}", sensor.name);
    }
    let reading = |index: usize| ours[index].reading.clone().unwrap();
    assert_eq!([0, 2, 3, 5].map(|index| reading(index).unit), ["°C", "V", "rpm", "%"]);
    assert_eq!(
        [1, 3].map(|index| reading(index).severity),
        [Severity::Critical, Severity::Warning]
    );
    assert_eq!((&ours[7].reading, &*theirs[7][1]), (&Err(Unavailable::NoReading), "na"));

    let states = ipmitool(&sim, "sdr elist").await;
    assert_eq!(states[8][4], "Presence detected, Power Supply AC lost");
    assert_eq!(reading(8).states, ["Presence detected", "Power Supply input lost (AC/DC)"]);
    assert_eq!(reading(9).states, [&*states[9][4]]);
    assert_eq!([8, 9].map(|index| reading(index).severity), [Severity::Critical, Severity::Ok]);
}

#[tokio::test]
async fn the_event_log_is_that_of_ipmitool_newest_first() {
    let sim = machine().await;
    ipmitool(&sim, "raw 0x0a 0x49 0 0 0 0x60").await;
    ipmitool(&sim, "raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 8 9 0xef 3 0xff 0xff").await;
    let mut bmc = open(sim.address, PATIENT).await;
    let names = bmc.repository(None).await.unwrap();
    let log = bmc.event_log(&names, 100).await.unwrap();
    let theirs = ipmitool(&sim, "sel elist").await;
    assert_eq!((log.count, log.room, log.entries.len(), theirs.len()), (4, 16, 4, 4));

    for (entry, row) in log.entries.iter().rev().zip(&theirs) {
        assert_eq!(format!("{:x}", entry.id), row[0]);
        assert_eq!(entry.description.starts_with("No longer"), row[5] == "Deasserted");
        assert!(row[3].replace('#', "").ends_with(&entry.sensor), "{entry:?} {row:?}");
    }
    assert_eq!(theirs[0][6], "Reading 91 > Threshold 85 degrees C");
    assert!(log.entries[3].description.ends_with("(91 °C, threshold 85 °C)"));
    assert!(log.entries[0].time.is_some_and(|time| time >= 0x6000_0000));
    assert_eq!(bmc.event_log(&names, 2).await.unwrap().entries, log.entries[..2]);
}

#[tokio::test]
async fn the_event_log_is_cleared_only_as_it_was_read() {
    let sim = machine().await;
    let mut bmc = open(sim.address, PATIENT).await;
    let names = bmc.repository(None).await.unwrap();
    let mark = bmc.event_log(&names, 100).await.unwrap().mark.unwrap();
    ipmitool(&sim, "raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 8 9 0x6f 1 0xff 0xff").await;
    assert_eq!(bmc.clear_event_log(Some(&mark)).await.unwrap(), Clearing::Changed);
    assert_eq!(ipmitool(&sim, "sel list").await.len(), 4);

    let mark = bmc.event_log(&names, 100).await.unwrap().mark.unwrap();
    assert_eq!(bmc.clear_event_log(Some(&mark)).await.unwrap(), Clearing::Cleared(4));
    assert_eq!(ipmitool(&sim, "sel list").await.len(), 0);
    assert_eq!(bmc.event_log(&names, 100).await.unwrap().entries, []);
}

#[tokio::test]
async fn the_light_is_set_as_ipmitool_sets_it() {
    let sim = machine().await;
    let mut bmc = open(sim.address, PATIENT).await;
    for (light, word) in [(Light::On, "force"), (Light::Seconds(30), "30"), (Light::Off, "0")] {
        assert_eq!(bmc.identify(light).await.unwrap(), light);
        ipmitool(&sim, &format!("chassis identify {word}")).await;
    }
    let actions = sim.actions();
    assert_eq!(actions.len(), 6);
    assert!(actions.chunks(2).all(|pair| pair[0] == pair[1]), "{actions:?}");
    assert!(actions[0] != actions[2] && actions[2] != actions[4], "{actions:?}");
}

/// ipmi_sim has no Cold Reset.
#[tokio::test]
async fn a_reset_that_is_for_administrators_gets_a_second_login() {
    let fake = Fake::start(Habits::default()).await;
    assert!(open(fake.address, PATIENT).await.reset_bmc().await.unwrap());
    assert_eq!(fake.bmc().logins_tried, 2);
}
