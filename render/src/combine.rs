//! All of a host's roles together.

use std::sync::Arc;

use lariat_model::Size;
use serde_json::{Value, json};

use crate::{
    Mistake, Rendered,
    claims::path_clashes,
    disks,
    json::{Json, plain},
    merge::merge,
    rules,
    schema::OLDEST_MINOR,
};

/// With Ignition's encoding, an install order of this size is still one that the agent reads.
const LARGEST_CONFIG: usize = 8 << 20;

/// What keeps these roles from being on one host. If nothing does, it gives the disks that they
/// may write beside the one that is installed.
pub fn check_together(roles: &[Arc<Rendered>]) -> Result<Vec<String>, Vec<String>> {
    let claims =
        roles.iter().flat_map(|role| role.claims.iter().map(|it| (role.part.role.as_str(), it)));
    let clashes = path_clashes(claims).into_iter();
    let mut faults: Vec<_> = clashes.map(|(role, clash)| format!("role {role}: {clash}")).collect();
    let mut all = json!({});
    for role in roles {
        // Paths have been seen to, and their contents are the bulk of a config.
        let mut config = json!({});
        for key in ["passwd", "kernelArguments", "systemd"] {
            config[key] = role.masked.config[key].clone();
        }
        for key in ["disks", "raid", "luks", "filesystems"] {
            config["storage"][key] = json!(role.masked.config["storage"].list(key));
        }
        config["ignition"]["config"]["merge"] =
            json!(role.masked.config.list("ignition/config/merge"));
        if let Some(members) = config.as_object_mut() {
            members.retain(|_, member| !member.is_null());
        }
        let mut overrides = Vec::new();
        merge(&mut all, &config, &mut overrides);
        for clash in overrides.into_iter().filter(|clash| clash.key != "contents") {
            let what =
                format!("`{}` differs from what another role says at {}", clash.key, clash.parent);
            faults.push(format!("role {}: {}", role.part.role, Mistake::new(clash.child, what)));
        }
    }
    if faults.is_empty() {
        faults.extend(
            rules::after_merging(&all).iter().map(|it| format!("its roles together: {it}")),
        );
    }
    if roles.iter().map(|role| role.size).sum::<usize>() > LARGEST_CONFIG {
        let most = Size(LARGEST_CONFIG as u64);
        faults.push(format!("its roles hold more than {most}: fetch large files by `source`"));
    }
    if faults.is_empty() { Ok(disks::others(&all)) } else { Err(faults) }
}

/// One Ignition config: `base`, and over it the roles.
pub fn flatten(mut base: Value, roles: &[Arc<Rendered>], masked: bool) -> Value {
    let version = base["ignition"].text("version").strip_prefix("3.");
    let given = version.and_then(|rest| rest.strip_suffix(".0")?.parse::<u8>().ok());
    let mut minor = given.unwrap_or(OLDEST_MINOR);
    if roles.is_empty() && !base["ignition"].text("version").is_empty() {
        return base;
    }
    for role in roles {
        let document = if masked { &role.masked } else { &role.real };
        merge(&mut base, &plain(document.config.clone()), &mut Vec::new());
        minor = minor.max(document.minor);
    }
    base["ignition"]["version"] = format!("3.{minor}.0").into();
    base
}
