//! How long to wait for a BMC.

use std::time::Duration;

/// How long to wait for a BMC. The defaults suit real hardware.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The wait before a request is first sent again. Each later wait is twice the last.
    pub retry: Duration,
    /// How long a silent BMC is given. The steps of a login each get a part of this.
    pub give_up: Duration,
    /// The pause between two readings of the power state, and between off and on in a cycle.
    pub poll: Duration,
    /// How long the power may take to go on or off.
    pub power_change: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            retry: Duration::from_millis(500),
            give_up: Duration::from_secs(6),
            poll: Duration::from_secs(1),
            power_change: Duration::from_secs(30),
        }
    }
}

impl Timing {
    /// Doubling waits that add up to `total`.
    pub(crate) fn back_off(self, total: Duration) -> impl Iterator<Item = Duration> {
        let (mut next, mut left) = (self.retry.max(Duration::from_millis(1)), total);
        std::iter::from_fn(move || {
            let wait = next.min(left);
            left -= wait;
            next = next.saturating_mul(2);
            (!wait.is_zero()).then_some(wait)
        })
    }

    /// The time for a step that has something else to fall back on.
    pub(crate) fn brief(self) -> Duration {
        self.give_up / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_a_silent_bmc_is_asked_four_times_in_six_seconds() {
        let timing = Timing::default();
        let waits: Vec<_> = timing.back_off(timing.give_up).map(|w| w.as_millis()).collect();
        assert_eq!(waits, [500, 1000, 2000, 2500]);
    }
}
