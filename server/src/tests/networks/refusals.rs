use serde_json::{Value, json};

use super::{put_group, put_host, server, wiring, wiring_with};
use crate::tests::support::{assert_says, mac};

#[tokio::test]
async fn each_mistake_is_named_once_and_changes_nothing() {
    let server = server().await;
    let route = |to: &str, via: &str| json!([{"to": to, "via": via}]);
    let nics = (0..70).map(|number| (format!("nic{number}"), json!({"nic": 1})));
    for (path, value, phrase) in [
        ("ethernets", Value::Object(nics.collect()), "73 links, and may have 64"),
        ("ethernets/wan/nic", json!(0), "the first is 1"),
        ("ethernets/wan/nic", json!(1), "ethernet wan: it is the same NIC as ethernet lan1"),
        ("ethernets/wan/nic", json!(mac(3)), "a group names a NIC by its position"),
        ("ethernets/wan/mtu", json!(1200), "under the 1280 that IPv6 subnet public needs"),
        ("ethernets/wan/mtu", json!(100), "`mtu` is under 576"),
        ("ethernets/wan/subnets", json!(["external"]), "subnet public is on no link"),
        ("ethernets/wan/subnets", json!(["storage"]), "storage is already on ethernet wan"),
        ("ethernets/wan/subnets", json!(["mgmt"]), "subnet mgmt is for IPMI"),
        ("ethernets/wan/subnets", json!(["nope"]), "there is no subnet named nope"),
        ("ethernets/lan1/subnets", json!(["mgmt"]), "it is in bond bond0: move its `subnets`"),
        ("ethernets/lan1/mtu", json!(9000), "it is in bond bond0: move its `mtu`"),
        ("ethernets/br0", json!({"nic": 4}), "bridge br0: another link has that name"),
        ("ethernets/sixteen-bytes-ab", json!({"nic": 4}), "use up to 15 letters"),
        ("ethernets/a b", json!({"nic": 4}), "is not an interface name"),
        ("bonds/bond1", json!({"interfaces": ["lan1"]}), "lan1 is already in bond bond0"),
        ("bonds/bond1", json!({"interfaces": []}), "bond bond1: `interfaces` is empty"),
        ("bonds/bond1", json!({"interfaces": ["br0"]}), "bridge br0 is not an ethernet"),
        ("bonds/bond0/mode", json!("lacp"), "use one of active-backup, 802.3ad"),
        ("bonds/bond0/mode", json!(null), "`lacp_rate` does nothing in mode active-backup"),
        ("bonds/bond0/primary", json!("wan"), "`primary` is not one of its `interfaces`"),
        ("bonds/bond0/mii_monitor_ms", json!(0), "never fail over"),
        ("bonds/bond0/mtu", json!(null), "its MTU of 9000 is above bond0's 1500"),
        ("vlans/bond0.20/mtu", json!(9100), "above the 9000 of subnet storage"),
        ("vlans/bond0.20/id", json!(4095), "`id` must be from 1 to 4094"),
        ("vlans/bond0.20/link", json!("bond1"), "there is no link named bond1"),
        ("vlans/bond0.20/link", json!("lan1"), "lan1 is in bond bond0: make that the `link`"),
        ("vlans/bond0.20/link", json!("bond0.20"), "the links form a loop"),
        ("vlans/twin", json!({"id": 20, "link": "bond0"}), "has the same `id` and `link`"),
        ("vlans/bond0.20/routes", route("10.0.0.0/8", "198.18.11.1"), "on none of its `subnets`"),
        ("vlans/bond0.20/routes", route("10.0.0.0/8", "fe80::1"), "the other address family"),
        ("vlans/bond0.20/routes", route("0.0.0.0/0", "198.18.20.1"), "is a default route"),
        ("bridges/br1", json!({"interfaces": ["br0"]}), "bridge br0 cannot be in a bridge"),
        ("default_route", json!(["storage"]), "has storage, which must be on a link and have"),
        ("default_route", json!(["private", "external"]), "two subnets of one address family"),
    ] {
        let reply = put_group(&server, wiring_with(&[(path, value)])).await;
        assert!(matches!(reply.status, 400 | 422), "{path}: {reply:?}");
        assert_says(&reply.text, &[phrase]);
        assert!(!reply.text.contains("host n1"), "{}", reply.text);
    }
    put_group(&server, json!({})).await.refused(422, &["the node would have no address"]);
    assert_eq!(server.get("/v1/groups/wired").await.ok()["network"], wiring());
}

#[tokio::test]
async fn an_edit_elsewhere_that_breaks_a_host_names_the_host() {
    let server = server().await;
    put_group(&server, wiring_with(&[("ethernets/wan/nic", json!(4))]))
        .await
        .refused(422, &["host n1: ethernet wan: it is NIC 4, and the host's `macs` has 3"]);
    put_host(&server, json!({"subnets": ["private", "external", "public"]}))
        .await
        .refused(422, &["host n1: vlan bond0.20: there is no address for it in storage"]);
    put_host(&server, json!({"network": wiring_with(&[("ethernets/wan/nic", json!(mac(9)))])}))
        .await
        .refused(422, &["02:00:00:00:00:09 is not in the host's `macs`"]);

    put_host(&server, json!({"network": wiring()})).await.ok();
    let storage = json!({"purpose": "private", "cidr": "198.18.20.0/24", "mtu": 9100});
    server.put("/v1/subnets/storage", storage).await.refused(422, &["host n1: vlan bond0.20"]);
}

#[tokio::test]
async fn without_a_network_ipv6_still_needs_its_mtu() {
    let server = server().await;
    let narrow = json!({"purpose": "private", "cidr": "198.18.40.0/24", "mtu": 1000});
    server.put("/v1/subnets/narrow", narrow).await.ok();
    server.put_host(9, json!({"subnets": ["narrow", "public"]})).await.refused(422, &["1280"]);
}

#[tokio::test]
async fn live_takes_only_what_the_kernel_line_can_say() {
    let server = server().await;
    let live = || ("live", json!(true));
    let tagged = ("vlans/boot", json!({"id": 11, "link": "bond0"}));
    let bridged = |ports| ("bridges/br0/interfaces", ports);
    put_group(&server, wiring_with(&[live(), tagged.clone(), bridged(json!(["boot"]))]))
        .await
        .refused(422, &["vlan boot: with `live: true`", "call it vlan11"]);
    put_group(&server, wiring_with(&[live(), tagged, bridged(json!(["boot", "bond0"]))]))
        .await
        .refused(422, &["only one of `interfaces`"]);

    let route = |number| json!({"to": format!("10.{number}.0.0/16"), "via": "198.18.11.254"});
    let routes = ("bridges/br0/routes", (0..16).map(route).collect());
    put_group(&server, wiring_with(&[live(), routes])).await.ok();
    put_host(&server, json!({"kernel_args": vec!["a".repeat(99); 7]}))
        .await
        .refused(422, &["the kernel line has room for 1600 bytes"]);
}
