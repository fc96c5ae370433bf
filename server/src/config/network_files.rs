//! An installed system's network files, as its first-boot config would have them now.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::{agent::Stage, service::NetworkDaemon};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Renderer;
use crate::{Error, Result, templates};

impl Renderer<'_> {
    /// Their text, by name. The daemon chooses the template, and not the host's image, which may
    /// have been changed since the install.
    pub(crate) fn network_files(&self, daemon: NetworkDaemon) -> Result<BTreeMap<String, String>> {
        let template = match daemon {
            NetworkDaemon::NetworkManager => "first-boot.yaml",
            NetworkDaemon::Networkd => "flatcar-first-boot.yaml",
        };
        let config = self.agent_config(Stage::Production, None);
        let context = self.context(json!({"path": self.agent_path(), "config": config}));
        let config = templates::render_ignition(&self.app.data_dir, template, &context)
            .map_err(Error::Conflict)?;

        let mut files = BTreeMap::new();
        for file in config["storage"]["files"].as_array().into_iter().flatten() {
            let place = file["path"].as_str().and_then(|path| path.rsplit_once('/'));
            let is_ours =
                |(folder, name): &(&str, &str)| *folder == daemon.folder() && daemon.owns(name);
            let Some((_, name)) = place.filter(is_ours) else { continue };
            let text = inline_text(&file["contents"]).ok_or_else(|| {
                Error::Conflict(format!("boot template {template} must give {name} as a data URL"))
            })?;
            files.insert(name.into(), text);
        }
        Ok(files)
    }
}

fn inline_text(contents: &Value) -> Option<String> {
    let (kind, data) = contents["source"].as_str()?.strip_prefix("data:")?.split_once(',')?;
    let bytes = match kind.ends_with(";base64") {
        true => BASE64_STANDARD.decode(data).ok()?,
        false => percent_decode_str(data).collect(),
    };
    String::from_utf8(bytes).ok()
}
