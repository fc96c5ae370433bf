//! The server on a real interface, with no guest: a real DHCP client, and what stands in its way.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::Result;
use lariat_tests::{Namespace, Network, Run, Server, wait_for};
use serde_json::json;

const MACS: [&str; 2] = ["52:54:00:00:00:01", "52:54:00:00:00:02"];

fn server_with_a_host(network: &Network) -> Result<Server> {
    let server = Server::start(network)?;
    server.apply(&json!({
        "version": 1,
        "groups": {"rack": {"subnets": ["private"]}},
        "hosts": {"node01": {"group": "rack", "macs": MACS}},
    }))?;
    Ok(server)
}

/// Asks with BusyBox's client. The error holds what it printed.
fn lease(peer: &Namespace) -> Result<String> {
    let script = "busybox udhcpc -i eth0 -f -q -n -t 3 -T 1 -s /bin/true 2>&1";
    peer.command("sh").args(["-c", script]).run()
}

#[test]
fn known_nic_gets_its_lease_which_outlives_a_crash_and_others_get_nothing() -> Result<()> {
    let network = Network::new()?;
    let mut server = server_with_a_host(&network)?;
    assert!(lease(&network.add_peer("52:54:00:00:00:99")?).is_err());
    assert!(
        lease(&network.add_peer(MACS[0])?)?.contains("lease of 10.11.0.10 obtained from 10.11.0.1")
    );

    server.restart()?;
    assert!(lease(&network.add_peer(MACS[1])?).is_err());
    wait_for("the reason on the timeline", Duration::from_secs(20), || {
        Ok(server.lariat("host events node01")?.contains("other NIC").then_some(()))
    })
}

#[test]
fn without_an_interface_no_dhcp_or_tftp_port_is_opened() -> Result<()> {
    let network = Network::new()?;
    let _server = Server::start_with(network.namespace(), &[])?;
    let udp = network.namespace().command("cat").args(["/proc/net/udp", "/proc/net/udp6"]).run()?;
    assert_eq!(udp.lines().count(), 2, "more than the two headings:\n{udp}");
    Ok(())
}

#[test]
fn plain_http_gives_other_machines_boot_files_and_no_api() -> Result<()> {
    let network = Network::new()?;
    let server = server_with_a_host(&network)?;
    let peer = network.add_peer("52:54:00:00:00:99")?;
    peer.ip("address add 10.11.0.99/24 dev eth0")?;
    let get = |url: &str| {
        let mut curl = peer.command("curl");
        curl.args(["-sS", "--noproxy", "*", "-w", "%{http_code}", url]);
        curl.arg("--cacert").arg(server.data_dir().join("ca.pem")).run()
    };
    assert!(get("http://10.11.0.1:8080/boot/ipxe")?.starts_with("#!ipxe"));
    for path in ["/", "/sign-in", "/v1/hosts", "/api/hosts/facts"] {
        let reply = get(&format!("http://10.11.0.1:8080{path}"))?;
        assert!(reply.contains("https://10.11.0.1:8443") && reply.ends_with("403"), "{reply}");
    }
    assert!(get("https://10.11.0.1:8443/v1/hosts")?.ends_with("401"));
    Ok(())
}

#[test]
fn port_in_use_is_named() -> Result<()> {
    let network = Network::new()?;
    for (port, service) in [(67, "DHCP on br0"), (69, "TFTP on 10.11.0.1")] {
        let _other = network.namespace().enter(|| Ok(UdpSocket::bind(("0.0.0.0", port))?))?;
        let refusal =
            Server::start(&network).err().map(|error| format!("{error:#}")).unwrap_or_default();
        assert!(refusal.contains(service) && refusal.contains("already in use"), "{refusal}");
    }
    Ok(())
}

#[test]
fn missing_privilege_is_named() -> Result<()> {
    let network = Network::new()?;
    // The checkout may be where nobody else can read it.
    let dir = tempfile::tempdir()?;
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o777))?;
    fs::copy(Server::binary()?, dir.path().join("lariat"))?;

    let mut serve = network.namespace().command("setpriv");
    serve.args(["--reuid=65534", "--regid=65534", "--clear-groups", "./lariat", "serve"]);
    serve.args(["--interface", Network::BRIDGE, "--data-dir", "data"]).current_dir(&dir);
    let refusal = serve.run().expect_err("it may not open port 67").to_string();
    assert!(refusal.contains("port 67") && refusal.contains("CAP_NET_BIND_SERVICE"), "{refusal}");
    Ok(())
}

#[test]
fn dig_answers_for_a_host_as_soon_as_it_is_added() -> Result<()> {
    let network = Network::new()?;
    let server = server_with_a_host(&network)?;
    server.apply(&json!({"version": 1, "domain": "lab.test"}))?;
    let peer = network.add_peer("52:54:00:00:00:99")?;
    peer.ip("address add 10.11.0.99/24 dev eth0")?;
    let dig =
        |words: &str| peer.command("dig").args(["-r", "@10.11.0.1"]).args(words.split(' ')).run();
    assert!(dig("node02.lab.test")?.contains("NXDOMAIN"));

    let node02 = json!({"group": "rack", "macs": ["52:54:00:00:00:03"]});
    server.apply(&json!({"version": 1, "hosts": {"node02": node02}}))?;
    for transport in ["+notcp", "+tcp"] {
        assert_eq!(dig(&format!("+short {transport} node02.lab.test"))?.trim(), "10.11.0.11");
        assert_eq!(dig(&format!("+short {transport} -x 10.11.0.11"))?.trim(), "node02.lab.test.");
    }
    assert!(dig("elsewhere.test")?.contains("REFUSED"));
    Ok(())
}

#[test]
fn beside_another_dns_server_it_warns_and_serves_the_rest() -> Result<()> {
    let network = Network::new()?;
    let _other = network.namespace().enter(|| Ok(UdpSocket::bind(("0.0.0.0", 53))?))?;
    let server = server_with_a_host(&network)?;
    let log = server.log();
    assert!(log.lines().any(|line| line.contains("DNS") && line.contains("in use")), "{log}");
    assert!(lease(&network.add_peer(MACS[0])?)?.contains("lease of 10.11.0.10"));
    Ok(())
}
