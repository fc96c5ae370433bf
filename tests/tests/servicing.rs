//! Rescue, wipe and a board swap, on guests.

use anyhow::{Result, ensure};
use lariat_tests::{
    BootDevice, DiskSpec, Firmware, GUEST_DEADLINE, Lab, MachineSpec, scenario, wait_for,
};

#[test]
fn rescue_leaves_every_disk_the_same_and_wipe_clears_those_listed_and_no_other() {
    scenario(|lab| {
        let used = |serial| DiskSpec::used(serial).size_mib(100).with_stray_data();
        let node = &lab.add_machine(MachineSpec {
            first_boot_device: BootDevice::Network,
            disks: vec![used("FIRST"), used("KEPT"), used("LAST")],
            ..MachineSpec::new(Firmware::Bios)
        })?;
        let machine = lab.machine(node)?;

        lab.server.lariat(&format!("host rescue {node} --yes --wait"))?;
        assert_eq!(lab.server.host(node)?.state, "rescuing");
        lab.ssh(node, "test -e /run/ostree-live")?;
        assert_eq!(lab.ssh(node, "sudo blkid -o value -s LABEL /dev/vdb1")?, "data");
        lab.server.lariat(&format!("host cancel {node}"))?;
        // It shuts down by itself, which would flush anything that it had mounted.
        lab.wait_for_event(node, "disk_script_served")?;
        machine.disks().iter().try_for_each(|disk| disk.ensure_unchanged())?;

        lab.server.lariat(&format!("host wipe {node} --disk LAST --disk FIRST --yes --wait"))?;
        wait_for("the machine to power off", GUEST_DEADLINE, || {
            Ok(machine.ipmitool("power status")?.ends_with("off").then_some(()))
        })?;
        assert_eq!(lab.server.host(node)?.state, "ready");
        assert_eq!(lab.server.count_events(node, "disk_wiped")?, 2);
        machine.disk("FIRST")?.ensure_zeroed()?;
        machine.disk("LAST")?.ensure_zeroed()?;
        machine.disk("KEPT")?.ensure_unchanged()
    });
}

#[test]
fn built_machine_checks_in_from_its_old_address_on_a_new_board_with_or_without_dhcp() {
    scenario(|lab| {
        let node = &lab.add_machine(MachineSpec::new(Firmware::Uefi))?;
        lab.server.lariat(&format!("host provision {node} --yes --wait"))?;
        lab.ensure_in_production(node)?;
        lab.ssh(node, "touch from-the-install && sync")?;

        swap_the_board(lab, node, 1)?;
        ensure!(trials(lab, node)?.contains("by DHCP"));

        lab.server.lariat("subnet set private dhcp=off")?;
        swap_the_board(lab, node, 2)?;
        ensure!(trials(lab, node)?.contains("with the settings of a NIC that is gone"));

        lab.ssh(node, "test -e from-the-install")?;
        assert_eq!(lab.server.count_events(node, "built")?, 1);
        Ok(())
    });
}

fn swap_the_board(lab: &Lab, node: &str, board: u8) -> Result<()> {
    lab.ssh(node, "sync")?;
    let macs = lab.machine(node)?.replace_board(board)?;
    lab.server.lariat(&format!("host replace {node} --mac {}", macs.join(" ")))?;
    let before = lab.server.host(node)?.last_seen;
    // The new BMC has another GUID, which would veto this had the old one not been forgotten.
    lab.server.lariat(&format!("host power {node} on"))?;
    lab.wait_for_host(node, "a check-in from the new board", |host| Ok(host.last_seen != before))?;
    lab.ensure_in_production(node)?;

    let profiles = lab.ssh(node, "sudo sh -c 'cat /etc/NetworkManager/system-connections/*'")?;
    ensure!(profiles.contains(&macs[0]), "{profiles}");
    lab.ssh(node, "test ! -e /run/NetworkManager/system-connections/lariat-trial.nmconnection")?;
    Ok(())
}

/// What the agent has tried in this boot.
fn trials(lab: &Lab, node: &str) -> Result<String> {
    lab.ssh(node, "sudo journalctl --boot --unit lariat-agent --grep 'trying to reach'")
}
