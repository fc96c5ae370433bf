//! The commands that all kinds of the inventory share, which are all that `lariat group` has.

use anyhow::Result;
use clap::Subcommand;
use lariat_model::{Name, api::GroupView, inventory::Kind, text};
use reqwest::Method;
use serde_json::Value;

use crate::{
    artifact,
    client::Client,
    image,
    output::{Output, or_dash},
    roles, set, subnet,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List them all
    List,
    /// Show one
    Show { name: Name },
    #[command(flatten)]
    Edit(Edit),
}

/// For every kind, hosts too.
#[derive(Subcommand)]
pub(crate) enum Edit {
    /// Add one, or change some of its keys
    Set {
        name: Name,
        /// The inventory's keys with YAML values: disk.serial=S3Z9 'subnets=[a, b]'. KEY= removes one
        #[arg(value_name = "KEY=VALUE")]
        keys: Vec<String>,
    },
    /// Take one out of the inventory. No machine is touched
    Delete { name: Name },
}

pub(crate) async fn run(client: &Client, out: Output, kind: Kind, command: Command) -> Result<()> {
    match command {
        Command::List => list(out, kind, &client.list(&format!("{kind}s"), "", "").await?),
        Command::Show { name } => {
            let view: Value = client.get(&format!("{kind}s/{name}")).await?;
            out.data(&view, || Ok(serde_saphyr::to_string(&view)?))
        }
        Command::Edit(command) => edit(client, out, kind, command).await,
    }
}

pub(crate) async fn edit(client: &Client, out: Output, kind: Kind, command: Edit) -> Result<()> {
    match command {
        Edit::Set { name, keys } => set::run(client, out, kind, &name, &keys).await,
        Edit::Delete { name } => {
            client.call(Method::DELETE, &format!("{kind}s/{name}")).await?;
            out.done(format!("deleted {kind} {name}"))
        }
    }
}

fn list(out: Output, kind: Kind, items: &[Value]) -> Result<()> {
    match kind {
        Kind::Subnet => subnet::table(out, items),
        Kind::Image => image::table(out, items),
        Kind::Artifact => artifact::table(out, items),
        Kind::Role => roles::role_table(out, items),
        Kind::Secret => roles::secret_table(out, items),
        _ => out.table(items, ["NAME", "IMAGE", "SUBNETS", "HOSTS"], |group: GroupView| {
            let (image, subnets) = (group.declared.image, group.declared.subnets.map(text::list));
            [
                group.name.to_string(),
                or_dash(image),
                or_dash(subnets),
                group.status.hosts.to_string(),
            ]
        }),
    }
}
