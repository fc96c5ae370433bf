//! Hosts and their facts.

use std::net::IpAddr;

use axum::{
    Json,
    extract::{Path, State},
};
use jiff::Timestamp;
use lariat_model::{
    Name,
    api::{HostView, SubnetView},
    inventory::Purpose,
    lifecycle::{HostState, Outcome},
    report::ConfigState,
};
use serde_json::{Map, Value, json};

use super::{Result, listing::Listing, operator};
use crate::{App, Error, access::Tool, facts, inventory};

pub(super) async fn list(
    State(app): State<App>,
    tool: Tool,
    listing: Listing,
) -> Result<Json<Value>> {
    let operator = operator(&tool)?;
    let find = async |search: &str| {
        let found = inventory::hosts(&app, operator, search).await?.into_iter();
        Result::Ok(found.filter(|host| host.status.discovered.is_none()).collect::<Vec<_>>())
    };
    let mut hosts = find(listing.get("search")).await?;
    let subtotal = hosts.len();
    let total = if listing.get("search").is_empty() { subtotal } else { find("").await?.len() };
    let order = listing.get("order").to_lowercase();
    match order.split_whitespace().next() {
        None | Some("name") => {}
        Some("id") => hosts.sort_by_key(|host| host.status.id),
        Some("last_report") => hosts.sort_by_key(|host| host.status.config.last_report),
        Some(_) => {
            return Err(Error::Invalid("`order` is by name, id or last_report".into()).into());
        }
    }
    if order.ends_with(" desc") {
        hosts.reverse();
    }
    let subnets = inventory::subnets(&app, operator).await?;
    let results = listing.page(hosts).map(|host| match listing.get("thin") {
        "true" | "1" => json!({"id": host.status.id, "name": host.status.fqdn}),
        _ if listing.includes("parameters") => with_parameters(summary(&host, &subnets), &host),
        _ => summary(&host, &subnets),
    });
    Ok(listing.reply(total, subtotal, results.collect()))
}

pub(super) async fn show(
    State(app): State<App>,
    tool: Tool,
    Path(id): Path<String>,
) -> Result<Json<Value>> {
    let operator = operator(&tool)?;
    let host = inventory::host_as_foreman_knows_it(&app, &tool, &id).await?;
    let mut shown =
        with_parameters(summary(&host, &inventory::subnets(&app, operator).await?), &host);
    shown["model_name"] = json!(facts::of(&app, operator, &host.name).await?.hardware.model);
    let nics = host.declared.macs.iter().enumerate().map(|(index, mac)| {
        let own = |key: &str| if index == 0 { shown[key].clone() } else { Value::Null };
        json!({
            "type": "interface", "identifier": null, "mac": mac, "name": own("name"), "managed": true,
            "ip": own("ip"), "ip6": own("ip6"), "subnet_name": own("subnet_name"),
            "primary": index == 0, "provision": index == 0,
        })
    });
    let bmc = host.status.bmc_url.map(|url| {
        json!({
            "type": "bmc", "identifier": "ipmi", "mac": shown["sp_mac"], "ip": url.ip(), "ip6": null,
            "primary": false, "provision": false, "managed": true,
            "provider": if url.to_string().starts_with("redfish") { "Redfish" } else { "IPMI" },
            "username": host.declared.bmc.as_ref().map(|bmc| &bmc.username),
        })
    });
    shown["interfaces"] = nics.chain(bmc).collect();
    Ok(Json(shown))
}

/// Each fact as text, with `::` between the names that lead to it.
pub(super) async fn facts(
    State(app): State<App>,
    tool: Tool,
    Path(id): Path<String>,
    listing: Listing,
) -> Result<Json<Value>> {
    fn flatten(prefix: &str, facts: Map<String, Value>, flat: &mut Vec<(String, Value)>) {
        // A name is repeated for all that is under it, so a long one would multiply the reply.
        for (name, value) in facts.into_iter().filter(|(name, _)| prefix.len() + name.len() <= 512)
        {
            match value {
                Value::Object(inner) => flatten(&format!("{prefix}{name}::"), inner, flat),
                Value::String(_) | Value::Null => flat.push((format!("{prefix}{name}"), value)),
                other => flat.push((format!("{prefix}{name}"), other.to_string().into())),
            }
        }
    }
    let operator = operator(&tool)?;
    let host = inventory::host_as_foreman_knows_it(&app, &tool, &id).await?;
    let mut flat = Vec::new();
    flatten("", facts::of(&app, operator, &host.name).await?.facts, &mut flat);
    let total = flat.len();
    let page: Map<String, Value> = listing.page(flat).collect();
    let results = if page.is_empty() { json!({}) } else { json!({host.status.fqdn: page}) };
    Ok(listing.reply(total, total, results))
}

fn summary(host: &HostView, subnets: &[SubnetView]) -> Value {
    let status = &host.status;
    let is_own = |name: &&Name| {
        subnets.iter().any(|it| it.name == **name && it.declared.purpose != Purpose::Ipmi)
    };
    let own = status.effective.subnets.iter().filter(is_own);
    let own: Vec<(&Name, &IpAddr)> =
        own.filter_map(|name| status.addresses.get_key_value(name)).collect();
    let (ipv4, ipv6) = (own.iter().find(|it| it.1.is_ipv4()), own.iter().find(|it| it.1.is_ipv6()));
    let built = status.build.as_ref().filter(|build| build.outcome == Some(Outcome::Built));
    let (global_status, label) = match status.config.state {
        _ if status.state == HostState::Failed => (2, "Error"),
        ConfigState::Error | ConfigState::RolledBack | ConfigState::Failed => (2, "Error"),
        ConfigState::Drifted => (1, "Warning"),
        _ if status.warning.is_some() => (1, "Warning"),
        _ => (0, "OK"),
    };
    let time =
        |at: Option<Timestamp>| at.map(|at| at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string());
    json!({
        "id": status.id,
        "name": status.fqdn,
        "certname": status.fqdn,
        "ip": ipv4.map(|it| it.1),
        "ip6": ipv6.map(|it| it.1),
        "subnet_name": ipv4.map(|it| it.0),
        "subnet6_name": ipv6.map(|it| it.0),
        "mac": host.declared.macs.first(),
        "sp_ip": status.bmc_url.map(|url| url.ip()),
        "sp_mac": host.declared.bmc.as_ref().and_then(|bmc| bmc.mac),
        "build": status.state == HostState::Building,
        "enabled": true,
        "managed": true,
        "comment": null,
        "hostgroup_name": host.declared.group,
        "hostgroup_title": host.declared.group,
        "domain_name": status.fqdn.split_once('.').map(|(_, domain)| domain),
        "environment_name": status.effective.puppet.as_ref().map(|puppet| &puppet.environment),
        "operatingsystem_name": status.built_from.as_ref().map(|it| &it.image).or(status.effective.image.as_ref()),
        "architecture_name": status.architecture(),
        "last_report": time(status.config.last_report),
        "installed_at": time(built.and_then(|build| build.closed_at)),
        "global_status": global_status,
        "global_status_label": label,
    })
}

fn with_parameters(mut shown: Value, host: &HostView) -> Value {
    for (key, params) in
        [("parameters", &host.declared.params), ("all_parameters", &host.status.effective.params)]
    {
        shown[key] =
            params.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    }
    shown
}
