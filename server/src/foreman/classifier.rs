//! Puppet's external node classifier.

use axum::{
    extract::{Path, State},
    http::header,
    response::IntoResponse,
};
use serde_json::json;

use super::Result;
use crate::{App, Error, access::Tool, inventory};

pub(super) async fn node(
    State(app): State<App>,
    tool: Tool,
    Path(name): Path<String>,
) -> Result<impl IntoResponse> {
    // With a dot at its end, it is never taken for an id.
    let host = inventory::host_as_foreman_knows_it(&app, &tool, &format!("{name}.")).await?;
    let (keys, fqdn) = (host.status.effective, host.status.fqdn);
    let mut parameters = json!({
        "foreman_hostname": host.name,
        "foreman_fqdn": fqdn,
        "hostgroup": host.declared.group,
        "domainname": fqdn.split_once('.').map(|(_, domain)| domain),
        "lariat_addresses": host.status.addresses,
        "lariat_roles": keys.roles,
        "ssh_authorized_keys": keys.ssh_keys,
    });
    keys.params.into_iter().for_each(|(name, value)| parameters[name] = value);
    let puppet = keys.puppet.unwrap_or_default();
    let mut node = json!({"classes": puppet.classes, "parameters": parameters});
    if let Some(environment) = puppet.environment {
        node["environment"] = environment.into();
    }
    // Ruby reads YAML 1.1, in which a MAC can be a number and `:a` is a symbol.
    let options = serde_saphyr::ser_options! { quote_all: true };
    let yaml = serde_saphyr::to_string_with_options(&node, options)
        .map_err(|error| Error::Conflict(format!("the host cannot be written as YAML: {error}")))?;
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], format!("---\n{yaml}")))
}
