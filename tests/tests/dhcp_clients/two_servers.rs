//! Two servers on one link and one PostgreSQL.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use lariat_tests::{Network, Postgres, Server, wait_for};
use serde_json::{Value, json};

use crate::{
    DEADLINE,
    clients::{Client, Program},
    mac, subnet,
};

#[test]
fn clients_take_either_servers_offer_and_keep_their_leases_when_one_dies() -> Result<()> {
    let (network, postgres) = (Network::new()?, Postgres::new()?);
    let url = postgres.url();
    let on = |interface| ["--interface", interface, "--database-url", &url];
    let mut first = Server::start_with(network.namespace(), &on(Network::BRIDGE))?;
    let peer = network.add_peer(&mac(0x98))?;
    peer.ip("address add 10.11.0.200/24 dev eth0")?;
    let mut second = Server::stopped(&peer, &on("eth0"))?;
    fs::create_dir(second.data_dir())?;
    fs::copy(first.data_dir().join("secret.key"), second.data_dir().join("secret.key"))?;
    second.restart()?;
    second.apply(&json!({
        "version": 1,
        "subnets": {"private": subnet(11, json!({"lease_seconds": 30}))},
        "groups": {"rack": {"subnets": ["private"]}},
        "hosts": {"node01": {"group": "rack", "macs": [mac(1)]}},
    }))?;

    // It exits with 1, for the image that this site lacks or any other problem.
    let said = first.command()?.args(["doctor", "--json"]).output()?.stdout;
    let mut findings: Vec<Value> = serde_json::from_slice(&said)?;
    findings.retain(|it| it["check"] == "dhcp" || it["check"] == "server");
    assert!(
        findings.len() >= 2 && findings.iter().all(|it| it["verdict"] == "ok"),
        "{findings:#?}"
    );

    let start = |number| Client::start(Program::Dhclient, network.add_peer(&mac(number))?);
    let clients = [1, 101, 102, 103, 104].map(start).into_iter().collect::<Result<Vec<_>>>()?;
    let bound = clients.iter().map(|client| Ok(client.told("bound")?["ip"].clone()));
    let addresses = bound.collect::<Result<BTreeSet<_>>>()?;
    assert!(addresses.len() == 5 && !addresses.contains("10.11.0.200"), "{addresses:?}");

    // With the giver of the host's lease gone, it must turn to the other.
    if clients[0].told("bound")?["dhcp_server_identifier"] == "10.11.0.200" {
        std::mem::swap(&mut first, &mut second);
    }
    first.kill();
    let last_end: i64 = postgres.query("SELECT max(expires_at) FROM leases")?.trim().parse()?;
    let renewed = format!("SELECT address FROM leases WHERE expires_at > {last_end}");
    wait_for("the survivor to renew every lease", DEADLINE, || {
        let renewed: BTreeSet<_> = postgres.query(&renewed)?.lines().map(String::from).collect();
        Ok((renewed == addresses).then_some(()))
    })?;
    for kind in ["dhcp_refused", "dhcp_unanswered"] {
        assert_eq!(second.count_events("node01", kind)?, 0, "{:#?}", second.events("node01")?);
    }
    Ok(())
}
