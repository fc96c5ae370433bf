//! `lariat image pull`. The server does the work, and goes on if this command is ended.

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use lariat_model::{
    Name,
    api::{ImageStatus, Pull},
};
use reqwest::Method;

use crate::{client::Client, output::Output};

pub(crate) async fn run(client: &Client, out: Output, name: &Name) -> Result<()> {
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
