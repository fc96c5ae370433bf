//! Power and the boot device.

use axum::{
    Json,
    extract::{Path, Request, State},
};
use lariat_model::api::{BootDevice, BootRequest, Power, PowerAction};
use serde_json::{Value, json};

use super::{Result, listing::Listing, operator};
use crate::{App, Error, access::Tool, http::read_json, inventory, power};

/// Rails takes a parameter from the body or from the query.
async fn parameter(key: &str, query: &Listing, request: Request) -> Result<String> {
    let body: Value = read_json(request, 64 << 10).await?;
    Ok(body[key].as_str().unwrap_or(query.get(key)).to_lowercase())
}

pub(super) async fn state(
    State(app): State<App>,
    tool: Tool,
    Path(id): Path<String>,
) -> Result<Json<Value>> {
    let operator = operator(&tool)?;
    let host = inventory::host_as_foreman_knows_it(&app, &tool, &id).await?;
    let id = host.status.id;
    Ok(Json(match power::switch(&app, operator, &host.name, PowerAction::Status).await {
        Ok(Power::On) => json!({"id": id, "state": "on", "title": "On"}),
        Ok(Power::Off) => json!({"id": id, "state": "off", "title": "Off"}),
        unknown => {
            let why = unknown.err().map(|error| error.to_string());
            json!({"id": id, "state": "na", "title": "N/A", "statusText": why})
        }
    }))
}

pub(super) async fn switch(
    State(app): State<App>,
    tool: Tool,
    Path(id): Path<String>,
    query: Listing,
    request: Request,
) -> Result<Json<Value>> {
    let (operator, word) = (operator(&tool)?, parameter("power_action", &query, request).await?);
    let host = inventory::host_as_foreman_knows_it(&app, &tool, &id).await?;
    let action = match word.as_str() {
        "on" | "start" => PowerAction::On,
        "off" | "stop" | "poweroff" => PowerAction::Off,
        "soft" | "reboot" => PowerAction::Soft,
        "cycle" | "reset" => PowerAction::Cycle,
        "state" | "status" | "ready?" => PowerAction::Status,
        _ => {
            return Err(
                Error::Invalid("`power_action` is on, off, soft, cycle or status".into()).into()
            );
        }
    };
    let power = power::switch(&app, operator, &host.name, action).await.map_err(as_foreman)?;
    Ok(Json(match (action, word.as_str()) {
        (_, "ready?") => json!({"power": power == Power::On}),
        (PowerAction::Status, _) => json!({"power": power}),
        _ => json!({"power": true}),
    }))
}

pub(super) async fn boot(
    State(app): State<App>,
    tool: Tool,
    Path(id): Path<String>,
    query: Listing,
    request: Request,
) -> Result<Json<Value>> {
    let (operator, word) = (operator(&tool)?, parameter("device", &query, request).await?);
    let host = inventory::host_as_foreman_knows_it(&app, &tool, &id).await?;
    let device = match word.as_str() {
        "disk" => BootDevice::Disk,
        "pxe" => BootDevice::Network,
        "cdrom" => BootDevice::Cdrom,
        "bios" => BootDevice::Setup,
        _ => return Err(Error::Invalid("`device` is disk, cdrom, pxe or bios".into()).into()),
    };
    let request = BootRequest { device, persistent: false };
    power::set_boot(&app, operator, &host.name, request).await.map_err(as_foreman)?;
    Ok(Json(json!({"boot": {"action": word, "result": true}})))
}

/// Foreman answers 422 for a host with no BMC.
fn as_foreman(error: Error) -> Error {
    match error {
        Error::Conflict(why) => Error::Invalid(why),
        other => other,
    }
}
