//! The commands, each with its request and its reply as bytes.

use std::convert::Infallible;

use ipmi_rs::connection::{IpmiCommand, Message, NetFn};

use super::Bmc;
use crate::Error;
use crate::commands::Command;

/// Completion codes (table 5-2).
pub(super) const RESERVATION_CANCELLED: u8 = 0xc5;
pub(super) const NOT_PRESENT: u8 = 0xcb;

/// Record IDs that stand for a place in the list.
pub(super) const FIRST: u16 = 0x0000;
pub(super) const LAST: u16 = 0xffff;

macro_rules! commands {
    ($($command:ident($length:literal) = $netfn:ident $number:literal, $name:literal;)+) => {$(
        #[derive(Clone, Copy)]
        pub(super) struct $command(pub(super) [u8; $length]);

        impl Command for $command {
            const NAME: &'static str = $name;
        }

        impl From<$command> for Message {
            fn from($command(data): $command) -> Self {
                Self::new_request(NetFn::$netfn, $number, data.to_vec())
            }
        }

        impl IpmiCommand for $command {
            type Output = Vec<u8>;
            type Error = Infallible;

            fn parse_success_response(data: &[u8]) -> Result<Vec<u8>, Infallible> {
                Ok(data.to_vec())
            }
        }
    )+};
}

commands! {
    ColdReset(0) = App 0x02, "Cold Reset"; // 20.2
    Identify(1) = Chassis 0x04, "Chassis Identify"; // 28.5
    IdentifyForGood(2) = Chassis 0x04, "Chassis Identify";
    GetSelInfo(0) = Storage 0x40, "Get SEL Info"; // 31.2
    ReserveSel(0) = Storage 0x42, "Reserve SEL"; // 31.4
    GetSelEntry(6) = Storage 0x43, "Get SEL Entry"; // 31.5
    ClearSel(6) = Storage 0x47, "Clear SEL"; // 31.9
    GetRepositoryInfo(0) = Storage 0x20, "Get SDR Repository Info"; // 33.9
    ReserveRepository(0) = Storage 0x22, "Reserve SDR Repository"; // 33.11
    GetSdr(6) = Storage 0x23, "Get SDR"; // 33.12
    GetReadingFactors(2) = SensorEvent 0x23, "Get Sensor Reading Factors"; // 35.5
    GetThresholds(1) = SensorEvent 0x27, "Get Sensor Thresholds"; // 35.9
    GetReading(1) = SensorEvent 0x2d, "Get Sensor Reading"; // 35.14
}

/// Reserves a list of records. Reservations are optional, and zero stands for none.
pub(super) async fn reserve(
    bmc: &mut impl Bmc,
    command: impl Command<Output = Vec<u8>>,
) -> Result<[u8; 2], Error> {
    let reply = unless_refused(bmc.call(command).await)?;
    Ok(reply.and_then(|reply| reply.first_chunk().copied()).unwrap_or_default())
}

/// For what a BMC need not support. Being busy is no such refusal.
pub(super) fn unless_refused<T>(reply: Result<T, Error>) -> Result<Option<T>, Error> {
    match reply {
        Err(error @ Error::Refused { .. }) if !error.is_transient() => Ok(None),
        reply => reply.map(Some),
    }
}
