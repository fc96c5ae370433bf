//! What may be wrong with a role's own keys, apart from its document.

use lariat_model::inventory::{LARGEST_ROLE, MOST_ROLE_FILES, Role};

use crate::{
    Mistake, certificates, commands,
    files::{bytes_of, relative},
    rules, source,
};

const LARGEST_KEY: usize = 64 << 10;

pub(crate) fn check(role: &Role) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut unless = |fine: bool, key: &str, what: &str| {
        mistakes.extend((!fine).then(|| Mistake::new(format!("`{key}`"), what)));
    };
    let documents = role.butane.iter().chain(&role.ignition).count();
    unless(documents < 2, "ignition", "give it or `butane`, not both");
    let has_commands = role.check.is_some() || role.command.is_some() || !role.tasks.is_empty();
    let does_more = has_commands
        || role.preflight.is_some()
        || role.login.is_some()
        || !role.certificates.is_empty();
    unless(documents > 0 || does_more, "butane", "give it or `ignition`");
    unless(
        documents == 0 || role.source().is_some(),
        "text",
        "only `lariat apply` reads files: send what the file holds",
    );
    unless(role.text.is_none() || role.file_name().is_some(), "text", "it goes with a file's name");
    unless(role.certificates.len() <= 32, "certificates", "a role has 32 at most");
    unless(role.shared_keys.len() <= 32, "shared_keys", "a role has 32 at most");
    unless(role.after.len() <= 64, "after", "name 64 roles at most");
    let sizes = [
        ("defaults", serde_json::json!(role.defaults).to_string().len()),
        ("preflight", role.preflight.as_ref().map_or(0, String::len)),
        ("login", serde_json::json!(role.login).to_string().len()),
    ];
    for (key, size) in sizes {
        unless(size <= LARGEST_KEY, key, "it may have 64 KiB at most");
    }
    let hours = role.login.as_ref().map(|login| login.hours);
    unless(hours.is_none_or(|it| (1..=720).contains(&it)), "login.hours", "must be from 1 to 720");

    unless(
        role.files.len() <= MOST_ROLE_FILES,
        "files",
        &format!("a role has {MOST_ROLE_FILES} at most"),
    );
    let mut size = role.source().map_or(0, str::len);
    for (name, file) in &role.files {
        let key = format!("files.{name}");
        unless(relative(name).is_ok_and(|it| it == *name), &key, "must be a plain relative path");
        let forms = [&file.text, &file.base64, &file.link].into_iter().flatten().count();
        unless(forms == 1, &key, "give one of `text`, `base64` and `link`");
        let bytes = bytes_of(file);
        unless(file.base64.is_none() || bytes.is_some(), &key, "`base64` is not base64");
        size += bytes.map_or(0, |bytes| bytes.len());
    }
    unless(size <= LARGEST_ROLE, "files", &source::too_large());
    for (unit, paths) in &role.restarts {
        let paths = paths.iter().map(|path| rules::path(path.trim_end_matches('/')));
        for why in paths.chain([rules::unit_name(unit)]).filter_map(Result::err) {
            unless(false, &format!("restarts.{unit}"), why);
        }
    }
    mistakes.extend(commands::check(role));
    mistakes.extend(role.certificates.iter().flat_map(|(name, it)| certificates::check(name, it)));
    mistakes
}
