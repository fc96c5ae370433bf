//! From paths to an inventory, and from a refusal back to its lines.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use lariat_model::{
    Invalid,
    inventory::{Inventory, Kind, Version},
    text,
};
use serde::de::{DeserializeOwned, Error as _};

use crate::{
    Reach, Resolver, Upload, layers,
    text::{at_most, decode},
    tree::{self, Body, Member, Mistake, Node, Place},
    typed,
};

const KEYS: [&str; 10] = [
    "version",
    "domain",
    "params",
    "subnets",
    "images",
    "artifacts",
    "roles",
    "secrets",
    "groups",
    "hosts",
];
/// For all of the files together, and again for what they name.
const LARGEST: usize = 32 << 20;
const MOST_FILES: usize = 10_000;
const MOST_SHOWN: usize = 1_000;

/// All of an inventory that could be read.
#[derive(Default)]
pub struct Loaded {
    pub inventory: Inventory,
    pub uploads: Vec<Upload>,
    files: Vec<PathBuf>,
    tree: Node,
    mistakes: Vec<Mistake>,
    /// Each is `KIND NAME`. They have mistakes, and are not in `inventory`.
    left_out: HashSet<String>,
    /// A file is no YAML, or of another version, so nothing can be said of the whole.
    is_fragment: bool,
    /// What the rest refers to may be under a heading that was not understood.
    lacks_a_heading: bool,
    bytes: usize,
    /// With their aliases written out.
    expanded: usize,
}

/// Each path is a file, a folder of them or `-`, and is laid over those before it.
pub fn load(paths: &[PathBuf], reach: &Reach) -> Result<Loaded> {
    let mut loaded = Loaded::default();
    for path in paths {
        let mut layer = Node::default();
        for tree in loaded.read_all(path, reach)? {
            for (name, place, first) in layers::beside(&mut layer, tree) {
                let (file, line) = (loaded.files[first.file].display(), first.line);
                loaded.mistakes.push(place.has(format!(
                    "`{name}` is also in {file}, line {line}: only a later -f may override it"
                )));
            }
        }
        layers::over(&mut loaded.tree, layer, &[]);
    }
    if !loaded.is_fragment {
        loaded.interpret(reach);
    }
    Ok(loaded)
}

impl Loaded {
    fn read_all(&mut self, path: &Path, reach: &Reach) -> Result<Vec<Node>> {
        if path == "-" && matches!(reach, Reach::Anywhere) {
            let tree =
                self.parse("standard input".into(), io::stdin()).context("standard input")?;
            return Ok(tree.map(|tree| self.checked(tree)).into_iter().collect());
        }
        let is_folder = reach.find(path)?.is_dir();
        let mut files = vec![path.to_owned()];
        if is_folder {
            let folder = path.strip_prefix(".").unwrap_or(path);
            files = reach
                .list(path)?
                .iter()
                .filter(|it| may_be_inventory(it))
                .map(|it| folder.join(it))
                .collect();
        }
        let mut trees = Vec::new();
        for file in files {
            let told = self.mistakes.len();
            match reach.read(&file, |opened| self.parse(file.clone(), opened))? {
                // A role, in Butane or Ignition.
                Some(tree)
                    if is_folder
                        && tree.member("variant").or(tree.member("ignition")).is_some() =>
                {
                    self.mistakes.truncate(told);
                }
                tree => trees.extend(tree.map(|tree| self.checked(tree))),
            }
        }
        ensure!(
            !trees.is_empty() || self.is_fragment,
            "{} has no inventory in it: a folder's .yaml, .yml and .json files are read, and not its subfolders",
            path.display()
        );
        Ok(trees)
    }

    fn parse(&mut self, name: PathBuf, file: impl Read) -> Result<Option<Node>> {
        ensure!(self.files.len() < MOST_FILES, "an inventory may have {MOST_FILES} files at most");
        let bytes = at_most(file, LARGEST - self.bytes, "an inventory may have 32 MiB at most")?;
        self.bytes += bytes.len();
        self.files.push(name);
        let (yaml, file) = (decode(&bytes)?, self.files.len() - 1);
        let tree = tree::parse(&yaml, file, &mut self.expanded, &mut self.mistakes);
        self.is_fragment |= tree.is_none();
        Ok(tree)
    }

    /// What each file must have right by itself.
    fn checked(&mut self, mut tree: Node) -> Node {
        let told = self.mistakes.len();
        match tree.member("version") {
            Some(version) => _ = typed::read::<Version>(&version.value, &mut self.mistakes),
            None if tree.is_nothing() => {
                self.mistakes
                    .push(tree.place.has("it is empty: an inventory begins with `version: 1`"));
            }
            None => self.mistakes.push(
                tree.place.has("`version` is missing: an inventory begins with `version: 1`"),
            ),
        }
        self.is_fragment |= self.mistakes.len() > told && tree.member("version").is_some();
        for Member { key, place, value } in tree.members_mut().into_iter().flatten() {
            if !KEYS.contains(&key.as_str()) {
                let why = typed::Error::unknown_field(key, &KEYS).message;
                self.mistakes.push(place.has(why.replacen("unknown field", "there is no key", 1)));
            } else if !KEYS[..2].contains(&key.as_str())
                && !matches!(*value.body, Body::Map(_))
                && !value.is_nothing()
            {
                self.mistakes
                    .push(place.has(format!("`{key}` takes a map, with a key for each name")));
                *value = Node::default();
            }
            // `Node01` and `node01` are one host.
            let mut names = HashSet::new();
            for host in value.members_mut().filter(|_| key == "hosts").into_iter().flatten() {
                host.key.make_ascii_lowercase();
                if !names.insert(host.key.clone()) {
                    self.mistakes.push(
                        host.place
                            .has(format!("`{}` is declared twice", text::line(&host.key, 80))),
                    );
                }
            }
        }
        self.lacks_a_heading |= self.mistakes.len() > told;
        tree
    }

    fn interpret(&mut self, reach: &Reach) {
        let (mut uploads, mut bytes) = (Vec::new(), 0);
        let value = |key| self.tree.member(key).map(|it| it.value.clone()).unwrap_or_default();
        let (domain, params) = (value("domain"), value("params"));
        self.inventory = Inventory {
            version: Version,
            domain: typed::read(&domain, &mut self.mistakes).flatten(),
            params: typed::read(&params, &mut self.mistakes).unwrap_or_default(),
            subnets: self.things(Kind::Subnet, reach, |_, _| Ok(())),
            images: self.things(Kind::Image, reach, |resolver, image| {
                resolver.image(image).map(|files| uploads.extend(files))
            }),
            artifacts: self.things(Kind::Artifact, reach, |resolver, artifact| {
                resolver.artifact(artifact).map(|file| uploads.extend(file))
            }),
            roles: self.things(Kind::Role, reach, |resolver, role| {
                ensure!(
                    bytes <= LARGEST,
                    "the roles before it hold over 32 MiB, which is the limit for all"
                );
                resolver.role(role).map(|()| bytes += serde_json::json!(role).to_string().len())
            }),
            secrets: self.things(Kind::Secret, reach, |resolver, secret| resolver.secret(secret)),
            groups: self.things(Kind::Group, reach, |_, _| Ok(())),
            hosts: self.things(Kind::Host, reach, |resolver, host| resolver.host(host)),
        };
        self.uploads = uploads;
    }

    fn things<N: FromStr<Err = Invalid> + Ord, T: DeserializeOwned>(
        &mut self,
        kind: Kind,
        reach: &Reach,
        mut resolve: impl FnMut(&Resolver<'_>, &mut T) -> Result<()>,
    ) -> BTreeMap<N, T> {
        let mut things = BTreeMap::new();
        for member in section(&self.tree, kind) {
            let mut mistakes = Vec::new();
            let name = member
                .key
                .parse()
                .map_err(|why: Invalid| mistakes.push(member.place.has(why.to_string())));
            let mut thing =
                typed::read(&Node { place: member.place, ..member.value.clone() }, &mut mistakes);
            let folder_of = |key: &str| self.files[place_of(member, key).file].with_file_name("");
            let resolver = Resolver { reach, folder_of: &folder_of };
            if let Some(Err(error)) = thing.as_mut().map(|thing| resolve(&resolver, thing)) {
                let what = format!("{error:#}");
                mistakes.push(place_of(member, key_in(&what)).has(what));
            }
            let label = format!("{kind} {}", text::line(&member.key, 80));
            match name.ok().zip(thing).filter(|_| mistakes.is_empty()) {
                Some((name, thing)) => _ = things.insert(name, thing),
                None => _ = self.left_out.insert(label.clone()),
            }
            self.mistakes.extend(
                mistakes.into_iter().map(|it| it.place.has(format!("{label}: {}", it.what))),
            );
        }
        things
    }

    pub fn has_mistakes(&self) -> bool {
        !self.mistakes.is_empty()
    }

    /// Whether the server could find more mistakes in what was read, and not only their echoes.
    pub fn is_worth_checking(&self) -> bool {
        !self.is_fragment && !self.lacks_a_heading
    }

    /// Its own mistakes and the server's, a line each, in the order of the files.
    pub fn report(&self, refusal: &str) -> String {
        let mut declared = HashMap::new();
        for &kind in Kind::ALL {
            declared.extend(
                section(&self.tree, kind).iter().map(|it| (format!("{kind} {}", it.key), it)),
            );
        }
        let mut lines: Vec<_> =
            self.mistakes.iter().map(|it| (Some(it.place), it.what.as_str())).collect();
        for line in refusal.lines() {
            // `hosts a, b: …` is told at the first.
            let words: Vec<_> = line
                .split([' ', ':', ','])
                .take(2)
                .map(|it| if it == "hosts" { "host" } else { it })
                .collect();
            let thing = declared.get(&words.join(" "));
            if !self.is_echo(line, &words.join(" "), thing.copied()) {
                lines.push((thing.map(|thing| place_of(thing, key_in(line))), line));
            }
        }
        lines.sort_by_key(|(place, _)| (place.is_none(), *place));
        let mut told: Vec<_> = (lines.iter().take(MOST_SHOWN))
            .map(|(place, what)| match place {
                Some(Place { file, line, column }) => {
                    format!("{}, line {line}, column {column}: {what}", self.files[*file].display())
                }
                None => what.to_string(),
            })
            .collect();
        told.extend(
            (lines.len() > MOST_SHOWN).then(|| format!("and {} more", lines.len() - MOST_SHOWN)),
        );
        told.join("\n")
    }

    /// Whether the server may say this only because something was left out.
    fn is_echo(&self, line: &str, subject: &str, thing: Option<&Member>) -> bool {
        let group = thing.and_then(|host| host.value.member("group")?.value.text());
        let missing =
            line.split_once("there is no ").and_then(|(_, rest)| rest.split_once(" named "));
        let missing = missing
            .map(|(kind, rest)| format!("{kind} {}", rest.split(':').next().unwrap_or(rest)));
        let is_rendering = line.starts_with("host") && line.contains(": role ");
        let suspects = [Some(subject.into()), group.map(|group| format!("group {group}")), missing];
        suspects.iter().flatten().any(|it| self.left_out.contains(it))
            || is_rendering && self.has_mistakes()
    }
}

fn may_be_inventory(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
        && !name.starts_with('.')
        && !name.ends_with(".schema.json")
}

fn section(tree: &Node, kind: Kind) -> &[Member] {
    tree.member(&format!("{kind}s")).map_or(&[], |section| section.value.members())
}

/// The key that a message is about: the first in backticks, or else the one for what it names.
fn key_in(message: &str) -> &str {
    let named = [
        ("no group", "group"),
        ("no subnet", "subnets"),
        ("no image", "image"),
        ("the MAC", "macs"),
    ];
    let named = named.into_iter().find(|(words, _)| message.contains(words)).map(|(_, key)| key);
    named.or(message.split('`').nth(1)).unwrap_or_default()
}

/// Of as much of `a.b.c` as the thing has.
fn place_of(thing: &Member, key: &str) -> Place {
    let mut found = thing;
    for part in key.split('.') {
        match found
            .value
            .member(part)
            .or_else(|| found.value.member("initrd").filter(|_| part == "initramfs"))
        {
            Some(member) => found = member,
            None => break,
        }
    }
    found.place
}
