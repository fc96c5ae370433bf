//! What a sensor's state or event means: its words, and whether it is bad (tables 42-2, 42-3).

use std::fmt;

use ipmi_rs::storage::sdr::{SensorType, decode_event};

pub(super) const THRESHOLD: u8 = 0x01;
const SENSOR_SPECIFIC: u8 = 0x6f;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Nothing says that it is bad. A vendor's own states are all this.
    #[default]
    Ok,
    Warning,
    Critical,
}

#[derive(Clone, Copy)]
pub(super) struct State {
    pub(super) reading_type: u8,
    pub(super) sensor_type: u8,
    pub(super) offset: u8,
}

pub(super) fn type_name(sensor_type: u8) -> String {
    SensorType::from(sensor_type).to_string()
}

impl State {
    pub(super) fn words(self) -> String {
        let known = fmt::from_fn(|f| {
            decode_event(f, self.reading_type, self.sensor_type.into(), self.offset)
        });
        match known.to_string() {
            words if words.is_empty() => format!("State {}", self.offset),
            words => words,
        }
    }

    /// The specification ranks only thresholds. The rest is our reading of its words: critical
    /// where something has failed, a warning where it is degraded or about to.
    pub(super) fn severity(self) -> Severity {
        use SensorType::*;
        let (warning, critical): (&[u8], &[u8]) = match self.reading_type {
            THRESHOLD => (&[0, 1, 6, 7], &[2, 3, 4, 5, 8, 9, 10, 11]),
            // Predictive failure, limit exceeded, performance lags.
            0x04..=0x06 => (&[1], &[]),
            // Severity, availability and redundancy.
            0x07 => (&[1, 4], &[2, 3, 5, 6]),
            0x0a => (&[6], &[8]),
            0x0b => (&[2, 3, 4, 6, 7], &[1, 5]),
            SENSOR_SPECIFIC => match self.sensor_type.into() {
                ChassisIntrusion => (&[0, 1, 2, 3, 4, 5, 6], &[]),
                PlatformSecurityViolationAttempt => (&[0, 1, 2, 3, 4, 5], &[]),
                Processor => (&[8, 10, 12], &[0, 1, 2, 3, 4, 5, 6, 11]),
                PowerSupply => (&[2, 5], &[1, 3, 4, 6]),
                PowerUnit => (&[2, 3, 7], &[4, 5, 6]),
                Memory => (&[0, 5, 9], &[1, 2, 3, 4, 7, 10]),
                DriveSlotBay => (&[2, 5, 7], &[1, 6, 8]),
                SystemFirmwareProgress => (&[], &[0, 1]),
                EventLoggingDisabled => (&[0, 1, 3, 5, 6], &[4]),
                Watchdog1 => (&[6, 7], &[0, 1, 2, 3, 4, 5]),
                SystemEvent => (&[], &[2]),
                CriticalInterrupt => (&[0, 3, 7, 11], &[1, 2, 4, 5, 6, 8, 9, 10]),
                ChipSet => (&[], &[0, 1]),
                CableOrInterconnect => (&[], &[1]),
                BootError => (&[1, 2, 4], &[0, 3]),
                OsStopOrShutdown => (&[5], &[0, 1]),
                SlotOrConnector => (&[], &[0]),
                Watchdog2 => (&[0, 8], &[1, 2, 3]),
                ManagementSubSysHealth => (&[0, 1, 2], &[3, 4, 5]),
                Battery => (&[0], &[1]),
                VersionChange => (&[2, 3, 4, 5], &[]),
                _ => (&[], &[]),
            },
            _ => (&[], &[]),
        };
        if critical.contains(&self.offset) {
            Severity::Critical
        } else if warning.contains(&self.offset) {
            Severity::Warning
        } else {
            Severity::Ok
        }
    }
}
