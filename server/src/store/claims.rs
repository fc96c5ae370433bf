//! Claims, which let one server at a time do a piece of work, and another go on if it dies.

use std::{
    collections::{HashMap, HashSet},
    future::poll_fn,
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::Poll,
    time::Duration,
};

use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    Dialect, Error, Result, Store, Tx,
    sql::{Row, args, json},
};

const LIFE_MS: i64 = 20_000;
/// Less than a claim's life, by what a last command may take to arrive.
const WORK_FOR: Duration = Duration::from_secs(17);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// The work, and the generation of the claim on it.
type Key = (String, i64);

/// This process's claims, which one commit renews together.
#[derive(Default)]
pub(super) struct Held {
    /// Each time is from before the database read its clock for that claim's expiry.
    renewed: Mutex<HashMap<Key, Instant>>,
    renewing: tokio::sync::Mutex<()>,
}

impl Held {
    fn renewed(&self) -> MutexGuard<'_, HashMap<Key, Instant>> {
        self.renewed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Claim<'a> {
    store: &'a Store,
    key: Key,
}

impl Store {
    /// None while another claim on `work` is alive.
    pub(crate) async fn claim(&self, work: &str) -> Result<Option<Claim<'_>>> {
        let mut tx = self.write().await?;
        let (asked_at, now) = (Instant::now(), tx.clock().await?);
        let sql = "INSERT INTO claims (work, owner, generation, expires_at) VALUES ($1, $2, 1, $3)
                   ON CONFLICT (work) DO UPDATE
                   SET owner = excluded.owner, generation = claims.generation + 1,
                       expires_at = excluded.expires_at
                   WHERE claims.expires_at <= $4
                   RETURNING generation";
        let args = args![work, self.owner.as_str(), now + LIFE_MS, now];
        let generation = tx.first(sql, args, |row| row.int("generation")).await?;
        tx.commit().await?;
        Ok(generation.map(|generation| {
            let key = (work.to_owned(), generation);
            self.held.renewed().insert(key.clone(), asked_at);
            Claim { store: self, key }
        }))
    }

    /// Forgets those that another has taken.
    async fn renew_claims(&self) -> Result<()> {
        let mut tx = self.write().await?;
        let keys: Vec<Key> = self.held.renewed().keys().cloned().collect();
        let (asked_at, until) = (Instant::now(), tx.clock().await? + LIFE_MS);
        let sql = match self.dialect {
            Dialect::Sqlite => {
                "UPDATE claims SET expires_at = $3
                 WHERE owner = $1 AND work IN (SELECT value ->> 0 FROM json_each($2))
                 RETURNING work, generation"
            }
            Dialect::Postgres => {
                "UPDATE claims SET expires_at = $3
                 WHERE owner = $1
                   AND work IN (SELECT value ->> 0 FROM jsonb_array_elements(CAST($2 AS jsonb)))
                 RETURNING work, generation"
            }
        };
        let key = |row: Row| Ok((row.text("work")?, row.int("generation")?));
        let args = args![self.owner.as_str(), json(&keys), until];
        let kept: HashSet<Key> = tx.all(sql, args, key).await?;
        tx.commit().await?;

        let mut renewed = self.held.renewed();
        for key in keys {
            if renewed.remove(&key).is_some() && kept.contains(&key) {
                renewed.insert(key, asked_at);
            }
        }
        Ok(())
    }

    /// For a clean stop, once all work has ended, so that no other server has to wait.
    pub(crate) async fn give_back_claims(&self) -> Result<()> {
        let mut tx = self.write().await?;
        let sql = "UPDATE claims SET owner = '', expires_at = 0 WHERE owner = $1";
        tx.run(sql, args![self.owner.as_str()]).await?;
        tx.commit().await
    }

    pub(crate) async fn expire_all_claims(&self) -> Result<()> {
        let mut tx = self.write().await?;
        tx.run("UPDATE claims SET expires_at = 0", args![]).await?;
        tx.commit().await
    }
}

impl Tx {
    /// All work that some server is doing.
    pub(crate) async fn claimed(&mut self) -> Result<HashSet<String>> {
        let now = self.clock().await?;
        let sql = "SELECT work FROM claims WHERE expires_at > $1";
        self.all(sql, args![now], |row| row.text("work")).await
    }

    pub(crate) async fn is_claimed(&mut self, work: &str) -> Result<bool> {
        let now = self.clock().await?;
        let sql = "SELECT count(*) AS n FROM claims WHERE work = $1 AND expires_at > $2";
        Ok(self.number(sql, args![work, now]).await? > 0)
    }
}

impl Claim<'_> {
    /// Keeps the claim while `work` runs, and stops `work` before anyone else could take it.
    pub(crate) async fn hold<T>(self, work: impl Future<Output = T>) -> Result<T> {
        let done = {
            let (mut work, mut keeping) = (pin!(work), pin!(self.keep()));
            poll_fn(|context| {
                if let Poll::Ready(error) = keeping.as_mut().poll(context) {
                    return Poll::Ready(Err(error));
                }
                // A process that was paused may wake for a datagram before it wakes for a timer.
                match self.stop_at() {
                    Ok(stop_at) if Instant::now() < stop_at => work.as_mut().poll(context).map(Ok),
                    Ok(_) => Poll::Ready(Err(self.unrenewed())),
                    Err(error) => Poll::Ready(Err(error)),
                }
            })
            .await?
        };
        // The work is done either way, and a claim that is not given back runs out.
        if let Err(error) = self.give_back().await {
            tracing::debug!(work = self.key.0, %error, "could not give back a claim");
        }
        Ok(done)
    }

    /// Ends when the claim does.
    async fn keep(&self) -> Error {
        loop {
            let stop_at = match self.stop_at() {
                Ok(stop_at) => stop_at,
                Err(lost) => return lost,
            };
            sleep_until(stop_at - WORK_FOR + RENEW_EVERY).await;
            let renewing = async {
                let _turn = self.store.held.renewing.lock().await;
                // Another holder's renewal covers this claim too. A database that restarts
                // quickly interrupts nothing.
                while self.stop_at().is_ok_and(|now| now == stop_at)
                    && self.store.renew_claims().await.is_err()
                {
                    sleep(RETRY_AFTER).await;
                }
            };
            if timeout_at(stop_at, renewing).await.is_err()
                && self.stop_at().is_ok_and(|now| now == stop_at)
            {
                return self.unrenewed();
            }
        }
    }

    fn stop_at(&self) -> Result<Instant> {
        let renewed = self.store.held.renewed().get(&self.key).copied();
        renewed.map(|at| at + WORK_FOR).ok_or_else(|| Error::ClaimLost(self.key.0.clone()))
    }

    fn unrenewed(&self) -> Error {
        self.store.outages.present().map_or(Error::Backlog, Error::Outage)
    }

    async fn give_back(&self) -> Result<()> {
        let mut tx = self.store.write().await?;
        // With no owner, a renewal that is under way passes it by.
        let sql =
            "UPDATE claims SET owner = '', expires_at = 0 WHERE work = $1 AND generation = $2";
        tx.run(sql, args![self.key.0.as_str(), self.key.1]).await?;
        tx.commit().await
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.store.held.renewed().remove(&self.key);
    }
}
