//! Follows a machine's parts from one upload of facts to the next, and notices what has gone.

#[cfg(test)]
mod tests;

use std::mem;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{HealthEvent, MissingPart, Part, PartKind, Replacement, part::Listing};
use crate::{Mac, hardware::Hardware, identity::uuids_differ};

/// More than one upload can list. Beyond it, the parts that were known longest are forgotten.
const MOST: usize = 1_024;

/// Whether a known part and a listed one are the same, from the surest sign to the weakest.
/// Each listed part stands for one known part at most.
const SIGNS: [fn(&Part, &Part) -> bool; 4] = [
    |known, listed| known.has_ids_of(listed) && known.has_slot_of(listed),
    Part::has_ids_of,
    // A RAID controller gives all its volumes one serial, so this comes after the exact matches.
    Part::shares_an_id_with,
    |known, listed| {
        let is_alike = known.kind != PartKind::Dimm || known.description == listed.description;
        known.has_slot_of(listed) && !(known.has_id() && listed.has_id()) && is_alike
    },
];

/// All that is remembered of one host's parts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    serial: Option<String>,
    board_serial: Option<String>,
    uuid: Option<String>,
    /// Those of the host's MACs that the machine has been seen with.
    macs: Vec<Mac>,
    parts: Vec<Known>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Known {
    part: Part,
    state: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Present,
    PassedThrough,
    MissingSince(Timestamp),
}

impl Known {
    fn present(part: Part) -> Self {
        Self { part, state: State::Present }
    }

    fn missing(&self) -> Option<MissingPart> {
        let State::MissingSince(since) = self.state else { return None };
        Some(MissingPart { part: self.part.clone(), since })
    }
}

impl Watch {
    pub fn missing(&self) -> Vec<MissingPart> {
        self.parts.iter().filter_map(Known::missing).collect()
    }

    /// Forgets the parts that went missing at `up_to` or before, and gives them.
    pub fn acknowledge(&mut self, up_to: Timestamp) -> Vec<MissingPart> {
        let is_due = |known: &mut Known| known.missing().is_some_and(|gone| gone.since <= up_to);
        self.parts.extract_if(.., is_due).filter_map(|known| known.missing()).collect()
    }

    /// Takes in the agent's facts, and gives the news. `declared` are the host's MACs.
    pub fn observe(
        &mut self,
        facts: &Map<String, Value>,
        declared: &[Mac],
        now: Timestamp,
    ) -> Vec<HealthEvent> {
        let hardware = Hardware::from_facts(facts);
        let Listing { built_in, visiting, passed_through } = Listing::of(facts, &hardware);
        self.follow_board(&hardware, declared);
        self.parts.retain(|known| !visiting.iter().any(|part| part.has_ids_of(&known.part)));

        let is_live = facts.get("lifecycle_stage").is_some_and(|stage| stage == "bootstrap");
        // An agent that lists none of a kind could not look. The live system sends its facts
        // while controllers are still being found, but the firmware's list is whole by then.
        let is_listed_whole = |kind| match kind {
            PartKind::Dimm => !hardware.dimms.is_empty(),
            PartKind::Disk => !hardware.disks.is_empty() && !is_live,
            PartKind::Nic => !hardware.nics.is_empty() && !is_live,
        };
        let is_lent = |part: &Part| {
            part.slot.iter().any(|slot| passed_through.iter().any(|address| slot.contains(address)))
        };

        let (found, mut new) = self.pair_with(built_in);
        let (mut missing, mut back, mut lent, mut replacements) = (vec![], vec![], vec![], vec![]);
        for (known, found) in self.parts.iter_mut().zip(found) {
            let was_missing = known.missing().is_some();
            if let Some(part) = found {
                // What says less of itself than before keeps its old description.
                if part.has_id() || part.slot.is_some() && !known.part.has_id() {
                    known.part = part;
                }
                back.extend(was_missing.then(|| known.part.clone()));
                known.state = State::Present;
            } else if let Some(at) = new.iter().position(|part| part.has_slot_of(&known.part)) {
                let old = mem::replace(known, Known::present(new.remove(at))).part;
                replacements.push(Replacement { old, new: known.part.clone() });
            } else if is_lent(&known.part) && !was_missing {
                lent.extend((known.state == State::Present).then(|| known.part.clone()));
                known.state = State::PassedThrough;
            } else if is_listed_whole(known.part.kind) && !was_missing {
                missing.push(known.part.clone());
                known.state = State::MissingSince(now);
            }
        }
        let followable = new.into_iter().filter(|part| part.has_id() || part.slot.is_some());
        self.parts.extend(followable.map(Known::present));
        self.parts.drain(..self.parts.len().saturating_sub(MOST));

        let news = [
            (!missing.is_empty()).then_some(HealthEvent::PartsMissing { parts: missing }),
            (!back.is_empty()).then_some(HealthEvent::PartsBack { parts: back }),
            (!lent.is_empty()).then_some(HealthEvent::PartsPassedThrough { parts: lent }),
            (!replacements.is_empty()).then_some(HealthEvent::PartsReplaced { replacements }),
        ];
        news.into_iter().flatten().collect()
    }

    /// Another board is another machine, whose parts are no news.
    fn follow_board(&mut self, hardware: &Hardware, declared: &[Mac]) {
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
        let uuids = self.uuid.as_ref().zip(hardware.uuid.as_ref());
        if differ(&self.serial, &hardware.serial)
            || differ(&self.board_serial, &hardware.board_serial)
            || uuids.is_some_and(|(a, b)| uuids_differ(a, b))
        {
            *self = Self::default();
        }
        self.serial = hardware.serial.clone().or(self.serial.take());
        self.board_serial = hardware.board_serial.clone().or(self.board_serial.take());
        self.uuid = hardware.uuid.clone().or(self.uuid.take());

        // A new board may be given the old one's serial. The operator who took a MAC from the
        // host knows that its NIC has gone, and the card's other ports with it.
        let seen: Vec<Mac> = hardware.nics.iter().map(|nic| nic.mac).collect();
        if self.macs.iter().any(|mac| !declared.contains(mac) && !seen.contains(mac)) {
            self.parts.retain(|known| known.part.kind != PartKind::Nic);
        }
        self.macs.retain(|mac| declared.contains(mac) || seen.contains(mac));
        self.macs.extend(declared.iter().filter(|mac| seen.contains(mac)));
        self.macs.sort();
        self.macs.dedup();
    }

    /// For each known part the listed one that it is, and then those that are left over.
    fn pair_with(&self, mut listed: Vec<Part>) -> (Vec<Option<Part>>, Vec<Part>) {
        let mut found: Vec<Option<Part>> = vec![None; self.parts.len()];
        let mut pair = |is_same: &dyn Fn(&Known, &Part) -> bool| {
            for (known, found) in self.parts.iter().zip(&mut found).filter(|(_, f)| f.is_none()) {
                let at = listed.iter().position(|part| is_same(known, part));
                *found = at.map(|at| listed.remove(at));
            }
        };
        for is_same in SIGNS {
            pair(&|known, part| is_same(&known.part, part));
        }
        // Until udev has looked at a disk, lsblk knows nothing that tells it from another.
        pair(&|known, part| {
            let is_nameless = !part.has_id() && part.slot.is_none();
            is_nameless && known.state == State::Present && known.part.kind == part.kind
        });
        (found, listed)
    }
}
