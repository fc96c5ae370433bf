//! Two streams of characters over datagrams (15.9 to 15.11), with no I/O.
//!
//! Each side has one packet in flight. Its header is its own number, the number that it answers,
//! how many characters of that one were taken, and flags. Zero stands for no number.

use std::collections::VecDeque;
use std::time::Instant;

use crate::Timing;

const HEADER: usize = 4;
const NACK: u8 = 0x40;
const MACHINE_IS_OFF: u8 = 0x20;
/// From us. From the BMC the same bit is `DEACTIVATED`.
const BREAK: u8 = 0x10;
const DEACTIVATED: u8 = 0x10;

/// An acknowledgement counts in one byte.
const MOST_CHARACTERS: usize = 255;
/// For a BMC that states a size that cannot be (FreeIPMI's `solpayloadsize`).
const SAFE_CHARACTERS: usize = 16;

/// The BMC has let two packets in a row go unanswered.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Deaf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Key {
    Character(u8),
    Break,
    /// An empty packet, sent first. It shows whether the console answers. And ipmi_sim remembers
    /// the last session's last number, and would take our first keystroke for a repeat.
    Greeting,
}

#[derive(Debug)]
struct Flight {
    packet: Vec<u8>,
    /// How many of the queue's keys it carries.
    keys: usize,
    give_up_at: Instant,
}

#[derive(Debug)]
pub(crate) struct Stream {
    timing: Timing,
    most_characters: usize,
    /// Keys stay here until the BMC has taken them.
    queue: VecDeque<Key>,
    number: u8,
    flight: Option<Flight>,
    /// For a repeat, and after a NACK.
    quiet_until: Option<Instant>,
    last_was_unanswered: bool,
    /// The number of the BMC's last packet, and how much we took of it.
    last_heard: Option<(u8, usize)>,
    output: Vec<u8>,
    is_answered: bool,
    is_deactivated: bool,
}

impl Stream {
    pub(crate) fn new(largest_payload: u16, timing: Timing) -> Self {
        let stated = usize::from(largest_payload).saturating_sub(HEADER);
        Self {
            timing,
            most_characters: if (1..=MOST_CHARACTERS).contains(&stated) {
                stated
            } else {
                SAFE_CHARACTERS
            },
            queue: [Key::Greeting].into(),
            number: 0,
            flight: None,
            quiet_until: None,
            last_was_unanswered: false,
            last_heard: None,
            output: Vec::new(),
            is_answered: false,
            is_deactivated: false,
        }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.queue.extend(bytes.iter().copied().map(Key::Character));
    }

    pub(crate) fn send_break(&mut self) {
        self.queue.push_back(Key::Break);
    }

    pub(crate) fn unsent(&self) -> usize {
        self.queue.len() - usize::from(self.is_greeting())
    }

    pub(crate) fn is_greeting(&self) -> bool {
        self.queue.front() == Some(&Key::Greeting)
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub(crate) fn is_deactivated(&self) -> bool {
        self.is_deactivated
    }

    pub(crate) fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    pub(crate) fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// When to call [`Self::due`] again, if nothing is heard or written before.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.quiet_until
    }

    /// The packet to send now, if there is one.
    pub(crate) fn due(&mut self, now: Instant) -> Result<Option<Vec<u8>>, Deaf> {
        if self.quiet_until.is_some_and(|until| now < until) {
            return Ok(None);
        }
        // OpenBMC does not answer a repeat, so silence may mean that only its answer was lost. To
        // go on can lose keystrokes, whereas to send them under a new number could type them twice.
        if let Some(flight) = self.flight.take_if(|flight| now >= flight.give_up_at) {
            if self.last_was_unanswered {
                return Err(Deaf);
            }
            self.last_was_unanswered = true;
            self.queue.drain(..flight.keys);
        }
        if self.flight.is_none() {
            self.flight = self.next_flight(now);
        }
        self.quiet_until = self.flight.as_ref().map(|_| now + self.timing.retry);
        Ok(self.flight.as_ref().map(|flight| flight.packet.clone()))
    }

    fn next_flight(&mut self, now: Instant) -> Option<Flight> {
        let flags = if *self.queue.front()? == Key::Break { BREAK } else { 0 };
        let characters = self.queue.iter().take(self.most_characters).map_while(|key| match key {
            Key::Character(byte) => Some(*byte),
            Key::Break | Key::Greeting => None,
        });
        self.number = self.number % 15 + 1;
        let packet: Vec<u8> = [self.number, 0, 0, flags].into_iter().chain(characters).collect();
        let keys = (packet.len() - HEADER).max(1);
        Some(Flight { packet, keys, give_up_at: now + self.timing.brief() })
    }

    /// Takes in a packet from the BMC, and gives the acknowledgement that it needs.
    pub(crate) fn receive(&mut self, packet: &[u8], now: Instant) -> Option<[u8; HEADER]> {
        let (&[number, answers, taken, flags], characters) = packet.split_first_chunk()?;
        self.is_answered = true;
        self.is_deactivated |= flags & DEACTIVATED != 0;
        if answers & 0x0f == self.number {
            self.land(taken.into(), flags, now);
        }

        let number = Some(number & 0x0f).filter(|&number| number != 0)?;
        let characters = &characters[..characters.len().min(MOST_CHARACTERS)];
        // A repeat may have grown by what the machine has printed since.
        let known = self.last_heard.filter(|(last, _)| *last == number).map_or(0, |(_, len)| len);
        self.output.extend(characters.get(known..).unwrap_or_default());
        self.last_heard = Some((number, known.max(characters.len())));
        Some([0, number, characters.len() as u8, 0])
    }

    /// What the BMC has not taken goes into the next packet, under a new number.
    fn land(&mut self, taken: usize, flags: u8, now: Instant) {
        let Some(flight) = self.flight.take() else { return };
        // Keys for a machine that is off are dropped, or its firmware would get them at power-on.
        let (is_nack, is_off) = (flags & NACK != 0, flags & MACHINE_IS_OFF != 0);
        // Intel's BMCs leave the count at zero when they take all (ipmitool's `intelplus`).
        let is_whole = is_off || flight.packet.len() == HEADER || (taken == 0 && !is_nack);
        self.queue.drain(..if is_whole { flight.keys } else { taken.min(flight.keys) });
        self.last_was_unanswered = false;
        // A NACK says that its buffer is full.
        let pause = if taken == 0 { self.timing.retry } else { self.timing.retry / 10 };
        self.quiet_until = is_nack.then(|| now + pause);
    }
}

#[cfg(test)]
mod tests;
