//! The live system's clock. A new board, or one with a flat battery, is years off, and no
//! certificate is valid then.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, Timespec, clock_settime};

use crate::program;

const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// Corrects a clock that cannot be right, from a time that the server wrote during this boot.
pub(crate) fn correct_roughly(written: Timestamp) {
    let uptime = fs::read_to_string("/proc/uptime").ok().and_then(|text| {
        SignedDuration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok()
    });
    if let Some(time) = rough_time(Timestamp::now(), written, uptime.unwrap_or_default()) {
        set(time);
    }
}

/// The true time is between `written` and `uptime` later. The later end is the better guess: the
/// config is fetched early in a boot, and a clock that is behind rejects a new certificate.
fn rough_time(now: Timestamp, written: Timestamp, uptime: SignedDuration) -> Option<Timestamp> {
    let latest = written.checked_add(uptime).ok()?;
    let impossible =
        written.duration_since(now) > TOLERANCE || now.duration_since(latest) > TOLERANCE;
    impossible.then_some(latest)
}

/// Follows the time in a reply that has just arrived.
pub(crate) fn correct(server_time: Timestamp) {
    if Timestamp::now().duration_since(server_time).abs() > TOLERANCE {
        set(server_time);
    }
}

fn set(time: Timestamp) {
    let was = Timestamp::now();
    let timespec = Timespec { tv_sec: time.as_second(), tv_nsec: time.subsec_nanosecond().into() };
    match clock_settime(ClockId::Realtime, timespec) {
        Ok(()) => tracing::info!("set the clock from {was} to {time}"),
        Err(error) => tracing::warn!("cannot set the clock to {time}: {error}"),
    }
}

/// The installed system starts from the hardware clock, and may have no NTP server to ask.
pub(crate) async fn save_to_hardware() {
    if let Err(error) = program::output("hwclock", &["--systohc", "--utc", "--noadjfile"]).await {
        tracing::warn!("cannot set the hardware clock: {error:#}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clock_that_cannot_be_right_is_corrected() {
        let at = |second: i64| Timestamp::from_second(1_800_000_000 + second).unwrap();
        let corrected = |now| rough_time(now, at(0), SignedDuration::from_secs(90));
        for possible in [at(0), at(45), at(90)] {
            assert_eq!(corrected(possible), None);
        }
        for impossible in [Timestamp::UNIX_EPOCH, at(-10), at(100), at(7_200), Timestamp::MAX] {
            assert_eq!(corrected(impossible), Some(at(90)));
        }
    }
}
