//! A machine on a bond, a bridge and a VLAN, under the real NetworkManager and systemd-networkd.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_tests::{Firmware, Lab, MachineSpec, Vlan, scenario, wait_for};
use serde_json::{Value, json};

#[test]
fn machine_is_installed_over_a_bond_and_comes_up_from_disk_on_it_with_a_vlan() {
    scenario(|lab| {
        let _vlan = Vlan::add(&lab.network, 20, "10.20.0.1/24")?;
        let storage = json!({"purpose": "private", "cidr": "10.20.0.0/24", "mtu": 1400});
        lab.server.apply(&json!({"version": 1, "subnets": {"storage": storage}}))?;
        let keys = json!({
            "subnets": ["mgmt", "private", "tenants", "storage"],
            "network": {
                "ethernets": {"lan1": {"nic": 1}, "lan2": {"nic": 2}},
                "bonds": {"bond0": {"interfaces": ["lan1", "lan2"], "primary": "lan2", "mtu": 9000}},
                "bridges": {
                    "br0": {"interfaces": ["bond0"], "subnets": ["private", "tenants"], "mtu": 1500},
                },
                "vlans": {
                    "san": {
                        "id": 20, "link": "bond0", "subnets": ["storage"],
                        "routes": [{"to": "10.21.0.0/16", "via": "10.20.0.1"}],
                    },
                },
                "live": true,
            },
        });
        let spec = MachineSpec { nics: 2, ..MachineSpec::new(Firmware::Bios) };
        let node = &lab.add_machine_with(spec, keys)?;

        lab.server.lariat(&format!("host provision {node} --yes --wait"))?;
        lab.ensure_in_production(node)?;
        ensure_only_the_firmware_asked_dhcp(lab, node)?;
        ensure_wired(lab, node).context("under NetworkManager")?;

        switch_to_networkd(lab, node)?;
        ensure_wired(lab, node).context("under systemd-networkd")
    });
}

/// So the live system had its network from the kernel line, and then from the keyfiles.
fn ensure_only_the_firmware_asked_dhcp(lab: &Lab, node: &str) -> Result<()> {
    let events = lab.server.events(node)?;
    let mut later = events.iter().skip_while(|event| event.kind != "http_requested").peekable();
    ensure!(later.peek().is_some(), "{events:#?}");
    ensure!(!later.any(|event| event.kind.starts_with("dhcp_")), "{events:#?}");
    Ok(())
}

fn ensure_wired(lab: &Lab, node: &str) -> Result<()> {
    let addresses = lab.server.host(node)?.addresses;
    for subnet in ["private", "tenants", "storage"] {
        lab.network.ping(addresses[subnet]).context(subnet)?;
    }

    let text = lab.ssh(node, "ip -details -json address")?;
    let links: Vec<Value> = serde_json::from_str(&text)?;
    let link = |name: &str| links.iter().find(|link| link["ifname"] == name).context(text.clone());
    let macs = lab.machine(node)?.macs();
    let mut ports: Vec<_> = (links.iter().filter(|link| link["master"] == "bond0"))
        .map(|port| &port["linkinfo"]["info_slave_data"])
        .map(|port| json!([port["perm_hwaddr"], port["state"]]))
        .collect();
    ports.sort_by_key(Value::to_string);
    assert_eq!(ports, [json!([macs[0], "BACKUP"]), json!([macs[1], "ACTIVE"])], "{text}");

    let bond = &link("bond0")?["linkinfo"]["info_data"];
    assert_eq!(json!([bond["mode"], bond["miimon"]]), json!(["active-backup", 100]));
    assert_eq!(link("bond0")?["master"], "br0");
    assert_eq!(link("san")?["link"], "bond0");
    assert_eq!(link("san")?["linkinfo"]["info_data"]["id"], 20);
    for (name, mtu) in [("bond0", 9000), ("br0", 1500), ("san", 1400)] {
        let found = json!([link(name)?["address"], link(name)?["mtu"]]);
        assert_eq!(found, json!([macs[0], mtu]), "{name}");
    }

    let routes = lab.ssh(node, "ip -4 route")?;
    ensure!(routes.contains("10.21.0.0/16 via 10.20.0.1 dev san"), "{routes}");
    ensure!(routes.contains("default via 10.11.0.1 dev br0"), "{routes}");
    ensure!(routes.matches("default").count() == 1, "{routes}");
    Ok(())
}

/// The lab has no Flatcar, so the files that it would get are handed to this OS's networkd.
fn switch_to_networkd(lab: &Lab, node: &str) -> Result<()> {
    let template = lab.server.data_dir().join("boot-templates/live.yaml");
    fs::write(template, include_str!("node_networks/networkd.yaml"))?;
    let config = lab.server.lariat(&format!("host render {node} live"))?;
    let config: Value = serde_json::from_str(&config)?;

    let mut script = String::new();
    for file in config["storage"]["files"].as_array().context("no files")? {
        let source = file["contents"]["source"].as_str().context("no source")?;
        let text = source.trim_start_matches("data:,").replace('%', r"\x");
        script += &format!("printf %b '{text}' >{}\n", file["path"]);
    }
    script += include_str!("node_networks/to-networkd");
    lab.ssh(node, &format!("cat >switch <<'END'\n{script}END\nsudo systemd-run bash $PWD/switch"))?;
    wait_for("networkd to be online", Duration::from_secs(300), || {
        Ok(lab.ssh(node, "test -e /run/on-networkd").ok().map(drop))
    })
}
