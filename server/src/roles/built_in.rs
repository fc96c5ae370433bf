//! The roles in `boot-templates/roles/`. Each is a folder, with its keys in `role.yaml`.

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
                file if file == role.file_name() => role.text = Some(text.clone()),
                Some(file) => {
                    role.files.insert(
                        file.into(),
                        RoleFile { text: Some(text.clone()), ..RoleFile::default() },
                    );
                }
            }
        }
        roles.insert(name.parse()?, role);
    }
    Ok(roles)
}
