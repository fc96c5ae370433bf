//! Builds through the command line. A boot takes minutes, so each carries several promises.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use lariat_tests::{
    BootDevice, DiskSpec, Firmware, GUEST_DEADLINE, Lab, MachineSpec, scenario, wait_for,
};

#[test]
fn network_first_bios_machine_is_installed_once_and_only_on_its_selected_disk() {
    scenario(|lab| {
        let node = &lab.add_machine(MachineSpec {
            first_boot_device: BootDevice::Network,
            disks: vec![DiskSpec::blank("SYSTEM"), DiskSpec::used("DATA")],
            selected_disk: Some("SYSTEM"),
            ..MachineSpec::new(Firmware::Bios)
        })?;

        lab.server.lariat(&format!("host provision {node} --yes --wait"))?;
        assert_eq!(lab.server.host(node)?.state, "built");

        // Its reboot goes to the network again, and is sent on to the disk.
        lab.ensure_in_production(node)?;
        assert_eq!(lab.server.count_events(node, "install_script_served")?, 1);
        assert_eq!(lab.server.count_events(node, "disk_script_served")?, 1);
        lab.machine(node)?.disk("DATA")?.ensure_unchanged()
    });
}

#[test]
fn uefi_machine_outlives_a_server_crash_and_is_reinstalled_only_with_erase() {
    scenario(|lab| {
        let node = &lab.add_machine(MachineSpec {
            // The selected disk is not the first, so it cannot be right by luck.
            disks: vec![DiskSpec::used("DATA"), DiskSpec::blank("SYSTEM")],
            selected_disk: Some("SYSTEM"),
            ..MachineSpec::new(Firmware::Uefi)
        })?;

        build_survives_a_server_killed_during_the_install(lab, node)?;
        lab.ssh(node, "touch from-the-first-install && sync")?;
        built_machine_goes_from_the_network_to_its_disk(lab, node)?;
        lab.ssh(node, "test -e from-the-first-install")?;
        reinstall_needs_erase(lab, node)?;
        lab.ssh(node, "test ! -e from-the-first-install")?;
        lab.machine(node)?.disk("DATA")?.ensure_unchanged()
    });
}

fn build_survives_a_server_killed_during_the_install(lab: &mut Lab, node: &str) -> Result<()> {
    lab.server.lariat(&format!("host provision {node} --yes"))?;
    lab.wait_for_event(node, "leave_granted")?;
    lab.server.kill();

    let disk = lab.machine(node)?.disk("SYSTEM")?;
    assert!(!disk.is_partitioned()?, "the install had ended before the server was killed");
    wait_for("the image to be written", GUEST_DEADLINE, || {
        Ok(disk.is_partitioned()?.then_some(()))
    })?;
    // Long enough for the agent to finish, and to find nobody to report to.
    thread::sleep(Duration::from_secs(20));

    lab.server.restart()?;
    lab.ensure_in_production(node)?;
    // The new server went on with the same attempt, and did not power-cycle the machine.
    assert_eq!(lab.server.count_events(node, "install_script_served")?, 1);
    assert_eq!(lab.server.count_events(node, "built")?, 1);
    Ok(())
}

fn built_machine_goes_from_the_network_to_its_disk(lab: &Lab, node: &str) -> Result<()> {
    let machine = lab.machine(node)?;
    lab.server.lariat(&format!("host power {node} off"))?;
    assert_eq!(machine.ipmitool("power status")?, "Chassis Power is off");
    machine.ipmitool("chassis bootdev pxe")?;
    machine.ipmitool("power on")?;

    lab.wait_for_event(node, "disk_script_served")?;
    let before = lab.server.host(node)?.last_seen;
    lab.wait_for_host(node, "a check-in after the reboot", |host| Ok(host.last_seen != before))?;
    lab.ensure_in_production(node)?;
    assert_eq!(lab.server.count_events(node, "install_script_served")?, 1);
    Ok(())
}

fn reinstall_needs_erase(lab: &Lab, node: &str) -> Result<()> {
    let refused = lab.server.lariat(&format!("host provision {node} --yes"));
    let refusal = refused.expect_err("an installed machine is refused").to_string();
    assert!(refusal.contains("--erase"), "{refusal}");
    assert_eq!(lab.server.host(node)?.state, "built");

    lab.server.lariat(&format!("host provision {node} --yes --erase --wait"))?;
    lab.ensure_in_production(node)?;
    assert_eq!(lab.server.count_events(node, "built")?, 2);
    Ok(())
}
