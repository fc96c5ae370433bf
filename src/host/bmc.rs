//! `lariat host bmc`.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use lariat_files::read_secret;
use lariat_model::{
    HostName, Secret,
    api::HostView,
    bmc_setup::{BmcReply, RotateRequest},
    text,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    client::Client,
    output::{Output, confirm},
};

const ROTATIONS_AT_ONCE: usize = 16;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Have the live system set the BMC up again, now or at the next provision
    Setup { name: HostName },
    /// Give the user that Lariat logs in as a new password
    Rotate {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<HostName>,
        /// Holds the new password, of 8 to 16 characters [default: a random one for each]
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Go back to the declared login, as after the BMC was reset. The BMC is not touched
    Forget { name: HostName },
}

pub(super) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    let route = match command {
        Command::Setup { name } => format!("hosts/{name}/bmc/setup"),
        Command::Forget { name } => format!("hosts/{name}/bmc/forget"),
        Command::Rotate { names, password_file, yes } => {
            let password = password_file.as_deref().map(read_secret).transpose()?;
            return rotate(client, out, BTreeSet::from_iter(names), password, yes).await;
        }
    };
    let reply: BmcReply = client.json(client.request(Method::POST, &route)).await?;
    out.data(&reply, || Ok(reply.message.clone()))
}

async fn rotate(
    client: &Client,
    out: Output,
    names: BTreeSet<HostName>,
    password: Option<String>,
    yes: bool,
) -> Result<()> {
    let mut shared = Vec::new();
    for name in &names {
        let host: HostView = client.get(&format!("hosts/{name}")).await?;
        if !host.status.bmc_account.is_some_and(|account| account.proven) {
            shared.push(name);
        }
    }
    if !yes && password.is_none() && !shared.is_empty() {
        confirm(&format!(
            "This gives the declared user a password that ONLY LARIAT KNOWS, on the BMC of {}.\n\
             Anyone else who logs in as that user is locked out.\n",
            text::list(shared)
        ))?;
    }

    let request = &RotateRequest { password: password.map(|text| Secret::Plain(text.into())) };
    let rotate = |name: HostName| async move {
        let reply = client.post::<BmcReply>(&format!("hosts/{name}/bmc/rotate"), request).await;
        json!({"name": name, "error": reply.err().map(|error| format!("{error:#}"))})
    };
    let results: Vec<Value> =
        stream::iter(names).map(rotate).buffered(ROTATIONS_AT_ONCE).collect().await;
    out.table(&results, ["NAME", "PASSWORD"], |result: Value| {
        ["name", "error"].map(|field| result[field].as_str().unwrap_or("changed").to_owned())
    })?;
    let failed = results.iter().filter(|result| !result["error"].is_null()).count();
    ensure!(failed == 0, "{failed} of {} rotations failed", results.len());
    Ok(())
}
