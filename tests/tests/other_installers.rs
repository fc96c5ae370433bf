//! Debian's own netboot installer, with the image and the preseed of `examples/debian`.
//!
//! The lab has no Debian mirror, so the installer gets no further than `preseed/early_command`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use lariat_tests::{Disk, Firmware, Lab, MachineSpec, Run, checkout, scenario};

const NETBOOT: &str = "/usr/lib/debian-installer/images/12/amd64/text/debian-installer/amd64";

#[test]
fn debians_installer_fetches_its_preseed_and_reports_built() {
    scenario(|lab| {
        // The example's last command, with an empty folder for the installed system. It reports
        // `built` only if it has found the NIC and written the network's file and the keys.
        let command = "mkdir -p /target/etc/network; sh -c \"$(debconf-get preseed/late_command)\"";
        let node = &add_debian_host(lab, Firmware::Uefi, command)?;

        lab.server.lariat(&format!("host provision {node} --yes --wait"))?;

        assert_eq!(lab.server.host(node)?.state, "built");
        assert_eq!(lab.server.count_events(node, "installer_admitted")?, 1);
        let shown = lab.server.lariat(&format!("host show {node}"))?;
        assert!(shown.contains("built from  debian "), "{shown}");
        assert!(shown.contains("the installer chooses the disk itself"), "{shown}");
        Ok(())
    });
}

#[test]
fn debians_installer_reports_that_it_has_no_disk_to_write() {
    scenario(|lab| {
        // So early, the installer has no driver for the machine's disk.
        let command = "sh -c \"$(debconf-get partman/early_command)\"";
        let node = &add_debian_host(lab, Firmware::Bios, command)?;

        let waited = lab.server.lariat(&format!("host provision {node} --yes --wait"));

        let build = lab.server.host(node)?.build.context("the host has no build")?;
        let log = build.failure.and_then(|failure| failure.log).context("it sent no log")?;
        assert!(waited.is_err() && log.starts_with("0 disks match"), "{waited:?} {log}");
        lab.machine(node)?.disks().iter().try_for_each(Disk::ensure_unchanged)
    });
}

/// Applies a copy of the example whose installer runs `command` as soon as it has its preseed.
fn add_debian_host(lab: &mut Lab, firmware: Firmware, command: &str) -> Result<String> {
    let (example, copy) = (checkout("examples/debian"), tempfile::tempdir()?);
    let inventory = copy.path().join("inventory.yaml");
    fs::copy(example.join("inventory.yaml"), &inventory)?;
    for file in ["linux", "initrd.gz"] {
        symlink(Path::new(NETBOOT).join(file), copy.path().join(file))?;
    }
    let preseed = fs::read_to_string(example.join("preseed.cfg"))?;
    let early = format!("d-i preseed/early_command string {command}; poweroff\n");
    fs::write(copy.path().join("preseed.cfg"), preseed + &early)?;
    lab.server.command()?.args(["apply", "-f"]).arg(inventory).run()?;

    let node = lab.add_machine(MachineSpec::new(firmware))?;
    lab.server.lariat("group set debian subnets=[mgmt,private,tenants] console=ttyS0,115200n8")?;
    lab.server.lariat(&format!("host set {node} group=debian"))?;
    Ok(node)
}
