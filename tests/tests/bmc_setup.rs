//! A BMC that is set up through a guest's own `/dev/ipmi0`.

use lariat_tests::{DiskSpec, Firmware, MachineSpec, scenario};
use serde_json::{Value, json};

#[test]
fn the_live_system_sets_its_bmc_up_and_the_server_logs_in_with_the_new_user() {
    scenario(|lab| {
        // Two disks and no selector stop the build just after the set-up.
        let disks = vec![DiskSpec::blank("LEFT"), DiskSpec::blank("RIGHT")];
        let spec = MachineSpec { disks, ..MachineSpec::new(Firmware::Bios) };
        let node = &lab.add_machine_with(spec, json!({"bmc_setup": true}))?;
        assert!(lab.machine(node)?.ipmitool("lan print 1")?.contains("DHCP Address"));

        lab.server.lariat(&format!("host provision {node} --yes"))?;
        lab.wait_for_host(node, "the build to stop", |host| Ok(host.state == "failed"))?;

        let mut host: Value = lab.server.lariat_json(&format!("host show {node}"))?;
        assert_eq!(host["bmc_account"]["setup"], "done", "{}", host["warning"]);
        assert!(host["build"]["failure"].to_string().contains("LEFT"), "{host}");

        // As seen by ipmitool, which logs in as `admin` with the password that it always had.
        let words = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let lan = words(lab.machine(node)?.ipmitool("lan print 1")?);
        for setting in ["Static Address", "IP Address : 10.10.0.11", "Mask : 255.255.255.0"] {
            assert!(lan.contains(setting), "{lan}");
        }
        let users = words(lab.machine(node)?.ipmitool("user list 1")?);
        for user in
            ["2 admin true false true ADMINISTRATOR", "3 lariat true true true ADMINISTRATOR"]
        {
            assert!(users.contains(user), "{users}");
        }
        let facts: Value = lab.server.lariat_json(&format!("host facts {node}"))?;
        assert_eq!(facts["facts"]["ipmi_ipaddress"], "10.10.0.11");
        assert_eq!(facts["facts"]["ipmi_ipaddress_source"], "Static Address");

        // With no login declared, only the new user can switch the power.
        let declared = json!({
            "group": host["group"].take(),
            "macs": host["macs"].take(),
            "bmc": {"url": host["bmc_url"].take()},
            "bmc_setup": true,
        });
        lab.server.apply(&json!({"version": 1, "hosts": {node: declared}}))?;
        lab.server.lariat(&format!("host power {node} off"))?;
        assert!(lab.machine(node)?.ipmitool("power status")?.ends_with("off"));
        Ok(())
    });
}
