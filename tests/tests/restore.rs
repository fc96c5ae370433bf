//! A backup is restored on a server at another address, under agents that are already installed.

use std::{fs, net::TcpListener, process::Command};

use anyhow::{Result, ensure};
use lariat_tests::{
    Firmware, GUEST_DEADLINE, Lab, MachineSpec, Network, Run, Server, scenario, wait_for,
};
use serde_json::{Value, json};

const NEW_ADDRESS: &str = "10.11.0.2";

fn declare_role(lab: &Lab, text: &str) -> Result<()> {
    let file = json!({"path": "/etc/greeting", "contents": {"inline": text}});
    let butane = json!({"variant": "fcos", "version": "1.4.0", "storage": {"files": [file]}});
    lab.server.apply(&json!({"version": 1, "roles": {"greeting": {"butane": butane.to_string()}}}))
}

fn show(lab: &Lab, name: &str) -> Result<Value> {
    lab.server.lariat_json(&format!("host show {name}"))
}

fn config_comes_to(lab: &Lab, name: &str, state: &str) -> Result<()> {
    wait_for(&format!("the config to be {state}"), GUEST_DEADLINE, || {
        Ok((show(lab, name)?["config"]["state"] == state).then_some(()))
    })
}

/// Gives the new address to agents, while nothing answers there.
fn announce(lab: &mut Lab) -> Result<()> {
    let both = format!("{},{NEW_ADDRESS}", Network::IPV4);
    lab.server.restart_with(&["--interface", Network::BRIDGE, "--advertise", &both])
}

fn on_the_folder(lab: &Lab, verb: &str) -> Result<String> {
    let (file, data_dir) = (lab.network.namespace().folder().join("backup"), lab.server.data_dir());
    let mut command = Command::new(Server::binary()?);
    command.env_clear().arg(verb).arg(file).arg("--data-dir").arg(data_dir).run()
}

/// The server is lost with its disk and its address, and another takes its place.
fn restore_elsewhere(lab: &mut Lab) -> Result<String> {
    lab.server.kill();
    fs::remove_dir_all(lab.server.data_dir())?;
    let (namespace, bridge) = (lab.network.namespace(), Network::BRIDGE);
    namespace.ip(&format!("address delete {}/24 dev {bridge}", Network::IPV4))?;
    namespace.ip(&format!("address delete {}/64 dev {bridge}", Network::IPV6))?;
    namespace.ip(&format!("address add {NEW_ADDRESS}/24 dev {bridge}"))?;
    let said = on_the_folder(lab, "restore")?;
    lab.server.restart_with(&["--interface", bridge]).map(|()| said)
}

#[test]
fn an_agent_follows_a_restore_to_a_new_address_and_keeps_its_later_config() {
    scenario(|lab| {
        let container = lab.add_container("box", "52:54:00:00:0c:01")?;
        declare_role(lab, "before the backup")?;
        lab.server.lariat("host set box roles=[greeting]")?;
        container.shell(&lab.server.lariat("host enroll box")?)?;
        config_comes_to(lab, "box", "current")?;
        announce(lab)?;
        wait_for("the agent to hear of the new address", GUEST_DEADLINE, || {
            Ok(container
                .shell(&format!("grep -rqF {NEW_ADDRESS}: /var/lib/lariat /etc/lariat"))
                .ok())
        })?;
        on_the_folder(lab, "backup")?;
        declare_role(lab, "after the backup")?;
        config_comes_to(lab, "box", "current")?;
        let agent = || container.shell("systemctl show lariat-agent --property MainPID");
        let (greeting, process) = (|| container.shell("cat /etc/greeting"), agent()?);

        restore_elsewhere(lab)?;
        config_comes_to(lab, "box", "held")?;
        assert_eq!(greeting()?, "after the backup");
        declare_role(lab, "after the restore")?;
        config_comes_to(lab, "box", "current")?;
        assert_eq!((greeting()?.as_str(), agent()?), ("after the restore", process));
        Ok(())
    });
}

#[test]
fn a_grant_in_the_backup_neither_reinstalls_nor_restarts_the_machine() {
    scenario(|lab| {
        announce(lab)?;
        let name = &lab.add_machine(MachineSpec::new(Firmware::Bios))?;
        lab.server.lariat(&format!("host provision {name} --yes --wait"))?;
        lab.ensure_in_production(name)?;
        lab.ssh(name, "echo precious >data && sync")?;
        let boot = |lab: &Lab| lab.ssh(name, "cat /proc/sys/kernel/random/boot_id");
        let first_boot = boot(lab)?;

        // The backup catches a reinstall that waits for its image, and that is never carried out.
        let listener = lab.network.namespace().enter(|| Ok(TcpListener::bind("127.0.0.1:0")?))?;
        let mirror = format!("http://{}", listener.local_addr()?);
        let slow = json!({"family": "fedora-coreos", "stream": "stable", "mirror": mirror});
        lab.server.apply(&json!({"version": 1, "images": {"slow": slow}}))?;
        lab.server.lariat(&format!("host set {name} image=slow"))?;
        lab.server.lariat(&format!("host provision {name} --erase --yes"))?;
        on_the_folder(lab, "backup")?;

        let said = restore_elsewhere(lab)?;
        ensure!(said.contains(&format!("cancelled the open grants of {name}")), "{said}");
        let seen = show(lab, name)?["last_seen"].take();
        lab.wait_for_host(name, "a check-in", |_| Ok(show(lab, name)?["last_seen"] != seen))?;
        assert_eq!(boot(lab)?, first_boot);

        // Even from the network, it boots its disk.
        let count = |lab: &Lab, kind| lab.server.count_events(name, kind);
        let (sent_to_disk, switched) =
            (count(lab, "disk_script_served")?, count(lab, "power_requested")?);
        lab.machine(name)?.ipmitool("chassis bootdev pxe")?;
        lab.machine(name)?.ipmitool("chassis power cycle")?;
        wait_for("the machine to boot again", GUEST_DEADLINE, || {
            Ok(boot(lab).ok().filter(|boot| *boot != first_boot))
        })?;
        assert_eq!(lab.ssh(name, "cat data")?, "precious");
        ensure!(count(lab, "disk_script_served")? > sent_to_disk, "it did not ask the network");
        assert_eq!((count(lab, "leave_granted")?, count(lab, "power_requested")?), (1, switched));
        assert_eq!(lab.server.host(name)?.state, "built");
        Ok(())
    });
}
