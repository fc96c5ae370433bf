//! What bootstrap roles add to a build.

use lariat_model::{
    agent::{RoleCommand, Stage, files},
    revision::{Part, Seed},
};
use serde_json::{Value, json};

use super::workshop::{HostRoles, Workshop};
use crate::{
    App, Result,
    store::{HostRow, Tx},
};

pub(crate) struct FirstBoot(HostRoles);

/// Why there is none, and whether that may pass once the agent has sent its facts.
type Unrendered = (String, bool);

pub(crate) async fn first_boot(
    app: &App,
    tx: &mut Tx,
    host: &HostRow,
) -> Result<Result<FirstBoot, Unrendered>> {
    let mut workshop = Workshop::open(app, tx).await?;
    let keys = workshop.catalog.keys_of(host);
    let rendered = workshop.render(tx, host, &keys, Stage::Bootstrap).await?;
    Ok(rendered.map(FirstBoot).map_err(|unrendered| (unrendered.error, unrendered.waiting)))
}

/// What any of the host's roles has against the machine, by the facts that it has just sent.
pub(crate) async fn preflight(app: &App, tx: &mut Tx, host: &HostRow) -> Result<Vec<String>> {
    Workshop::open(app, tx).await?.preflight(tx, host).await
}

impl FirstBoot {
    pub(crate) fn other_disks(&self) -> &[String] {
        &self.0.other_disks
    }

    pub(crate) fn commands(&self) -> Vec<RoleCommand> {
        let commands = self.0.roles.iter().filter_map(|role| {
            let Part { role: name, secret, .. } = &role.part;
            Some(RoleCommand { role: name.clone(), script: role.command.clone()?, secret: *secret })
        });
        commands.collect()
    }

    /// The roles over `base`, which has the host's SSH keys already.
    pub(crate) fn masked(&self, base: Value) -> Value {
        lariat_render::flatten(base, &self.0.roles[1..], true)
    }

    /// As [`Self::masked`], with its secrets, and with what the agent needs to take over from it.
    pub(crate) fn ignition(&self, base: Value) -> Value {
        let of_base = base["storage"]["files"].as_array().into_iter().flatten();
        let of_base: Vec<&str> = of_base.filter_map(|file| file["path"].as_str()).collect();
        let made = self.0.roles.iter().flat_map(|role| role.new_paths());
        let made = made.filter(|path| !of_base.contains(path)).map(String::from).collect();
        // Only the agent has certificates signed, and runs checks and tasks.
        let done = |part: &Part| Part {
            certificates: Vec::new(),
            check: None,
            tasks: Vec::new(),
            ..part.clone()
        };
        let seed = Seed { parts: self.0.roles.iter().map(|role| done(&role.part)).collect(), made };
        let source = lariat_render::data_url(json!(seed).to_string().as_bytes());

        let mut config = lariat_render::flatten(base, &self.0.roles[1..], false);
        if let Some(Value::Array(all)) = config.pointer_mut("/storage/files") {
            all.push(json!({"path": files::SEED, "mode": 0o600, "overwrite": true, "contents": {"source": source}}));
        }
        config
    }
}
