//! Writes events, and reads them back as a host's timeline and as the audit log.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use lariat_model::{
    HostName, Name,
    access::{Audited, Level},
    api::Entry,
    event::Event,
    text,
};

use crate::{
    App, Result,
    access::Operator,
    store::{HostId, NewEvent, Tx, Write},
};

/// A boot takes about twenty.
const EXCHANGES_A_MINUTE: u32 = 120;

/// Who made an event happen.
#[derive(Clone, Copy)]
pub(crate) enum Actor<'a> {
    Operator(&'a Operator),
    Client(&'a Name),
    Agent,
    /// Firmware or a live system, known by no more than its MAC.
    Machine,
    Server,
    /// The repository that the server follows.
    Git,
}

fn new_event(app: &App, actor: Actor<'_>, host: Option<HostId>, event: Event) -> NewEvent {
    let actor = match actor {
        Actor::Operator(operator) => operator.name(),
        Actor::Client(name) => &format!("client {name}"),
        Actor::Agent => "agent",
        Actor::Machine => "machine",
        Actor::Server => "lariat",
        Actor::Git => "git",
    };
    NewEvent { host, at: app.now(), actor: actor.into(), event }
}

/// Adds the event to the transaction that makes it true.
pub(crate) async fn record(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: impl Into<Option<HostId>>,
    event: Event,
) -> Result<()> {
    Ok(tx.add_event(&new_event(app, actor, host.into(), event)).await?)
}

/// Queues an exchange that changed nothing. A machine that floods the server fills no disk.
pub(crate) fn note(app: &App, actor: Actor<'_>, host: HostId, event: Event) {
    if app.exchanges.admits(host, app.now().as_second() / 60) {
        app.journal.post(Write::Event(Box::new(new_event(app, actor, Some(host), event))));
    }
}

/// The present minute, and how many exchanges each host has had in it.
#[derive(Default)]
pub(crate) struct RateLimit(Mutex<(i64, HashMap<HostId, u32>)>);

impl RateLimit {
    fn admits(&self, host: HostId, minute: i64) -> bool {
        let mut counted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if counted.0 != minute {
            *counted = (minute, HashMap::new());
        }
        let count = counted.1.entry(host).or_default();
        *count = count.saturating_add(1);
        *count <= EXCHANGES_A_MINUTE
    }
}

/// The entries after the one numbered `after`, oldest first.
pub(crate) async fn after(
    app: &App,
    operator: &Operator,
    name: &HostName,
    after: i64,
    limit: u16,
) -> Result<Vec<Entry>> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    Ok(tx.events_after(host.id, after, limit.into()).await?)
}

/// The latest entries, newest first.
pub async fn latest(
    app: &App,
    operator: &Operator,
    name: &HostName,
    limit: u16,
) -> Result<Vec<Entry>> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    Ok(tx.latest_events(host.id, limit.into()).await?)
}

/// The audit log's entries before the one numbered `before`, newest first.
pub async fn audit(
    app: &App,
    operator: &Operator,
    search: &str,
    before: i64,
    limit: u16,
) -> Result<Vec<Audited>> {
    operator.needs_site(Level::Admin)?;
    let search = text::line(search, 200).to_lowercase();
    Ok(app.store.read().await?.audited_before(before, &search, limit.into()).await?)
}
