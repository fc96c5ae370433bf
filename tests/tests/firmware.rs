//! The ways from firmware to the installer. Each scenario ends when the live system's agent enrols.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, ensure};
use lariat_tests::{
    Daemon, Firmware, Lab, MachineSpec, Namespace, Network, Postgres, Run, Server, scenario,
    wait_for,
};
use serde_json::{Value, json};

#[test]
fn uefi_machine_reaches_the_installer_by_http_boot() {
    scenario(|lab| {
        let spec = MachineSpec { http_boot: true, ..MachineSpec::new(Firmware::Uefi) };
        let node = &lab.add_machine(spec)?;
        boot_the_installer(lab, node)?;

        let events = lab.server.events(node)?;
        let download = events.iter().find(|event| event.kind == "http_requested");
        ensure!(download.is_some_and(|first| first.message.contains(".efi")), "{events:#?}");
        assert_eq!(lab.server.count_events(node, "tftp_sent")?, 0);
        Ok(())
    });
}

#[test]
fn bios_machine_reaches_the_installer_by_proxy_dhcp_beside_dnsmasq() {
    scenario(|lab| by_proxy_dhcp(lab, Firmware::Bios).map(drop));
}

#[test]
fn uefi_machine_reaches_the_installer_by_proxy_dhcp_beside_dnsmasq() {
    scenario(|lab| {
        let node = &by_proxy_dhcp(lab, Firmware::Uefi)?;
        let events = lab.server.events(node)?;
        let first = events.iter().find(|event| event.kind == "dhcp_proxied");
        ensure!(first.is_some_and(|event| event.message.contains("UEFI PXE")), "{events:#?}");
        Ok(())
    });
}

#[test]
fn uefi_machine_reaches_the_installer_through_dnsmasq_with_lariats_snippet() {
    scenario(|lab| {
        set_dhcp(lab, "off")?;
        let node = &lab.add_machine(MachineSpec::new(Firmware::Uefi))?;
        let snippet = lab.server.lariat("subnet dhcp-config private dnsmasq")?;
        let dnsmasq = Dnsmasq::start(lab, &snippet)?;
        boot_the_installer(lab, node)?;

        assert_eq!(lab.server.count_events(node, "dhcp_proxied")?, 0);
        dnsmasq.ensure_it_alone_leased(lab, node)
    });
}

#[test]
fn ipxe_goes_to_the_second_server_for_a_kernel_that_the_first_cannot_give() -> Result<()> {
    let (network, postgres) = (Network::new()?, Postgres::new()?);
    let (namespace, url) = (network.namespace().clone(), postgres.url());
    let first =
        Server::start_with(&namespace, &["--interface", Network::BRIDGE, "--database-url", &url])?;
    first.apply_site()?;
    let lab = &mut Lab::around(network, first)?;
    // It serves no DHCP, so the script is the first's.
    let own = ["--http", "0.0.0.0:8081", "--https", "0.0.0.0:8444", "--advertise", "10.11.0.1"];
    let mut second = Server::stopped(&namespace, &[&own[..], &["--database-url", &url]].concat())?;
    fs::create_dir(second.data_dir())?;
    fs::copy(lab.server.data_dir().join("secret.key"), second.data_dir().join("secret.key"))?;
    second.spawn()?;
    wait_for("both servers to have every file", Duration::from_secs(600), || {
        let servers: Vec<Value> = lab.server.lariat_json("server list")?;
        Ok((servers.iter().filter(|it| it["files_lacking"] == 0).count() == 2).then_some(()))
    })?;

    // As if its disk had failed: it has no file, and can fetch none.
    let blobs = lab.server.data_dir().join("blobs");
    fs::rename(&blobs, blobs.with_extension("lost"))?;
    let node = &lab.add_machine(MachineSpec::new(Firmware::Bios))?;
    boot_the_installer(lab, node)?;
    assert_eq!(lab.server.count_events(node, "install_script_served")?, 1);
    Ok(())
}

fn by_proxy_dhcp(lab: &mut Lab, firmware: Firmware) -> Result<String> {
    set_dhcp(lab, "proxy")?;
    let node = lab.add_machine(MachineSpec::new(firmware))?;
    let dnsmasq = Dnsmasq::start(lab, "")?;
    boot_the_installer(lab, &node)?;

    ensure!(lab.server.count_events(&node, "dhcp_proxied")? > 0, "Lariat proxied nothing");
    dnsmasq.ensure_it_alone_leased(lab, &node)?;
    Ok(node)
}

fn boot_the_installer(lab: &Lab, node: &str) -> Result<()> {
    lab.server.lariat(&format!("host provision {node} --yes"))?;
    lab.wait_for_event(node, "agent_enrolled")
}

fn set_dhcp(lab: &Lab, dhcp: &str) -> Result<()> {
    let private = json!({
        "purpose": "private", "cidr": "10.11.0.0/24", "range": "10.11.0.10-10.11.0.199", "dhcp": dhcp,
    });
    lab.server.apply(&json!({"version": 1, "subnets": {"private": private}}))
}

/// The DHCP server that the site already has, on a machine of its own.
struct Dnsmasq {
    _process: Daemon,
    peer: Namespace,
}

impl Dnsmasq {
    const FIRST: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 200);
    const LAST: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 250);

    /// It gives addresses, and no boot options but those in `config`.
    fn start(lab: &Lab, config: &str) -> Result<Self> {
        let peer = lab.network.add_peer("52:54:00:00:ff:02")?;
        peer.ip("address add 10.11.0.2/24 dev eth0")?;
        let file = |name| peer.folder().join(name);
        fs::write(file("dnsmasq.conf"), config)?;

        let config = format!("--conf-file={}", file("dnsmasq.conf").display());
        peer.command("dnsmasq").args(["--test", &config]).run()?;

        let mut dnsmasq = peer.command("dnsmasq");
        dnsmasq.args(["--no-daemon", "--port=0", "--interface=eth0", "--log-dhcp", &config]);
        dnsmasq.arg(format!("--dhcp-leasefile={}", file("leases").display()));
        dnsmasq.arg(format!("--dhcp-range={},{}", Self::FIRST, Self::LAST));
        Ok(Self { _process: Daemon::start(&mut dnsmasq, &file("dnsmasq.log"))?, peer })
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.peer.folder().join(name)).unwrap_or_default()
    }

    fn ensure_it_alone_leased(&self, lab: &Lab, node: &str) -> Result<()> {
        for kind in ["dhcp_offered", "dhcp_acknowledged", "dhcp_refused"] {
            assert_eq!(lab.server.count_events(node, kind)?, 0, "{kind}");
        }
        // A line is the expiry, the MAC, the address, and then names.
        let (leases, mac) = (self.read("leases"), &lab.machine(node)?.macs()[0]);
        let mut own = leases.lines().filter_map(|line| line.split_once(mac)?.1.split(' ').nth(1));
        let events = lab.server.events(node)?;
        let enrolled = events.iter().find(|event| event.kind == "agent_enrolled");
        ensure!(
            enrolled.is_some_and(|event| own.any(|address| event.message.contains(address))),
            "the agent did not speak from a lease of dnsmasq's: {enrolled:?}\n{leases}"
        );
        Ok(())
    }
}

impl Drop for Dnsmasq {
    fn drop(&mut self) {
        // The test harness shows this only if the scenario fails.
        println!("{}", self.read("dnsmasq.log"));
    }
}
