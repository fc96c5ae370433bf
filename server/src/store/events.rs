//! Events, which timelines and the audit log read and webhooks are sent.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use lariat_model::{access::Audited, api::Entry, event::Event};
use serde_json::{Map, Value};

use super::{
    HostId, Result, Tx,
    sql::{Row, args, json},
};

/// How many exchanges a host keeps, and how many other events.
const KEPT_PER_HOST: i64 = 1_000;
const KEPT_AUDITED: i64 = 1_000_000;
const TRIMMED_AT_ONCE: i64 = 1_000;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(400 * 24);

#[derive(Debug, Clone)]
pub(crate) struct NewEvent {
    pub(crate) host: Option<HostId>,
    pub(crate) at: Timestamp,
    pub(crate) actor: String,
    pub(crate) event: Event,
}

impl NewEvent {
    /// What people do, and whatever changes the inventory or who may.
    fn is_audited(&self) -> bool {
        let is_a_persons = !["agent", "lariat", "machine"].contains(&self.actor.as_str());
        is_a_persons && !self.event.is_exchange()
            || matches!(
                self.event,
                Event::InventoryChanged { .. } | Event::Access(_) | Event::Sync(_)
            )
    }
}

fn read(row: Row) -> Result<Entry> {
    let event: Event = row.json("body")?;
    let mut fields: Map<String, Value> = row.json("body")?;
    let kind = fields.remove("kind").as_ref().and_then(Value::as_str).unwrap_or_default().into();
    let (message, trouble) = (event.to_string(), event.is_trouble());
    let (id, at, actor) = (row.int("id")?, row.time("at")?, row.text("actor")?);
    Ok(Entry { id, at, actor, kind, message, trouble, fields })
}

impl Tx {
    pub(crate) async fn add_event(&mut self, new: &NewEvent) -> Result<()> {
        let sql = "INSERT INTO events (host_id, at, actor, exchange, body, audited, host_name)
                   VALUES ($1, $2, $3, $4, $5, $6, (SELECT name FROM hosts WHERE id = $1 AND $6 = 1))";
        let NewEvent { host, at, actor, event } = new;
        let is_audited = new.is_audited();
        self.run(
            sql,
            args![*host, *at, actor.as_str(), event.is_exchange(), json(event), is_audited],
        )
        .await?;
        self.queue_deliveries(new).await
    }

    /// Oldest first.
    pub(crate) async fn events_after(
        &mut self,
        host: HostId,
        id: i64,
        limit: i64,
    ) -> Result<Vec<Entry>> {
        let sql = "SELECT * FROM events WHERE host_id = $1 AND id > $2 ORDER BY id LIMIT $3";
        self.all(sql, args![host, id, limit], read).await
    }

    /// Newest first.
    pub(crate) async fn latest_events(&mut self, host: HostId, limit: i64) -> Result<Vec<Entry>> {
        let sql = "SELECT * FROM events WHERE host_id = $1 ORDER BY id DESC LIMIT $2";
        self.all(sql, args![host, limit], read).await
    }

    /// Oldest first.
    pub(crate) async fn events_since(
        &mut self,
        host: HostId,
        start: Timestamp,
    ) -> Result<Vec<(Timestamp, Event)>> {
        let sql =
            "SELECT at, body FROM events WHERE host_id = $1 AND at >= $2 ORDER BY at, id LIMIT $3";
        self.all(sql, args![host, start, 2 * KEPT_PER_HOST], |row| {
            Ok((row.time("at")?, row.json("body")?))
        })
        .await
    }

    /// Newest first. `search`, in lower case, is looked for in the actor, the host and the event's fields.
    pub(crate) async fn audited_before(
        &mut self,
        id: i64,
        search: &str,
        limit: i64,
    ) -> Result<Vec<Audited>> {
        let sql = "SELECT * FROM events
                   WHERE audited = 1 AND id < $1
                     AND lower(actor || ' ' || coalesce(host_name, '') || ' ' || body) LIKE $2 ESCAPE '!'
                   ORDER BY id DESC LIMIT $3";
        let pattern =
            format!("%{}%", search.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let audited =
            |row: Row| Ok(Audited { host_name: row.text_or_null("host_name")?, entry: read(row)? });
        self.all(sql, args![id, pattern, limit], audited).await
    }

    /// Does a part of what is due, so that other writers need not wait long. Gives whether there
    /// is more.
    pub(crate) async fn trim_events(&mut self, now: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM events WHERE at < $1 AND id IN (SELECT id FROM events ORDER BY id LIMIT $2)";
        let aged = self.run(sql, args![now - KEPT_FOR, TRIMMED_AT_ONCE]).await?;
        let has_more = self.trim_timelines().await? || aged > 0;
        if !has_more {
            let sql = "DELETE FROM events WHERE audited = 1 AND id <=
                           (SELECT id FROM events WHERE audited = 1 ORDER BY id DESC LIMIT 1 OFFSET $1)";
            self.run(sql, args![KEPT_AUDITED]).await?;
            self.trim_deliveries(now).await?;
        }
        Ok(has_more)
    }

    /// Only those that have grown since the last time.
    async fn trim_timelines(&mut self) -> Result<bool> {
        let sql = "SELECT id, host_id FROM events
                   WHERE id > (SELECT value FROM counters WHERE name = 'events_trimmed') ORDER BY id LIMIT $1";
        let read = |row: Row| Ok((row.int("id")?, row.int_or_null("host_id")?));
        let new: Vec<_> = self.all(sql, args![TRIMMED_AT_ONCE], read).await?;
        let Some(&(last, _)) = new.last() else { return Ok(false) };
        for host in BTreeSet::from_iter(new.iter().map(|(_, host)| *host)) {
            macro_rules! cut {
                ($whose:literal) => {
                    concat!(
                        "DELETE FROM events WHERE id IN (
                             SELECT id FROM (
                                 SELECT id, row_number() OVER (PARTITION BY exchange ORDER BY id DESC) AS age
                                 FROM events WHERE audited = 0 AND ", $whose, "
                             ) AS numbered WHERE age > $1)"
                    )
                };
            }
            let count = "SELECT count(*) AS n FROM events WHERE host_id = $1";
            match host {
                Some(host) if self.number(count, args![host]).await? <= KEPT_PER_HOST => 0,
                Some(host) => self.run(cut!("host_id = $2"), args![KEPT_PER_HOST, host]).await?,
                None => self.run(cut!("host_id IS NULL"), args![KEPT_PER_HOST]).await?,
            };
        }
        self.run("UPDATE counters SET value = $1 WHERE name = 'events_trimmed'", args![last])
            .await?;
        Ok(new.len() as i64 == TRIMMED_AT_ONCE)
    }
}
