//! What a run has done so far.

use std::collections::{BTreeMap, BTreeSet};

use lariat_model::{
    report::{Counts, Item, LARGEST_TEXT, MOST_ITEMS, Status},
    text,
};

#[derive(Default)]
pub(super) struct Tally {
    pub counts: Counts,
    pub items: Vec<Item>,
    /// The failures for which the revision is to blame.
    pub vetoes: Vec<Item>,
    pub has_drift_left: bool,
    /// The roles that wait or are unwell, and those that come after them.
    pub hindered: BTreeMap<String, Hindrance>,
    /// The roles whose checks have passed.
    pub checked: BTreeSet<String>,
    /// Those whose `once` tasks have had their turn.
    pub tasked: BTreeSet<String>,
    diff_bytes: usize,
}

#[derive(Clone)]
pub(super) struct Hindrance {
    /// The role that it began with.
    pub role: String,
    pub is_waiting: bool,
}

/// Something that a role holds, and why the agent is about to act on it.
#[derive(Clone)]
pub(super) struct Resource {
    pub role: String,
    pub name: String,
    /// The role is as it was, so someone else has changed it.
    pub drift: bool,
}

impl Resource {
    pub(super) fn new(role: &str, kind: &str, name: &str, drift: bool) -> Self {
        Self { role: role.into(), name: format!("{kind} {name}").trim().into(), drift }
    }

    pub(super) fn item(&self, status: Status, message: impl AsRef<str>) -> Item {
        let (role, resource, message) =
            (self.role.clone(), self.name.clone(), text::block(message.as_ref(), 2_000));
        Item { status, role, resource, message, drift: self.drift, diff: None }
    }
}

impl Tally {
    pub(super) fn ok(&mut self) {
        self.counts.ok += 1;
    }

    pub(super) fn ignored(&mut self) {
        self.counts.skipped += 1;
    }

    pub(super) fn add(&mut self, mut item: Item) {
        *match item.status {
            Status::Failed => &mut self.counts.failed,
            Status::Changed => &mut self.counts.changed,
            Status::Waiting | Status::Skipped | Status::Note => &mut self.counts.skipped,
        } += 1;
        self.has_drift_left |= item.drift && item.status == Status::Skipped;
        let Item { status, resource, message, .. } = &item;
        if !matches!(status, Status::Waiting | Status::Skipped) {
            tracing::info!("{status}: {resource}: {}", text::line(message, 300));
        }
        self.diff_bytes += item.diff.as_ref().map_or(0, String::len);
        item.diff.take_if(|_| self.diff_bytes > LARGEST_TEXT);
        if self.items.len() < MOST_ITEMS {
            self.items.push(item);
        } else if let Some(room) = self.items.iter_mut().rfind(|it| it.status > item.status) {
            *room = item;
        }
    }

    /// How an attempt to bring a resource about has ended.
    pub(super) fn done(
        &mut self,
        resource: &Resource,
        outcome: anyhow::Result<String>,
        diff: Option<String>,
    ) {
        match outcome {
            Ok(message) => self.add(Item { diff, ..resource.item(Status::Changed, message) }),
            Err(error) if resource.drift => {
                self.add(resource.item(Status::Failed, format!("{error:#}")))
            }
            Err(error) => self.veto(resource.item(Status::Failed, format!("{error:#}"))),
        }
    }

    pub(super) fn veto(&mut self, failure: Item) {
        if self.vetoes.len() < 20 {
            self.vetoes.push(failure.clone());
        }
        self.add(failure);
    }
}
