//! The commands of bootstrap roles, which run in the live system once the disk is written.

use std::{path::Path, time::Duration};

use lariat_model::agent::RoleCommand;

use crate::{failure::Failure, shell::Script};

const PATIENCE: Duration = Duration::from_secs(15 * 60);

pub(super) async fn run(command: &RoleCommand, disk: &str) -> Result<(), Failure> {
    let RoleCommand { role, script, secret } = command;
    let variables = [("LARIAT_DISK", disk), ("FACTER_lifecycle_stage", "bootstrap")];
    let script = Script {
        text: script,
        secret: *secret,
        patience: PATIENCE,
        folder: Path::new("/"),
        variables: &variables,
    };
    script.run().await.map_err(|failed| Failure {
        log: Some(failed.printed).filter(|printed| !printed.is_empty()),
        ..Failure::new(
            format!("the command of role {role} {}", failed.how),
            "correct the role, then provision again with --erase",
        )
    })
}
