//! The files that come with a role.

use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::inventory::{Role, RoleFile};

use crate::template::{Kind, Templates};

pub(crate) fn bytes_of(file: &RoleFile) -> Option<Vec<u8>> {
    let decoded = || BASE64_STANDARD.decode(file.base64.as_ref()?).ok();
    file.text.clone().map(String::into_bytes).or_else(decoded)
}

/// As a key of a role's `files`.
pub(crate) fn relative(name: &str) -> Result<String, String> {
    let parts: Vec<_> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    match parts.contains(&"..") {
        true => Err(format!("{name} is outside the role's folder: set `files_dir` above it")),
        false => Ok(parts.join("/")),
    }
}

/// A role's files, as one rendering sees them.
pub(crate) struct Files<'a> {
    pub(crate) role: &'a Role,
    pub(crate) templates: &'a Templates,
    /// Each secret in `context` is the mask.
    pub(crate) is_masked: bool,
    pub(crate) context: &'a minijinja::Value,
}

impl Files<'_> {
    fn is_template(&self, name: &str) -> bool {
        self.role.is_template() && Role::without_j2(name).is_some()
    }

    pub(crate) fn read(&self, given: &str) -> Result<Vec<u8>, String> {
        let name = relative(given)?;
        let bytes = self.role.files.get(&name).and_then(bytes_of);
        let bytes = bytes.ok_or_else(|| {
            format!("the role has no file {given}: put it beside the role, or set `files_dir`")
        })?;
        if !self.is_template(&name) {
            return Ok(bytes);
        }
        let text = self.templates.text(Kind::Text, &name, self.context);
        text.map(String::into_bytes).map_err(|mistake| mistake.to_string())
    }

    /// Each with its name, and with what of that follows the folder's.
    pub(crate) fn under(&self, folder: &str) -> Vec<(&str, &str, &RoleFile)> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let files = self.role.files.iter();
        files
            .filter_map(|(name, file)| Some((name.as_str(), name.strip_prefix(&prefix)?, file)))
            .collect()
    }

    pub(crate) fn name_on_node<'a>(&self, name: &'a str) -> &'a str {
        Role::without_j2(name).filter(|_| self.is_template(name)).unwrap_or(name)
    }
}
