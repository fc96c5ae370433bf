//! Files, directories and links: all are compared first, and then those that differ are written.

mod compare;
mod release;

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail};
use lariat_model::{
    hash,
    inventory::DriftAction,
    report::{Item, Status},
    revision::{Bytes, Form, Node},
};

use self::compare::{Difference, Step};
use super::{
    Pass, content,
    ledger::{HeldNode, Original, Shelf},
    passwd::Ids,
    tally::Resource,
    tree::{self, Attributes, Kind, Tree},
};
use crate::program;

/// Each with its role.
pub(super) type Wanted<'a> = [(&'a str, Node)];

impl Pass<'_> {
    /// What is at a `frozen` path is wanted, and its contents are not at hand.
    pub(super) async fn nodes(&mut self, wanted: &Wanted<'_>, frozen: &[String]) -> Result<()> {
        let mut written = self.release_nodes(wanted, frozen)?;
        let mut ids = Ids::default();
        for (_, node) in wanted {
            ids.learn(node).await;
        }
        // A hard link is compared once its target is as it should be.
        for is_hard in [false, true] {
            let batch =
                wanted.iter().filter(|(_, node)| matches!(node.form, Form::HardLink(_)) == is_hard);
            let mut due: Vec<_> =
                batch.filter_map(|(role, node)| self.plan(role, node, &ids)).collect();
            if due.is_empty() {
                continue;
            }
            self.ledger.save(self.state)?;
            due.sort_by_key(|(node, ..)| &node.path);
            for (node, resource, difference) in due {
                let Difference { step, attributes, summary, diff, .. } = difference;
                let done = write(self.tree, &node.path, step, attributes);
                if done.is_ok() {
                    self.settle(node, &resource.role);
                    written.push(node.path.clone());
                }
                self.tally.done(&resource, done.map(|()| summary), diff);
            }
        }
        self.relabel(written).await;
        Ok(())
    }

    /// None if there is nothing to write. Otherwise the ledger says what will be.
    fn plan<'n>(
        &mut self,
        role: &str,
        node: &'n Node,
        ids: &Ids,
    ) -> Option<(&'n Node, Resource, Difference)> {
        let held = self.ledger.nodes.get(&node.path);
        let is_drift = held.is_some_and(|held| held.spec == Some(hash::of_json(node)));
        let resource = Resource::new(role, node.form.noun(), &node.path, is_drift);
        let action = if is_drift { self.on_drift(&node.path) } else { Some(DriftAction::Heal) };
        let Some(action) = action else {
            self.tally.ignored();
            return None;
        };
        let difference = self.compare(node, ids).and_then(|difference| {
            if !is_drift {
                self.take_over(role, node)?;
            }
            Ok(difference)
        });
        match (difference, action) {
            (Err(error), _) => self.tally.done(&resource, Err(error), None),
            (Ok(None), _) => {
                if !is_drift {
                    self.settle(node, role);
                }
                self.tally.ok();
            }
            (Ok(Some(Difference { summary, diff, .. })), DriftAction::Report) => {
                self.tally.add(Item { diff, ..resource.item(Status::Skipped, summary) });
            }
            (Ok(Some(difference)), DriftAction::Heal) => {
                let missing = tree::parents(&node.path)
                    .take_while(|it| matches!(self.tree.look(it), Ok(None)));
                self.ledger.folders.extend(missing.map(String::from));
                if node.form != Form::Directory {
                    self.ledger.unsettle(&node.path, is_drift);
                }
                if let Some(held) = self.ledger.nodes.get_mut(&node.path) {
                    (held.spec, held.secret) = (None, held.secret || node.secret);
                    held.appended.clone_from(&difference.appended);
                    held.declared =
                        std::array::from_fn(|at| held.declared[at] || declared(node)[at]);
                }
                return Some((node, resource, difference));
            }
        }
        None
    }

    /// Notes what is at the path before the agent first writes there, and keeps a file's contents.
    fn take_over(&mut self, role: &str, node: &Node) -> Result<()> {
        let (there, mut as_folder) = (self.tree.look(&node.path)?, None);
        let original = match there.as_ref().map(|(_, found)| (&found.kind, found.attributes)) {
            None => Original::Absent,
            Some((Kind::Directory, attributes)) if self.ledger.folders.remove(&node.path) => {
                as_folder = Some(attributes);
                Original::Absent
            }
            Some((Kind::Directory, attributes)) => Original::Directory(attributes),
            Some((Kind::File, attributes)) => Original::File(attributes),
            Some((Kind::Link(target), attributes)) => Original::Link(target.clone(), attributes),
        };
        let new = HeldNode {
            role: role.into(),
            original,
            spec: None,
            secret: false,
            appended: None,
            is_whole: false,
            declared: [false; 3],
            as_folder,
        };
        let mut held = self.ledger.nodes.get(&node.path).cloned().unwrap_or(new);
        if !held.is_whole && !matches!(node.form, Form::Appended(_)) {
            if let (Original::File(_), Some((place, _))) = (&held.original, &there) {
                let copy = Shelf::Originals.file(hash::of_json(&node.path));
                let (copy, private) = (self.tree.reach(&copy)?, Attributes::own(0o600));
                let kept = match &held.appended {
                    Some(Bytes(block)) => {
                        let rest = content::without(content::read_whole(place.open()?)?, block);
                        copy.write(&rest[..], private)
                    }
                    None => copy.write(place.open()?, private),
                };
                kept.context("cannot keep a copy of what is there")?;
            }
            held.is_whole = true;
        }
        self.ledger.nodes.insert(node.path.clone(), held);
        Ok(())
    }

    fn settle(&mut self, node: &Node, role: &str) {
        if let Some(held) = self.ledger.nodes.get_mut(&node.path) {
            (held.spec, held.secret, held.role) =
                (Some(hash::of_json(node)), node.secret, role.into());
            held.declared = declared(node);
        }
    }

    /// A new file has its folder's SELinux type, which is often not the one for its name.
    pub(super) async fn relabel(&mut self, written: Vec<String>) {
        if !self.state.is_this_machine() || !Path::new("/sys/fs/selinux/enforce").exists() {
            return;
        }
        let made = written
            .iter()
            .flat_map(|path| tree::parents(path))
            .filter(|it| self.ledger.folders.contains(*it));
        let paths: Vec<&str> = BTreeSet::from_iter(made.chain(written.iter().map(String::as_str)))
            .into_iter()
            .collect();
        for some in paths.chunks(100) {
            if let Err(error) = program::output("restorecon", &[&["-i", "--"], some].concat()).await
            {
                tracing::warn!("{error:#}");
            }
        }
    }
}

pub(super) fn declared(node: &Node) -> [bool; 3] {
    [node.mode.is_some(), node.user.is_some(), node.group.is_some()]
}

fn write(tree: &Tree, path: &str, step: Step, attributes: Attributes) -> Result<()> {
    let place = tree.reach(path)?;
    let there = tree.look(path)?.map(|(_, found)| found.kind);
    // Nothing can be renamed over a directory, nor a directory over anything else.
    if let Some(kind) =
        there.filter(|kind| (*kind == Kind::Directory) != matches!(step, Step::Directory))
        && !matches!(step, Step::Attributes)
        && !place.remove(&kind)?
    {
        bail!("a directory is there, and is not empty: move it away");
    }
    match step {
        Step::Attributes => place.set(attributes)?,
        Step::Write(content) => place.write(content.reader()?, attributes)?,
        Step::Directory if tree.look(path)?.is_some() => place.set(attributes)?,
        Step::Directory => place.make_directory(attributes)?,
        Step::Link(target) => place.link(&target, attributes)?,
        Step::HardLink(target) => {
            place.hard_link(&tree.look(&target)?.context("its target is missing")?.0)?
        }
    }
    Ok(())
}
