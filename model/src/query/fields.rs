//! What a search can ask about.

use std::net::IpAddr;

use jiff::{Timestamp, tz::TimeZone};
use serde_json::Value;

use crate::{
    Mac, Size,
    api::{FactsView, HostView},
    lifecycle::HostState,
    text,
};

const OF_HOST: &[&str] = &[
    "name",
    "state",
    "group",
    "image",
    "version",
    "architecture",
    "mac",
    "ip",
    "power",
    "inactive",
    "role",
    "config",
    "domain",
    "subnet",
    "build",
    "last_report",
];
const OF_FACTS: &[&str] =
    &["vendor", "model", "serial", "cpus", "memory", "disks", "disk", "switch", "port", "os"];

/// Lariat's name for a field that Foreman has too.
pub(super) fn own_name(field: &str) -> String {
    match field {
        "host" | "host.name" | "certname" => "name".into(),
        "hostgroup" | "hostgroup_name" | "hostgroup_title" | "hostgroup_fullname" => "group".into(),
        "ip6" | "has_ip" | "has_ip6" => "ip".into(),
        "has_mac" => "mac".into(),
        "subnet.name" | "subnet6" | "subnet6.name" => "subnet".into(),
        _ if field.starts_with("facts.") => field.replace("::", "."),
        _ => field.into(),
    }
}

/// Seconds since 1970, from `2026-01-31`, `2026-01-31 12:00` (UTC) or `35 minutes ago`.
pub(super) fn moment(text: &str) -> Option<i64> {
    let ago =
        |span: jiff::Span| Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_add(span).ok();
    let civil = |time: jiff::civil::DateTime| time.to_zoned_datetime(TimeZone::UTC).ok();
    let zoned = || text.parse().ok().and_then(ago).or_else(|| text.parse().ok().and_then(civil));
    text.parse().ok().or_else(|| Some(zoned()?.timestamp())).map(Timestamp::as_second)
}

pub(super) fn check(field: &str) -> Result<(), String> {
    if OF_HOST.contains(&field) || field.starts_with("params.") || is_of_facts(field) {
        return Ok(());
    }
    let fields = text::list(OF_HOST.iter().chain(OF_FACTS));
    Err(format!("the fields are {fields}, params.NAME and facts.PATH"))
}

pub(super) fn is_of_facts(field: &str) -> bool {
    OF_FACTS.contains(&field) || field.starts_with("facts.")
}

/// A MAC, an address or a size is found however it is spelled.
pub(super) fn canonical(field: &str, value: &str) -> String {
    let respelled = match field {
        "mac" => value.parse().map(|mac: Mac| mac.to_string()).ok(),
        "ip" => value.parse().map(|address: IpAddr| address.to_string()).ok(),
        "memory" => value.parse().map(|Size(bytes)| bytes.to_string()).ok(),
        _ => None,
    };
    respelled.unwrap_or_else(|| value.into())
}

pub(super) fn values(
    host: &HostView,
    FactsView { hardware, facts, .. }: &FactsView,
    field: &str,
) -> Vec<String> {
    fn all<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
        values.into_iter().map(|value| value.to_string().to_lowercase()).collect()
    }
    let status = &host.status;
    let neighbours = || hardware.nics.iter().filter_map(|nic| nic.neighbour.as_ref());
    match field {
        "name" => all([host.name.as_str(), &status.fqdn]),
        "state" => all([status.state]),
        "group" => all([&host.declared.group]),
        "image" => all(&status.effective.image),
        "version" => all(status.built_from.as_ref().map(|built| &built.version)),
        "architecture" => all(status.architecture()),
        "mac" => all(&host.declared.macs),
        "ip" => all(status
            .addresses
            .values()
            .chain(status.discovered.as_ref().map(|seen| &seen.address))),
        "power" => all([status.power]),
        "inactive" => all([status.inactive]),
        "role" => all(&status.effective.roles),
        "config" => all([status.config.state]),
        "domain" => all(status.fqdn.split_once('.').map(|(_, domain)| domain)),
        "subnet" => all(status.addresses.keys()),
        "build" => all([status.state == HostState::Building]),
        "last_report" => all(status.config.last_report.map(Timestamp::as_second)),
        "os" => all(facts.get("os").and_then(|os| os["name"].as_str())),
        "vendor" => all(&hardware.vendor),
        "model" => all(&hardware.model),
        "serial" => all(&hardware.serial),
        "cpus" => all(hardware.cpus),
        "memory" => all(hardware.memory.map(|Size(bytes)| bytes)),
        "disks" => all((!facts.is_empty()).then_some(hardware.disks.len())),
        "disk" => all(hardware.disks.iter().flat_map(|disk| disk.model.iter().chain(&disk.serial))),
        "switch" => all(neighbours().map(|neighbour| &neighbour.switch)),
        "port" => all(neighbours().map(|neighbour| &neighbour.port)),
        _ => match field.split_once('.') {
            Some(("params", key)) => all(status.effective.params.get(key).map(plain)),
            Some(("facts", path)) => {
                let mut keys = path.split('.');
                let top = keys.next().and_then(|key| facts.get(key));
                let fact = top.and_then(|top| keys.try_fold(top, |value, key| value.get(key)));
                all(fact.filter(|fact| !fact.is_object()).map(plain))
            }
            _ => Vec::new(),
        },
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
