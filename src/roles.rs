//! `lariat role`, `lariat secret` and `lariat ca`.

use anyhow::{Context, Result};
use clap::Subcommand;
use lariat_model::{
    Name,
    agent::Stage,
    api::{Authority, RoleView, SecretStatus},
    inventory::Kind,
};
use reqwest::Method;
use serde_json::Value;

use crate::{
    catalog,
    client::Client,
    output::{Output, ago, or_dash},
};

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
    /// Print one's certificate, as PEM
    Show { name: Name },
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
        CaCommand::List => out.table(&all, ["NAME", "MADE"], |ca: Authority| {
            [ca.name.to_string(), ago(Some(ca.created_at))]
        }),
        CaCommand::Show { name } => {
            let ca = all.iter().find(|ca| ca["name"] == name.as_str());
            let ca = ca.with_context(|| {
                format!("there is no CA named {name}: one is made when a role names it")
            })?;
            out.data(ca, || Ok(serde_json::from_value::<Authority>(ca.clone())?.certificate))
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
