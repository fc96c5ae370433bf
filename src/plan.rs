//! `lariat plan`.

use std::fmt::Write;

use anyhow::{Result, ensure};
use lariat_model::{
    api::Action,
    plan::{ConfigChange, Difference, Field, Preview},
    text,
};

use crate::{
    apply::{self, Files},
    client::Client,
    output::Output,
};

const MOST_NAMED: usize = 20;

pub(crate) async fn run(client: &Client, out: Output, files: &Files, check: bool) -> Result<()> {
    let preview: Preview = files.send(client, "plan", &files.load(client).await?).await?;
    let printed = out.data(&preview, || describe(&preview));
    apply::mention(out, &preview.prunable);
    // Before the printing's own result, which `| head` would turn into a success.
    ensure!(!check || preview.changes.is_empty(), "the server differs from these files");
    printed
}

fn describe(preview: &Preview) -> Result<String> {
    if preview.changes.is_empty() {
        return Ok("no changes".into());
    }
    let mut text = String::new();
    for Difference { change, fields } in &preview.changes {
        let sign = match change.action {
            Action::Added => '+',
            Action::Changed | Action::Renamed => '~',
            Action::Deleted => '-',
        };
        let was = change.was.as_ref().map(|was| format!(" (was {was})")).unwrap_or_default();
        writeln!(text, "{sign} {} {}{was}", change.kind, change.name)?;
        fields.iter().for_each(|field| text += &indented(&line(field, sign), 4));
    }
    for ConfigChange { hosts, diff } in &preview.configs {
        let more = hosts.len().checked_sub(MOST_NAMED).filter(|&more| more > 0);
        let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
        writeln!(text, "\nconfig of {}{more}", text::list(hosts.iter().take(MOST_NAMED)))?;
        text +=
            &indented(diff.as_deref().unwrap_or("(not shown: the plan has reached its limit)"), 4);
    }
    write!(
        text,
        "\n{} to add, {} to change, {} to delete",
        preview.count(&[Action::Added]),
        preview.count(&[Action::Changed, Action::Renamed]),
        preview.count(&[Action::Deleted]),
    )?;
    let configs = preview.configs.iter().map(|change| change.hosts.len()).sum();
    if configs > 0 {
        write!(text, "; the config of {} changes", text::count(configs, "host"))?;
    }
    if preview.staged > 0 {
        write!(text, ", {} by a rollout", preview.staged)?;
    }
    Ok(text)
}

fn line(Field { path, old, new, diff }: &Field, sign: char) -> String {
    let path = if path.is_empty() { "value" } else { path };
    match (old, new, diff) {
        (.., Some(diff)) => format!("{sign} {path}:\n{}", indented(diff, 4)),
        (Some(old), Some(new), _) => format!("~ {path}: {old} -> {new}"),
        (None, Some(new), _) => format!("+ {path}: {new}"),
        (old, None, _) => format!("- {path}: {}", old.clone().unwrap_or_default()),
    }
}

fn indented(text: &str, width: usize) -> String {
    text.lines().map(|line| format!("{:width$}{line}\n", "")).collect()
}
