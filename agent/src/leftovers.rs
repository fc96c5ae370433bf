//! Flatcar keeps its first-boot config for good, where Fedora CoreOS deletes its own. That config
//! holds the agent's key.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::agent::files;

use crate::state::State;

/// Older releases mount the OEM partition at the second.
const FIRST_BOOT_CONFIGS: [&str; 2] = ["/oem/config.ign", "/usr/share/oem/config.ign"];

/// Ignition has finished with it before any service starts. A config without the key is the
/// operator's, put there for a later `flatcar-reset`, and stays.
pub(crate) fn remove_first_boot_config(state: &State) -> Result<()> {
    let key = BASE64_STANDARD.encode(state.require(files::KEY)?);
    for file in FIRST_BOOT_CONFIGS {
        if state.read(file)?.is_some_and(|config| config.contains(&key)) {
            state.remove(file)?;
            tracing::info!("removed {file}, which held the agent's key");
        }
    }
    Ok(())
}
