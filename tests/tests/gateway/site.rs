//! A node on the lab's network, an outside namespace, and gateways between them.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_tests::{Container, Lab, Namespace, Run, checkout, wait_for};
use serde_json::{Value, json};

use crate::traffic::Connection;

// Each pair is IPv4 and then IPv6.
pub(crate) const NODE: [&str; 2] = ["10.11.0.200", "2001:db8:11::200"];
/// The inside subnets' `gateway`.
pub(crate) const ROUTER: [&str; 2] = ["10.11.0.254", "2001:db8:11::254"];
/// The outside subnets' `gateway`.
const UPSTREAM: [&str; 2] = ["198.51.100.1", "2001:db8:e::1"];
/// Beyond that, so only a default route leads there.
pub(crate) const FAR: [&str; 2] = ["203.0.113.9", "2001:db8:f::9"];
pub(crate) const NAT_ADDRESS: &str = "198.51.100.250";
pub(crate) const NEXT_HOP: &str = "2001:db8:e::250";
/// In the IPMI subnet. The outside has it, as if its router led there too.
pub(crate) const BMC: &str = "10.10.0.250";

const DEADLINE: Duration = Duration::from_secs(240);

pub(crate) struct Site<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) node: Namespace,
    pub(crate) outside: Namespace,
}

impl<'a> Site<'a> {
    pub(crate) fn new(lab: &'a Lab) -> Result<Self> {
        let node = lab.network.add_peer("52:54:00:00:0d:ff")?;
        add_addresses(&node, "eth0", NODE, ROUTER)?;

        let outside = Namespace::new()?;
        outside.ip("link add wan address 52:54:00:00:0e:ff up type bridge mcast_snooping 0")?;
        outside.ip(&format!("address add {}/24 dev wan", UPSTREAM[0]))?;
        outside.ip(&format!("address add {}/64 dev wan nodad", UPSTREAM[1]))?;
        for address in [FAR[0], FAR[1], BMC] {
            outside.ip(&format!("address add {address} dev lo"))?;
        }

        let file = outside.folder().join("keepalived");
        let version = Command::new(checkout("tests/scripts/pack-keepalived")).arg(&file).run()?;
        lab.server.apply(&json!({
            "version": 1,
            "artifacts": {format!("keepalived-{version}"): {"file": file}},
            "params": {
                "keepalived_version": version,
                "gateway_inside": ["private", "tenants"],
                "gateway_outside": ["external", "external6"],
            },
            "subnets": {
                "private": {
                    "purpose": "private", "cidr": "10.11.0.0/24", "gateway": ROUTER[0],
                    "range": "10.11.0.10-10.11.0.199", "dhcp": "serve",
                },
                "tenants": {"purpose": "public", "cidr": "2001:db8:11::/64", "gateway": ROUTER[1]},
                "external": {"purpose": "public", "cidr": "198.51.100.0/24", "gateway": UPSTREAM[0]},
                "external6": {"purpose": "public", "cidr": "2001:db8:e::/64", "gateway": UPSTREAM[1]},
            },
            "groups": {
                "gateways": {
                    "image": "coreos",
                    "roles": ["gateway"],
                    "subnets": ["mgmt", "private", "tenants", "external", "external6"],
                    "network": {
                        "ethernets": {
                            "lan": {"nic": 1, "subnets": ["private", "tenants"]},
                            "wan": {"nic": 2, "subnets": ["external", "external6"]},
                        },
                        "default_route": ["external", "external6"],
                    },
                },
            },
        }))?;
        Ok(Self { lab, node, outside })
    }

    /// `gwNUMBER`, whose second NIC leads to the outside's `portNUMBER`. It has a table of
    /// somebody else's, and the addresses that a build would have given it.
    pub(crate) fn add_gateway(&self, number: u8) -> Result<Container> {
        let (server, name) = (&self.lab.server, &format!("gw{number}"));
        let macs = ["0d", "0e"].map(|side| format!("52:54:00:00:{side}:{number:02x}"));
        let gateway = self.lab.add_container(name, &macs[0])?;
        server
            .apply(&json!({"version": 1, "hosts": {name: {"group": "gateways", "macs": macs}}}))?;

        let (inside, addresses) = (&gateway.namespace, server.host(name)?.addresses);
        self.outside.ip(&format!(
            "link add port{number} master wan up type veth peer name enp{number}s0 address {} netns {}",
            macs[1],
            inside.name()
        ))?;
        inside.ip(&format!("address replace {}/64 dev eth0 nodad", addresses["tenants"]))?;
        let own = ["external", "external6"].map(|subnet| addresses[subnet].to_string());
        add_addresses(inside, &format!("enp{number}s0"), [&own[0], &own[1]], UPSTREAM)?;
        gateway.shell("nft add table inet other")?;

        gateway.shell(&server.lariat(&format!("host enroll {name}"))?)?;
        self.settle().map(|()| gateway)
    }

    pub(crate) fn set_param(&self, name: &str, value: Value) -> Result<()> {
        self.lab.server.apply(&json!({"version": 1, "params": {name: value}}))?;
        self.settle()
    }

    /// Waits until each host has its config, and finds that no two were changing at once.
    fn settle(&self) -> Result<()> {
        let server = &self.lab.server;
        let settled = wait_for("the gateways' config", DEADLINE, || {
            let hosts: Vec<Value> = server.lariat_json("host list")?;
            let count = |state| hosts.iter().filter(|it| it["config"]["state"] == state).count();
            ensure!(count("pending") <= 1, "both are changing");
            ensure!(count("rolled_back") + count("failed") + count("error") == 0, "it has failed");
            Ok((count("current") == hosts.len()).then_some(()))
        });
        let reports = |name| server.lariat(&format!("host reports {name}")).unwrap_or_default();
        settled.with_context(|| ["gw1", "gw2"].map(reports).join("\n"))
    }

    /// The outside has no business with the IPv4 route, which lets it try.
    pub(crate) fn route_inward(&self, ipv4: &str, ipv6: &str) -> Result<()> {
        self.outside.ip(&format!("route replace 10.11.0.0/24 via {ipv4}"))?;
        self.outside.ip(&format!("route replace 2001:db8:11::/64 via {ipv6} src {}", FAR[1]))?;
        Ok(())
    }

    pub(crate) fn connect_outward(&self, nat_address: &str) -> Result<[Connection; 2]> {
        let open = |far| Connection::open(&self.node, &self.outside, far);
        let both = [open(FAR[0])?, open(FAR[1])?];
        assert_eq!([&both[0].seen_from, &both[1].seen_from], [nat_address, NODE[1]]);
        Ok(both)
    }

    /// Waits until one of them has all four shared addresses and no other has any.
    pub(crate) fn active(&self, gateways: &[Container]) -> Result<usize> {
        soon("one active gateway", || {
            let held = gateways.iter().map(shared_addresses_on).collect::<Result<Vec<_>>>()?;
            let all = held.iter().position(|&count| count == 4);
            all.filter(|_| held.iter().sum::<usize>() == 4).context(format!("they have {held:?}"))
        })
    }
}

pub(crate) fn shared_addresses_on(gateway: &Container) -> Result<usize> {
    let own = gateway.namespace.ip("-brief address")?;
    let shared = [ROUTER[0], ROUTER[1], NAT_ADDRESS, NEXT_HOP];
    Ok(shared.iter().filter(|address| own.contains(&format!(" {address}/"))).count())
}

/// Tries until it succeeds. At the deadline, the last try says why not.
pub(crate) fn soon<T>(what: &str, attempt: impl Fn() -> Result<T>) -> Result<T> {
    wait_for(what, DEADLINE, || Ok(attempt().ok())).or_else(|late| attempt().context(late))
}

fn add_addresses(to: &Namespace, link: &str, own: [&str; 2], routers: [&str; 2]) -> Result<()> {
    to.ip(&format!("link set {link} up"))?;
    to.ip(&format!("address add {}/24 dev {link}", own[0]))?;
    to.ip(&format!("address add {}/64 dev {link} nodad", own[1]))?;
    for router in routers {
        to.ip(&format!("route replace default via {router}"))?;
    }
    Ok(())
}
