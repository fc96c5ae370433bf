//! What no role holds any more: it goes if the agent made it, and is otherwise put back as it was.

use std::collections::BTreeSet;

use anyhow::Result;
use lariat_model::{
    hash,
    revision::{Bytes, Form},
};

use super::{Wanted, compare::Step, write};
use crate::keeper::{
    Pass,
    content::{self, Content},
    ledger::{HeldNode, Original, Shelf},
    tally::Resource,
    tree::{self, Kind},
};

impl Pass<'_> {
    /// Gives the paths that it has written.
    pub(super) fn release_nodes(
        &mut self,
        wanted: &Wanted<'_>,
        frozen: &[String],
    ) -> Result<Vec<String>> {
        let kept: BTreeSet<&str> =
            wanted.iter().map(|(_, node)| &node.path).chain(frozen).map(String::as_str).collect();
        let needed: BTreeSet<&str> = kept.iter().flat_map(|path| tree::parents(path)).collect();
        let gone = self.ledger.nodes.keys().filter(|path| !kept.contains(path.as_str()));
        // A file that was all the role's is given back before it is only appended to.
        let appended = wanted.iter().filter(|(_, node)| matches!(node.form, Form::Appended(_)));
        let is_whole = |path: &&String| self.ledger.nodes.get(*path).is_some_and(|it| it.is_whole);
        let shared = appended.map(|(_, node)| &node.path).filter(is_whole);
        let leaving: Vec<String> = gone.chain(shared).cloned().collect();
        if leaving.is_empty() {
            return Ok(leaving);
        }
        leaving.iter().for_each(|path| self.ledger.unsettle(path, false));
        self.ledger.save(self.state)?;

        let folders = self.ledger.folders.iter().filter(|path| !needed.contains(path.as_str()));
        let all: BTreeSet<String> = folders.chain(&leaving).cloned().collect();
        // What is in a directory goes before the directory.
        for path in all.iter().rev() {
            let there = self.tree.look(path).ok().flatten();
            let is_directory =
                there.as_ref().is_some_and(|(_, found)| found.kind == Kind::Directory);
            let Some(held) = self.ledger.nodes.get(path).cloned() else {
                if there.is_none_or(|(place, it)| {
                    !is_directory || place.remove(&it.kind).unwrap_or(false)
                }) {
                    self.ledger.folders.remove(path);
                }
                continue;
            };
            let resource = Resource::new(
                &held.role,
                if is_directory { "directory" } else { "file" },
                path,
                false,
            );
            let done = self.release(path, &held);
            if done.is_ok() {
                self.ledger.nodes.remove(path);
            }
            if let Some(done) = done.transpose() {
                self.tally.done(&resource, done.map(String::from), None);
            }
        }
        self.ledger.save(self.state)?;
        Ok(leaving)
    }

    /// None if there was nothing to do.
    fn release(&mut self, path: &str, held: &HeldNode) -> Result<Option<&'static str>> {
        let there = self.tree.look(path)?;
        if !held.is_whole {
            let Some((place, found)) = there.filter(|(_, found)| found.kind == Kind::File) else {
                return Ok(None);
            };
            let attributes = if let Original::File(attributes) = held.original {
                attributes
            } else {
                found.attributes
            };
            let Some(Bytes(block)) = &held.appended else {
                if found.size == 0 && held.original == Original::Absent {
                    return Ok(place.remove(&found.kind).map(|_| Some("removed"))?);
                }
                place.set(attributes)?;
                return Ok(
                    (attributes != found.attributes).then_some("put its mode and owner back")
                );
            };
            let rest = content::without(content::read_whole(place.open()?)?, block);
            if rest.is_empty() && held.original == Original::Absent {
                return Ok(place.remove(&found.kind).map(|_| Some("removed"))?);
            }
            place.write(&rest[..], attributes)?;
            return Ok(Some("took out what was appended"));
        }
        let (step, attributes) = match (&held.original, there) {
            (Original::Unknown, _) | (Original::Absent | Original::Directory(_), None) => {
                return Ok(None);
            }
            (Original::Absent, Some((place, found))) => {
                if place.remove(&found.kind)? {
                    return Ok(Some("removed"));
                }
                held.as_folder.map_or(Ok(()), |was| place.set(was))?;
                self.ledger.folders.insert(path.into());
                return Ok(Some("left, as it is not empty"));
            }
            (Original::Directory(was), Some((_, found))) if found.attributes == *was => {
                return Ok(None);
            }
            (Original::Directory(attributes), _) => (Step::Directory, attributes),
            (Original::Link(target, attributes), _) => (Step::Link(target.clone()), attributes),
            (Original::File(attributes), _) => (
                Step::Write(Content::Disk(Shelf::Originals.path(self.state, hash::of_json(&path)))),
                attributes,
            ),
        };
        write(self.tree, path, step, *attributes)
            .map(|()| Some("put back as it was before the role"))
    }
}
