//! `lariat host health`.

use anyhow::Result;

use crate::{client::Client, output::Output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(super) async fn run(_: &Client, _: Output, command: Command) -> Result<()> {
    match command {}
}
