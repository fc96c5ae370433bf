//! Reads a role's document, and the files that it names, so that they go to the server with it.
//!
//! A template is no YAML until the server has rendered it, so names are found line by line. Only
//! what is named is sent: the folder may hold secrets and images too.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::{
    Size,
    inventory::{LARGEST_ROLE, MOST_ROLE_FILES, Role, RoleFile},
};
use wildmatch::WildMatch;

use crate::{Reach, text};

/// Patterns and links between folders could otherwise multiply without end.
const MOST_VISITS: usize = 100_000;

/// What is missing is left for the server to tell, which knows the line that names it.
pub(crate) fn read(
    role: &mut Role,
    reach: &Reach,
    base: &Path,
    folder: Option<PathBuf>,
) -> Result<()> {
    let document = role.file_name().map(|name| base.join(name));
    match &document {
        Some(path) if role.text.is_none() => {
            role.text = Some(bytes_of(reach, path, |bytes| {
                Ok(text::decode(&bytes)?.replace("\r\n", "\n"))
            })?);
        }
        // It is as the server gave it.
        Some(_) => return Ok(()),
        None => {}
    }
    let folder =
        folder.unwrap_or(document.as_deref().and_then(Path::parent).unwrap_or(base).into());
    let came_with_files = !role.files.is_empty();
    let mut waiting = names_in(role.source().unwrap_or_default(), role.is_template());
    let templates = role.preflight.iter().chain(role.login.as_ref().map(|login| &login.text));
    waiting.extend(templates.flat_map(|text| names_in(text, true)));
    let mut walk = Walk { reach, folder, role, visits: 0 };
    while let Some(name) = waiting.pop() {
        let parts: Vec<&str> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
        if walk.role.files_dir.is_none() && parts.iter().all(|part| *part == "*") {
            ensure!(
                came_with_files,
                "`{name}` could be any file beside the role: set `files_dir` to a folder that holds only its files"
            );
            continue;
        }
        let known: Vec<String> = walk.role.files.keys().cloned().collect();
        walk.gather("", &parts, false)?;
        let role = &walk.role;
        let new = role.files.iter().filter(|(name, _)| role.is_template() && !known.contains(name));
        for (name, text) in new.filter_map(|(name, file)| Some((name, file.text.as_ref()?))) {
            waiting.extend(
                names_in(text, true).into_iter().filter(|_| Role::without_j2(name).is_some()),
            );
        }
    }
    Ok(())
}

struct Walk<'a> {
    reach: &'a Reach,
    folder: PathBuf,
    role: &'a mut Role,
    visits: usize,
}

impl Walk<'_> {
    /// Adds what is at `name` and matches the patterns after it. All that is in a folder matches.
    fn gather(&mut self, name: &str, patterns: &[&str], in_tree: bool) -> Result<()> {
        self.visits += 1;
        ensure!(
            self.visits <= MOST_VISITS && patterns.len() <= 64,
            "it names too many files and folders"
        );
        let (reach, path) = (self.reach, self.folder.join(name));
        let child =
            |part: &str| if name.is_empty() { part.to_owned() } else { format!("{name}/{part}") };
        // As in Butane, a link in a tree stays a link.
        let link = match path.parent().zip(path.file_name()).filter(|_| in_tree) {
            Some((parent, last)) => fs::read_link(reach.find(parent)?.join(last)).ok(),
            None => None,
        };
        let file = match (patterns, link) {
            (["..", ..], _) => return Ok(()),
            ([part, rest @ ..], _) if !part.contains('*') => {
                return self.gather(&child(part), rest, false);
            }
            ([], Some(link)) => {
                RoleFile { link: Some(link.to_string_lossy().into()), ..RoleFile::default() }
            }
            _ if reach.find(&path)?.is_dir() => {
                let (pattern, rest) = patterns.split_first().unwrap_or((&"*", &[]));
                for entry in reach.list(&path)? {
                    if WildMatch::new(pattern).matches(&entry) {
                        self.gather(&child(&entry), rest, patterns.is_empty())?;
                    }
                }
                return Ok(());
            }
            ([], None) if reach.find(&path)?.exists() && !self.role.files.contains_key(name) => {
                let bytes = bytes_of(reach, &path, Ok)?;
                let executable = reach.find(&path)?.metadata()?.permissions().mode() & 0o111 != 0;
                match std::str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) {
                    Some(text) => {
                        RoleFile { text: Some(text.into()), executable, ..RoleFile::default() }
                    }
                    None => RoleFile {
                        base64: Some(BASE64_STANDARD.encode(bytes)),
                        executable,
                        ..RoleFile::default()
                    },
                }
            }
            _ => return Ok(()),
        };
        let files = &mut self.role.files;
        files.entry(name.into()).or_insert(file);
        let size: usize =
            files.values().flat_map(|it| it.text.iter().chain(&it.base64)).map(String::len).sum();
        ensure!(files.len() <= MOST_ROLE_FILES, "a role has {MOST_ROLE_FILES} files at most");
        ensure!(size <= 2 * LARGEST_ROLE, too_large());
        Ok(())
    }
}

fn too_large() -> String {
    format!("a role holds {} at most: fetch large files by `source`", Size(LARGEST_ROLE as u64))
}

fn bytes_of<T>(reach: &Reach, path: &Path, then: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
    // To open a pipe would wait for ever.
    let found = reach.find(path)?;
    ensure!(found.is_file() || !found.exists(), "cannot read {}: it is not a file", path.display());
    reach.read(path, |file| then(text::at_most(file, LARGEST_ROLE, &too_large())?))
}

/// With `*` in place of each `{{ … }}`.
fn names_in(text: &str, is_template: bool) -> Vec<String> {
    let (mut names, mut block, mut in_list) = (Vec::new(), None, false);
    for line in text.lines() {
        for tag in line.split("{%").skip(1).filter(|_| is_template) {
            let (verb, rest) =
                tag.trim_start_matches(['-', '+', ' ']).split_once(' ').unwrap_or_default();
            if ["include", "import", "from", "extends"].contains(&verb)
                && rest.starts_with(['"', '\''])
            {
                names.push(scalar(rest, false).into());
            }
        }
        let (indent, line) = (line.len() - line.trim_start().len(), starred(line.trim()));
        if line.is_empty()
            || line.starts_with("{%")
            || line.starts_with('#')
            || block.is_some_and(|it| indent > it)
        {
            continue;
        }
        let is_block = line.split(" #").next().and_then(|it| it.split_whitespace().last());
        let is_block = is_block.is_some_and(|it| it.len() <= 3 && it.starts_with(['|', '>']));
        block = is_block
            .then(|| indent + if line.starts_with("- ") && line.contains(':') { 2 } else { 0 });
        match line.strip_prefix("- ").filter(|item| in_list && !item.contains(": ")) {
            Some(item) => names.push(scalar(item, false).into()),
            None => in_list = false,
        }
        for (at, key) in line.match_indices("local") {
            let before =
                line[..at].trim_end_matches("contents_").trim_end_matches("ssh_authorized_keys_");
            let is_key = before.is_empty() || before.ends_with([' ', '{', ',', '"', '\'']);
            let value = line[at + key.len()..].trim_start_matches(['"', '\'']).strip_prefix(':');
            match value.filter(|_| is_key).map(str::trim) {
                None => {}
                Some("") => in_list = true,
                Some(list) if list.starts_with('[') => {
                    let items = list[1..].split(']').next().unwrap_or_default().split(',');
                    names.extend(items.map(|item| scalar(item, true).to_owned()));
                }
                Some(value) => names.push(
                    scalar(value, before.contains('{') || value.ends_with([',', '}'])).into(),
                ),
            }
        }
    }
    names.retain(|name: &String| !name.is_empty());
    names
}

fn starred(line: &str) -> String {
    let mut pieces = line.split("{{");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces
        .fold(first, |line, piece| line + "*" + piece.split_once("}}").map_or("", |(_, rest)| rest))
}

/// The YAML scalar that `text` begins with.
fn scalar(text: &str, in_flow: bool) -> &str {
    let text = text.trim();
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].split(quote).next(),
        _ => text
            .split(" #")
            .next()
            .and_then(|it| it.split(|c| in_flow && [',', '}'].contains(&c)).next()),
    }
    .unwrap_or_default()
    .trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_in_any_style_and_not_in_what_a_file_holds() {
        let text = r#"
{% from "macros.j2" import file %}
# local: commented
passwd:
  users:
    - ssh_authorized_keys_local:
        - one.pub
        - "two.pub" # hers
      name: core
    - {ssh_authorized_keys_local: [three.pub, 'four.pub'], name: ops}
storage:
  files:
    - {path: /usr/local/a, contents: {local: a b.txt}, mode: 0644}
    - contents:
        inline: |
          local: quoted

          nonlocal: either
      append:
        - local: hosts/{{ host.name }}.conf
systemd: {units: [{"contents_local": "a.service"}]}
"#;
        let expected =
            "macros.j2,one.pub,two.pub,three.pub,four.pub,a b.txt,hosts/*.conf,a.service";
        assert_eq!(names_in(text, true).join(","), expected);
    }
}
