//! What the BMC said, in the API's shapes.

use jiff::Timestamp;
use lariat_ipmi::health::{self as ipmi, Severity};
use lariat_model::health::{Condition, EventLog, Identify, Light, LogEntry, Sensor, Thresholds};

fn condition(severity: Severity) -> Condition {
    match severity {
        Severity::Ok => Condition::Ok,
        Severity::Warning => Condition::Warning,
        Severity::Critical => Condition::Critical,
    }
}

pub(super) fn sensor(ipmi::Sensor { name, kind, reading }: ipmi::Sensor) -> Sensor {
    let condition =
        reading.as_ref().map_or(Condition::Unavailable, |read| condition(read.severity));
    let ipmi::Reading { value, unit, thresholds, states, .. } = reading.unwrap_or_else(|why| {
        ipmi::Reading { states: vec![why.to_string()], ..Default::default() }
    });
    let [lower, upper] =
        [thresholds.lower, thresholds.upper].map(|[non_critical, critical, non_recoverable]| {
            Thresholds { non_critical, critical, non_recoverable }
        });
    let unit = Some(unit).filter(|unit| !unit.is_empty());
    Sensor { name, kind, condition, value, unit, lower, upper, states }
}

pub(super) fn event_log(log: ipmi::EventLog) -> EventLog {
    let ipmi::EventLog { entries, count, room, overflowed, mark } = log;
    let entries = entries.into_iter().map(|entry| LogEntry {
        id: entry.id,
        at: entry.time.and_then(|time| Timestamp::from_second(time.into()).ok()),
        sensor: entry.sensor,
        description: entry.description,
        condition: condition(entry.severity),
        raw: hex::encode(entry.raw),
    });
    let capacity = (u32::from(count) + u32::from(room)).max(1);
    let percent_full = (u32::from(count) * 100 / capacity) as u8;
    EventLog { entries: entries.collect(), count, percent_full, overflowed, mark }
}

pub(super) fn light(light: ipmi::Light) -> Identify {
    match light {
        ipmi::Light::Off => Identify { light: Light::Off, seconds: None },
        ipmi::Light::On => Identify { light: Light::On, seconds: None },
        ipmi::Light::Seconds(count) => Identify { light: Light::On, seconds: Some(count.into()) },
    }
}
