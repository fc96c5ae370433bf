//! Reads the sensors (35.14).

use std::fmt;

use super::commands::{GetReading, GetReadingFactors, GetThresholds, NOT_PRESENT};
use super::meaning::{self, Severity, State, THRESHOLD};
use super::record::{Key, Record};
use super::scale::Scale;
use super::{Bmc, Repository};
use crate::Error;
use crate::commands::Command;

const BMC: u8 = 0x20;

#[derive(Clone, Debug, PartialEq)]
pub struct Sensor {
    pub name: String,
    /// What it watches: `Temperature`, `Power Supply`.
    pub kind: String,
    pub reading: Result<Reading, Unavailable>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub value: Option<f64>,
    /// Empty if there is none.
    pub unit: String,
    pub thresholds: Thresholds,
    /// The states that it is in, or the worst threshold that it has crossed.
    pub states: Vec<String>,
    pub severity: Severity,
}

/// Each side runs non-critical, critical, non-recoverable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Thresholds {
    pub lower: [Option<f64>; 3],
    pub upper: [Option<f64>; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// As when the machine is off, or the socket empty.
    NoReading,
    /// With the completion code.
    Refused(u8),
    /// With that controller's address.
    OtherOwner(u8),
    OtherLun(u8),
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoReading => f.write_str("No reading"),
            Self::Refused(code) => write!(f, "No reading (code {code:#04x})"),
            Self::OtherOwner(owner) => write!(f, "Not read: it is on controller {owner:#04x}"),
            Self::OtherLun(lun) => write!(f, "Not read: it is on LUN {lun}"),
        }
    }
}

pub(super) async fn read(bmc: &mut impl Bmc, all: &Repository) -> Result<Vec<Sensor>, Error> {
    let mut sensors = Vec::new();
    for record in all.records.iter().filter(|record| !record.is_event_only) {
        // Each owner and LUN numbers its sensors anew, so to ask the BMC's first LUN for this
        // number would give another sensor's reading.
        let reading = match record.key {
            Key { owner: BMC, channel: 0, lun: 0, .. } => reading(bmc, record).await?,
            Key { owner: BMC, channel: 0, lun, .. } => Err(Unavailable::OtherLun(lun)),
            Key { owner, .. } => Err(Unavailable::OtherOwner(owner)),
        };
        let kind = meaning::type_name(record.sensor_type);
        sensors.push(Sensor { name: record.name.clone(), kind, reading });
    }
    Ok(sensors)
}

/// The inner error is a completion code. A machine that is off has dozens of sensors that say
/// "not now", so that answer is not waited out as it is for other commands.
async fn ask(
    bmc: &mut impl Bmc,
    command: impl Command<Output = Vec<u8>>,
) -> Result<Result<Vec<u8>, u8>, Error> {
    let reply = match bmc.call_once(command.clone()).await {
        Err(Error::Unreachable { .. }) => bmc.call(command).await,
        reply => reply,
    };
    match reply {
        Err(Error::Refused { code, .. }) => Ok(Err(code)),
        reply => reply.map(Ok),
    }
}

async fn reading(
    bmc: &mut impl Bmc,
    record: &Record,
) -> Result<Result<Reading, Unavailable>, Error> {
    const SCANNING: u8 = 0x40;
    const UNAVAILABLE: u8 = 0x20;
    let reply = ask(bmc, GetReading([record.key.number])).await?;
    let (raw, states) = match reply.as_deref() {
        Ok(&[raw, flags, ref states @ ..]) if flags & (SCANNING | UNAVAILABLE) == SCANNING => {
            (raw, states)
        }
        Ok(_) | Err(&NOT_PRESENT) => return Ok(Err(Unavailable::NoReading)),
        Err(&code) => return Ok(Err(Unavailable::Refused(code))),
    };
    let bits = u16::from_le_bytes([0, 1].map(|at| states.get(at).copied().unwrap_or(0)));
    let has_thresholds = record.reading_type == THRESHOLD;
    let mut reading = if has_thresholds { crossed(bits) } else { asserted(record, bits) };
    // HP gives fan speeds and power by discrete sensors that have a unit.
    if let Some(scale) = record.scale.filter(|scale| has_thresholds || scale.has_unit()) {
        reading.value = value(bmc, record, scale, raw).await?;
        reading.unit = scale.unit();
        if has_thresholds && !scale.varies() {
            reading.thresholds = thresholds(bmc, record, scale).await?;
        }
    }
    Ok(Ok(reading))
}

/// The BMC's own comparison, which knows the hysteresis.
fn crossed(bits: u16) -> Reading {
    let worst_first = [
        (5, "Above the non-recoverable threshold", Severity::Critical),
        (2, "Below the non-recoverable threshold", Severity::Critical),
        (4, "Above the critical threshold", Severity::Critical),
        (1, "Below the critical threshold", Severity::Critical),
        (3, "Above the non-critical threshold", Severity::Warning),
        (0, "Below the non-critical threshold", Severity::Warning),
    ];
    match worst_first.into_iter().find(|(bit, ..)| bits >> bit & 1 == 1) {
        Some((_, words, severity)) => {
            Reading { states: vec![words.into()], severity, ..Reading::default() }
        }
        None => Reading::default(),
    }
}

/// The sixteenth bit is reserved, and sent as one.
fn asserted(&Record { reading_type, sensor_type, .. }: &Record, bits: u16) -> Reading {
    let offsets = (0..15).filter(|offset| bits >> offset & 1 == 1);
    let states = offsets.map(|offset| State { reading_type, sensor_type, offset });
    Reading {
        severity: states.clone().map(State::severity).max().unwrap_or_default(),
        states: states.map(State::words).collect(),
        ..Reading::default()
    }
}

async fn value(
    bmc: &mut impl Bmc,
    record: &Record,
    mut scale: Scale,
    raw: u8,
) -> Result<Option<f64>, Error> {
    if scale.varies() {
        let reply = ask(bmc, GetReadingFactors([record.key.number, raw])).await?;
        match reply.ok().and_then(|reply| reply.get(1..)?.first_chunk().copied()) {
            Some(factors) => scale.factors = factors,
            None => return Ok(None),
        }
    }
    Ok(scale.convert(raw))
}

/// Operators change thresholds, and the record keeps those that the BMC started with.
async fn thresholds(
    bmc: &mut impl Bmc,
    record: &Record,
    scale: Scale,
) -> Result<Thresholds, Error> {
    if record.thresholds[0] & 0x3f == 0 {
        return Ok(Thresholds::default());
    }
    let reply = ask(bmc, GetThresholds([record.key.number])).await?;
    let now = reply.ok().and_then(|reply| reply.first_chunk().copied());
    let [readable, raw @ ..] = now.unwrap_or(record.thresholds);
    let one = |index: usize| scale.convert(raw[index]).filter(|_| readable >> index & 1 == 1);
    Ok(Thresholds { lower: [0, 1, 2].map(one), upper: [3, 4, 5].map(one) })
}
