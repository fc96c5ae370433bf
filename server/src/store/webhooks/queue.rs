//! Queues an event for the webhooks that want it, in the transaction that makes it true.

use jiff::Timestamp;
use lariat_model::{
    event::Event,
    service::ServiceEvent,
    webhook::{DeliveryState, Topic},
};
use serde_json::{Value, json};

use crate::{
    store::{
        NewEvent, Result, Tx,
        sql::{Row, args},
    },
    vault::random_token,
};

/// A webhook's id, and its topics.
pub(in crate::store) type Subscriber = (i64, Vec<String>);

/// What is sent, the same at each attempt.
pub(crate) struct Message {
    /// Random, since a restored backup would give a row's number out again.
    pub(crate) id: String,
    pub(crate) body: String,
    kind: String,
    host: Option<String>,
    at: Timestamp,
}

impl Message {
    /// In the shape that Standard Webhooks recommends.
    pub(crate) fn new(kind: &str, at: Timestamp, data: Value) -> Self {
        Self {
            id: format!("msg_{}", &random_token()[..32]),
            host: data["host"].as_str().map(String::from),
            body: json!({"type": kind, "timestamp": at, "data": data}).to_string(),
            kind: kind.into(),
            at,
        }
    }
}

impl Tx {
    /// Without webhooks this costs one query a transaction, however many events that has.
    pub(in crate::store) async fn queue_deliveries(&mut self, new: &NewEvent) -> Result<()> {
        if self.subscribers.is_none() {
            let read = |row: Row| Ok((row.int("id")?, row.json("events")?));
            self.subscribers =
                Some(self.all("SELECT id, events FROM webhooks", args![], read).await?);
        }
        let Some(subscribers) = self.subscribers.as_ref().filter(|all| !all.is_empty()) else {
            return Ok(());
        };
        let NewEvent { host, at, actor, event } = new;
        let Value::Object(mut data) = json!(event) else { return Ok(()) };
        let Some(Value::String(kind)) = data.remove("kind") else { return Ok(()) };
        let wants = |topics: &[String]| topics.iter().any(|it| Topic::covers(it, &kind, event));
        let wanting: Vec<i64> =
            subscribers.iter().filter(|(_, topics)| wants(topics)).map(|(id, _)| *id).collect();
        if wanting.is_empty() {
            return Ok(());
        }

        data.extend([
            ("host".into(), json!(self.name_of_host(new).await?)),
            ("host_id".into(), json!(host)),
            ("actor".into(), json!(actor)),
            ("message".into(), json!(event.to_string())),
            ("trouble".into(), json!(event.is_trouble())),
        ]);
        let message = Message::new(&kind, *at, data.into());
        for webhook in wanting {
            self.add_delivery(webhook, &message).await?;
        }
        Ok(())
    }

    async fn name_of_host(&mut self, new: &NewEvent) -> Result<Option<String>> {
        match (&new.event, new.host) {
            (_, None) => Ok(None),
            // The host's row may be gone by now.
            (Event::InventoryChanged { change, .. }, _) => Ok(Some(change.name.clone())),
            (Event::Service(ServiceEvent::Retired { name, .. }), _) => Ok(Some(name.to_string())),
            (_, Some(id)) => {
                let sql = "SELECT name FROM hosts WHERE id = $1";
                self.first(sql, args![id], |row| row.text("name")).await
            }
        }
    }

    /// Gives its number.
    pub(crate) async fn add_delivery(&mut self, webhook: i64, message: &Message) -> Result<i64> {
        let sql =
            "INSERT INTO deliveries (webhook_id, message_id, kind, host, body, created_at, state)
                   VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id AS n";
        let Message { id, body, kind, host, at } = message;
        let (host, state) = (host.as_deref(), DeliveryState::Pending.as_str());
        self.number(
            sql,
            args![webhook, id.as_str(), kind.as_str(), host, body.as_str(), *at, state],
        )
        .await
    }
}
