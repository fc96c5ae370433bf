//! `lariat host explain`.

use anyhow::Result;
use jiff::Timestamp;
use lariat_model::{
    HostName,
    api::HostStatus,
    explain::{BootStep, Explanation, LikelyCause, Standing},
    text,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{client::Client, output::Output};

/// Of a line that a machine may have written.
const WIDEST: usize = 500;

pub(super) async fn run(client: &Client, out: Output, name: HostName) -> Result<()> {
    let json: Value = client.get(&format!("hosts/{name}/explain")).await?;
    let status: HostStatus = client.get(&format!("hosts/{name}")).await?;
    let opened_at = status.build.map(|build| build.opened_at);
    out.data(&json, || Ok(describe(&name, opened_at, Explanation::deserialize(&json)?)))
}

fn describe(name: &HostName, opened_at: Option<Timestamp>, explanation: Explanation) -> String {
    let Explanation { summary, steps, overdue, causes, next_boot, .. } = explanation;
    let mut parts = match opened_at {
        Some(opened_at) => vec![
            format!("{name}: {summary}\n"),
            [format!("Opened at {opened_at:.0}\n")]
                .into_iter()
                .chain(steps.iter().map(|step| step_line(step, opened_at, overdue)))
                .collect(),
        ],
        None => vec![format!("{summary}\n")],
    };
    if !causes.is_empty() {
        let is_awaited = !overdue && steps.iter().any(|step| step.standing == Standing::Current);
        parts.push(if is_awaited { "If it does not come:\n" } else { "Likely causes:\n" }.into());
        parts.extend(causes.iter().zip(1..).map(|(cause, rank)| cause_lines(rank, cause)));
    }
    parts.push(format!(
        "From the network it would now boot {}: {}",
        next_boot.boots.in_words(),
        next_boot.why
    ));
    parts.join("\n")
}

fn step_line(step: &BootStep, opened_at: Timestamp, overdue: bool) -> String {
    let standing = match step.standing {
        Standing::Done => "done",
        Standing::Current if overdue => "LATE",
        Standing::Current => "waiting",
        Standing::Failed => "FAILED",
        Standing::Cancelled => "ended",
        Standing::Pending => "-",
    };
    let time = step.at.map(|at| Explanation::clock(opened_at, at)).unwrap_or_default();
    let detail = text::line(step.detail.as_deref().unwrap_or_default(), WIDEST);
    let line = format!("  {standing:<7}  {:<8}  {time:>6}  {detail}", step.label);
    format!("{}\n", line.trim_end())
}

/// Every line of the evidence is marked, so that a machine's text cannot pass for advice.
fn cause_lines(rank: usize, LikelyCause { title, evidence, remedy, .. }: &LikelyCause) -> String {
    let quoted =
        evidence.iter().map(|it| text::tail(it, usize::MAX)).collect::<Vec<_>>().join("\n");
    let quoted: String = quoted.lines().map(|line| format!("   | {line}\n")).collect();
    format!("{rank}. {title}\n{quoted}   Try: {}\n", text::line(remedy, 2 * WIDEST))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_machines_text_has_no_control_characters_and_starts_no_line_of_its_own() {
        let hostile = "a\u{1b}[2J\u{9b}31m\rb\n2. Forged";
        let explanation = json!({
            "summary": "its build failed",
            "steps": [
                {"step": "agent", "label": "Agent", "standing": "done",
                 "at": "2026-01-31T10:02:05Z", "detail": hostile},
                {"step": "install", "label": "Install", "standing": "failed"},
            ],
            "missing": "install",
            "overdue": true,
            "causes": [{"cause": "installer_error", "title": "The installer failed",
                        "evidence": [hostile], "remedy": hostile}],
            "next_boot": {"boots": "disk", "why": "no build is open"},
        });
        let told = describe(
            &"node01".parse().unwrap(),
            "2026-01-31T10:00:00Z".parse().ok(),
            Explanation::deserialize(explanation).unwrap(),
        );
        assert!(!told.contains(|c: char| c.is_control() && c != '\n'), "{told}");
        assert!(
            told.contains("done     Agent      +2:05  a") && told.contains("FAILED   Install\n")
        );
        assert!(told.contains("\n   | 2. Forged\n") && !told.contains("\n2. Forged"), "{told}");
    }
}
