//! `lariat doctor`, before a start and beside a running server, with each trouble provoked.

use std::{
    fs,
    net::UdpSocket,
    os::unix::fs::PermissionsExt,
    process::Command,
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use lariat_tests::{Daemon, Namespace, Network, Server};
use serde_json::{Value, json};

/// Each finding as a line. The status must say whether one is a problem.
fn findings(doctor: &mut Command) -> Result<String> {
    let output = doctor.arg("--json").output()?;
    let findings: Vec<Value> = serde_json::from_slice(&output.stdout)?;
    let has_problem = findings.iter().any(|finding| finding["verdict"] == "problem");
    assert_eq!(output.status.success(), !has_problem, "{findings:#?}");
    let line = |finding: &Value| {
        assert_eq!(finding["verdict"] == "ok", finding["remedy"].is_null(), "{finding}");
        let words = ["verdict", "check", "message", "remedy"].map(|key| finding[key].as_str());
        words.into_iter().flatten().collect::<Vec<_>>().join(" ") + "\n"
    };
    Ok(findings.iter().map(line).collect())
}

#[track_caller]
fn assert_finds(findings: &str, wanted: &[[&str; 2]]) {
    for [start, phrase] in wanted {
        let is_found =
            findings.lines().any(|line| line.starts_with(start) && line.contains(phrase));
        assert!(is_found, "no `{start}` with `{phrase}` in:\n{findings}");
    }
}

fn dnsmasq(network: &Network) -> Result<(Daemon, Namespace)> {
    let peer = network.add_peer("52:54:00:00:00:98")?;
    peer.ip("address add 10.11.0.2/24 dev eth0")?;
    let mut dnsmasq = peer.command("dnsmasq");
    dnsmasq.args([
        "--no-daemon",
        "--port=0",
        "--no-ping",
        "--leasefile-ro",
        "--conf-file=/dev/null",
    ]);
    dnsmasq.arg("--dhcp-range=10.11.0.200,10.11.0.209");
    Ok((Daemon::start(&mut dnsmasq, &peer.folder().join("log"))?, peer))
}

#[test]
fn before_a_start_it_names_taken_ports_missing_privileges_and_another_server() -> Result<()> {
    let network = Network::new()?;
    // The checkout may be where nobody else can read it.
    let dir = tempfile::tempdir()?;
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o755))?;
    fs::copy(Server::binary()?, dir.path().join("lariat"))?;
    let doctor = |user: u16| {
        let mut doctor = network.namespace().command("setpriv");
        doctor.args([&format!("--reuid={user}"), "./lariat", "doctor", "--interface", "br0"]);
        findings(doctor.args(["--data-dir", "data"]).current_dir(&dir).env_remove("LARIAT_URL"))
    };

    let healthy = doctor(0)?;
    assert_finds(
        &healthy,
        &[["ok ports", "br0"], ["ok loaders", "undionly"], ["ok dhcp", "no other"]],
    );
    assert!(!healthy.contains("problem") && !dir.path().join("data").exists(), "{healthy}");
    assert_finds(
        &doctor(65_534)?,
        &[["problem privileges", "CAP_NET_BIND_SERVICE"], ["problem privileges", "--data-dir"]],
    );

    let _rival = dnsmasq(&network)?;
    let take = |port| network.namespace().enter(|| Ok(UdpSocket::bind(("0.0.0.0", port))?));
    let _taken = [take(69)?, take(53)?];
    assert_finds(
        &doctor(0)?,
        &[["problem ports", "other TFTP"], ["warning ports", "DNS"], ["warning dhcp", "10.11.0.2"]],
    );
    Ok(())
}

#[test]
fn a_running_server_weighs_what_it_finds_against_its_inventory() -> Result<()> {
    let network = Network::new()?;
    let bind = |port| network.namespace().enter(|| Ok(UdpSocket::bind(("0.0.0.0", port))?));
    let (_other_dns, ntp) = (bind(53)?, bind(123)?);
    // No real time server can be made to say that it is an hour later.
    thread::spawn(move || {
        let mut packet = [0; 48];
        while let Ok((_, from)) = ntp.recv_from(&mut packet) {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            packet[..2].copy_from_slice(&[0x24, 2]);
            packet[40..44].copy_from_slice(&((now + 2_208_988_800 + 3_630) as u32).to_be_bytes());
            _ = ntp.send_to(&packet, from);
        }
    });
    let server = Server::start(&network)?;
    let doctor = || findings(server.command()?.arg("doctor"));
    let set = |keys: &str| server.lariat(&format!("subnet set private {keys}"));

    set("pool=10.11.0.200-10.11.0.209")?;
    let healthy = doctor()?;
    assert_finds(
        &healthy,
        &[["ok dhcp", "no other"], ["warning ports", "DNS"], ["warning images", "no image"]],
    );
    assert!(!healthy.contains("problem"), "{healthy}");

    let _rival = dnsmasq(&network)?;
    set("dns=[10.11.0.1] ntp=[10.11.0.1]")?;
    let fcos =
        json!({"family": "fedora-coreos", "stream": "stable", "mirror": "http://127.0.0.1:9"});
    server.apply(&json!({"version": 1, "images": {"fcos": fcos}}))?;
    assert_finds(
        &doctor()?,
        &[
            ["problem dhcp", "10.11.0.2, answers on br0"],
            ["problem ports", "other DNS"],
            ["problem clock", "behind the NTP server"],
            ["warning images", "lariat image pull fcos"],
        ],
    );

    set("dhcp=proxy")?;
    assert_finds(&doctor()?, &[["ok dhcp", "10.11.0.2"]]);
    Ok(())
}
