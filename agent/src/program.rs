//! Runs the operating system's own programs.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use lariat_model::text;
use tokio::process::Command;

/// A dying disk or a slow firmware can hang any of them.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("LC_ALL", "C").stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub(crate) fn name(command: &Command) -> String {
    command.as_std().get_program().display().to_string()
}

/// What the program printed, if it succeeded in time.
pub(crate) async fn output(program: &str, args: &[&str]) -> Result<String> {
    output_of(command(program).args(args)).await
}

pub(crate) async fn output_of(command: &mut Command) -> Result<String> {
    let program = name(command);
    let output = tokio::time::timeout(PATIENCE, command.output())
        .await
        .ok()
        .with_context(|| format!("{program} did not finish in {} s", PATIENCE.as_secs()))?
        .with_context(|| format!("cannot run {program}"))?;
    let said = text::line(&String::from_utf8_lossy(&output.stderr), 300);
    ensure!(output.status.success(), "{program} failed ({}): {said}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs what blocks, and gives up on it as on a program.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(work)).await;
    done.ok().with_context(|| format!("no answer in {} s", PATIENCE.as_secs()))??
}
