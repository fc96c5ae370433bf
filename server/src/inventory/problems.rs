//! All that is wrong with an edit, so that one round of corrections is enough.

use std::{collections::HashSet, fmt::Display};

use lariat_model::text;

use crate::{Error, Result};

const MOST_SHOWN: usize = 1_000;

/// Each line is `KIND NAME: …`, by which whoever has the files finds its place in them.
#[derive(Default)]
pub(super) struct Problems {
    lines: Vec<String>,
    any_invalid: bool,
    at_fault: HashSet<String>,
    /// What more could be said of these would only follow from what has been.
    spared: HashSet<String>,
}

impl Problems {
    /// It would be wrong in any inventory.
    pub(super) fn invalid(&mut self, kind: impl Display, name: impl Display, what: impl Display) {
        let told = self.lines.len();
        self.clash(kind, name, what);
        self.any_invalid |= self.lines.len() > told;
    }

    /// It cannot stand beside something else.
    pub(super) fn clash(&mut self, kind: impl Display, name: impl Display, what: impl Display) {
        let subject = format!("{kind} {name}");
        if !self.spared.contains(&subject) {
            self.lines.push(format!("{subject}: {what}"));
            self.at_fault.insert(subject);
        }
    }

    pub(super) fn concern(&self, kind: impl Display, name: impl Display) -> bool {
        self.at_fault.contains(&format!("{kind} {name}"))
    }

    pub(super) fn concern_any(&self, kind: impl Display) -> bool {
        let start = format!("{kind} ");
        self.at_fault.iter().any(|subject| subject.starts_with(&start))
    }

    pub(super) fn spare(&mut self, kind: impl Display, name: impl Display) {
        self.spared.insert(format!("{kind} {name}"));
    }

    /// The end of a sentence about a name that nothing has. The search is skipped for what is not shown.
    pub(super) fn suggestion<'a>(
        &self,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> String {
        let meant = (self.lines.len() < MOST_SHOWN).then(|| text::closest(name, known)).flatten();
        meant.map(|meant| format!(": did you mean {meant}?")).unwrap_or_default()
    }

    pub(super) fn stop_if_any(&mut self) -> Result<()> {
        if self.lines.len() > MOST_SHOWN {
            let more = self.lines.drain(MOST_SHOWN..).count();
            self.lines.push(format!("and {more} more"));
        }
        match (self.lines.join("\n"), self.any_invalid) {
            (lines, _) if lines.is_empty() => Ok(()),
            (lines, true) => Err(Error::Invalid(lines)),
            (lines, false) => Err(Error::Conflict(lines)),
        }
    }
}
