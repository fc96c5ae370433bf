//! `lariat role`, `lariat secret` and `lariat ca`.

mod login;
mod spread;

use anyhow::{Context, Result};
use clap::Subcommand;
use lariat_model::{
    Name,
    agent::Stage,
    api::{Authority, ReplaceAuthority, RoleView, SecretStatus, Spread},
    inventory::Kind,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    catalog,
    client::Client,
    output::{Output, ago, or_dash},
};

#[derive(Subcommand)]
pub(crate) enum RoleCommand {
    #[command(flatten)]
    Common(catalog::Command),
    /// Restart its services on all of its hosts, as a change of config would
    Restart {
        name: Name,
        /// Until every host has done so
        #[arg(long)]
        wait: bool,
    },
    /// Give its hosts new keys and certificates now
    Renew {
        name: Name,
        /// Until every host has them
        #[arg(long)]
        wait: bool,
    },
    /// Fetch its login, a file with a short-lived certificate. The key is made here
    Login(login::Arguments),
}

#[derive(Subcommand)]
pub(crate) enum SecretCommand {
    #[command(flatten)]
    Common(catalog::Command),
    /// Give a generated secret a new value, and send that to the hosts that use it
    Rotate { name: Name },
}

#[derive(Subcommand)]
pub(crate) enum CaCommand {
    /// List them all
    List,
    /// Print one's certificate, as PEM. During a replacement there are two
    Show { name: Name },
    /// Take the next of the three steps that replace one, and all that it has signed
    Replace {
        name: Name,
        /// Take all that are left, each when every host has the one before
        #[arg(long)]
        wait: bool,
        /// Take one though some hosts lack the one before, which may cut them off
        #[arg(long, conflicts_with = "wait")]
        force: bool,
    },
}

pub(crate) async fn role(client: &Client, out: Output, command: RoleCommand) -> Result<()> {
    let (route, wait) = match command {
        RoleCommand::Common(command) => {
            return catalog::run(client, out, Kind::Role, command).await;
        }
        RoleCommand::Login(arguments) => return login::run(client, out, arguments).await,
        RoleCommand::Restart { name, wait } => (format!("roles/{name}/restart"), wait),
        RoleCommand::Renew { name, wait } => (format!("roles/{name}/renew"), wait),
    };
    let begun: Spread = client.post(&route, &json!({})).await?;
    spread::follow(client, out, &begun, wait).await?;
    out.data(&begun, || Ok(spread::outcome(&begun, wait)))
}

async fn replace(client: &Client, out: Output, name: &Name, wait: bool, force: bool) -> Result<()> {
    loop {
        let route = format!("authorities/{name}/replace");
        let begun: Spread = client.post(&route, &ReplaceAuthority { force }).await?;
        spread::follow(client, out, &begun, wait).await?;
        let all: Vec<Authority> = client.list("authorities", "", "").await?;
        let is_over = all.iter().all(|ca| ca.name != *name || ca.replacement.is_none());
        if is_over || !wait {
            let next = if is_over { "" } else { " Then give this command again." };
            return out.data(&begun, || Ok(spread::outcome(&begun, wait) + next));
        }
    }
}

pub(crate) async fn secret(client: &Client, out: Output, command: SecretCommand) -> Result<()> {
    match command {
        SecretCommand::Common(command) => catalog::run(client, out, Kind::Secret, command).await,
        SecretCommand::Rotate { name } => {
            client.call(Method::POST, &format!("secrets/{name}/rotate")).await?;
            out.done(format!("rotated secret {name}"))
        }
    }
}

pub(crate) async fn ca(client: &Client, out: Output, command: CaCommand) -> Result<()> {
    let all: Vec<Value> = client.list("authorities", "", "").await?;
    match command {
        CaCommand::List => out.table(&all, ["NAME", "MADE", "REPLACEMENT"], |ca: Authority| {
            [ca.name.to_string(), ago(Some(ca.created_at)), or_dash(ca.replacement)]
        }),
        CaCommand::Replace { name, wait, force } => replace(client, out, &name, wait, force).await,
        CaCommand::Show { name } => {
            let ca = all.iter().find(|ca| ca["name"] == name.as_str());
            let ca = ca.with_context(|| {
                format!("there is no CA named {name}: one is made when a role names it")
            })?;
            out.data(ca, || Ok(serde_json::from_value::<Authority>(ca.clone())?.trusted))
        }
    }
}

pub(crate) fn role_table(out: Output, items: &[Value]) -> Result<()> {
    out.table(items, ["NAME", "STAGE", "FROM", "HOSTS"], |RoleView { name, declared, status }| {
        let from = if status.built_in { "built in".into() } else { or_dash(declared.file_name()) };
        let stage = declared.stage.unwrap_or(Stage::Production);
        [name.to_string(), stage.to_string(), from, status.hosts.to_string()]
    })
}

pub(crate) fn secret_table(out: Output, items: &[Value]) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Listed {
        name: String,
        /// The mask, if the secret was given.
        value: Option<String>,
        #[serde(flatten)]
        status: SecretStatus,
    }
    out.table(items, ["NAME", "VALUE", "CHANGED"], |secret: Listed| {
        let origin = if secret.value.is_some() { "given" } else { "generated" };
        [secret.name, origin.into(), ago(Some(secret.status.changed_at))]
    })
}
