//! The log, on standard error.

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

/// LARIAT_LOG sets the level of Lariat's own messages. If that fails, the log can still say so.
pub(super) fn start(format: Format) -> Result<()> {
    let level = std::env::var("LARIAT_LOG").map_or(Ok(Level::INFO), |level| level.parse());
    // Libraries' own debug messages may quote what is sent, secrets too.
    let filter = Targets::new()
        .with_default(Level::ERROR)
        .with_target("lariat", *level.as_ref().unwrap_or(&Level::INFO));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let log = tracing_subscriber::registry().with(filter);
    match format {
        Format::Text => log.with(lines).init(),
        Format::Json => {
            log.with(lines.json().flatten_event(true)).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
    level.map(drop).context("LARIAT_LOG is one of error, warn, info and debug")
}
