//! From the loading dock to production, with no MAC and no password typed.

use lariat_tests::{
    Disk, DiskSpec, Firmware, GUEST_DEADLINE, MachineSpec, Run, Switch, checkout, scenario,
    wait_for, with_deadline,
};
use serde_json::{Value, json};

#[test]
fn a_stranger_is_discovered_adopted_in_the_browser_built_and_power_cycled() {
    scenario(|lab| {
        let _switch = Switch::start(&lab.network)?;
        // ipmi_sim stores a new address without moving to it, so the first that is allocated must
        // be the one that it listens on.
        lab.server.lariat("subnet set mgmt range=10.10.0.11-10.10.0.199")?;
        lab.server.lariat(
            "subnet set private pool=10.11.0.200-10.11.0.250 discovery.console=ttyS0,115200n8",
        )?;
        lab.server.lariat("group set rack bmc_setup=true disk.serial=SYSTEM")?;
        let disks = vec![DiskSpec::blank("SYSTEM"), DiskSpec::used("DATA")];
        let node = &lab.add_stranger(MachineSpec { disks, ..MachineSpec::new(Firmware::Bios) })?;
        let machine = lab.machine(node)?;
        machine.ipmitool("power on")?;

        let found = wait_for("the machine to report", GUEST_DEADLINE, || {
            let found: Value = lab.server.lariat_json("host list state=discovered")?;
            Ok(Some(found[0].clone()).filter(|it| it["discovered"]["hardware"].is_object()))
        })?;
        let (seen, hardware) = (&found["discovered"], &found["discovered"]["hardware"]);
        assert_eq!(
            (&found["state"], &found["macs"]),
            (&json!("discovered"), &json!(machine.macs()))
        );
        assert_eq!([&hardware["serial"], &hardware["disks"][0]["serial"]], ["LAB00001", "SYSTEM"]);
        assert_eq!(hardware["nics"][0]["neighbour"]["switch"], Switch::NAME);
        assert!(hardware["bmc_address"].is_string(), "{hardware}");
        assert!(
            seen["disks_in_use"][0].as_str().is_some_and(|disk| disk.contains("DATA")),
            "{seen}"
        );
        machine.disks().iter().try_for_each(Disk::ensure_unchanged)?;

        with_deadline(GUEST_DEADLINE, "node")
            .arg(checkout("tests/browser/adopt.js"))
            .args([&lab.server.lariat("sign-in")?, "LAB00001", node])
            .run()?;
        lab.ensure_in_production(node)?;
        assert_eq!(lab.server.count_events(node, "live_script_served")?, 1);
        assert_eq!(lab.server.count_events(node, "install_script_served")?, 0);
        machine.disk("DATA")?.ensure_unchanged()?;

        let host: Value = lab.server.lariat_json(&format!("host show {node}"))?;
        assert_eq!((&host["bmc"], &host["bmc_account"]["proven"]), (&Value::Null, &json!(true)));
        let boot_id = || lab.ssh(node, "cat /proc/sys/kernel/random/boot_id");
        let before = boot_id()?;
        lab.server.lariat(&format!("host power {node} cycle"))?;
        let after = wait_for("the next boot", GUEST_DEADLINE, || Ok(boot_id().ok()))?;
        assert_ne!(before, after);
        // The factory's account is as it was.
        assert_eq!(machine.ipmitool("power status")?, "Chassis Power is on");
        Ok(())
    });
}
