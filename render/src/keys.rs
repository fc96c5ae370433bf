//! What may be wrong with a role's own keys, apart from its document.

use lariat_model::inventory::{LARGEST_ROLE, MOST_ROLE_FILES, Role};

use crate::{
    Mistake, certificates,
    files::{bytes_of, relative},
    rules, source,
};

const LONGEST_COMMAND: usize = 64 << 10;

pub(crate) fn check(role: &Role) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut unless = |fine: bool, key: &str, what: &str| {
        mistakes.extend((!fine).then(|| Mistake::new(format!("`{key}`"), what)));
    };
    let documents = role.butane.iter().chain(&role.ignition).count();
    unless(documents < 2, "ignition", "give it or `butane`, not both");
    let does_more = role.check.is_some() || role.command.is_some() || !role.certificates.is_empty();
    unless(documents > 0 || does_more, "butane", "give it or `ignition`");
    unless(
        documents == 0 || role.source().is_some(),
        "text",
        "only `lariat apply` reads files: send what the file holds",
    );
    unless(role.text.is_none() || role.file_name().is_some(), "text", "it goes with a file's name");
    unless(role.command.is_none() || role.is_bootstrap(), "command", "it needs `stage: bootstrap`");
    let check = role.check.as_ref();
    for (key, command) in
        [("command", role.command.as_ref()), ("check", check.map(|it| &it.command))]
    {
        let fits = |text: &String| !text.trim().is_empty() && text.len() <= LONGEST_COMMAND;
        unless(command.is_none_or(fits), key, "give a command of up to 64 KiB");
    }
    unless(
        check.is_none_or(|it| (1..=600).contains(&it.seconds)),
        "check.seconds",
        "must be from 1 to 600",
    );
    unless(role.certificates.len() <= 32, "certificates", "a role has 32 at most");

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
    mistakes.extend(role.certificates.iter().flat_map(|(name, it)| certificates::check(name, it)));
    mistakes
}
