//! The main job, as an operator does it.

use lariat_tests::{Firmware, GUEST_DEADLINE, MachineSpec, Run, checkout, scenario, with_deadline};

#[test]
fn one_click_takes_a_powered_off_uefi_machine_to_production() {
    scenario(|lab| {
        let node = &lab.add_machine(MachineSpec::new(Firmware::Uefi))?;
        assert_eq!(lab.machine(node)?.ipmitool("power status")?, "Chassis Power is off");
        assert_eq!(lab.server.host(node)?.state, "ready");

        // The script succeeds once the page says `built` without having been reloaded.
        with_deadline(GUEST_DEADLINE, "node")
            .arg(checkout("tests/browser/provision.js"))
            .args([&lab.server.lariat("sign-in")?, node])
            .run()?;

        lab.ensure_in_production(node)?;
        // The network boot held for one boot, so the reboot went straight to the disk.
        assert_eq!(lab.server.count_events(node, "install_script_served")?, 1);
        assert_eq!(lab.server.count_events(node, "disk_script_served")?, 0);
        Ok(())
    });
}
