//! What runs on a node: in the live system it installs the machine, and in the installed system
//! it checks in, uploads facts and holds the node to its roles.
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
mod join;
mod keeper;
mod leftovers;
mod machine;
mod production;
mod program;
mod rewire;
mod rota;
mod shell;
mod state;
mod survey;
mod sysfs;
mod update;
mod wipe;

use std::path::Path;

use anyhow::ensure;
use lariat_model::{
    agent::{CheckIn, Config, Orders, Stage, routes},
    report::Run,
};

use crate::{client::Client, state::State};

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

/// Holds the node to its roles once, beside an agent that may be running.
pub async fn run_once(root: &Path) -> Result<Run, Error> {
    let state = State::new(root);
    async { keeper::once(&state, &installed(&state)?).await }.await.map_err(Error)
}

/// Checks in once, and gives what to print for the agent that this one may replace.
pub async fn probe(root: &Path) -> Result<&'static str, Error> {
    let (state, request) = (
        State::new(root),
        CheckIn { stage: Stage::Production, executable: None, knows_roles: true },
    );
    let answered = async {
        let client = Client::new(&state, &installed(&state)?)?;
        anyhow::Ok(client.call_once::<Orders>(routes::CHECK_IN, &request).await?)
    };
    answered.await.map(|_| update::CHECKED_IN).map_err(Error)
}

/// Trades the token that is on standard input for the agent's files.
pub async fn join(root: &Path) -> Result<(), Error> {
    join::run(&State::new(root), std::io::stdin()).await.map_err(Error)
}

fn installed(state: &State) -> anyhow::Result<Config> {
    let config = state.config()?;
    ensure!(config.stage == Stage::Production, "this is a live system, which has no roles");
    Ok(config)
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
                state.is_this_machine(),
                "the bootstrap stage erases a disk of the machine that it runs on, so it does not \
                 run with --root"
            );
            bootstrap::run(&state, &config).await
        }
    }
}
