//! The built-in role `gateway`, on containers with the real agent, keepalived and nftables.

mod site;
mod traffic;

use anyhow::{Result, ensure};
use lariat_tests::{Container, scenario};
use serde_json::json;

use self::site::{BMC, FAR, NAT_ADDRESS, NEXT_HOP, NODE, Site};
use self::traffic::{Connection, ensure_dropped};

#[test]
fn a_node_reaches_the_outside_through_whichever_gateway_is_left() {
    scenario(|lab| {
        let site = Site::new(lab)?;
        let first = site.add_gateway(1)?;
        one_alone_needs_no_shared_address_outside(&site, &first)?;

        let addresses = json!({"external": NAT_ADDRESS, "external6": NEXT_HOP});
        site.set_param("gateway_addresses", addresses)?;
        site.route_inward(NAT_ADDRESS, NEXT_HOP)?;
        let mut pair = vec![first, site.add_gateway(2)?];
        site.connect_outward(NAT_ADDRESS)?;

        nothing_else_is_let_through(&site, &pair)?;
        a_change_opens_ipv6_alone(&site)?;
        both_families_leave_a_dead_outside_link(&site, &pair)?;

        let mut open = site.connect_outward(NAT_ADDRESS)?;
        drop(pair.remove(site.active(&pair)?));
        site.active(&pair)?;
        site.connect_outward(NAT_ADDRESS)?;
        open.iter_mut().try_for_each(Connection::exchange)?;
        ensure_dropped(&site.outside, &site.node, NODE[0])?;

        a_stop_leaves_only_what_others_made(&pair[0])
    });
}

fn one_alone_needs_no_shared_address_outside(site: &Site, gateway: &Container) -> Result<()> {
    let addresses = site.lab.server.host("gw1")?.addresses;
    let own = |subnet: &str| addresses[subnet].to_string();
    site.route_inward(&own("external"), &own("external6"))?;
    site.connect_outward(&own("external"))?;
    assert_eq!(gateway.shell("sh /etc/gateway/check")?, "active");
    Ok(())
}

fn nothing_else_is_let_through(site: &Site, pair: &[Container]) -> Result<()> {
    for address in NODE {
        ensure_dropped(&site.outside, &site.node, address)?;
    }
    let active = &pair[site.active(pair)?].namespace;
    ensure_dropped(&site.outside, active, site::ROUTER[0])?;

    Connection::open(active, &site.outside, BMC)?;
    ensure_dropped(&site.node, &site.outside, BMC)
}

fn a_change_opens_ipv6_alone(site: &Site) -> Result<()> {
    site.set_param("gateway_open_ipv6", json!([NODE[1]]))?;
    let inward = Connection::open(&site.outside, &site.node, NODE[1])?;
    assert_eq!(inward.seen_from, FAR[1]);
    ensure_dropped(&site.outside, &site.node, NODE[0])
}

fn both_families_leave_a_dead_outside_link(site: &Site, pair: &[Container]) -> Result<()> {
    let cut = site.active(pair)?;
    let port = format!("port{}", cut + 1);
    site.outside.ip(&format!("link set {port} down"))?;
    site.active(std::slice::from_ref(&pair[1 - cut]))?;
    assert_eq!(site.active(pair)?, 1 - cut);
    site.connect_outward(NAT_ADDRESS)?;
    let complaint = format!("{:?}", pair[cut].shell("sh /etc/gateway/check"));
    ensure!(complaint.contains("cannot take over"), "{complaint}");

    site.outside.ip(&format!("link set {port} up"))?;
    let standing = site::soon("the mended gateway", || pair[cut].shell("sh /etc/gateway/check"))?;
    assert_eq!(standing, "standby");
    Ok(())
}

fn a_stop_leaves_only_what_others_made(gateway: &Container) -> Result<()> {
    gateway.shell("systemctl stop gateway-forwarding.service")?;
    assert_eq!(gateway.shell("nft list tables")?, "table inet other");
    let switches = "cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding";
    assert_eq!(gateway.shell(switches)?, "0\n0");
    assert_eq!(site::shared_addresses_on(gateway)?, 0);
    Ok(())
}
