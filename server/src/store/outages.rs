//! Tells a database that is away from a statement that is wrong, and remembers when it came back.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};

use super::{Result, Store, Tx, sql::args};

/// Every request fails in an outage, and one line says as much as a thousand.
const LOG_EVERY: Duration = Duration::from_secs(60);
/// A shorter gap between pulses is a busy server's, and is little beside any deadline.
const SHORTEST_GAP: SignedDuration = SignedDuration::from_secs(60);

/// Trouble that passes, and that no statement is to blame for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Outage {
    #[error(
        "the database does not answer, or is overloaded: check that it runs and can be reached, \
         then try again"
    )]
    Away,
    #[error("the database's disk is full, so nothing was saved: make room on it, then try again")]
    Full,
    #[error(
        "the database cannot be written, so nothing was saved: check that its disk has room and \
         is not read-only, and that it is no standby, then try again"
    )]
    Unwritable,
    #[error(
        "the database failed while it saved the change, which may or may not have been made: \
         check that it runs and has room, and look before you try again"
    )]
    InDoubt,
}

impl Outage {
    pub(super) fn of(error: &sqlx::Error) -> Option<Self> {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Tls, WorkerCrashed};
        match error {
            Io(_) | Tls(_) | PoolTimedOut | PoolClosed | WorkerCrashed => Some(Self::Away),
            Database(error) => Self::of_code(&error.code()?),
            _ => None,
        }
    }

    /// PostgreSQL's codes have five characters. SQLite's are shorter, with the kind in the low byte.
    fn of_code(code: &str) -> Option<Self> {
        match code {
            "53100" => Some(Self::Full),
            "25006" | "58030" => Some(Self::Unwritable),
            // Too many clients, and a session that was ended for its silence.
            "53300" | "25P03" => Some(Self::Away),
            _ if code.len() == 5 => {
                (code.starts_with("08") || code.starts_with("57P")).then_some(Self::Away)
            }
            _ => match code.parse::<u32>().ok()? & 0xff {
                13 => Some(Self::Full),
                8 | 10 | 14 => Some(Self::Unwritable),
                5 => Some(Self::Away),
                _ => None,
            },
        }
    }
}

pub(crate) struct Outages(Mutex<State>);

struct State {
    present: Option<Outage>,
    last_ended: Timestamp,
    logged_at: Option<Instant>,
    is_logged: bool,
}

impl Default for Outages {
    /// Until now, this server was away itself.
    fn default() -> Self {
        let last_ended = Timestamp::now();
        Self(Mutex::new(State { present: None, last_ended, logged_at: None, is_logged: false }))
    }
}

impl Outages {
    pub(crate) fn present(&self) -> Option<Outage> {
        self.state().present
    }

    /// Before this, a machine may have asked in vain.
    pub(crate) fn last_ended(&self) -> Timestamp {
        self.state().last_ended
    }

    /// For a gap in the service that no statement has shown, such as another server's death.
    pub(crate) fn note_gap(&self) {
        self.state().last_ended = Timestamp::now();
    }

    pub(super) fn failed(&self, outage: Outage, error: &sqlx::Error) {
        let mut state = self.state();
        state.present = Some(outage);
        if state.logged_at.is_none_or(|at| at.elapsed() >= LOG_EVERY) {
            (state.logged_at, state.is_logged) = (Some(Instant::now()), true);
            drop(state);
            tracing::error!(%error, "{outage}");
        }
    }

    /// Only a write shows that it is over: a full disk and a standby can still be read.
    pub(super) fn written(&self) {
        let mut state = self.state();
        if state.present.take().is_some() {
            state.last_ended = Timestamp::now();
            if std::mem::take(&mut state.is_logged) {
                drop(state);
                tracing::info!("the database works again");
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store {
    /// The smallest write there is.
    pub(crate) async fn try_writing(&self) -> Result<()> {
        let mut tx = self.write().await?;
        let sql = "INSERT INTO counters (name, value) VALUES ('recoveries', 1)
                   ON CONFLICT (name) DO UPDATE SET value = counters.value + 1";
        tx.run(sql, args![]).await?;
        tx.commit().await
    }
}

impl Tx {
    /// How long ago any server last showed that it ran and could write, if that is long.
    pub(crate) async fn gap_since_pulse(&mut self) -> Result<Option<SignedDuration>> {
        let (now, sql) = (self.clock().await?, "SELECT value FROM counters WHERE name = 'pulse'");
        let last = self.first(sql, args![], |row| row.int("value")).await?;
        Ok(last.map(|it| SignedDuration::from_millis(now - it)).filter(|&it| it >= SHORTEST_GAP))
    }

    /// Shows it, and gives any gap since the pulse before. Servers take turns at this.
    pub(crate) async fn pulse(&mut self) -> Result<Option<SignedDuration>> {
        let now = self.clock().await?;
        let sql = "INSERT INTO counters (name, value) VALUES ('pulse', $1)
                   ON CONFLICT (name) DO UPDATE SET value = counters.value";
        self.run(sql, args![now]).await?;
        let gap = self.gap_since_pulse().await?;
        let now = self.clock().await?;
        self.run("UPDATE counters SET value = $1 WHERE name = 'pulse'", args![now]).await?;
        Ok(gap)
    }
}

#[cfg(test)]
mod tests {
    use super::{Outage::*, *};

    #[test]
    fn a_broken_constraint_or_a_deadlock_is_no_outage() {
        let codes = ["13", "53100", "4874", "25006", "57P01", "08006", "2067", "23505", "40P01"];
        let outages = [Full, Full, Unwritable, Unwritable, Away, Away].map(Some);
        assert_eq!(codes.map(Outage::of_code)[..], [&outages[..], &[None; 3]].concat());
    }
}
