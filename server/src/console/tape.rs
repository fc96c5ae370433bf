//! What a machine has printed and the database does not hold yet.

use lariat_model::{lifecycle::Grant, text};

use super::plain;
use crate::store::consoles::{KEPT, RecordId};

/// What Linux's `panic()` prints, on every architecture.
const PANIC: &str = "Kernel panic - not syncing";
/// Of a line that is searched for it, in bytes.
const LONGEST_LINE: usize = 1_024;

pub(super) struct Tape {
    pub(super) id: RecordId,
    grant: Grant,
    /// It takes nothing more, and its record is to end.
    pub(super) is_stopped: bool,
    unsaved: Vec<u8>,
    line: Vec<u8>,
    panic: Option<String>,
    /// As last handed out for saving. None before that.
    trouble: Option<Option<String>>,
}

/// What is new on a tape.
pub(super) struct Batch {
    pub(super) id: RecordId,
    pub(super) bytes: Vec<u8>,
    pub(super) panic: Option<String>,
    pub(super) trouble: Option<Option<String>>,
}

impl Tape {
    pub(super) fn new(id: RecordId, grant: Grant) -> Self {
        Self {
            id,
            grant,
            is_stopped: false,
            unsaved: Vec::new(),
            line: Vec::new(),
            panic: None,
            trouble: None,
        }
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        if self.is_stopped {
            return;
        }
        self.unsaved.extend(bytes);
        if self.unsaved.len() > 2 * KEPT {
            self.unsaved.drain(..self.unsaved.len() - KEPT);
        }
        for &byte in bytes {
            self.line.push(byte);
            if byte == b'\n' {
                self.panic = self.panic.take().or_else(|| panic_in(&self.line));
                self.line.clear();
            } else if self.line.len() == 2 * LONGEST_LINE {
                self.line.drain(..LONGEST_LINE);
            }
        }
    }

    /// Whoever works in a rescue may put secrets on the screen.
    pub(super) fn someone_types(&mut self) {
        self.is_stopped |= self.grant == Grant::Rescue;
    }

    /// `trouble` is None while it is not known whether the console can be had.
    pub(super) fn take(&mut self, trouble: Option<Option<&str>>) -> Option<Batch> {
        let trouble = trouble.map(|trouble| trouble.map(String::from));
        let trouble = trouble.filter(|now| self.trouble.replace(now.clone()).as_ref() != Some(now));
        let (bytes, panic) = (std::mem::take(&mut self.unsaved), self.panic.take());
        (!bytes.is_empty() || trouble.is_some()).then_some(Batch {
            id: self.id,
            bytes,
            panic,
            trouble,
        })
    }

    /// For a batch that could not be saved.
    pub(super) fn put_back(&mut self, batch: Batch) {
        self.unsaved.splice(..0, batch.bytes);
        (self.panic, self.trouble) = (batch.panic.or(self.panic.take()), None);
    }
}

fn panic_in(line: &[u8]) -> Option<String> {
    let line = plain::text(line);
    // The last line of a panic repeats the first, between brackets.
    Some(text::line(line[line.find(PANIC)?..].trim_end().trim_end_matches("]---"), 200))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_found_however_the_packets_fall() {
        let printed =
            b"\x1b[0m[  1.5] ---[ end Kernel panic - not syncing: No init ]---\r\nmore\r\n";
        for size in 1..printed.len() {
            let mut tape = Tape::new(1, Grant::Install);
            printed.chunks(size).for_each(|packet| tape.add(packet));
            let panic = tape.take(None).unwrap().panic;
            assert_eq!(panic.as_deref(), Some("Kernel panic - not syncing: No init"));
        }
    }

    #[test]
    fn while_the_database_is_away_the_end_is_kept_in_order() {
        let mut tape = Tape::new(1, Grant::Install);
        tape.add(&vec![b'a'; 2 * KEPT]);
        let batch = tape.take(None).unwrap();
        tape.add(b"b");
        tape.put_back(batch);
        tape.add(b"c");
        let bytes = tape.take(None).unwrap().bytes;
        assert!(bytes.len() == KEPT && bytes.ends_with(b"abc"));
    }
}
