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

/// A search sees no more of a value, since the server keeps what is searched in memory.
const LONGEST_VALUE: usize = 4_096;

pub const OF_HOST: &[&str] = &[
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
pub const OF_FACTS: &[&str] =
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

pub fn is_of_facts(field: &str) -> bool {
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

/// In lower case. The fields [of facts](is_of_facts) need no host.
pub fn values(host: Option<&HostView>, facts: &FactsView, field: &str) -> Vec<String> {
    match host {
        Some(host) if !is_of_facts(field) => of_host(host, field),
        _ => of_facts(facts, field),
    }
}

fn all<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
    let cut = |text: String| text[..text.floor_char_boundary(LONGEST_VALUE)].to_lowercase();
    values.into_iter().map(|value| cut(value.to_string())).collect()
}

fn of_host(host: &HostView, field: &str) -> Vec<String> {
    let status = &host.status;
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
        _ => all(field
            .strip_prefix("params.")
            .and_then(|it| status.effective.params.get(it))
            .map(plain)),
    }
}

fn of_facts(FactsView { hardware, facts, .. }: &FactsView, field: &str) -> Vec<String> {
    let neighbours = || hardware.nics.iter().filter_map(|nic| nic.neighbour.as_ref());
    match field {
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
        _ => {
            let mut keys = field.split('.').skip(1);
            let top = keys.next().and_then(|key| facts.get(key));
            let fact = top.and_then(|top| keys.try_fold(top, |value, key| value.get(key)));
            all(fact.filter(|fact| !fact.is_object()).map(plain))
        }
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
