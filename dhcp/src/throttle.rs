//! Keeps a client that floods from costing more than the reading of its packets.

use std::collections::HashMap;

use jiff::Timestamp;
use lariat_model::Mac;

/// A boot takes a handful. Two relays and a loop in the switches may each double that.
const PACKETS_A_SECOND: u8 = 32;
/// Past this the counts begin anew, so that made-up MACs fill no memory.
const MOST_CLIENTS: usize = 16_384;

#[derive(Debug, Default)]
pub struct Throttle {
    second: i64,
    packets: HashMap<Mac, u8>,
}

impl Throttle {
    pub fn admits(&mut self, mac: Mac, now: Timestamp) -> bool {
        if self.second != now.as_second() || self.packets.len() >= MOST_CLIENTS {
            self.second = now.as_second();
            self.packets.clear();
        }
        let count = self.packets.entry(mac).or_default();
        *count = count.saturating_add(1);
        *count <= PACKETS_A_SECOND
    }
}
