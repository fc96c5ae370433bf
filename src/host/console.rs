//! `lariat host console`.

mod keyboard;
mod live;

use anyhow::Result;
use lariat_model::{
    HostName, Size,
    console::{Record, RecordText},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    output::{Output, printable},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Use a host's serial console, or print what was recorded of it
    ///
    /// Ctrl-] and then `q` leaves, `b` sends a break, and a second Ctrl-] sends itself. With piped
    /// input, it leaves when that has ended and the machine has been quiet for three seconds.
    Console {
        name: HostName,
        /// Take the console from another program that has it
        #[arg(long, conflicts_with_all = ["log", "records"])]
        force: bool,
        /// Only print, until interrupted
        #[arg(long, group = "mode")]
        watch: bool,
        /// Print the record of the latest build, or that with this id, as plain text
        #[arg(long, group = "mode", value_name = "ID", require_equals = true)]
        log: Option<Option<u32>>,
        /// List the records
        #[arg(long, group = "mode")]
        records: bool,
    },
}

pub(super) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    let Command::Console { name, force, watch, log, records } = command;
    if records {
        let records = client.list(&format!("hosts/{name}/console/records"), "", "").await?;
        return out.table(&records, ["ID", "OF", "OPENED", "PRINTED", "NOTE"], row);
    }
    let Some(id) = log else { return live::run(client, &name, force, watch).await };
    let id = id.map_or("latest".into(), |id| id.to_string());
    let json: Value = client.get(&format!("hosts/{name}/console/records/{id}")).await?;
    out.data(&json, || {
        let RecordText { record, text, cut } = RecordText::deserialize(&json)?;
        if cut {
            eprintln!("the beginning is no longer kept");
        }
        if let Some(trouble) = record.trouble {
            eprintln!("the console was not connected: {}", printable(&trouble));
        }
        Ok(text)
    })
}

fn row(record: Record) -> [String; 5] {
    let recording = record.ended_at.is_none().then(|| "recording".into());
    [
        record.id.to_string(),
        record.grant.noun().into(),
        format!("{:.0}", record.opened_at),
        Size(record.printed).to_string(),
        record.panic.or(record.trouble).or(recording).unwrap_or_default(),
    ]
}
