use super::{Fault, Reply, fake, full_record, repository, run};
use crate::health::event_log::{clear, read};
use crate::health::{Clearing, EventLog, Repository, Severity};

/// A log whose reservation a new entry cancels, as the specification has it and ipmi_sim does not.
#[derive(Default)]
struct Log {
    entries: Vec<[u8; 16]>,
    reservation: u8,
    erasures: u8,
    reads: usize,
}

impl Log {
    fn with_ids(ids: impl IntoIterator<Item = u16>) -> Self {
        let mut log = Self::default();
        ids.into_iter().for_each(|id| log.add(id));
        log
    }

    fn add(&mut self, id: u16) {
        let [low, high] = id.to_le_bytes();
        self.entries.push([low, high, 2, 0, 0, 0, 0x60, 0x20, 0, 4, 1, 1, 1, 0x59, 91, 85]);
        self.reservation = self.reservation.wrapping_add(1);
    }

    fn answer(&mut self, command: u8, request: &[u8]) -> Reply {
        let [low, high] = (self.entries.len() as u16).to_le_bytes();
        match command {
            0x40 => Ok(vec![0x51, low, high, 32, 0, 0, 0, 0, 0, self.erasures, 0, 0, 0, 2]),
            0x42 => Ok(vec![self.reservation, 1]),
            0x43 => {
                self.reads += 1;
                let at = match &request[2..4] {
                    [0, 0] => Some(0),
                    [0xff, 0xff] => self.entries.len().checked_sub(1),
                    id => self.entries.iter().position(|entry| entry.starts_with(id)),
                };
                let rest = at.map_or(&[][..], |at| &self.entries[at..]);
                let next = rest.get(1).map_or(&[0xff; 2][..], |next| &next[..2]);
                Ok([next, rest.first().ok_or(Fault::Refuse(0xcb))?].concat())
            }
            _ if request[0] != self.reservation => Err(Fault::Refuse(0xc5)),
            _ => {
                self.entries.clear();
                self.erasures += 1;
                Ok(vec![1])
            }
        }
    }

    fn read(&mut self, names: &Repository, limit: u16) -> EventLog {
        run(read(&mut fake(|_, command, request| self.answer(command, request)), names, limit))
            .unwrap()
    }

    fn newest(&mut self, limit: u16) -> Vec<u16> {
        self.read(&Repository::default(), limit).entries.iter().map(|entry| entry.id).collect()
    }

    /// Reads it and clears it, with `on_clear` in place of the answer to Clear SEL.
    fn clear(&mut self, mut on_clear: impl FnMut(&mut Self, &[u8]) -> Reply) -> Clearing {
        let mark = self.read(&Repository::default(), 100).mark.unwrap();
        let mut bmc = fake(|_, command, request| match command {
            0x47 => on_clear(self, request),
            _ => self.answer(command, request),
        });
        run(clear(&mut bmc, Some(&mark))).unwrap()
    }
}

#[test]
fn the_newest_entries_are_found_without_walking_an_evenly_numbered_log() {
    let mut log = Log::with_ids((1..=1_000).map(|n| n * 20));
    assert_eq!(log.newest(3), [20_000, 19_980, 19_960]);
    assert_eq!(log.reads, 5);
}

#[test]
fn the_newest_entries_are_found_however_they_are_numbered() {
    for ids in [[1, 2, 3, 4, 9], [1, 2, 3, 5, 9], [1, 2, 3, 9, 5], [8, 9, 1, 2, 3], [1, 9, 8, 7, 5]]
    {
        assert_eq!(Log::with_ids(ids).newest(3), [ids[4], ids[3], ids[2]]);
    }
}

#[test]
fn only_a_log_that_was_read_whole_has_a_mark() {
    let has_mark =
        |count, limit| Log::with_ids(1..=count).read(&Repository::default(), limit).mark.is_some();
    assert_eq!([has_mark(3, 2), has_mark(3, 3), has_mark(0, 3)], [false, true, true]);
}

#[test]
fn an_entry_that_arrives_at_the_last_moment_is_not_lost() {
    let mut log = Log::with_ids(1..=2);
    let outcome = log.clear(|log, request| {
        log.add(3);
        log.answer(0x47, request)
    });
    assert_eq!((outcome, log.entries.len()), (Clearing::Changed, 3));
}

#[test]
fn an_erasure_whose_reply_is_lost_is_not_repeated() {
    let mut log = Log::with_ids(1..=2);
    let outcome = log.clear(|log, request| {
        log.answer(0x47, request)?;
        (3..=4).for_each(|id| log.add(id));
        Err(Fault::Silence)
    });
    assert_eq!((outcome, log.erasures, log.entries.len()), (Clearing::Cleared(2), 1, 2));
}

#[test]
fn an_erasure_that_never_arrived_or_lost_its_reservation_is_sent_again() {
    let (mut log, mut faults) = (Log::with_ids(1..=2), vec![Fault::Silence, Fault::Refuse(0xc5)]);
    let outcome =
        log.clear(|log, request| faults.pop().map_or_else(|| log.answer(0x47, request), Err));
    assert_eq!((outcome, log.erasures), (Clearing::Cleared(2), 1));
}

#[test]
fn entries_of_every_kind_are_described() {
    let mut log = Log::with_ids(1..=5);
    log.entries[1][12] = 0x81;
    (log.entries[2][6], log.entries[2][7]) = (0, 0x01);
    log.entries[3][2] = 0xc1;
    log.entries[4][2] = 0xe0;
    let read = log.read(&repository(&[full_record(1, b"Inlet", &[])]), 5);
    let lines = read.entries.iter().rev().map(|e| format!("{}: {}", e.sensor, e.description));
    let expected = [
        "Inlet: Upper Critical - going high (91 °C, threshold 85 °C)",
        "Inlet: No longer: Upper Critical - going high (91 °C, threshold 85 °C)",
        "Temperature 0x01: Upper Critical - going high",
        "OEM: A record of the vendor's own, of type 0xc1",
        "OEM: A record of the vendor's own, of type 0xe0",
    ];
    assert_eq!(lines.collect::<Vec<_>>(), expected);
    let dated: Vec<_> = read.entries.iter().rev().map(|entry| entry.time.is_some()).collect();
    assert_eq!(dated, [true, true, false, true, false]);
    assert_eq!(
        [read.entries[4].severity, read.entries[3].severity],
        [Severity::Critical, Severity::Ok]
    );
}
