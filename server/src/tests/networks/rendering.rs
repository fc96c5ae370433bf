use std::fs;

use serde_json::{Value, json};

use super::{put_group, put_host, server, wiring, wiring_with};
use crate::tests::{
    support::{Node, TestServer, assert_says, mac},
    templates::{render, valid_config},
};

const KEYFILES: &str = "/etc/NetworkManager/system-connections";
const NETWORKD: &str = "/etc/systemd/network";

/// Through an override that calls the macro, as Flatcar's templates do.
async fn networkd_config(server: &TestServer, stage: &str) -> Value {
    let template = format!(
        "{{% from 'network.yaml' import networkd_files %}}\nignition: {{version: 3.3.0}}\n\
         storage:\n  files:\n{{{{ networkd_files('{stage}') }}}}\n"
    );
    fs::write(server.dir().join("boot-templates/live.yaml"), template).unwrap();
    valid_config(server, "live").await
}

fn keyfile(config: &Value, link: &str) -> String {
    Node::file(config, &format!("{KEYFILES}/lariat-{link}.nmconnection"))
}

fn networkd_file(config: &Value, name: &str) -> String {
    Node::file(config, &format!("{NETWORKD}/20-lariat{name}"))
}

#[tokio::test]
async fn networkmanager_gets_a_keyfile_for_each_link() {
    let config = valid_config(&server().await, "ignition").await;
    assert!(!config.to_string().contains("lariat.nmconnection"));
    assert_eq!(
        keyfile(&config, "lan1"),
        "[connection]\nid=lan1\nuuid=6c617269-6174-8000-8000-000000000000\ntype=ethernet\n\
         autoconnect-retries=0\nmaster=bond0\nslave-type=bond\n\n\
         [ethernet]\nmac-address=02:00:00:00:00:01\nmtu=9000\n"
    );
    assert_eq!(
        keyfile(&config, "bond0"),
        "[connection]\nid=bond0\nuuid=6c617269-6174-8000-8000-000000000003\ntype=bond\n\
         interface-name=bond0\nautoconnect-retries=0\nmaster=br0\nslave-type=bridge\n\n\
         [ethernet]\ncloned-mac-address=02:00:00:00:00:02\nmtu=9000\n\n\
         [bond]\nmode=802.3ad\nmiimon=100\nlacp_rate=fast\nxmit_hash_policy=layer3+4\n"
    );
    assert_says(
        keyfile(&config, "br0"),
        &["cloned-mac-address=02:00:00:00:00:02\nmtu=1500\n\n[bridge]\nstp=false\n\n\
           [ipv4]\nmethod=manual\naddress1=198.18.11.10/24\ndns=198.18.11.2;\n\
           dns-search=example.com;\n\n[ipv6]\nmethod=disabled\n"],
    );
    assert_says(
        keyfile(&config, "bond0.20"),
        &["mtu=9000\n\n[vlan]\nid=20\nparent=6c617269-6174-8000-8000-000000000003\n\n\
           [ipv4]\nmethod=manual\naddress1=198.18.20.10/24\n\
           route1=198.19.0.0/16,198.18.20.254\ndns=198.19.0.53;\n"],
    );
    assert_says(keyfile(&config, "wan"), &["gateway=198.18.30.1\n", "=2001:db8:11::10/64\n"]);
}

#[tokio::test]
async fn networkd_matches_nics_by_permanent_mac_and_loses_its_catch_alls() {
    let config = networkd_config(&server().await, "installed").await;
    assert_eq!(
        networkd_file(&config, "-lan1.network"),
        "[Match]\nPermanentMACAddress=02:00:00:00:00:01\nType=ether\n\n\
         [Link]\nRequiredForOnline=no\nMTUBytes=9000\n\n\
         [Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\nBond=bond0\n"
    );
    assert_eq!(
        networkd_file(&config, "-bond0.netdev"),
        "[NetDev]\nName=bond0\nKind=bond\nMACAddress=02:00:00:00:00:02\nMTUBytes=9000\n\n\
         [Bond]\nMode=802.3ad\nMIIMonitorSec=100ms\nLACPTransmitRate=fast\n\
         TransmitHashPolicy=layer3+4\n"
    );
    assert_says(networkd_file(&config, "-bond0.network"), &["Bridge=br0\nVLAN=bond0.20\n"]);
    assert_says(networkd_file(&config, "-br0.netdev"), &["MACAddress=02:00:00:00:00:02\n"]);
    assert_eq!(
        networkd_file(&config, "-bond0.20.network"),
        "[Match]\nName=bond0.20\n\n[Link]\nRequiredForOnline=yes\nMTUBytes=9000\n\n\
         [Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\nAddress=198.18.20.10/24\n\
         DNS=198.19.0.53\nDomains=example.com\n\n\
         [Route]\nDestination=198.19.0.0/16\nGateway=198.18.20.254\n"
    );
    assert_eq!(Node::file(&config, &format!("{NETWORKD}/zz-default.network")), "");
}

#[tokio::test]
async fn the_first_gateway_wins_unless_another_is_named_and_far_dns_servers_follow_it() {
    let server = server().await;
    let no_route = || ("vlans/bond0.20/routes", json!([]));
    for (chosen, winner) in [(json!([]), "br0"), (json!(["external"]), "wan")] {
        put_group(&server, wiring_with(&[no_route(), ("default_route", chosen)])).await.ok();
        let config = valid_config(&server, "ignition").await;
        for link in ["br0", "bond0.20", "wan"] {
            let file = keyfile(&config, link);
            assert_eq!(file.contains("gateway="), link == winner, "{file}");
            assert_eq!(file.contains("198.19.0.53"), link == winner, "{file}");
        }
    }
}

#[tokio::test]
async fn a_hosts_network_replaces_its_groups_and_may_name_macs() {
    let server = server().await;
    let network = json!({
        "ethernets": {"a": {"nic": mac(3)}, "b": {"nic": 1}},
        "bonds": {"team": {"interfaces": ["a", "b"], "primary": "b", "subnets": ["private"]}},
    });
    put_host(&server, json!({"subnets": ["private"], "network": network})).await.ok();
    assert_eq!(server.host("n1").await["effective"]["network"], network);
    let config = valid_config(&server, "ignition").await;
    assert!(!config.to_string().contains("bond0"));
    assert_says(keyfile(&config, "team"), &["=02:00:00:00:00:03\n", "mode=active-backup\n"]);
    assert_says(keyfile(&config, "b"), &["[bond-port]\nprio=1\n"]);
    let config = networkd_config(&server, "installed").await;
    assert_says(networkd_file(&config, "-b.network"), &["PrimarySlave=yes\n"]);
}

#[tokio::test]
async fn without_a_network_the_subnets_keys_go_on_the_nic_that_booted() {
    let server = server().await;
    let storage = json!({
        "purpose": "private", "cidr": "198.18.20.0/24", "mtu": 9000, "search": ["san.example.com"],
        "routes": [{"to": "198.19.0.0/16", "via": "198.18.20.254"}],
    });
    server.put("/v1/subnets/storage", storage).await.ok();
    server.put_host(1, json!({"subnets": ["storage"]})).await.ok();
    assert_says(
        Node::file(
            &valid_config(&server, "ignition").await,
            &format!("{KEYFILES}/lariat.nmconnection"),
        ),
        &["mtu=9000\n\n[ipv4]\nmethod=manual\naddress1=198.18.20.10/24\n\
           route1=198.19.0.0/16,198.18.20.254\ndns-search=example.com;san.example.com;\n"],
    );
    assert_eq!(
        networkd_file(&networkd_config(&server, "installed").await, ".network"),
        "[Match]\nPermanentMACAddress=02:00:00:00:00:01\nType=ether\n\n[Link]\nMTUBytes=9000\n\n\
         [Network]\nDHCP=no\nIPv6AcceptRA=yes\nAddress=198.18.20.10/24\n\
         Domains=example.com san.example.com\n\n\
         [Route]\nDestination=198.19.0.0/16\nGateway=198.18.20.254\n"
    );
}

#[tokio::test]
async fn the_live_system_keeps_to_dhcp_on_one_nic_and_to_its_override() {
    let server = server().await;
    assert_says(render(&server, "install").await, &[" BOOTIF=01-02-00-00-00-00-01 "]);
    fs::write(server.dir().join("boot-templates/live.nmconnection"), "{{ network.mac }}").unwrap();
    let config = valid_config(&server, "live").await;
    assert_eq!(Node::file(&config, &format!("{KEYFILES}/lariat.nmconnection")), mac(1));
    assert_says(networkd_file(&networkd_config(&server, "live").await, ".network"), &["DHCP=ipv4"]);
}

#[tokio::test]
async fn live_puts_the_way_to_the_server_on_the_kernel_line() {
    let server = server().await;
    let edits = [
        ("live", json!(true)),
        ("vlans/vlan11", json!({"id": 11, "link": "bond0"})),
        ("bridges/br0/interfaces", json!(["vlan11"])),
        ("bridges/br0/mtu", json!(1400)),
        ("bridges/br0/routes", json!([{"to": "10.0.0.0/8", "via": "198.18.11.254"}])),
    ];
    put_group(&server, wiring_with(&edits)).await.ok();
    let script = render(&server, "install").await;
    assert!(!script.contains("BOOTIF"));
    assert_says(
        script,
        &["-01 ifname=lariat2:02:00:00:00:00:02 ifname=lariat1:02:00:00:00:00:01 \
           bond=bond0:lariat2,lariat1:mode=802.3ad,miimon=100,lacp_rate=fast,xmit_hash_policy=layer3+4 \
           vlan=vlan11:bond0 bridge=br0:vlan11 \
           ip=198.18.11.10::198.18.11.1:255.255.255.0::br0:none:1400 \
           rd.route=10.0.0.0/8:198.18.11.254:br0 rd.md=0"],
    );
    let (live, installed) =
        (valid_config(&server, "live").await, valid_config(&server, "ignition").await);
    assert_eq!(keyfile(&live, "wan"), keyfile(&installed, "wan"));
}

#[tokio::test]
async fn the_largest_network_renders() {
    let server = server().await;
    let mut network = wiring();
    for id in 100..158 {
        network["vlans"][format!("vlan{id}")] = json!({"id": id, "link": "bond0"});
    }
    let route = |number| json!({"to": format!("10.{number}.0.0/16"), "via": "198.18.20.254"});
    network["vlans"]["bond0.20"]["routes"] = (0..16).map(route).collect();
    put_group(&server, network).await.ok();
    assert_says(keyfile(&valid_config(&server, "ignition").await, "vlan157"), &["id=157\n"]);
    let config = networkd_config(&server, "installed").await;
    assert_says(networkd_file(&config, "-vlan157.netdev"), &["Id=157\n"]);
}
