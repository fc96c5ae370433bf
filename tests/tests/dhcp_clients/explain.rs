//! Firmware that stops at each step before its script, and the cause that Explain names for it.

use std::fs;

use anyhow::{Context, Result};
use lariat_tests::{Daemon, Network, Run, Server, checkout, wait_for};
use serde_json::json;

use crate::{
    DEADLINE, mac,
    packets::{DISCOVER, Options, REQUEST, Sender, packet},
};

const EVERYONE: &str = "255.255.255.255:67";
const UEFI: Options<'_> = &[(60, b"PXEClient"), (93, &[0, 7])];
const IPXE: Options<'_> = &[(60, b"PXEClient"), (93, &[0, 7]), (77, b"iPXE")];
const PASSWORD: &str = "bmc-password";

/// `node01`, which its BMC has just switched on for a build.
struct Boot {
    nic: Sender,
    server: Server,
    _bmc: Daemon,
    _network: Network,
}

impl Boot {
    fn begin() -> Result<Self> {
        let network = Network::new()?;
        let (bmc, server) = (start_bmc(&network)?, Server::start(&network)?);
        // Nothing runs them, so any file does.
        let (file, agents) = ("/bin/true", server.data_dir().join("agents"));
        fs::create_dir_all(&agents)?;
        fs::copy(file, agents.join("x86_64"))?;
        server.apply(&json!({
            "version": 1,
            "images": {"os": {
                "family": "fedora-coreos", "kernel": file, "initramfs": file, "rootfs": file,
            }},
            "groups": {"rack": {"image": "os", "subnets": ["private"]}},
            "hosts": {"node01": {
                "group": "rack", "macs": [mac(1)], "pins": {"private": "10.11.0.99"},
                "bmc": {"url": "ipmi://127.0.0.1:623", "username": "admin", "password": PASSWORD},
            }},
        }))?;
        wait_for("the BMC", DEADLINE, || Ok(server.lariat("host power node01 status").ok()))?;
        server.lariat("host provision node01 --yes")?;
        wait_for("the power", DEADLINE, || {
            Ok(server.host("node01")?.build.filter(|build| build.step == "boot"))
        })?;
        Ok(Self { nic: Sender::new(&network)?, server, _bmc: bmc, _network: network })
    }

    /// Gives the file that it is told to boot.
    fn take_lease(&mut self, client: Options<'_>) -> Result<String> {
        self.nic.ask(EVERYONE, packet(1, DISCOVER, client))?;
        Ok(self.nic.ask(EVERYONE, request(client, 99, 1))?.boot_file())
    }

    fn download(&self, url: &str) -> Result<()> {
        let mut curl = self.nic.namespace.command("curl");
        curl.args(["-fsS", "--noproxy", "*", "-o", "/dev/null", url]).run().map(drop)
    }

    /// Waits until Explain names these causes and no other, and gives the evidence for the first.
    fn explains(&self, missing: &str, causes: &[&str]) -> Result<String> {
        let mut last = None;
        let named = wait_for("the causes", DEADLINE, || {
            let said = last.insert(self.server.explain("node01")?);
            let is_it = said.missing.as_deref() == Some(missing)
                && said.causes.iter().map(|it| &it.cause).eq(causes);
            Ok(is_it.then(|| said.causes[0].evidence.join("\n")))
        });
        named.with_context(|| format!("expected {causes:?} at {missing}, and got {last:#?}"))
    }
}

/// For 10.11.0.`address`, from the server at 10.11.0.`server`.
fn request(client: Options<'_>, address: u8, server: u8) -> Vec<u8> {
    let choice: Options<'_> = &[(50, &[10, 11, 0, address]), (54, &[10, 11, 0, server])];
    packet(1, REQUEST, &[client, choice].concat())
}

/// Its machine is a file, so no guest starts.
fn start_bmc(network: &Network) -> Result<Daemon> {
    let (folder, sim) = (network.namespace().folder(), checkout("ipmi/tests/bmc/support"));
    let config = fs::read_to_string(sim.join("lan.conf"))?
        .replace("@IP@ @PORT@", "127.0.0.1 623")
        .replace("@DIR@", &folder.to_string_lossy())
        .replace("@PASSWORD@", PASSWORD);
    fs::write(folder.join("lan.conf"), config)?;
    fs::write(folder.join("power"), "0")?;
    fs::copy(sim.join("chassis.sh"), folder.join("chassis.sh"))?;
    let mut command = network.namespace().command("ipmi_sim");
    command.args(["-n", "-c", "lan.conf", "-s", ".", "-f"]).arg(sim.join("sim.emu"));
    Daemon::start(command.current_dir(folder), &folder.join("bmc.log"))
}

#[test]
fn powered_on_and_no_dhcp_points_out_the_unknown_mac_that_asked_meanwhile() -> Result<()> {
    let boot = Boot::begin()?;
    assert!(boot.explains("dhcp", &["no_dhcp"])?.contains(&mac(1)));

    // The first is no firmware, and so no machine that was just switched on.
    boot.nic.socket.send_to(&packet(6, DISCOVER, &[]), EVERYONE)?;
    boot.nic.socket.send_to(&packet(7, DISCOVER, UEFI), EVERYONE)?;
    let evidence = boot.explains("dhcp", &["unknown_mac", "no_dhcp"])?;
    assert!(evidence.contains(&mac(7)) && !evidence.contains(&mac(6)), "{evidence}");
    Ok(())
}

#[test]
fn a_machine_that_starts_its_old_system_did_not_boot_from_the_network() -> Result<()> {
    let mut boot = Boot::begin()?;
    boot.take_lease(&[])?;
    boot.explains("dhcp", &["no_network_boot"]).map(drop)
}

#[test]
fn another_dhcp_server_is_named_until_the_machine_takes_our_lease() -> Result<()> {
    let mut boot = Boot::begin()?;
    boot.nic.ask(EVERYONE, packet(1, DISCOVER, UEFI))?;
    boot.explains("loader", &["offer_not_taken", "no_tftp"])?;

    boot.nic.socket.send_to(&request(UEFI, 222, 2), EVERYONE)?;
    assert!(boot.explains("loader", &["other_dhcp_server"])?.contains("10.11.0.2"));

    boot.take_lease(UEFI)?;
    boot.explains("loader", &["no_tftp"]).map(drop)
}

#[test]
fn no_tftp_a_loader_that_never_ran_and_no_script_are_told_apart() -> Result<()> {
    let mut boot = Boot::begin()?;
    let loader = boot.take_lease(UEFI)?;
    assert!(boot.explains("loader", &["no_tftp"])?.contains(&loader));

    boot.download(&format!("tftp://{}/{loader}", Network::IPV4))?;
    assert!(boot.explains("ipxe", &["loader_not_run"])?.contains(&loader));

    let script = boot.take_lease(IPXE)?;
    assert!(boot.explains("script", &["no_script"])?.contains(&script));

    boot.download(&script)?;
    boot.explains("kernel", &["no_kernel"]).map(drop)
}

#[test]
fn firmware_for_which_there_is_no_loader_is_not_taken_for_blocked_tftp() -> Result<()> {
    let mut boot = Boot::begin()?;
    boot.take_lease(&[(60, b"PXEClient"), (93, &[0, 2])])?;
    assert!(boot.explains("loader", &["no_loader"])?.contains("architecture 2"));
    Ok(())
}
