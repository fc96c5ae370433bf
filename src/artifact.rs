//! `lariat artifact`.

use std::time::Duration;

use anyhow::{Result, bail};
use lariat_model::{
    Name,
    api::{ArtifactState, ArtifactView},
    inventory::Kind,
};
use reqwest::Method;

use crate::{
    catalog,
    client::Client,
    output::{Output, or_dash},
    progress,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Common(catalog::Command),
    /// Check the server's copy of one, mirror it now if there is no sound one, and wait for that
    Pull { name: Name },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Common(command) => catalog::run(client, out, Kind::Artifact, command).await,
        Command::Pull { name } => pull(client, out, &name).await,
    }
}

pub(crate) fn table(out: Output, items: &[serde_json::Value]) -> Result<()> {
    let header = ["NAME", "STATE", "SIZE", "ARCH", "SHA-256", "SOURCE"];
    out.table(items, header, |ArtifactView { name, declared, status }| {
        let size = match (status.pulled, status.size) {
            (Some(pulled), Some(size)) => format!("{pulled} of {size}"),
            (_, size) => or_dash(size),
        };
        [
            name.to_string(),
            status.state.to_string(),
            size,
            or_dash(declared.architecture),
            or_dash(declared.digest().ok().map(|digest| digest.hex()[..12].to_owned())),
            declared.url.unwrap_or("a local file".into()),
        ]
    })
}

async fn pull(client: &Client, out: Output, name: &Name) -> Result<()> {
    client.call(Method::POST, &format!("artifacts/{name}/pull")).await?;
    let bar = progress::of_bytes()?;
    bar.set_message(name.to_string());
    let artifact = loop {
        let artifact: ArtifactView = client.get(&format!("artifacts/{name}")).await?;
        let Some(pulled) = artifact.status.pulled else { break artifact };
        // A bar of length zero is drawn as full.
        artifact.status.size.map_or_else(|| bar.unset_length(), |size| bar.set_length(size.0));
        bar.set_position(pulled.0);
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    bar.finish_and_clear();
    if artifact.status.state != ArtifactState::Ready {
        bail!("artifact {name}: {}", artifact.status.error.unwrap_or_default());
    }
    let size = artifact.status.size.unwrap_or_default();
    out.data(&artifact, || {
        Ok(format!("the server has artifact {name}, {size}, with its SHA-256 checked"))
    })
}
