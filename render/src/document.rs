//! A role's document as one flat Ignition config.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    Mistake, Result,
    files::Files,
    json::{Json, PLACE, list_mut, take},
    merge::{identity, merge},
    rules,
    schema::{CONFIG, OLDEST_MINOR},
    source, sugar,
    translate::{Dialect, Tally, Walk},
    unless_any,
    yaml::{self, Body, Lines, Member},
};

const DEEPEST_MERGE: usize = 8;
const MOST_PATHS: usize = 5_000;
const MOST_MISTAKES: usize = 20;

/// The minor version of Ignition that each of a variant's own minor versions stands for.
const VARIANTS: [(&str, &[u8]); 2] = [("fcos", &[0, 1, 2, 2, 3, 4, 5, 6]), ("flatcar", &[3, 4])];

#[derive(Clone)]
pub(crate) struct Document {
    /// Without its version.
    pub(crate) config: Value,
    pub(crate) minor: u8,
}

pub(crate) fn read(
    text: &str,
    lines: &Lines,
    dialect: Dialect,
    files: &Files<'_>,
) -> Result<Document> {
    let mut tally = Tally { mistakes: Vec::new(), minor: OLDEST_MINOR, bytes: 0 };
    let config = one(text, lines, dialect, files, &mut tally, 0)?;
    if tally.mistakes.is_empty() {
        tally.mistakes = incomplete(&config);
        tally.mistakes.extend(rules::after_merging(&config));
        tally.mistakes.extend(rules::artifacts(&config, files.role.is_bootstrap()));
    }
    tally.mistakes.dedup_by(|a, b| a == b || (a.what == b.what && a.what == source::too_large()));
    tally.mistakes.truncate(MOST_MISTAKES);
    unless_any(tally.mistakes, Document { config, minor: tally.minor })
}

fn one(
    text: &str,
    lines: &Lines,
    dialect: Dialect,
    files: &Files<'_>,
    tally: &mut Tally,
    depth: usize,
) -> Result<Value, Mistake> {
    let tree = yaml::parse(text, lines)?;
    let Body::Map(members) = tree.body else {
        let why = match dialect {
            Dialect::Butane => "Butane begins with `variant` and `version`",
            Dialect::Ignition => "Ignition is a JSON object",
        };
        return Err(Mistake::new(lines.place(tree.line), why));
    };
    let (variant, minor) = version(&members, dialect)
        .map_err(|(line, why)| Mistake::new(lines.place(line.unwrap_or(tree.line)), why))?;
    let mut config = Walk { dialect, lines, files, tally }.object(&CONFIG, members, tree.line);
    take(&mut config, "variant");
    take(&mut config, "version");
    take(&mut config["ignition"], "version");
    repeats(&config, &mut tally.mistakes);
    if !tally.mistakes.is_empty() {
        return Ok(config);
    }
    tally.mistakes.extend(unsupported(&config, variant, minor));
    sugar::expand(&mut config, files, tally);
    // Before 3.6 Ignition drops setuid, setgid and sticky, which the agent then sets.
    let nodes = ["storage/files", "storage/directories"].into_iter().flat_map(|it| config.list(it));
    if minor >= 6 && nodes.filter_map(|node| node.number("mode")).any(|mode| mode > 0o777) {
        tally.minor = 6;
    }

    for child in std::mem::take(list_mut(&mut config, "ignition/config/merge")) {
        let Some(bytes) = source::inline(&child) else {
            list_mut(&mut config, "ignition/config/merge").push(child);
            continue;
        };
        if depth == DEEPEST_MERGE {
            return Err(child.mistake(format!("configs are merged more than {DEEPEST_MERGE} deep")));
        }
        let (text, lines) =
            (String::from_utf8_lossy(&bytes), Lines::Within(child.text(PLACE).into()));
        let child = one(&text, &lines, Dialect::Ignition, files, tally, depth + 1)?;
        merge(&mut config, &child, &mut Vec::new());
    }
    Ok(config)
}

/// The variant, and the minor version of Ignition.
fn version(
    members: &[Member],
    dialect: Dialect,
) -> Result<(&'static str, u8), (Option<usize>, &'static str)> {
    fn find<'a>(members: &'a [Member], key: &str) -> Option<&'a Member> {
        members.iter().find(|member| member.key == key)
    }
    fn text(member: Option<&Member>) -> &str {
        match member.map(|member| &member.value.body) {
            Some(Body::Scalar(text)) => text,
            _ => "",
        }
    }
    let minor_of = |member, major: &str| {
        text(member).strip_prefix(major)?.strip_suffix(".0")?.parse::<u8>().ok()
    };
    let line = |member: Option<&Member>| member.map(|member| member.line);
    let variant = find(members, "variant");
    if dialect == Dialect::Ignition {
        let version = match find(members, "ignition").map(|member| &member.value.body) {
            Some(Body::Map(members)) => find(members, "version"),
            _ => None,
        };
        return match minor_of(version, "3.") {
            Some(minor @ ..=6) => Ok(("", minor)),
            _ if variant.is_some() => Err((None, "this is Butane, where Ignition's JSON must be")),
            _ => Err((line(version), "`ignition.version` must be from 3.0.0 to 3.6.0")),
        };
    }
    let known = VARIANTS.iter().find(|(name, _)| *name == text(variant));
    let (name, minors) = known.ok_or((line(variant), "`variant` must be fcos or flatcar"))?;
    let version = find(members, "version");
    let minor = minor_of(version, "1.").and_then(|minor| minors.get(usize::from(minor)));
    let why = "`version` must be from 1.0.0 to 1.7.0 for fcos, or to 1.1.0 for flatcar: for another, \
               run `butane` and give the result as the role's `ignition`";
    Ok((name, *minor.ok_or((line(version), why))?))
}

fn unsupported(config: &Value, variant: &str, minor: u8) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    for luks in config.list("storage/luks") {
        if variant == "flatcar" && luks["clevis"].is_object() {
            mistakes.push(luks.mistake("this variant has no `clevis`"));
        }
    }
    for filesystem in config.list("storage/filesystems").iter().filter(|it| it.is("withMountUnit"))
    {
        let top = filesystem.text("path").split('/').nth(1);
        if variant == "fcos" && minor >= 5 && top.is_some_and(|top| top != "etc" && top != "var") {
            mistakes.push(filesystem.mistake("Fedora CoreOS mounts only under /etc and /var"));
        }
    }
    mistakes
}

/// Entries that stand twice in a list, and paths that stand in two.
fn repeats(object: &Value, mistakes: &mut Vec<Mistake>) {
    let mut seen = HashMap::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        repeats(value, mistakes);
        for item in value.as_array().into_iter().flatten().filter(|item| item.is_object()) {
            repeats(item, mistakes);
            let list = if ["directories", "links"].contains(&key.as_str()) { "files" } else { key };
            if let Some(identity) = identity(key, item).filter(|_| key != "trees")
                && let Some(first) = seen.insert((list, identity), item.text(PLACE))
            {
                mistakes.push(item.mistake(format!("the same entry is also at {first}")));
            }
        }
    }
}

/// What a tree or a merged config might still have supplied.
fn incomplete(config: &Value) -> Vec<Mistake> {
    let (files, links) = (config.list("storage/files"), config.list("storage/links"));
    let empty =
        files.iter().filter(|it| it.is("overwrite") && it["contents"].given("source").is_none());
    let mut mistakes: Vec<_> = empty.map(|it| it.mistake("`overwrite` needs `contents`")).collect();
    let aimless = links.iter().filter(|link| link.given("target").is_none());
    mistakes.extend(aimless.map(|link| link.mistake("`target` is missing")));
    let all = files.iter().chain(links).chain(config.list("storage/directories"));
    let excess = all.into_iter().nth(MOST_PATHS);
    mistakes.extend(excess.map(|it| it.mistake(format!("a role has {MOST_PATHS} paths at most"))));
    mistakes
}

impl Document {
    pub(crate) fn empty() -> Self {
        Self { config: json!({}), minor: OLDEST_MINOR }
    }
}
