//! Deliveries: which are due, how their attempts went, and how long they are kept.

use jiff::{SignedDuration, Timestamp};
use lariat_model::webhook::{Delivery, DeliveryState};

use crate::store::{
    Result, Tx,
    sql::{Row, args},
};

/// For each webhook. It has room for two of the largest inventories.
const MOST_PENDING: i64 = 100_000;
/// Longer than a weekend.
const TRIED_FOR: SignedDuration = SignedDuration::from_hours(3 * 24);
/// Of each webhook's deliveries that have ended.
const MOST_KEPT: i64 = 1_000;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(crate) struct Due {
    pub(crate) number: i64,
    pub(crate) message_id: String,
    pub(crate) body: String,
    pub(crate) attempts: i64,
}

pub(crate) struct Attempt {
    pub(crate) at: Timestamp,
    pub(crate) status: Option<u16>,
    /// None if the receiver accepted it.
    pub(crate) error: Option<String>,
    /// None if there is to be no other.
    pub(crate) next: Option<Timestamp>,
}

fn read(row: Row) -> Result<(i64, Delivery)> {
    let (state, created_at) = (row.text("state")?, row.time("created_at")?);
    let next = row.time("next_attempt")?.max(created_at);
    let delivery = Delivery {
        id: row.text("message_id")?,
        kind: row.text("kind")?,
        host: row.text_or_null("host")?,
        created_at,
        state,
        attempts: row.int("attempts")?.try_into().unwrap_or(u32::MAX),
        last_attempt: row.time_or_null("last_attempt")?,
        next_attempt: (state == DeliveryState::Pending).then_some(next),
        status: row.int_or_null("status")?.and_then(|status| status.try_into().ok()),
        error: row.text_or_null("error")?,
    };
    Ok((row.int("id")?, delivery))
}

impl Tx {
    pub(crate) async fn webhooks_with_work(&mut self, now: Timestamp) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM webhooks WHERE resume_at <= $1 AND EXISTS (
                       SELECT 1 FROM deliveries
                       WHERE webhook_id = webhooks.id AND state = 'pending' AND next_attempt <= $1)";
        self.all(sql, args![now], |row| row.int("id")).await
    }

    /// Oldest first.
    pub(crate) async fn due_deliveries(
        &mut self,
        webhook: i64,
        now: Timestamp,
        limit: i64,
    ) -> Result<Vec<Due>> {
        let sql = "SELECT id, message_id, body, attempts FROM deliveries
                   WHERE webhook_id = $1 AND state = 'pending' AND next_attempt <= $2
                   ORDER BY id LIMIT $3";
        let read = |row: Row| {
            let (message_id, body) = (row.text("message_id")?, row.text("body")?);
            Ok(Due { number: row.int("id")?, message_id, body, attempts: row.int("attempts")? })
        };
        self.all(sql, args![webhook, now, limit], read).await
    }

    pub(crate) async fn count_pending(&mut self, webhook: i64) -> Result<i64> {
        let sql =
            "SELECT count(*) AS n FROM deliveries WHERE webhook_id = $1 AND state = 'pending'";
        self.number(sql, args![webhook]).await
    }

    /// Newest first, each with its number.
    pub(crate) async fn deliveries_before(
        &mut self,
        webhook: i64,
        number: i64,
        limit: i64,
    ) -> Result<Vec<(i64, Delivery)>> {
        let sql =
            "SELECT * FROM deliveries WHERE webhook_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3";
        self.all(sql, args![webhook, number, limit], read).await
    }

    /// None if the delivery has been deleted meanwhile.
    pub(crate) async fn record_attempt(
        &mut self,
        number: i64,
        Attempt { at, status, error, next }: &Attempt,
    ) -> Result<Option<Delivery>> {
        let state = match (error, next) {
            (None, _) => DeliveryState::Delivered,
            (Some(_), Some(_)) => DeliveryState::Pending,
            (Some(_), None) => DeliveryState::Failed,
        };
        let sql = "UPDATE deliveries SET state = $2, attempts = attempts + 1, last_attempt = $3,
                                         next_attempt = $4, status = $5, error = $6
                   WHERE id = $1 RETURNING *";
        let (next, status) = (next.unwrap_or(*at), status.map(i64::from));
        let args = args![number, state.as_str(), *at, next, status, error.as_deref()];
        Ok(self.first(sql, args, read).await?.map(|(_, delivery)| delivery))
    }

    /// Gives up what has waited too long or behind too many, and forgets the oldest that have ended.
    pub(crate) async fn trim_deliveries(&mut self, now: Timestamp) -> Result<()> {
        for webhook in self.webhooks().await? {
            self.lock_webhook(webhook.id).await?;
            let count = self.give_up(webhook.id, now - TRIED_FOR, MOST_PENDING).await?;
            if count > 0 {
                tracing::warn!(webhook = %webhook.name, count, "gave up deliveries");
            }
            let sql = "DELETE FROM deliveries
                       WHERE webhook_id = $1 AND state <> 'pending' AND (created_at < $2 OR id <= (
                           SELECT id FROM deliveries WHERE webhook_id = $1 AND state <> 'pending'
                           ORDER BY id DESC LIMIT 1 OFFSET $3))";
            self.run(sql, args![webhook.id, now - KEPT_FOR, MOST_KEPT]).await?;
        }
        // These were queued while their webhook was being deleted.
        let sql = "DELETE FROM deliveries WHERE webhook_id NOT IN (SELECT id FROM webhooks)";
        self.run(sql, args![]).await.map(drop)
    }

    /// Those from before `oldest`, and all but the newest `most`. Gives how many.
    pub(crate) async fn give_up(
        &mut self,
        webhook: i64,
        oldest: Timestamp,
        most: i64,
    ) -> Result<i64> {
        let sql = "UPDATE deliveries
                   SET state = 'failed', error = coalesce(error, 'given up before its turn came')
                   WHERE webhook_id = $1 AND state = 'pending' AND (created_at < $2 OR id <= (
                       SELECT id FROM deliveries WHERE webhook_id = $1 AND state = 'pending'
                       ORDER BY id DESC LIMIT 1 OFFSET $3))";
        let count = self.run(sql, args![webhook, oldest, most]).await? as i64;
        let sql = "UPDATE webhooks SET given_up = given_up + $2 WHERE id = $1";
        self.run(sql, args![webhook, count]).await.map(|_| count)
    }
}
