//! The runs that the server has yet to be told of.

use std::{collections::VecDeque, time::Duration};

use lariat_model::report::{Outcome, Run};
use tokio::time::Instant;

/// A waiting run that has no news is reported no more often, as a whole fleet may wait at once.
const REPEAT_AFTER: Duration = Duration::from_secs(60);
const MOST_UNSENT: usize = 20;

#[derive(Default)]
pub(super) struct Outbox {
    pub unsent: VecDeque<Run>,
    /// The last that was put there, since the server had news.
    pub latest: Option<(Run, Instant)>,
}

impl Outbox {
    pub(super) fn add(&mut self, run: Run, now: Instant) {
        if let Some(what) = run.waits_for() {
            match self.latest.as_ref().filter(|(latest, _)| latest.is_like(&run)) {
                Some((_, at)) if now < *at + REPEAT_AFTER => return,
                Some(_) => {}
                None => tracing::info!("waiting: {what}"),
            }
        }
        let Self { unsent, latest } = self;
        unsent.retain(|it| it.outcome != Outcome::Ok && it.items != run.items && !it.is_like(&run));
        unsent.drain(..unsent.len().saturating_sub(MOST_UNSENT));
        unsent.push_back(run.clone());
        *latest = Some((run, now));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(status: &str, message: &str) -> Run {
        let item = json!({"status": status, "role": "a", "resource": "task a", "message": message});
        let run = json!({"outcome": status, "ok": 0, "changed": 0, "failed": 0, "skipped": 0, "milliseconds": 1, "items": [item]});
        serde_json::from_value(run).unwrap()
    }

    #[test]
    fn waiting_is_told_once_a_minute_and_its_end_at_once() {
        let (mut outbox, start) = (Outbox::default(), Instant::now());
        let mut is_told = |second: u64, status| {
            outbox.add(run(status, &format!("at {second}")), start + Duration::from_secs(second));
            outbox.unsent.pop_front().is_some()
        };
        let told = [0, 6, 54, 60, 66].map(|second| is_told(second, "waiting"));
        assert_eq!(told, [true, false, false, true, false]);
        assert!(is_told(72, "changed") && is_told(78, "waiting"));
    }
}
