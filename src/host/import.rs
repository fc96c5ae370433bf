//! `lariat host import`, and `list --csv`.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use lariat_model::{
    Name,
    import::{Format, ImportReply, ImportRequest, Imported, LARGEST_FILE, Outcome, too_large},
    text,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::one_of;
use crate::{client::Client, output::Output};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// With `-`, standard input
    file: PathBuf,
    /// The group of new hosts, unless the file has a `group` column
    #[arg(long)]
    group: Name,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The machines are blank. Otherwise they count as installed, unless the file says
    #[arg(long)]
    new: bool,
    /// Rename a known host whose MACs the file has under another name
    #[arg(long)]
    rename: bool,
    /// The workbook's sheet [default: the one that lists hosts]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// [default: as the content suggests]
    #[arg(long, value_parser = one_of!(Format))]
    format: Option<Format>,
}

pub(super) async fn run(client: &Client, out: Output, flags: Flags) -> Result<()> {
    let Flags { file, group, dry_run, new, rename, sheet, format } = flags;
    let content = read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let query = ImportRequest { group, format, sheet, new, rename, dry_run, target: None };
    let request = client.request(Method::POST, "import").query(&query).body(content);
    let reply: Value = client.json(request).await?;
    out.data(&reply, || Ok(describe(&ImportReply::deserialize(&reply)?, dry_run)))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut content = Vec::new();
    source.take(LARGEST_FILE as u64 + 1).read_to_end(&mut content)?;
    ensure!(content.len() <= LARGEST_FILE, too_large());
    Ok(content)
}

fn describe(reply: &ImportReply, dry_run: bool) -> String {
    let mut lines: Vec<String> = reply.changed_hosts().map(line).collect();
    lines.extend(reply.sheet.iter().map(|sheet| format!("sheet: {sheet}")));
    if !reply.ignored.is_empty() {
        lines.push(format!("ignored: {}", text::list(&reply.ignored)));
    }
    lines.extend(reply.notes.iter().map(|note| format!("note: {note}")));
    lines.push(match reply.changed_hosts().next() {
        None => format!("no changes: {}", reply.summary()),
        Some(_) if dry_run => {
            format!("a dry run, so nothing was done; it would be {}", reply.summary())
        }
        Some(_) => reply.summary(),
    });
    lines.join("\n")
}

fn line(host: &Imported) -> String {
    let Imported { name, outcome, group, .. } = host;
    let mut details = host.changes.clone();
    if *outcome == Outcome::Added {
        details.extend([
            format!("group {group}"),
            text::list(&host.macs),
            text::list(&host.addresses),
        ]);
        details.extend(host.bmc_url.map(|url| format!("BMC {url}")));
        details.extend(host.disk.as_ref().map(|disk| format!("disk {disk}")));
        details.push(if host.installed { "installed" } else { "not installed" }.into());
        details.retain(|detail| !detail.is_empty());
    }
    let was = host.was.as_ref().map_or(String::new(), |was| format!("{was} as "));
    match details.join("; ") {
        details if details.is_empty() => format!("{outcome} host {was}{name}"),
        details => format!("{outcome} host {was}{name} ({details})"),
    }
}

pub(super) async fn export(client: &Client, out: Output, query: &str) -> Result<()> {
    ensure!(!out.json, "give --csv or --json, not both");
    let request = client.request(Method::GET, "hosts.csv").query(&[("q", query)]);
    let csv = client.send(request).await?.bytes().await?;
    Ok(io::stdout().write_all(&csv)?)
}
