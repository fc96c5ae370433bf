//! How a path differs from its node. Nothing here writes.

use anyhow::{Context, Result, bail};
use lariat_model::revision::{Bytes, Form, Node};

use crate::keeper::{
    Pass,
    content::{self, Content},
    ledger::Original,
    passwd::Ids,
    sources,
    tree::{Attributes, Found, Kind, Place},
};

pub(super) enum Step {
    /// Only the mode or the owner.
    Attributes,
    Write(Content),
    Directory,
    Link(String),
    HardLink(String),
}

pub(super) struct Difference {
    pub step: Step,
    pub attributes: Attributes,
    /// What the agent will have added to someone else's file.
    pub appended: Option<Bytes>,
    pub summary: String,
    pub diff: Option<String>,
}

impl Pass<'_> {
    pub(super) fn compare(&self, node: &Node, ids: &Ids) -> Result<Option<Difference>> {
        let (there, held) = (self.tree.look(&node.path)?, self.ledger.nodes.get(&node.path));
        let found = there.as_ref().map(|(_, found)| found);
        let file = there.as_ref().filter(|(_, found)| found.kind == Kind::File);
        self.refuse_to_destroy(node, found)?;

        let mut appended = None;
        let (step, alike) = match &node.form {
            Form::File(all) => (Step::Write(sources::content(self.state, all)?), None),
            Form::Appended(all) => {
                let block = sources::content(self.state, all)?.into_bytes()?;
                let mut bytes =
                    file.map_or(Ok(Vec::new()), |(place, _)| content::read_whole(place.open()?))?;
                appended = held.and_then(|held| held.appended.clone());
                if let Some(Bytes(old)) = appended.take_if(|Bytes(old)| *old != block) {
                    bytes = content::without(bytes, &old);
                }
                // The agent's own may follow a last line that had no end.
                if content::position(&bytes, &block, appended.is_some()).is_none() {
                    bytes.extend_from_slice(&block);
                    appended = Some(Bytes(block));
                }
                (Step::Write(Content::Memory(bytes)), file.map(|(_, found)| found))
            }
            Form::Directory => (Step::Directory, found.filter(|it| it.kind == Kind::Directory)),
            Form::Link(target) => (Step::Link(target.clone()), None),
            Form::HardLink(target) => (Step::HardLink(absolute(target)), None),
        };
        // What the role leaves open stays as it is only where the rest of the file does.
        let usual = Attributes::own(if node.form == Form::Directory { 0o755 } else { 0o644 });
        let mut base = alike.map_or(usual, |found| found.attributes);
        // What it no longer sets goes back.
        if let Some(held) = held.filter(|it| alike.is_some() && it.original != Original::Unknown) {
            let was = match held.original {
                Original::File(was) | Original::Directory(was) => was,
                _ => usual,
            };
            let [mode, user, group] = held.declared;
            base.mode = if mode { was.mode } else { base.mode };
            base.user = if user { was.user } else { base.user };
            base.group = if group { was.group } else { base.group };
        }
        let attributes = Attributes {
            mode: node.mode.unwrap_or(base.mode),
            user: ids.user(node.user.as_ref())?.unwrap_or(base.user),
            group: ids.group(node.group.as_ref())?.unwrap_or(base.group),
        };

        let mut says = Vec::from_iter(self.mismatch(&step, there.as_ref())?);
        let is_only_attributes = says.is_empty();
        says.extend(found.iter().flat_map(|found| attribute_changes(&step, found, attributes)));
        if says.is_empty() {
            return Ok(None);
        }
        let is_public = !node.secret
            && !held.is_some_and(|held| held.secret)
            && file
                .iter()
                .map(|(_, it)| it.attributes)
                .chain([attributes])
                .all(|it| it.mode & 0o004 != 0);
        let diff = match &step {
            Step::Write(content) if is_public => content.diff(file.map(|(place, _)| place)),
            _ => None,
        };
        let step = if is_only_attributes && !matches!(step, Step::Link(_)) {
            Step::Attributes
        } else {
            step
        };
        Ok(Some(Difference { step, attributes, appended, summary: says.join("; "), diff }))
    }

    /// A directory is replaced only if the agent made it, and never takes the place of what is not
    /// the agent's: on CoreOS `/opt` and `/home` are links.
    fn refuse_to_destroy(&self, node: &Node, found: Option<&Found>) -> Result<()> {
        let held = self.ledger.nodes.get(&node.path);
        let is_own = held.is_some_and(|held| held.original == Original::Absent);
        match (&node.form, found.map(|found| &found.kind)) {
            (Form::Directory, Some(Kind::Directory)) | (_, None) => Ok(()),
            (Form::Appended(_), Some(Kind::Link(target))) if !is_own => {
                bail!("it is a link: name {target} in the role, or give the file `contents`")
            }
            (Form::Directory, _) | (_, Some(Kind::Directory)) if !is_own => {
                bail!("something else than a {} is there: move it away", node.form.noun())
            }
            _ => Ok(()),
        }
    }

    /// What is wrong apart from the mode and the owner.
    fn mismatch(&self, step: &Step, there: Option<&(Place, Found)>) -> Result<Option<String>> {
        let Some((place, found)) = there else { return Ok(Some("was missing".into())) };
        Ok(match (step, &found.kind) {
            (Step::Write(content), Kind::File) => {
                (!content.is_in(place, found)?).then(|| "had other contents".into())
            }
            (Step::Directory, Kind::Directory) => None,
            (Step::Link(wanted), Kind::Link(target)) if wanted == target => None,
            (Step::HardLink(target), Kind::File) => {
                let (_, target) = self.tree.look(target)?.context("its target is missing")?;
                (target.inode != found.inode).then(|| "was another file".into())
            }
            (_, Kind::Link(target)) => Some(format!("was a link to {target}")),
            (_, Kind::File) => Some("was a file".into()),
            (_, Kind::Directory) => Some("was a directory".into()),
        })
    }
}

fn attribute_changes(step: &Step, found: &Found, wanted: Attributes) -> Vec<String> {
    let (had, mut says) = (found.attributes, Vec::new());
    let has_mode = !matches!(step, Step::Link(_)) && !matches!(found.kind, Kind::Link(_));
    if has_mode && had.mode != wanted.mode {
        says.push(format!("had mode {:04o} for {:04o}", had.mode, wanted.mode));
    }
    if (had.user, had.group) != (wanted.user, wanted.group) {
        says.push(format!(
            "had owner {}:{} for {}:{}",
            had.user, had.group, wanted.user, wanted.group
        ));
    }
    // They are its target's.
    if matches!(step, Step::HardLink(_)) { Vec::new() } else { says }
}

/// Ignition takes a hard link's target from the root, whatever it begins with.
fn absolute(target: &str) -> String {
    format!("/{}", target.trim_start_matches('/'))
}
