//! Waiting for something that another process does.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// How long a guest gets to boot and install. Under emulation on a busy machine it needs minutes.
pub const GUEST_DEADLINE: Duration = Duration::from_secs(15 * 60);

/// How long a program on this machine gets to start listening.
pub(crate) const START_DEADLINE: Duration = Duration::from_secs(60);

/// Asks `probe` until it has a value. An error from it ends the wait at once.
pub fn wait_for<T>(
    what: &str,
    deadline: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().with_context(|| format!("waiting for {what}"))? {
            return Ok(value);
        }
        ensure!(start.elapsed() < deadline, "waited {deadline:?} for {what}");
        thread::sleep(Duration::from_millis(250));
    }
}
