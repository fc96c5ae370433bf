//! The built-in role `gateway`: what it refuses, and what it gives a node.

use serde_json::{Value, json};

use super::{rendered, with};
use crate::tests::support::{Node, Reply, TestServer, assert_says, mac};

crate::tests::on_both_databases!(
    a_pair_shares_the_subnets_gateways_and_translates_only_ipv4,
    one_alone_masquerades_and_finds_a_vlan_by_its_name,
    a_host_that_is_not_ready_hears_all_that_is_wrong,
    each_mistake_is_named,
    gateways_of_one_subnet_must_agree,
);

/// Two gateways, with nothing wrong.
async fn site(server: &TestServer) -> Value {
    let subnet = |cidr, gateway| json!({"purpose": "public", "cidr": cidr, "gateway": gateway});
    let host = |number: u16| json!({"group": "edge", "macs": [mac(number), mac(number + 256)]});
    json!({
        "artifacts": {"keepalived-2.4.3": {"file": server.upload("keepalived").await}},
        "subnets": {
            "public": subnet("2001:db8:11::/64", "2001:db8:11::1"),
            "external": subnet("198.51.100.0/24", "198.51.100.1"),
            "external6": subnet("2001:db8:e::/64", "2001:db8:e::1"),
            "storage": subnet("198.18.20.0/24", "198.18.20.1"),
        },
        "groups": {"edge": {
            "image": "local",
            "roles": ["gateway"],
            "subnets": ["mgmt", "private", "public", "storage", "external", "external6"],
            "network": {
                "ethernets": {
                    "lan": {"nic": 1, "subnets": ["private", "public", "storage"]},
                    "wan": {"nic": 2, "subnets": ["external", "external6"]},
                },
                "default_route": ["external", "external6"],
            },
            "params": {
                "gateway_inside": ["private", "public"],
                "gateway_outside": ["external", "external6"],
                "gateway_addresses": {"external": "198.51.100.250", "external6": "2001:db8:e::fa"},
            },
        }},
        "hosts": {"n1": host(1), "n2": with(host(2), json!({"pins": {"external6": "2001:db8:e::b"}}))},
    })
}

/// Applies the site with one value set, by a path such as `groups/edge/network`.
async fn apply_with(server: &TestServer, path: &str, value: Value) -> Reply {
    let mut site = site(server).await;
    *path.split('/').fold(&mut site, |it, key| &mut it[key]) = value;
    server.apply(site).await
}

async fn file(server: &TestServer, name: &str) -> String {
    Node::file(&rendered(server, "n1", "config").await, &format!("/etc/gateway/{name}"))
}

async fn a_pair_shares_the_subnets_gateways_and_translates_only_ipv4(server: TestServer) {
    let open = json!(["2001:db8:11::80", "2001:db8:11::100/120"]);
    apply_with(&server, "groups/edge/params/gateway_open_ipv6", open).await.ok();
    assert_says(file(&server, "settings").await, &["LINKS='02:00:00:00:00:01 02:00:00:00:01:01'"]);
    assert_says(
        file(&server, "keepalived.conf").await,
        &[
            "interface ${link1}",
            "track_interface {\n        ${link2}\n",
            "virtual_ipaddress {\n        198.18.11.1/32 dev ${link1}\n    }",
            "2001:db8:11::1/128 dev ${link1}",
            "198.51.100.250/32 dev ${link2}",
            "2001:db8:e::fa/128 dev ${link2}",
        ],
    );
    let rules = file(&server, "rules.nft").await;
    assert_says(
        &rules,
        &[
            "oifname $link2 ip saddr 198.18.11.0/24 snat ip to 198.51.100.250",
            "iifname $both ip daddr 198.18.10.0/24 drop",
            "iifname $both ip daddr 198.18.20.0/24 drop",
            "ip6 daddr 2001:db8:11::80 accept",
            "ip6 daddr 2001:db8:11::100/120 accept",
        ],
    );
    assert_eq!(rules.matches("snat").count(), 1, "{rules}");
}

async fn one_alone_masquerades_and_finds_a_vlan_by_its_name(server: TestServer) {
    let mut site = site(&server).await;
    site["hosts"].as_object_mut().unwrap().remove("n2");
    site["groups"]["edge"] = json!({
        "image": "local",
        "roles": ["gateway"],
        "subnets": ["private", "external"],
        "network": {
            "ethernets": {"lan": {"nic": 1, "subnets": ["private"]}},
            "vlans": {"wan.9": {"id": 9, "link": "lan", "subnets": ["external"]}},
            "default_route": ["external"],
        },
    });
    server.apply(site).await.ok();
    assert_says(file(&server, "settings").await, &["LINKS='02:00:00:00:00:01 wan.9'"]);
    let rules = file(&server, "rules.nft").await;
    assert_says(rules, &["ip saddr 198.18.11.0/24 masquerade", "ip daddr 198.18.10.0/24 drop"]);
    assert!(!file(&server, "keepalived.conf").await.contains("virtual_ipaddress_excluded"));
}

async fn a_host_that_is_not_ready_hears_all_that_is_wrong(server: TestServer) {
    let params = json!({"gateway_inside": ["private", "public"], "gateway_router_id": 0});
    server.put_host(1, json!({"roles": ["gateway"], "params": params})).await.refused(
        422,
        &[
            "there is no artifact",
            "keepalived-2.4.3",
            "there is no such subnet: declare it, or set `gateway_outside`",
            "subnet public has no `gateway`",
            "the host has no `network`",
            "`gateway_router_id` must be a whole number from 1 to 255",
        ],
    );
    assert_eq!(server.get("/v1/hosts/n1").await.status, 404);
}

async fn each_mistake_is_named(server: TestServer) {
    let params = [
        ("gateway_inside", json!("private"), "`gateway_inside` must be a list"),
        ("gateway_inside", json!(["private", "mgmt"]), "subnet mgmt is for IPMI"),
        ("gateway_inside", json!(["private", "external"]), "external is in both"),
        ("gateway_inside", json!(["public"]), "`gateway_inside` has no IPv4 subnet"),
        ("gateway_outside", json!([]), "`gateway_outside` must be a list"),
        ("gateway_outside", json!([7]), "`gateway_outside` must be a list"),
        ("gateway_outside", json!(["external"]), "public is IPv6, and has no way out"),
        ("gateway_outside", json!(["storage"]), "both are on link lan"),
        ("gateway_outside", json!(["external", "storage"]), "two subnets of one address family"),
        ("gateway_addresses", json!(["198.51.100.9"]), "`gateway_addresses` must be a map"),
        ("gateway_addresses", json!({}), "needs one next hop"),
        ("gateway_addresses/storage", json!("198.18.20.9"), "which is in neither"),
        ("gateway_addresses/external", json!("198.51.101.9"), "no address of 198.51.100.0/24"),
        ("gateway_addresses/external", json!("198.51.100.9\n}"), "no address of 198.51.100.0/24"),
        ("gateway_addresses/external", json!(null), "no address of 198.51.100.0/24"),
        ("gateway_addresses/external", json!("198.51.100.255"), "which no host of"),
        ("gateway_addresses/external", json!("198.51.100.1"), "the outside router's"),
        ("gateway_addresses/external6", json!("2001:DB8:E:0::B"), "which host n2 has"),
        ("gateway_open_ipv6", json!(true), "`gateway_open_ipv6` must be a list"),
        ("gateway_open_ipv6", json!(["198.18.11.0/24"]), "no IPv6 address or range"),
        ("gateway_open_ipv6", json!(["::/0 accept"]), "no IPv6 address or range"),
        ("gateway_open_ipv6", json!(["2001:db8:12::/64"]), "in no subnet of `gateway_inside`"),
        ("gateway_router_id", json!("7"), "from 1 to 255"),
        ("gateway_router_id", json!(true), "from 1 to 255"),
        ("keepalived_version", json!("9"), "there is no artifact"),
    ];
    for (key, value, complaint) in params {
        let path = format!("groups/edge/params/{key}");
        apply_with(&server, &path, value).await.refused(422, &[complaint]);
    }
    apply_with(&server, "groups/edge/network/default_route", json!([])).await.refused(
        422,
        &["IPv4 default route does not lead outward", "put external6 in `network.default_route`"],
    );
    let mut site = site(&server).await;
    site["subnets"]["external"]["gateway"] = Value::Null;
    site["groups"]["edge"]["network"]["default_route"] = json!(["external6"]);
    server.apply(site).await.refused(422, &["the router that leads outward"]);
}

async fn gateways_of_one_subnet_must_agree(server: TestServer) {
    let reply = apply_with(&server, "hosts/n2/params", json!({"gateway_router_id": 9})).await;
    reply.refused(422, &["n1 and n2 serve one subnet, but differ in `gateway_router_id`"]);

    let other_pair = json!({"gateway_inside": ["storage"], "gateway_addresses": {}});
    apply_with(&server, "hosts/n2/params", other_pair).await.ok();
}
