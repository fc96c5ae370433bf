//! Readings of the power, refused logins, and when the next machine may be switched on.

use std::time::Duration;

use jiff::Timestamp;
use lariat_model::{HostName, api::Power, inventory::BmcUrl};

use super::{
    HostId, NewEvent, Result, Store, Tx,
    sql::{args, text},
};

/// What a BMC said outside its queue, where something else may have happened meanwhile.
#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) host: HostId,
    pub(crate) bmc: BmcUrl,
    /// The host's `power_seen` before the BMC was asked.
    pub(crate) follows: Option<Timestamp>,
    pub(crate) at: Timestamp,
    pub(crate) power: Power,
    /// It was off before, so a quorum cannot count on it yet.
    pub(crate) has_started: bool,
    pub(crate) suite: Option<u8>,
    pub(crate) refused_login: Option<String>,
    pub(crate) event: Option<NewEvent>,
}

impl Tx {
    pub(crate) async fn hosts_with_a_bmc(&mut self) -> Result<Vec<HostId>> {
        let sql = "SELECT id FROM hosts WHERE bmc_url IS NOT NULL";
        self.all(sql, args![], |row| row.int("id")).await
    }

    pub(crate) async fn bmcs_of_others(&mut self, host: HostId) -> Result<Vec<(HostName, BmcUrl)>> {
        let sql = "SELECT name, bmc_url FROM hosts WHERE bmc_url IS NOT NULL AND id <> $1";
        self.all(sql, args![host], |row| Ok((row.text("name")?, row.text("bmc_url")?))).await
    }

    /// Drops a reading that another has overtaken, with no need for servers' clocks to agree.
    pub(super) async fn save_reading(&mut self, reading: &Reading) -> Result<()> {
        let Reading { host, bmc, follows, at, power, has_started, suite, refused_login, event } =
            reading;
        let sql = "UPDATE hosts
                   SET power = $4, power_seen = $5, bmc_suite = coalesce($6, bmc_suite),
                       bmc_refused_login = CASE WHEN $4 = 'unknown'
                                           THEN coalesce($7, bmc_refused_login) END
                   WHERE id = $1 AND bmc_url = $2 AND coalesce(power_seen, 0) = $3";
        let (follows, suite) = (follows.unwrap_or_default(), suite.map(i64::from));
        let args =
            args![*host, text(bmc), follows, power.as_str(), *at, suite, refused_login.as_deref()];
        if let (1, Some(event)) = (self.run(sql, args).await?, event) {
            self.add_event(event).await?;
            if *has_started {
                self.set_taken_down(*host, *at).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn refused_login(&mut self, host: HostId) -> Result<Option<String>> {
        let sql = "SELECT bmc_refused_login FROM hosts WHERE id = $1";
        let found = self.first(sql, args![host], |row| row.text_or_null("bmc_refused_login"));
        Ok(found.await?.flatten())
    }

    pub(crate) async fn set_refused_login(
        &mut self,
        host: HostId,
        login: Option<&str>,
    ) -> Result<()> {
        let sql = "UPDATE hosts SET bmc_refused_login = $2 WHERE id = $1";
        self.run(sql, args![host, login]).await.map(drop)
    }

    /// As if the gap after the last power-on were over.
    #[cfg(test)]
    pub(crate) async fn end_power_gaps(&mut self) {
        let sql = "UPDATE counters SET value = 0 WHERE name LIKE 'next_power_%'";
        self.run(sql, args![]).await.unwrap();
    }
}

impl Store {
    /// If the time in `counter` has come, sets it to `gap` from now. If not, gives what is left.
    ///
    /// A time further off than `longest` is from before the clock was set back, and has come.
    pub(crate) async fn take_turn(
        &self,
        counter: &str,
        gap: Duration,
        longest: Duration,
    ) -> Result<Option<Duration>> {
        let mut tx = self.write().await?;
        let now = tx.clock().await?;
        let after = |span: Duration| now + span.as_millis() as i64;
        let sql = "UPDATE counters SET value = $3 WHERE name = $1 AND (value <= $2 OR value > $4)";
        // Twice, as another server may have read the clock after us and written before us.
        if tx.run(sql, args![counter, now, after(gap), after(2 * longest)]).await? == 1 {
            return tx.commit().await.map(|()| None);
        }
        let next = tx.number("SELECT value AS n FROM counters WHERE name = $1", args![counter]);
        Ok(Some(Duration::from_millis(next.await?.abs_diff(now))))
    }
}
