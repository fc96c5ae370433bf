//! `lariat agent`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{output::Output, reports, serve};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The folder under which the agent's own files are, and its roles'
    #[arg(long, default_value = "/")]
    root: PathBuf,
    /// Hold the node to its roles once, print what that did, and fail if anything did
    #[arg(long, group = "mode")]
    once: bool,
    /// Check in once, to show an older agent that this one works
    #[arg(long, group = "mode", hide = true)]
    probe: bool,
    /// For the command that `lariat host enroll` prints
    #[arg(long, group = "mode", hide = true)]
    join: bool,
}

pub(crate) async fn run(out: Output, Flags { root, once, probe, join }: Flags) -> Result<()> {
    if once {
        let run = lariat_agent::run_once(&root).await?;
        out.data(&run, || Ok(reports::describe(&run)))?;
        ensure!(run.counts.failed == 0, "the run has failed");
        Ok(())
    } else if probe {
        out.done(lariat_agent::probe(&root).await?)
    } else if join {
        Ok(lariat_agent::join(&root).await?)
    } else {
        serve::start_logging()?;
        Ok(lariat_agent::run(&root).await?)
    }
}
