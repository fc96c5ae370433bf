//! `lariat apply`.

use std::{fs::File, io, path::Path};

use anyhow::{Context, Result, bail};
use lariat_model::{api::Applied, inventory::Inventory};

use crate::{client::Client, inventory_file, output::Output, role_files};

pub(crate) async fn run(client: &Client, out: Output, path: &Path) -> Result<()> {
    let name = path.display();
    let mut inventory: Inventory = if path == "-" {
        inventory_file::parse(io::stdin()).context("standard input")?
    } else if path.is_dir() {
        bail!("{name} is a folder: give the inventory file");
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        inventory_file::parse(file).with_context(|| name.to_string())?
    };

    let base = path.parent().unwrap_or(Path::new(""));
    for (name, host) in &mut inventory.hosts {
        inventory_file::resolve_secrets(host, base).with_context(|| format!("host {name}"))?;
    }
    for (name, secret) in &mut inventory.secrets {
        inventory_file::resolve_role_secret(secret, base)
            .with_context(|| format!("secret {name}"))?;
    }
    for (name, role) in &mut inventory.roles {
        role_files::read(role, base).with_context(|| format!("role {name}"))?;
    }
    for (name, image) in &mut inventory.images {
        inventory_file::upload_files(client, image, base)
            .await
            .with_context(|| format!("image {name}"))?;
    }

    let applied: Applied = client.post("apply", &inventory).await?;
    out.data(&applied, || {
        Ok(match applied.changes.as_slice() {
            [] => "no changes".into(),
            changes => changes.iter().map(|change| format!("{change}\n")).collect(),
        })
    })
}
