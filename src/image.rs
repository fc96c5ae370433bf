//! `lariat image`.

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use lariat_model::{
    Name,
    api::{ImageStatus, ImageView, Pull},
    inventory::Kind,
};
use reqwest::Method;

use crate::{catalog, client::Client, output::Output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Common(catalog::Command),
    /// Mirror the present release of an image's stream
    Pull { name: Name },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Common(command) => catalog::run(client, out, Kind::Image, command).await,
        Command::Pull { name } => pull(client, out, &name).await,
    }
}

pub(crate) fn table(out: Output, items: &[serde_json::Value]) -> Result<()> {
    out.table(items, ["NAME", "FAMILY", "SOURCE", "RELEASE"], image_row)
}

fn image_row(ImageView { name, declared, status }: ImageView) -> [String; 4] {
    let source = declared.stream.map_or("local files".into(), |stream| format!("stream {stream}"));
    let release = status
        .release
        .map_or("missing".into(), |release| release.version.unwrap_or("ready".into()));
    let release = match status.pull {
        Some(Pull::Running { file, .. }) => format!("{release}; pulling the {file}"),
        Some(Pull::Failed { .. }) => format!("{release}; the last pull failed"),
        Some(Pull::Done) | None => release,
    };
    [name.to_string(), declared.family.to_string(), source, release]
}

async fn pull(client: &Client, out: Output, name: &Name) -> Result<()> {
    client.call(Method::POST, &format!("images/{name}/pull")).await?;
    let style = "{msg:9} [{wide_bar}] {decimal_bytes} of {decimal_total_bytes}";
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template(style)?.progress_chars("=> "));
    let status = loop {
        let status: ImageStatus = client.get(&format!("images/{name}")).await?;
        let Some(Pull::Running { file, done, total }) = status.pull else { break status };
        // A bar of length zero is drawn as full.
        total.map_or_else(|| bar.unset_length(), |total| bar.set_length(total.0));
        if bar.message() != file {
            // A log or a pipe gets a line a file in place of the bar.
            if bar.is_hidden() {
                eprintln!("pulling the {file}");
            }
            bar.reset();
            bar.set_message(file);
        }
        bar.set_position(done.0);
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    bar.finish_and_clear();
    match (&status.pull, &status.release) {
        (Some(Pull::Failed { error }), _) => bail!("image {name}: {error}"),
        (_, None) => bail!("image {name} was changed during the pull: pull it again"),
        (_, Some(release)) => out.data(release, || {
            Ok(format!(
                "image {name} is at {}, with its SHA-256 sums checked",
                release.version.as_deref().unwrap_or_default()
            ))
        }),
    }
}
