//! Sensors, the event log, and hardware that has gone.

mod event;
mod part;
mod watch;

use std::fmt;

pub use event::HealthEvent;
use jiff::Timestamp;
pub use part::{MissingPart, Part, PartKind, Replacement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use watch::Watch;

use crate::{HostName, words};

/// How many entries of an event log are read unless the caller says, and the most that can be.
pub const USUAL_ENTRIES: u16 = 200;
pub const MOST_ENTRIES: u16 = 10_000;

words! {
    /// From best to worst.
    Condition {
        Unavailable = "unavailable",
        Ok = "ok",
        Warning = "warning",
        Critical = "critical",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sensor {
    pub name: String,
    /// What it watches: `Temperature`, `Power Supply`.
    pub kind: String,
    pub condition: Condition,
    pub value: Option<f64>,
    pub unit: Option<String>,
    pub lower: Thresholds,
    pub upper: Thresholds,
    /// The states that it is in, the threshold that it has crossed, or why it is unavailable.
    pub states: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Thresholds {
    pub non_critical: Option<f64>,
    pub critical: Option<f64>,
    pub non_recoverable: Option<f64>,
}

impl Sensor {
    /// `12.081 V`
    pub fn reading(&self) -> Option<String> {
        self.value.map(|value| self.with_unit(value))
    }

    /// Between the nearest thresholds: `11.01 to 13.53 V`, `below 75 °C`.
    pub fn normal_range(&self) -> Option<String> {
        let nearest =
            |side: Thresholds| side.non_critical.or(side.critical).or(side.non_recoverable);
        match (nearest(self.lower), nearest(self.upper)) {
            (Some(low), Some(high)) => Some(format!("{} to {}", short(low), self.with_unit(high))),
            (Some(low), None) => Some(format!("above {}", self.with_unit(low))),
            (None, high) => Some(format!("below {}", self.with_unit(high?))),
        }
    }

    fn with_unit(&self, value: f64) -> String {
        let value = short(value);
        self.unit.as_ref().map_or(value.to_string(), |unit| format!("{value} {unit}"))
    }
}

fn short(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

/// The BMC's system event log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventLog {
    /// Newest first.
    pub entries: Vec<LogEntry>,
    /// How many the log holds, which may be more than were asked for.
    pub count: u16,
    pub percent_full: u8,
    /// Whether events were dropped for want of room.
    pub overflowed: bool,
    /// What a [`ClearRequest`] needs. There is none unless `entries` has all of the log.
    pub mark: Option<String>,
}

impl EventLog {
    pub fn warning(&self) -> Option<&'static str> {
        match (self.percent_full, self.overflowed) {
            (100.., _) | (_, true) => Some(
                "the event log is full: events are being lost, and some machines stop at POST \
                 until it is cleared",
            ),
            (75.., _) => {
                Some("the event log is nearly full, and a full one stops some machines at POST")
            }
            _ => None,
        }
    }

    /// `3 entries, 15% full`
    pub fn fullness(&self) -> String {
        format!("{}, {}% full", entries(self.count), self.percent_full)
    }
}

/// `1 entry`, `3 entries`
pub fn entries(count: u16) -> String {
    format!("{count} {}", if count == 1 { "entry" } else { "entries" })
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    pub id: u16,
    /// By the BMC's clock, read as UTC. None if that had not been set.
    #[schemars(with = "Option<crate::Time>")]
    pub at: Option<Timestamp>,
    pub sensor: String,
    pub description: String,
    pub condition: Condition,
    /// Its 16 bytes in hex, for a vendor's decoder.
    pub raw: String,
}

/// It takes one of the two.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClearRequest {
    /// Clear the log only if it is as it was when it had this mark.
    pub mark: Option<String>,
    /// Clear it whatever it holds.
    pub unread: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct ClearReply {
    /// How many entries it held.
    pub cleared: u16,
}

words! {
    Light { On = "on", Off = "off" }
}

/// The identify light, as it is asked for and as it was set.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identify {
    pub light: Light,
    /// After which it goes off by itself.
    #[serde(default)]
    pub seconds: Option<u64>,
}

/// `on for 30 s`
impl fmt::Display for Identify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seconds {
            Some(seconds) => write!(f, "{} for {seconds} s", self.light),
            None => self.light.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct ResetReply {
    /// Many BMCs restart before they reply, so false is no failure.
    pub acknowledged: bool,
}

impl ResetReply {
    pub fn describe(self, name: &HostName) -> String {
        let what = match self.acknowledged {
            true => "is restarting",
            false => "fell silent when told to restart, as many do",
        };
        format!("the BMC of {name} {what}; it is away for a minute or more")
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AcknowledgeRequest {
    /// The latest `since` that the operator has seen. What went missing after it stays.
    #[schemars(with = "Option<crate::Time>")]
    pub up_to: Option<Timestamp>,
}
