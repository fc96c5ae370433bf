//! With `dhcp: off`: dnsmasq and Kea, set up as `lariat subnet dhcp-config` says.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use lariat_tests::{Daemon, Namespace, Network, checkout};
use serde_json::json;

use crate::{
    mac,
    packets::{DISCOVER, Options, Sender, packet},
    server_with, subnet,
};

const URL: &str = "http://10.11.0.1:8080/boot";

fn sends_every_firmware_to_lariat(
    program: &str,
    weak_ipxe_gets: &str,
    command: impl Fn(&Namespace) -> Command,
) -> Result<()> {
    let network = Network::new()?;
    let server = server_with(&network, subnet(11, json!({"dhcp": "off"})))?;
    let peer = network.add_peer(&mac(98))?;
    peer.ip("address add 10.11.0.2/24 dev eth0")?;
    let (config, log) = (peer.folder().join("lariat.conf"), peer.folder().join("log"));
    fs::write(config, server.lariat(&format!("subnet dhcp-config private {program}"))?)?;
    let _other = Daemon::start(command(&peer).current_dir(peer.folder()), &log)?;

    let mut firmware = Sender::new(&network)?;
    let mut offer = |class: &str, number: u8, more: Options<'_>| {
        let own = [(60, class.as_bytes()), (93, &[0, number]), (55, &[1, 3, 60, 66, 67])];
        firmware
            .ask("255.255.255.255:67", packet(1, DISCOVER, &[&own, more].concat()))
            .with_context(|| fs::read_to_string(&log).unwrap_or_default())
    };
    let (x64, arm64) = ("ipxe-x86_64.efi", "ipxe-arm64.efi");
    for (number, file) in [(0, "undionly.kpxe"), (7, x64), (9, x64), (11, arm64)] {
        let reply = offer("PXEClient", number, &[])?;
        assert_eq!((&*reply.boot_file(), reply.next_server()), (file, &[10, 11, 0, 1][..]));
    }
    for (number, file) in [(16, x64), (19, arm64)] {
        let reply = offer("HTTPClient", number, &[])?;
        assert_eq!(reply.boot_file(), format!("{URL}/loaders/{file}"));
        assert!(reply.option(60).is_some_and(|class| class.starts_with(b"HTTPClient")));
    }
    for number in [0, 7] {
        let reply = offer("PXEClient", number, &[(77, b"iPXE"), (175, &[0x13, 1, 1, 0x18, 1, 1])])?;
        assert_eq!(reply.boot_file(), format!("{URL}/ipxe"));
    }
    let weak = offer("PXEClient", 0, &[(77, b"iPXE"), (175, &[0x18, 1, 1])])?;
    assert_eq!(weak.boot_file(), weak_ipxe_gets);
    Ok(())
}

#[test]
fn dnsmasq_sends_every_firmware_to_lariat() -> Result<()> {
    sends_every_firmware_to_lariat("dnsmasq", "ipxe.pxe", |peer| {
        let mut dnsmasq = peer.command("dnsmasq");
        dnsmasq.args(["--no-daemon", "--port=0", "--no-ping", "--leasefile-ro"]);
        dnsmasq.args(["--conf-file=lariat.conf", "--dhcp-range=10.11.0.200,10.11.0.209"]);
        dnsmasq
    })
}

#[test]
fn kea_sends_every_firmware_to_lariat() -> Result<()> {
    sends_every_firmware_to_lariat("kea", &format!("{URL}/ipxe"), |peer| {
        let mut kea = peer.command("kea-dhcp4");
        kea.arg("-c").arg(checkout("tests/tests/dhcp_clients/kea.conf"));
        kea.env("KEA_PIDFILE_DIR", peer.folder()).env("KEA_LOCKFILE_DIR", peer.folder());
        kea
    })
}
