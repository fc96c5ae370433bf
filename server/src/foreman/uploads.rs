//! Facts and config reports, from Puppet and Ansible.

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use lariat_model::report::{Counts, Item, Reporter, Run, Status};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Result;
use crate::{App, Error, access::Tool, facts, http::read_json, reports};

/// Ansible's has every task's whole result.
const LARGEST_REPORT: usize = 8 << 20;

#[derive(Deserialize)]
struct Facts {
    name: Option<String>,
    certname: Option<String>,
    facts: Map<String, Value>,
}

pub(super) async fn facts(
    State(app): State<App>,
    tool: Tool,
    request: Request,
) -> Result<(StatusCode, Json<Value>)> {
    let Facts { name, certname, facts } = read_json(request, facts::LARGEST).await?;
    let names: Vec<&str> = certname.iter().chain(&name).map(String::as_str).collect();
    if names.is_empty() {
        return Err(
            Error::Invalid("missing field `name`: the host's short or full name".into()).into()
        );
    }
    let (id, fqdn) = facts::upload(&app, &tool, &names, facts).await?;
    Ok((StatusCode::CREATED, Json(json!({"id": id, "name": fqdn}))))
}

#[derive(Deserialize)]
struct Upload {
    config_report: ConfigReport,
}

/// Its `reported_at` is left unread: it is the node's clock, in either of two formats.
#[derive(Deserialize)]
struct ConfigReport {
    host: String,
    status: Counters,
    #[serde(default)]
    reporter: Option<String>,
    #[serde(default)]
    metrics: Value,
    #[serde(default)]
    logs: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counters {
    applied: u32,
    restarted: u32,
    failed: u32,
    failed_restarts: u32,
    skipped: u32,
    /// What a run that was to change nothing would have changed.
    pending: u32,
}

pub(super) async fn report(
    State(app): State<App>,
    tool: Tool,
    request: Request,
) -> Result<(StatusCode, Json<Value>)> {
    let Upload { config_report: report } = read_json(request, LARGEST_REPORT).await?;
    let is_ansible = report.reporter.as_deref() == Some("ansible");
    let reporter = if is_ansible { Reporter::Ansible } else { Reporter::Puppet };
    let host = reports::upload(&app, &tool, &report.host, reporter, run(&report)).await?;
    Ok((StatusCode::CREATED, Json(json!({"host_id": host, "host_name": report.host}))))
}

fn run(ConfigReport { status, metrics, logs, .. }: &ConfigReport) -> Run {
    let logs = logs.as_deref().unwrap_or_default();
    let changed = status.applied.saturating_add(status.restarted);
    let failed = status.failed.saturating_add(status.failed_restarts);
    let skipped = status.skipped.saturating_add(status.pending);
    // Puppet counts its resources, and Ansible logs each task.
    let total = metrics["resources"]["total"].as_u64().unwrap_or(logs.len() as u64);
    let rest =
        [changed, failed, skipped].into_iter().map(u64::from).fold(total, u64::saturating_sub);
    let counts = Counts { ok: rest.try_into().unwrap_or(u32::MAX), changed, failed, skipped };

    let item = |entry: &Value| {
        let log = &entry["log"];
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let (resource, message) =
            (text(&log["sources"]["source"]), text(&log["messages"]["message"]));
        let status = match log["level"].as_str()? {
            "err" | "alert" | "emerg" | "crit" => Status::Failed,
            "notice" if changed > 0 && resource != "Puppet" => Status::Changed,
            // Each run says how long it took, which would make no two alike.
            "notice" if resource == "Puppet" => return None,
            "notice" | "warning" => Status::Note,
            _ => return None,
        };
        Some(Item { status, role: String::new(), resource, message, drift: false, diff: None })
    };
    let seconds = metrics["time"]["total"].as_f64().unwrap_or_default();
    Run {
        revision: None,
        applied: None,
        outcome: counts.outcome(),
        counts,
        milliseconds: (seconds * 1e3).min(1e15) as u64,
        items: logs.iter().filter_map(item).collect(),
        unproven: Vec::new(),
        healthy: Vec::new(),
        departure: None,
    }
}
