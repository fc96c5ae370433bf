//! Whether the server has, or could have, the ports that its subnets need.

use std::{collections::BTreeMap, net::IpAddr};

use lariat_dhcp::PROXY_PORT;
use lariat_model::{
    Name,
    doctor::{Check, Finding},
    inventory::{Dhcp, Subnet},
    text,
};

use crate::{
    Config, dns,
    site::{Interface, Refusal, Site},
    sockets::{self, BootSockets},
};

/// Takes each port as the server would, and lets it go at once.
pub(super) fn before_start(config: &Config) -> Vec<Finding> {
    let BootSockets { interfaces, mut refused, unserved, .. } = BootSockets::bind(config);
    let web = [("http", config.http), ("https", config.https)]
        .map(|(flag, address)| sockets::listen(flag, address));
    refused.extend(web.into_iter().filter_map(Result::err));

    let all = refused.iter().map(|it| (it, true)).chain(unserved.iter().map(|it| (it, false)));
    let (denied, others): (Vec<_>, Vec<_>) = all.partition(|(refusal, _)| refusal.lacks_privilege);
    let mut findings: Vec<_> = others.into_iter().map(|(it, vital)| finding(it, vital)).collect();
    // One is enough: they have one remedy.
    match denied.first() {
        Some((it, _)) => findings.push(Check::Privileges.problem(&it.cause, &it.remedy)),
        None if findings.is_empty() && !interfaces.is_empty() => {
            findings.push(Check::Privileges.ok("this user may open ports below 1024"));
            findings.push(Check::Ports.ok(format!("all are free on {}", names(&interfaces))));
        }
        None if config.interfaces.is_empty() => findings.push(no_interface()),
        None => {}
    }
    findings
}

pub(super) fn running(site: &Site, subnets: &BTreeMap<Name, Subnet>) -> Vec<Finding> {
    let own = site.own_addresses();
    let is_needed = |refusal: &Refusal| match refusal.port {
        Some(PROXY_PORT) => subnets.values().any(|subnet| subnet.dhcp == Some(Dhcp::Proxy)),
        Some(dns::PORT) => subnets.values().flat_map(|it| &it.dns).any(|dns| own.contains(dns)),
        _ => false,
    };
    let mut findings: Vec<_> = site.unserved.iter().map(|it| finding(it, is_needed(it))).collect();
    let answered = subnets.iter().filter(|(_, subnet)| subnet.answers_boots());
    match (site.interfaces.is_empty(), text::list(answered.map(|(name, _)| name))) {
        (true, answered) if answered.is_empty() => findings.push(no_interface()),
        (true, answered) => findings.push(Check::Ports.problem(
            format!("subnet {answered} wants DHCP, and the server runs on no interface"),
            "restart it with --interface NAME",
        )),
        (false, answered) if answered.is_empty() => findings.push(Check::Ports.warning(
            "no subnet has `dhcp: serve` or `dhcp: proxy`, so Lariat answers no machine",
            "set one of them, or give your own server the output of `lariat subnet dhcp-config`",
        )),
        (false, answered) => findings.push(
            Check::Ports.ok(format!("answering for {answered} on {}", names(&site.interfaces))),
        ),
    }
    findings.extend(site.interfaces.iter().filter_map(changed));
    findings.extend(unreachable(site));
    findings
}

/// The server reads an interface's addresses once, when it starts.
fn changed(then: &Interface) -> Option<Finding> {
    let now = sockets::interface(&then.name).map(|now| now.addresses).unwrap_or_default();
    let message = format!("the addresses of {} have changed since the server started", then.name);
    (now != then.addresses).then(|| Check::Ports.problem(message, "restart the server"))
}

fn unreachable(site: &Site) -> Option<Finding> {
    site.advertised.iter().all(IpAddr::is_loopback).then(|| {
        Check::Ports.warning(
            format!("machines would be sent to {}, which they cannot reach", site.boot_url(None)),
            "start the server with --interface or --advertise",
        )
    })
}

fn finding(Refusal { cause, remedy, .. }: &Refusal, is_needed: bool) -> Finding {
    match is_needed {
        true => Check::Ports.problem(cause, remedy),
        false => Check::Ports.warning(cause, format!("if you want that from Lariat, {remedy}")),
    }
}

fn no_interface() -> Finding {
    Check::Ports.warning(
        "no interface is named, so DHCP, TFTP and DNS are off",
        "give --interface NAME for the network that machines boot on",
    )
}

fn names(interfaces: &[Interface]) -> String {
    text::list(interfaces.iter().map(|it| format!("{} ({})", it.name, text::list(&it.addresses))))
}
