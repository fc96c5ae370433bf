use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{inventory::Effective, lifecycle::HostState};

const MAC: &str = "02:00:00:00:00:01";
const SECOND_MAC: &str = "02:00:00:00:00:02";

/// A build without a BMC, and its events a second apart.
struct Boot {
    build: Build,
    events: Vec<(Timestamp, Event)>,
    now: Timestamp,
}

impl Boot {
    fn new() -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let mut boot =
            Self { build: Build::open(HostState::Ready, false, now), events: Vec::new(), now };
        boot.step(Input::ImageReady, json!({"kind": "image_ready", "version": null}));
        boot
    }

    fn see(&mut self, event: Value) {
        self.now += SignedDuration::from_secs(1);
        self.events.push((self.now, from_value(event).unwrap()));
    }

    fn step(&mut self, input: Input, event: Value) {
        self.see(event);
        self.build = self.build.advance(&input, self.now).unwrap_or(self.build.clone());
    }

    fn script(&mut self) {
        self.step(
            Input::NetworkBoot,
            json!({"kind": "install_script_served", "mac": MAC, "attempt": 1}),
        );
    }

    fn causes(&self) -> Vec<Cause> {
        self.explained().causes.iter().map(|it| it.cause).collect()
    }

    fn explained(&self) -> Explanation {
        let host = json!({
            "name": "n1", "group": "g", "macs": [MAC, SECOND_MAC], "id": 1, "fqdn": "n1", "effective": Effective::default(),
            "state": self.build.host_state(), "inactive": false, "addresses": {}, "power": "unknown",
            "needs_erase": false, "target": "", "build": self.build,
        });
        let (host, events) = (&from_value(host).unwrap(), &self.events);
        explain(&Evidence { host, events, strangers: &[], answers_its_dhcp: true, now: self.now })
    }
}

fn offer(client: &str) -> Value {
    json!({"kind": "dhcp_offered", "mac": MAC, "address": "10.0.0.1", "client": client, "file": null})
}

#[test]
fn a_step_is_late_only_after_its_usual_time() {
    let mut boot = Boot::new();
    boot.see(offer("UEFI PXE"));
    assert_eq!((boot.explained().missing, boot.explained().overdue), (Some(Link::Loader), false));
    boot.now += SignedDuration::from_mins(2);
    assert_eq!(
        boot.explained().summary,
        "it has waited 2 min for the firmware to fetch its loader"
    );
}

#[test]
fn only_the_latest_attempt_counts() {
    let mut boot = Boot::new();
    boot.script();
    boot.see(json!({"kind": "ignition_served"}));
    assert_eq!(boot.explained().missing, Some(Link::Agent));
    boot.script();
    let Explanation { missing, next_boot, .. } = boot.explained();
    assert_eq!((missing, next_boot.boots), (Some(Link::Kernel), Boots::Installer));
    boot.script();
    assert_eq!(boot.explained().next_boot.why, "it has had its 3 attempts");
}

#[test]
fn a_boot_after_the_deadline_is_not_taken_for_progress() {
    let mut boot = Boot::new();
    boot.now += SignedDuration::from_hours(5);
    boot.build = boot.build.advance(&Input::Tick, boot.now).unwrap();
    boot.see(offer(IPXE));
    boot.see(json!({"kind": "disk_script_served", "mac": MAC}));
    let Explanation { missing, causes, .. } = boot.explained();
    assert_eq!((missing, causes[0].cause), (Some(Link::Dhcp), Cause::TooLate));
}

#[test]
fn what_another_nic_meets_afterwards_does_not_hide_the_cause() {
    let mut boot = Boot::new();
    boot.see(offer("UEFI PXE"));
    boot.see(json!({"kind": "tftp_sent", "file": "ipxe-x86_64.efi", "size": 1}));
    boot.see(json!({"kind": "dhcp_unanswered", "mac": SECOND_MAC, "reason": "another network"}));
    assert_eq!(boot.causes(), [Cause::LoaderNotRun]);
}

#[test]
fn the_dhcp_of_its_bmc_is_not_taken_for_the_machines() {
    let mut boot = Boot::new();
    boot.see(json!({"kind": "dhcp_unanswered", "mac": "02:00:00:00:00:ff", "reason": "no subnet"}));
    assert_eq!(boot.causes(), [Cause::NotPoweredOn, Cause::NoDhcp]);
}

#[test]
fn a_bmc_is_blamed_only_for_its_own_failure_and_until_it_answers() {
    let mut boot = Boot::new();
    boot.build = Build::open(HostState::Ready, true, boot.now);
    boot.step(Input::ImageReady, json!({"kind": "image_ready", "version": null}));
    boot.see(json!({"kind": "bmc_failed", "error": "no answer", "unreachable": true}));
    assert_eq!(boot.causes(), [Cause::BmcUnreachable]);
    let (cause, remedy) = ("the host is protected".into(), "remove `protected`".into());
    let failed = Input::Failed { attempt: None, cause, remedy, log: None };
    boot.step(failed, json!({"kind": "power_read", "power": "on"}));
    assert_eq!(boot.causes(), [Cause::Refused]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_is_seen_the_steps_are_in_order_and_a_missing_one_has_a_cause(
        happenings in prop::collection::vec(0..10, 0..20),
    ) {
        let mut boot = Boot::new();
        for happening in happenings {
            let attempt = boot.build.attempts;
            match happening {
                0 => boot.see(offer("BIOS PXE")),
                1 => boot.see(offer(IPXE)),
                2 => boot.see(json!({"kind": "tftp_sent", "file": "undionly.kpxe", "size": 1})),
                3 => boot.script(),
                4 => boot.see(json!({"kind": "http_requested", "file": "the kernel"})),
                5 => boot.step(Input::Enrolled(attempt), offer(NO_FIRMWARE)),
                6 => boot.step(Input::AskedLeave(attempt), offer(NO_FIRMWARE)),
                7 => boot.step(Input::Installed(attempt), offer(NO_FIRMWARE)),
                8 => boot.step(Input::CheckedInFromDisk(attempt), offer(NO_FIRMWARE)),
                _ => boot.step(Input::Cancelled, json!({"kind": "build_cancelled"})),
            }
            let Explanation { steps, missing, causes, .. } = boot.explained();
            prop_assert!(steps.is_sorted_by_key(|step| step.standing));
            prop_assert_eq!(missing.is_none(), boot.build.first_check_in.is_some());
            prop_assert_eq!(missing.is_none(), causes.is_empty());
        }
    }
}
