//! Reads the sensor data records (33.12).

use std::collections::HashSet;
use std::sync::Arc;

use super::Bmc;
use super::commands::{
    FIRST, GetRepositoryInfo, GetSdr, LAST, NOT_PRESENT, RESERVATION_CANCELLED, ReserveRepository,
    reserve, unless_refused,
};
use super::record::{self, Record};
use crate::Error;

/// Of records, and of the sensors that they describe. A large server has a few hundred.
const MOST: usize = 2_048;
const HEADER: u8 = 5;
/// Another client's reservation cancels ours, as a monitoring system's does each minute.
const TRIES: usize = 5;

/// What a BMC says of its sensors. The default is empty, and cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Repository {
    pub(super) records: Arc<[Record]>,
    /// How many records there were, and when one was last added or erased.
    edition: Option<Vec<u8>>,
}

pub(super) async fn read(
    bmc: &mut impl Bmc,
    known: Option<Repository>,
) -> Result<Repository, Error> {
    let info = unless_refused(bmc.call(GetRepositoryInfo([])).await)?;
    let edition = info.and_then(|info| Some([info.get(1..3)?, info.get(5..13)?].concat()));
    if let Some(known) = known.filter(|known| edition.is_some() && known.edition == edition) {
        return Ok(known);
    }
    let reservation = reserve(bmc, ReserveRepository([])).await?;
    let mut reader = Reader { bmc, reservation, piece: record::LONGEST };
    let (mut records, mut visited, mut id) = (Vec::new(), HashSet::new(), FIRST);
    // Some firmware ends the list by leading back into it.
    while id != LAST && visited.len().max(records.len()) < MOST && visited.insert(id) {
        let (next, bytes) = match reader.record(id).await {
            Err(Error::Refused { code: NOT_PRESENT, .. }) if id == FIRST => break,
            record => record?,
        };
        records.extend(record::parse(&bytes));
        id = next;
    }
    Ok(Repository { records: records.into(), edition })
}

struct Reader<'a, B> {
    bmc: &'a mut B,
    reservation: [u8; 2],
    /// The most bytes to ask for at once. No command tells it, so refusals bring it down.
    piece: u8,
}

impl<B: Bmc> Reader<'_, B> {
    /// Gives the next record's ID too.
    async fn record(&mut self, id: u16) -> Result<(u16, Vec<u8>), Error> {
        for _ in 1..TRIES {
            match self.in_pieces(id).await {
                // The pieces that were read may be of a record that has changed since.
                Err(Error::Refused { code: RESERVATION_CANCELLED, .. }) => {
                    self.bmc.pause().await;
                    self.reservation = reserve(self.bmc, ReserveRepository([])).await?;
                }
                record => return record,
            }
        }
        self.in_pieces(id).await
    }

    /// Of a record that describes no sensor, only the header is read.
    async fn in_pieces(&mut self, id: u16) -> Result<(u16, Vec<u8>), Error> {
        let mut bytes = Vec::new();
        let next = self.read_up_to(id, HEADER, &mut bytes).await?;
        if let [_, _, _, kind, length] = bytes[..]
            && record::describes_sensors(kind)
            && length > 0
        {
            let end = length.saturating_add(HEADER).min(record::LONGEST);
            match self.read_up_to(id, end, &mut bytes).await {
                // A sensor may go while the list is read, and the way to the next is known.
                Err(Error::Refused { code: NOT_PRESENT, .. }) => bytes.clear(),
                read => _ = read?,
            }
        }
        Ok((next, bytes))
    }

    async fn read_up_to(&mut self, id: u16, end: u8, bytes: &mut Vec<u8>) -> Result<u16, Error> {
        let ([r0, r1], [i0, i1]) = (self.reservation, id.to_le_bytes());
        loop {
            let offset = bytes.len() as u8;
            let count = self.piece.min(end - offset);
            let reply = match self.bmc.call(GetSdr([r0, r1, i0, i1, offset, count])).await {
                // 0xca is the code for too many. BMCs also blame the request's length, or nothing.
                Err(Error::Refused { code: 0xc7 | 0xc8 | 0xca | 0xff, .. }) if count > HEADER => {
                    self.piece = count.next_power_of_two() / 2;
                    continue;
                }
                reply => reply?,
            };
            let Some((next, piece @ [_, ..])) = reply.split_first_chunk() else {
                return Err(self.bmc.malformed::<GetSdr>());
            };
            bytes.extend(piece.iter().take(count.into()));
            if bytes.len() == usize::from(end) {
                return Ok(u16::from_le_bytes(*next));
            }
        }
    }
}
