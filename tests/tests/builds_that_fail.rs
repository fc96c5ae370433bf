//! Builds that must stop, say why, and harm nothing.

use anyhow::{Context, Result};
use lariat_tests::{Disk, DiskSpec, Failure, Firmware, Lab, MachineSpec, scenario};

#[test]
fn two_candidate_disks_and_no_selector_fail_with_nothing_written() {
    scenario(|lab| {
        let disks = vec![DiskSpec::blank("LEFT"), DiskSpec::blank("RIGHT")];
        let node = &lab.add_machine(MachineSpec { disks, ..MachineSpec::new(Firmware::Bios) })?;

        let failure = failed_build(lab, node)?;

        assert_says(&failure, &["disks", "LEFT", "RIGHT"]);
        nothing_was_written(lab, node, &failure)
    });
}

#[test]
fn used_disk_without_erase_fails_with_nothing_written() {
    scenario(|lab| {
        let disks = vec![DiskSpec::used("DATA")];
        let node = &lab.add_machine(MachineSpec { disks, ..MachineSpec::new(Firmware::Bios) })?;

        let failure = failed_build(lab, node)?;

        assert_says(&failure, &["--erase"]);
        nothing_was_written(lab, node, &failure)
    });
}

#[test]
fn failing_installer_fails_the_build_with_its_last_lines() {
    scenario(|lab| {
        let node = &lab.add_machine(MachineSpec {
            disks: vec![DiskSpec::blank("TINY").size_mib(64)],
            selected_disk: Some("TINY"),
            ..MachineSpec::new(Firmware::Bios)
        })?;

        let failure = failed_build(lab, node)?;

        assert_eq!(failure.step, "install");
        assert_eq!(lab.server.explain(node)?.causes[0].cause, "installer_error");
        let log = failure.log.context("the failure has no log")?;
        assert!(log.contains("No space left on device"), "{log}");
        Ok(())
    });
}

/// Provisions the host, and returns why that failed.
fn failed_build(lab: &Lab, node: &str) -> Result<Failure> {
    let waited = lab.server.lariat(&format!("host provision {node} --yes --wait"));
    assert!(waited.is_err(), "--wait reported success: {waited:?}");

    let host = lab.server.host(node)?;
    assert_eq!(host.state, "failed", "{waited:?}");
    let build = host.build.context("the host has no build")?;
    assert_eq!(build.outcome.as_deref(), Some("failed"));
    let failure = build.failure.context("the build has no failure")?;
    assert!(!failure.remedy.is_empty(), "{failure:#?}");
    Ok(failure)
}

fn nothing_was_written(lab: &Lab, node: &str, failure: &Failure) -> Result<()> {
    assert_eq!(failure.step, "checks");
    assert_eq!(lab.server.explain(node)?.causes[0].cause, "no_disk");
    assert_says(failure, &["nothing was written"]);
    assert_eq!(lab.server.count_events(node, "leave_granted")?, 0);
    lab.machine(node)?.disks().iter().try_for_each(Disk::ensure_unchanged)
}

fn assert_says(failure: &Failure, phrases: &[&str]) {
    let message = format!("{}\n{}", failure.cause, failure.remedy);
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is missing from:\n{message}");
    }
}
