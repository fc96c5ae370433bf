//! `systemctl`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_model::text;

use crate::program;

/// A unit that takes longer goes on starting. Its role's check can wait for it.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Default)]
pub(super) struct Standing {
    pub exists: bool,
    /// None where there is nothing to enable, as without an `[Install]` section.
    pub enabled: Option<bool>,
    /// Or on its way there.
    pub active: bool,
    /// Active, and no longer on its way there.
    pub is_up: bool,
    pub failed: bool,
    /// It has failed, and systemd is about to start it again.
    pub crashing: bool,
}

/// As `getty@.service`, which stands for its instances and never runs itself.
pub(super) fn is_template(name: &str) -> bool {
    name.contains("@.")
}

fn enabled(state: &str) -> Option<bool> {
    match state.trim() {
        "enabled" => Some(true),
        "disabled" | "enabled-runtime" => Some(false),
        _ => None,
    }
}

/// In the order of `names`.
pub(super) async fn standings(names: &[&str]) -> Result<Vec<Standing>> {
    let plain: Vec<&str> = names.iter().copied().filter(|name| !is_template(name)).collect();
    let show = ["show", "--property=Id,LoadState,ActiveState,SubState,UnitFileState", "--"];
    let shown =
        if plain.is_empty() { String::new() } else { run(&[&show[..], &plain].concat()).await? };
    let (mut blocks, mut standings) = (shown.split("\n\n"), Vec::new());
    for name in names {
        if is_template(name) {
            let said = program::command("systemctl")
                .args(["is-enabled", "--", name])
                .output()
                .await?
                .stdout;
            let said = String::from_utf8_lossy(&said);
            let exists = !["", "not-found"].contains(&said.trim());
            standings.push(Standing { exists, enabled: enabled(&said), ..Standing::default() });
            continue;
        }
        let block = blocks.next().with_context(|| format!("systemctl says nothing of {name}"))?;
        let value =
            |key: &str| block.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
        standings.push(Standing {
            exists: value("LoadState=") != "not-found",
            enabled: enabled(value("UnitFileState=")),
            active: !["inactive", "failed"].contains(&value("ActiveState=")),
            is_up: value("ActiveState=") == "active",
            failed: value("ActiveState=") == "failed",
            crashing: value("SubState=").starts_with("auto-restart"),
        });
    }
    Ok(standings)
}

/// Those that match a pattern, or a template's instances.
pub(super) async fn running(pattern: &str) -> Result<Vec<String>> {
    let pattern = pattern.replace("@.", "@*.");
    let list =
        ["list-units", "--plain", "--no-legend", "--full", "--state=active,activating", "--"];
    let listed = run(&[&list[..], &[&pattern]].concat()).await?;
    Ok(listed.lines().filter_map(|line| line.split_whitespace().next()).map(String::from).collect())
}

/// All that systemd stops with one of these.
pub(super) async fn dependents(names: &[String]) -> Result<Vec<String>> {
    let (mut all, mut waiting) = (Vec::new(), names.to_vec());
    while let Some(name) = waiting.pop() {
        let show = ["show", "--value", "--property=RequiredBy,BoundBy,ConsistsOf", "--", &name];
        for dependent in run(&show).await?.split_whitespace().map(String::from) {
            if !all.contains(&dependent) {
                all.push(dependent.clone());
                waiting.push(dependent);
            }
        }
    }
    Ok(all)
}

pub(super) async fn running_services_of(sockets: &[String]) -> Result<Vec<String>> {
    let mut running = Vec::new();
    for socket in sockets {
        let shown = run(&["show", "--value", "--property=Triggers", "--", socket]).await?;
        let names: Vec<&str> = shown.split_whitespace().collect();
        let active = names.iter().zip(standings(&names).await?).filter(|(_, it)| it.active);
        running.extend(active.map(|(name, _)| (*name).to_owned()));
    }
    Ok(running)
}

pub(super) async fn run(arguments: &[&str]) -> Result<String> {
    program::output("systemctl", arguments).await
}

/// All are queued before any is waited for. The error is what systemd said.
pub(super) async fn job(verb: &str, names: &[String]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let names = names.iter().map(|name| name.replace("@.", "@*."));
    let mut command = program::command("systemctl");
    let Ok(output) =
        tokio::time::timeout(PATIENCE, command.args([verb, "--"]).args(names).output()).await
    else {
        return Ok(());
    };
    let output = output.context("cannot run systemctl")?;
    ensure!(
        output.status.success(),
        "{}",
        text::tail(&String::from_utf8_lossy(&output.stderr), 40)
    );
    Ok(())
}
