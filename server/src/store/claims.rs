//! Claims, which let one server at a time do a piece of work, and another go on if it dies.

use std::{collections::HashSet, time::Duration};

use super::{Error, Result, Store, Tx, sql::args};

const LIFE_MS: i64 = 20_000;
const RENEW_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct Claim<'a> {
    store: &'a Store,
    work: &'a str,
    generation: i64,
}

impl Store {
    /// None while another claim on `work` is alive.
    pub(crate) async fn claim<'a>(&'a self, work: &'a str) -> Result<Option<Claim<'a>>> {
        let mut tx = self.write().await?;
        let now = tx.clock().await?;
        let sql = "INSERT INTO claims (work, owner, generation, expires_at) VALUES ($1, $2, 1, $3)
                   ON CONFLICT (work) DO UPDATE
                   SET owner = excluded.owner, generation = claims.generation + 1,
                       expires_at = excluded.expires_at
                   WHERE claims.expires_at <= $4
                   RETURNING generation";
        let args = args![work, self.owner.as_str(), now + LIFE_MS, now];
        let generation = tx.first(sql, args, |row| row.int("generation")).await?;
        tx.commit().await?;
        Ok(generation.map(|generation| Claim { store: self, work, generation }))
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
    /// Keeps the claim while `work` runs, and stops `work` if it cannot.
    pub(crate) async fn hold<T>(self, work: impl Future<Output = T>) -> Result<T> {
        let renewing = async {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                // To wait for a stalled database would be to work on past the claim's end.
                match tokio::time::timeout(2 * RENEW_EVERY, self.expire_in(LIFE_MS)).await {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => return error,
                    Err(_) => return Error::Backlog,
                }
            }
        };
        let done = tokio::select! {
            done = work => done,
            error = renewing => return Err(error),
        };
        // The work is done either way, and a claim that is not given back runs out.
        if let Err(error) = self.expire_in(0).await {
            tracing::warn!(work = self.work, %error, "could not give back a claim");
        }
        Ok(done)
    }

    async fn expire_in(&self, milliseconds: i64) -> Result<()> {
        let mut tx = self.store.write().await?;
        let until = tx.clock().await? + milliseconds;
        let sql = "UPDATE claims SET expires_at = $3 WHERE work = $1 AND generation = $2";
        match tx.run(sql, args![self.work, self.generation, until]).await? {
            0 => Err(Error::ClaimLost(self.work.into())),
            _ => tx.commit().await,
        }
    }
}
