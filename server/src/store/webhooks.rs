//! Webhooks, and how each one's receiver has been doing.

mod deliveries;
mod queue;

pub(crate) use deliveries::{Attempt, Due};
use jiff::Timestamp;
use lariat_model::Name;
pub(crate) use queue::Message;
pub(super) use queue::Subscriber;

use super::{
    Result, Tx,
    sql::{Row, args, json},
};

/// What the operator said.
#[derive(Clone, PartialEq)]
pub(crate) struct Endpoint {
    pub(crate) origin: String,
    pub(crate) sealed_url: String,
    pub(crate) sealed_secret: String,
    pub(crate) events: Vec<String>,
}

pub(crate) struct WebhookRow {
    /// Never given to another webhook.
    pub(crate) id: i64,
    pub(crate) name: Name,
    pub(crate) endpoint: Endpoint,
    /// In a row.
    pub(crate) failures: i64,
    pub(crate) error: Option<String>,
    pub(crate) resume_at: Timestamp,
    pub(crate) given_up: i64,
    pub(crate) last_delivered: Option<Timestamp>,
}

fn read(row: Row) -> Result<WebhookRow> {
    Ok(WebhookRow {
        id: row.int("id")?,
        name: row.text("name")?,
        endpoint: Endpoint {
            origin: row.text("origin")?,
            sealed_url: row.text("sealed_url")?,
            sealed_secret: row.text("sealed_secret")?,
            events: row.json("events")?,
        },
        failures: row.int("failures")?,
        error: row.text_or_null("error")?,
        resume_at: row.time("resume_at")?,
        given_up: row.int("given_up")?,
        last_delivered: row.time_or_null("last_delivered")?,
    })
}

impl Tx {
    /// In the order of their ids.
    pub(crate) async fn webhooks(&mut self) -> Result<Vec<WebhookRow>> {
        self.all("SELECT * FROM webhooks ORDER BY id", args![], read).await
    }

    pub(crate) async fn webhook(&mut self, id: i64) -> Result<Option<WebhookRow>> {
        self.first("SELECT * FROM webhooks WHERE id = $1", args![id], read).await
    }

    /// Whoever changes a webhook's deliveries takes this first, so PostgreSQL sees no deadlock.
    pub(crate) async fn lock_webhook(&mut self, id: i64) -> Result<Option<WebhookRow>> {
        self.first("UPDATE webhooks SET name = name WHERE id = $1 RETURNING *", args![id], read)
            .await
    }

    pub(crate) async fn save_webhook(&mut self, name: &Name, endpoint: &Endpoint) -> Result<i64> {
        let sql = "INSERT INTO webhooks (name, origin, sealed_url, sealed_secret, events)
                   VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (name) DO UPDATE
                   SET origin = excluded.origin, sealed_url = excluded.sealed_url,
                       sealed_secret = excluded.sealed_secret, events = excluded.events
                   RETURNING id AS n";
        let Endpoint { origin, sealed_url, sealed_secret, events } = endpoint.clone();
        self.subscribers = None;
        self.number(sql, args![name.as_str(), origin, sealed_url, sealed_secret, json(&events)])
            .await
    }

    pub(crate) async fn delete_webhook(&mut self, id: i64) -> Result<()> {
        self.subscribers = None;
        self.run("DELETE FROM webhooks WHERE id = $1", args![id]).await?;
        self.run("DELETE FROM deliveries WHERE webhook_id = $1", args![id]).await.map(drop)
    }

    /// Ends every wait, for when there is reason to think that the receiver works now.
    pub(crate) async fn resume_webhook(&mut self, id: i64) -> Result<()> {
        let sql = "UPDATE webhooks SET failures = 0, error = NULL, resume_at = 0 WHERE id = $1";
        self.run(sql, args![id]).await?;
        let sql = "UPDATE deliveries SET next_attempt = 0
                   WHERE webhook_id = $1 AND state = 'pending' AND next_attempt > 0";
        self.run(sql, args![id]).await.map(drop)
    }

    pub(crate) async fn mark_webhook_working(&mut self, id: i64, at: Timestamp) -> Result<()> {
        let sql =
            "UPDATE webhooks SET failures = 0, error = NULL, last_delivered = $2 WHERE id = $1";
        self.run(sql, args![id, at]).await.map(drop)
    }

    pub(crate) async fn pause_webhook(
        &mut self,
        id: i64,
        error: &str,
        until: Timestamp,
    ) -> Result<()> {
        let sql =
            "UPDATE webhooks SET failures = failures + 1, error = $2, resume_at = $3 WHERE id = $1";
        self.run(sql, args![id, error, until]).await.map(drop)
    }
}
