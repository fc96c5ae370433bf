//! The roles in `boot-templates/roles/`. Each is a folder, with its keys in `role.yaml`.
//! A file in `common/` goes with each role that names it.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use lariat_model::{
    Digest, Name,
    hash::sha256,
    inventory::{Role, RoleFile},
};

use crate::{App, Error, Result, templates};

type Roles = BTreeMap<Name, Role>;

pub(crate) fn all(app: &App) -> Result<Roles> {
    current(app).map(|all| all.0.clone())
}

pub(super) fn digest(app: &App) -> Result<Digest> {
    current(app).map(|all| all.1)
}

/// Every edit and each look of the worker asks, so without overrides they are read only once.
fn current(app: &App) -> Result<Arc<(Roles, Digest)>> {
    static PLAIN: OnceLock<Arc<(Roles, Digest)>> = OnceLock::new();
    let is_plain = !app.data_dir.join("boot-templates/roles").exists();
    if let Some(known) = PLAIN.get().filter(|_| is_plain) {
        return Ok(known.clone());
    }
    let roles = read(app)?;
    let digest = sha256(serde_json::json!(roles).to_string());
    let all = Arc::new((roles, digest));
    Ok(if is_plain { PLAIN.get_or_init(|| all).clone() } else { all })
}

fn read(app: &App) -> Result<Roles> {
    let files = templates::folder(&app.data_dir, "roles").map_err(Error::Conflict)?;
    let mut roles = BTreeMap::new();
    for (path, keys) in &files {
        let Some(name) = path.strip_suffix("/role.yaml") else { continue };
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let mut role: Role = serde_saphyr::from_str_with_options(keys, options)
            .map_err(|error| Error::Conflict(format!("boot template roles/{path}: {error}")))?;
        let prefix = format!("{name}/");
        for (path, text) in &files {
            match path.strip_prefix(&prefix) {
                None | Some("role.yaml") => {}
                name if name == role.file_name() => role.text = Some(text.clone()),
                Some(name) => _ = role.files.insert(name.into(), file(text)),
            }
        }
        let mut unread: Vec<_> = files.iter().filter(|(it, _)| it.starts_with(&prefix)).collect();
        while let Some((_, naming)) = unread.pop() {
            for (path, text) in files.iter().filter(|(path, _)| path.starts_with("common/")) {
                if naming.contains(path) && role.files.insert(path.clone(), file(text)).is_none() {
                    unread.push((path, text));
                }
            }
        }
        roles.insert(name.parse()?, role);
    }
    Ok(roles)
}

fn file(text: &str) -> RoleFile {
    RoleFile { text: Some(text.into()), ..RoleFile::default() }
}
