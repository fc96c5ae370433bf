//! The system event log (sections 31 and 32).

use std::collections::{HashSet, VecDeque};

use ring::digest::{SHA256, digest};

use super::commands::{
    ClearSel, FIRST, GetSelEntry, GetSelInfo, LAST, NOT_PRESENT, RESERVATION_CANCELLED, ReserveSel,
    reserve, unless_refused,
};
use super::meaning::{self, Severity, State, THRESHOLD};
use super::record::{Key, Record};
use super::{Bmc, Repository};
use crate::Error;

const TRIES: usize = 3;
/// How many pauses an erasure is given.
const ERASURE: usize = 20;

type Raw = [u8; 16];

#[derive(Clone, Debug)]
pub struct EventLog {
    /// Newest first.
    pub entries: Vec<LogEntry>,
    /// How many the log holds.
    pub count: u16,
    /// For how many more it has room.
    pub room: u16,
    /// Whether events were dropped for want of room.
    pub overflowed: bool,
    /// Stands for the log as it was read. There is none unless all of it was.
    pub mark: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogEntry {
    pub id: u16,
    /// Seconds since 1970 by the BMC's clock, if that had been set.
    pub time: Option<u32>,
    pub sensor: String,
    pub description: String,
    pub severity: Severity,
    /// For a vendor's decoder.
    pub raw: [u8; 16],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearing {
    /// With how many entries it held.
    Cleared(u16),
    /// It is not as it was read, so it was left alone.
    Changed,
}

/// The log seen from outside.
struct Summary {
    count: u16,
    room: u16,
    overflowed: bool,
    erased_at: [u8; 4],
    newest: Option<Raw>,
    mark: String,
}

async fn summary(bmc: &mut impl Bmc) -> Result<Summary, Error> {
    const ERASING: u8 = 0x81;
    let mut reply = bmc.call(GetSelInfo([])).await;
    for _ in 0..ERASURE {
        let Err(Error::Refused { code: ERASING, .. }) = reply else { break };
        bmc.pause().await;
        reply = bmc.call(GetSelInfo([])).await;
    }
    let info: [u8; 14] = *reply?.first_chunk().ok_or_else(|| bmc.malformed::<GetSelInfo>())?;
    let [_, c0, c1, f0, f1, .., e0, e1, e2, e3, flags] = info;
    let newest = unless_refused(entry(bmc, LAST).await)?.map(|(_, raw)| raw);
    // A log that wraps keeps its count, and the times are only to the second.
    let state = [&info[1..3], &info[5..13], &newest.unwrap_or_default()].concat();
    let hash = digest(&SHA256, &state);
    Ok(Summary {
        count: u16::from_le_bytes([c0, c1]),
        room: u16::from_le_bytes([f0, f1]) / 16,
        overflowed: flags & 0x80 != 0,
        erased_at: [e0, e1, e2, e3],
        newest,
        mark: hash.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect(),
    })
}

/// Gives the next entry's ID too. A whole entry needs no reservation.
async fn entry(bmc: &mut impl Bmc, id: u16) -> Result<(u16, Raw), Error> {
    let [i0, i1] = id.to_le_bytes();
    match bmc.call(GetSelEntry([0, 0, i0, i1, 0, 0xff])).await?.first_chunk::<18>() {
        Some(&[n0, n1, raw @ ..]) => Ok((u16::from_le_bytes([n0, n1]), raw)),
        None => Err(bmc.malformed::<GetSelEntry>()),
    }
}

fn id_of(raw: &Raw) -> u16 {
    u16::from_le_bytes([raw[0], raw[1]])
}

pub(super) async fn read(
    bmc: &mut impl Bmc,
    names: &Repository,
    limit: u16,
) -> Result<EventLog, Error> {
    let summary = summary(bmc).await?;
    let (mut newest, mut is_whole) = (VecDeque::new(), summary.count == 0);
    if let Some(start) = guess_start(bmc, &summary, limit).await? {
        (newest, _) = unless_refused(walk(bmc, start, limit).await)?.unwrap_or_default();
    }
    if summary.count > 0 && newest.len() < limit.into() {
        (newest, is_whole) = walk(bmc, FIRST, limit).await?;
        is_whole &= newest.len() >= summary.count.into();
    }
    let Summary { count, room, overflowed, mark, .. } = summary;
    let entries = newest.into_iter().rev().map(|raw| describe(raw, names)).collect();
    Ok(EventLog { entries, count, room, overflowed, mark: is_whole.then_some(mark) })
}

/// An entry leads only to the next, and a long log takes a minute to walk. Most BMCs number
/// their entries at even steps, which tells where the last `limit` begin.
async fn guess_start(bmc: &mut impl Bmc, log: &Summary, limit: u16) -> Result<Option<u16>, Error> {
    let Some(newest) = log.newest.filter(|_| (1..log.count).contains(&limit)) else {
        return Ok(None);
    };
    let (first, last) = (id_of(&entry(bmc, FIRST).await?.1), id_of(&newest));
    let span = last.checked_sub(first).filter(|span| span % (log.count - 1) == 0);
    Ok(span.map(|span| last - span / (log.count - 1) * (limit - 1)))
}

/// The last `limit` entries from `id` on, and whether none was passed over. It ends, since there
/// are only so many IDs.
async fn walk(bmc: &mut impl Bmc, mut id: u16, limit: u16) -> Result<(VecDeque<Raw>, bool), Error> {
    let (mut kept, mut visited) = (VecDeque::new(), HashSet::new());
    let mut is_whole = true;
    while id != LAST && visited.insert(id) {
        let (next, raw) = match entry(bmc, id).await {
            // Someone has just cleared it.
            Err(Error::Refused { code: NOT_PRESENT, .. }) if id == FIRST => break,
            entry => entry?,
        };
        visited.insert(id_of(&raw));
        kept.push_back(raw);
        if kept.len() > limit.into() {
            kept.pop_front();
            is_whole = false;
        }
        id = next;
    }
    Ok((kept, is_whole))
}

/// The reservation comes before the look at the log, since a new entry cancels it (31.4.1) and
/// so leaves no moment in which one could slip in unseen.
pub(super) async fn clear(bmc: &mut impl Bmc, mark: Option<&str>) -> Result<Clearing, Error> {
    for _ in 0..TRIES {
        let [r0, r1] = reserve(bmc, ReserveSel([])).await?;
        let before = summary(bmc).await?;
        if mark.is_some_and(|mark| mark != before.mark) {
            return Ok(Clearing::Changed);
        }
        // Never repeated blindly: a second erasure would take what was logged after the first.
        match bmc.call_once(ClearSel([r0, r1, b'C', b'L', b'R', 0xaa])).await {
            Ok(_) => return Ok(Clearing::Cleared(before.count)),
            Err(Error::Refused { code: RESERVATION_CANCELLED, .. }) => bmc.pause().await,
            Err(Error::Unreachable { address }) => match summary(bmc).await {
                Ok(after) if after.count < before.count || after.erased_at != before.erased_at => {
                    return Ok(Clearing::Cleared(before.count));
                }
                Ok(_) => {}
                Err(_) => return Err(Error::Unreachable { address }),
            },
            Err(error) => return Err(error),
        }
    }
    let (address, code) = (bmc.address(), RESERVATION_CANCELLED);
    Err(Error::Refused { address, command: "Clear SEL", code })
}

fn describe(raw: Raw, names: &Repository) -> LogEntry {
    let [_, _, kind, t0, t1, t2, t3, owner, route, _, sensor_type, number, event, data @ ..] = raw;
    // Lower times count from the BMC's own start (37.1).
    let time = Some(u32::from_le_bytes([t0, t1, t2, t3]))
        .filter(|time| kind < 0xe0 && (0x2000_0001..u32::MAX).contains(time));
    let mut entry = LogEntry {
        id: id_of(&raw),
        time,
        sensor: "OEM".into(),
        description: format!("A record of the vendor's own, of type {kind:#04x}"),
        severity: Severity::Ok,
        raw,
    };
    if kind != 0x02 {
        return entry;
    }
    let key = Key::new(owner, route, number);
    let mut records = names.records.iter();
    let record = records.find(|record| record.key == key && record.sensor_type == sensor_type);
    entry.sensor = match record {
        Some(record) => record.name.clone(),
        None => format!("{} {number:#04x}", meaning::type_name(sensor_type)),
    };
    let state = State { reading_type: event & 0x7f, sensor_type, offset: data[0] & 0x0f };
    entry.description = state.words();
    if state.reading_type == THRESHOLD {
        entry.description.extend(record.and_then(|record| crossing(record, data)));
    }
    match event & 0x80 {
        0 => entry.severity = state.severity(),
        _ => entry.description.insert_str(0, "No longer: "),
    }
    entry
}

/// ` (91 °C, threshold 85 °C)`, if the event carries both (29.7).
fn crossing(record: &Record, [flags, reading, threshold]: [u8; 3]) -> Option<String> {
    let scale = record.scale.filter(|scale| flags >> 4 == 0b0101 && !scale.varies())?;
    let show =
        |raw| Some(format!("{} {}", scale.convert(raw)?, scale.unit()).trim_end().to_owned());
    Some(format!(" ({}, threshold {})", show(reading)?, show(threshold)?))
}
