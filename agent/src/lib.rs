//! What runs on a node: in the live system it installs the machine, and in the installed system
//! it checks in and uploads facts.
//!
//! Internal to the `lariat` binary: no stable interface. What is stable is the protocol, in
//! [`lariat_model::agent`].
//!
//! Only `bootstrap` reaches the code that writes a disk, sets the clock or reboots. Which disk may
//! be written is decided in `disks::rules`, which does no I/O.

mod bmc;
mod bootstrap;
mod client;
mod clock;
mod disks;
mod failure;
mod family;
mod install;
mod leftovers;
mod machine;
mod production;
mod program;
mod rewire;
mod state;
mod survey;
mod wipe;

use std::path::Path;

use anyhow::ensure;
use lariat_model::agent::Stage;

use crate::state::State;

/// The agent's own files are missing, damaged or cannot be written. A server that is down or that
/// refuses is no error: the agent waits for it.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);

/// Runs the agent until it is killed. `root` prefixes its config and state, and is `/` on a node.
///
/// A rustls crypto provider must be installed first.
pub async fn run(root: &Path) -> Result<(), Error> {
    run_stage(root).await.map_err(Error)
}

async fn run_stage(root: &Path) -> anyhow::Result<()> {
    let state = State::new(root);
    let config = state.config()?;
    tracing::info!(stage = %config.stage, version = env!("CARGO_PKG_VERSION"), "starting");
    match config.stage {
        Stage::Production => production::run(&state, &config).await,
        Stage::Bootstrap => {
            // A root moves files only. The disks and the clock would still be this machine's.
            ensure!(
                root == Path::new("/"),
                "the bootstrap stage erases a disk of the machine that it runs on, so it does not \
                 run with --root"
            );
            bootstrap::run(&state, &config).await
        }
    }
}
