//! The faults that ipmi_sim cannot produce, played by a BMC in memory.

mod controls;
mod event_log;
mod sensors;

use std::net::SocketAddr;

use ipmi_rs::connection::Message;
use proptest::collection::vec;
use proptest::prelude::*;

use super::{Bmc, Repository};
use crate::Error;
use crate::commands::Command;

enum Fault {
    Refuse(u8),
    Silence,
}

type Reply = Result<Vec<u8>, Fault>;

/// Answers each network function, command and request by a function.
struct Fake<F>(F);

fn fake<F: FnMut(u8, u8, &[u8]) -> Reply>(answer: F) -> Fake<F> {
    Fake(answer)
}

impl<F: FnMut(u8, u8, &[u8]) -> Reply> Bmc for Fake<F> {
    async fn call<C: Command>(&mut self, command: C) -> Result<C::Output, Error> {
        match self.call_once(command.clone()).await {
            Err(error) if error.is_transient() => self.call_once(command).await,
            reply => reply,
        }
    }

    async fn call_once<C: Command>(&mut self, command: C) -> Result<C::Output, Error> {
        let (message, address): (Message, _) = (command.into(), self.address());
        match self.0(message.netfn_raw(), message.cmd(), message.data()) {
            Ok(data) => C::parse_success_response(&data).map_err(|_| self.malformed::<C>()),
            Err(Fault::Refuse(code)) => Err(Error::Refused { address, command: C::NAME, code }),
            Err(Fault::Silence) => Err(Error::Unreachable { address }),
        }
    }

    async fn pause(&mut self) {}

    fn address(&self) -> SocketAddr {
        ([192, 0, 2, 1], 623).into()
    }
}

fn run<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

/// A temperature sensor whose reading is its value, with `edits` by offset.
fn full_record(number: u8, name: &[u8], edits: &[(usize, u8)]) -> Vec<u8> {
    let mut bytes = [&[0; 47][..], &[0xc0 | name.len() as u8], name].concat();
    let length = bytes.len() as u8 - 5;
    let usual = [(3, 1), (4, length), (5, 0x20), (7, number), (12, 1), (13, 1), (21, 1), (24, 1)];
    for &(offset, byte) in usual.iter().chain(edits) {
        bytes[offset] = byte;
    }
    bytes
}

/// Answers Get SDR from records whose IDs are their places.
fn piece(records: &[Vec<u8>], request: &[u8]) -> Reply {
    let &[_, _, id, _, offset, count] = request else { panic!("{request:?}") };
    let record = records.get(usize::from(id)).ok_or(Fault::Refuse(0xcb))?;
    let next = if usize::from(id) + 1 == records.len() { [0xff; 2] } else { [id + 1, 0] };
    Ok(next.iter().chain(record.iter().skip(offset.into()).take(count.into())).copied().collect())
}

fn repository(records: &[Vec<u8>]) -> Repository {
    let mut bmc = fake(|_, command, request| match command {
        0x23 => piece(records, request),
        _ => Err(Fault::Refuse(0xc1)),
    });
    run(super::repository::read(&mut bmc, None)).unwrap()
}

fn is_printable(text: &str) -> bool {
    text.len() < 200 && !text.contains(char::is_control)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_records_and_any_replies_end_in_printable_text_or_an_error(
        bodies in vec((1..4_u8, vec(any::<u8>(), 0..70), any::<bool>()), 1..6),
        replies in vec((0..24_u8, vec(any::<u8>(), 0..40)), 1..40),
        limit in 0..5_u16,
    ) {
        let record = |(kind, body, is_threshold): &(u8, Vec<u8>, bool)| {
            let mut bytes = [&[0, 0, 0x51, *kind, body.len() as u8 + 2, 0x20, 0], &body[..]].concat();
            if let Some(reading_type) = bytes.get_mut(13).filter(|_| *is_threshold) {
                *reading_type = 1;
            }
            bytes
        };
        let names = repository(&bodies.iter().map(record).collect::<Vec<_>>());
        let mut replies = replies.into_iter().cycle();
        let mut bmc = fake(|_, _, _| match replies.next().unwrap() {
            (0, _) => Err(Fault::Silence),
            (code @ 1..6, _) => Err(Fault::Refuse([0x81, 0xc5, 0xca, 0xcb, 0xd5][code as usize - 1])),
            (_, data) => Ok(data),
        });
        let texts = run(async {
            let _ = super::repository::read(&mut bmc, None).await;
            let _ = super::event_log::clear(&mut bmc, None).await;
            let mut texts = Vec::new();
            for sensor in super::sensors::read(&mut bmc, &names).await.unwrap_or_default() {
                let reading = sensor.reading.unwrap_or_default();
                assert!(reading.value.is_none_or(f64::is_finite));
                texts.extend([sensor.name, reading.unit].into_iter().chain(reading.states));
            }
            if let Ok(log) = super::event_log::read(&mut bmc, &names, limit).await {
                assert!(log.entries.len() <= limit.into());
                texts.extend(log.entries.into_iter().flat_map(|e| [e.sensor, e.description]));
            }
            texts
        });
        prop_assert!(texts.iter().all(|text| is_printable(text)), "{texts:?}");
    }
}
