//! The roles in `boot-templates/roles/`. Each is a folder, with its keys in `role.yaml`.
//! A file in `common/` goes with each role that names it.

use std::collections::BTreeMap;

use lariat_model::{
    Name,
    inventory::{Role, RoleFile},
};

use crate::{App, Error, Result, templates};

pub(crate) fn all(app: &App) -> Result<BTreeMap<Name, Role>> {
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
