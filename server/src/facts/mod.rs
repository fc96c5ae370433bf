//! Facts: what machines say about themselves. Nothing here is trusted to decide anything.

mod steady;

use lariat_model::{
    HostName, access::Level, agent::Stage, api::FactsView, event::Event, hardware::Hardware,
};
use serde_json::{Map, Value};
pub(crate) use steady::steady;

use crate::{
    App, Error, Result,
    access::{Operator, Tool},
    app::lock_host_known_as,
    store::{FactSource, HostId, HostRow, Tx},
    timeline::{self, Actor},
};

/// For one upload, and for what Ansible's uploads add up to.
pub(crate) const LARGEST: usize = 2 << 20;
const DEEPEST: usize = 32;

/// Every sender's facts in one map; where two have a key, the later upload's value stands.
pub async fn of(app: &App, operator: &Operator, name: &HostName) -> Result<FactsView> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    read(&mut tx, host.id).await
}

pub(crate) async fn read(tx: &mut Tx, host: HostId) -> Result<FactsView> {
    let uploads = tx.facts(host).await?;
    let updated_at = uploads.last().map(|(at, _)| *at);
    let facts = uploads.into_iter().flat_map(|(_, facts)| facts).collect();
    Ok(FactsView { updated_at, hardware: Hardware::from_facts(&facts), facts })
}

/// Takes an upload from Facter or Ansible for the host with this short or full name.
pub(crate) async fn upload(
    app: &App,
    tool: &Tool,
    names: &[&str],
    mut facts: Map<String, Value>,
) -> Result<(HostId, String)> {
    let source = match facts.remove("ansible_facts") {
        Some(Value::Object(inner)) => {
            facts = inner;
            FactSource::Ansible
        }
        Some(_) => return Err(Error::Invalid("`facts.ansible_facts` must be an object".into())),
        None if facts.get("_type").is_some_and(|kind| kind == "ansible") => FactSource::Ansible,
        None => FactSource::Facter,
    };
    facts.retain(|key, _| key != "_type" && key != "_timestamp");

    let mut tx = app.store.write().await?;
    let row = lock_host_known_as(&mut tx, names).await?;
    tool.needs_host(Level::Operator, &row)?;
    let HostRow { id: host, declared, .. } = row;
    let fqdn = declared.name.fqdn(tx.catalog().await?.domain.as_ref());
    save(app, &mut tx, tool.actor(), host, source, facts, None).await?;
    tx.commit().await?;
    Ok((host, fqdn))
}

/// The host must be locked.
pub(crate) async fn save(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: HostId,
    source: FactSource,
    facts: Map<String, Value>,
    stage: Option<Stage>,
) -> Result<()> {
    if facts.is_empty() {
        return Err(Error::Invalid("`facts` is empty: send at least one fact".into()));
    }
    if facts.values().any(|fact| is_deeper_than(fact, DEEPEST)) {
        return Err(Error::Invalid(format!("`facts` is nested more than {DEEPEST} deep")));
    }
    let old = tx.facts_from(host, source).await?;
    // A play reports only the facts that it set.
    let new = match source {
        FactSource::Ansible => old.clone().into_iter().chain(facts).collect(),
        // Only a discovered machine listens for its switches.
        FactSource::Agent => {
            let neighbours = old.get("lldp").map(|heard| ("lldp".to_owned(), heard.clone()));
            neighbours.into_iter().chain(facts).collect()
        }
        FactSource::Facter => facts,
    };
    if serde_json::json!(new).to_string().len() > LARGEST {
        return Err(Error::TooLarge(format!(
            "`facts` would come to more than {LARGEST} bytes for this host"
        )));
    }
    tx.save_facts(host, source, &new, app.now()).await?;
    tx.set_seen(host, stage, None, app.now()).await?;

    if steady::without_moving(old.clone()) != steady::without_moving(new.clone()) {
        tx.mark_facts_changed(host).await?;
    }
    // Uptime changes in every upload, and is no news.
    let news = |facts: &Map<String, Value>| {
        (facts.is_empty(), facts.get("lifecycle_stage").cloned(), Hardware::from_facts(facts))
    };
    if news(&old) != news(&new) {
        timeline::record(app, tx, actor, host, Event::FactsReceived { stage }).await?;
    }
    // Other senders name and number the same parts in their own ways.
    if source == FactSource::Agent {
        watch_parts(app, tx, actor, host, &old, &new).await?;
    }
    Ok(())
}

async fn watch_parts(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: HostId,
    old: &Map<String, Value>,
    new: &Map<String, Value>,
) -> Result<()> {
    let declared = tx.host(host).await?.map(|host| host.declared.spec.macs).unwrap_or_default();
    let stored = tx.watch(host).await?;
    let mut watch = stored.clone().unwrap_or_default();
    if stored.is_none() {
        // The facts may be from before this server watched parts.
        watch.observe(old, &declared, app.now());
    }
    for event in watch.observe(new, &declared, app.now()) {
        timeline::record(app, tx, actor, host, Event::Health(event)).await?;
    }
    if stored.as_ref() != Some(&watch) {
        tx.save_watch(host, &watch).await?;
    }
    Ok(())
}

pub(crate) fn is_deeper_than(value: &Value, depth: usize) -> bool {
    let deeper = |inner| depth == 0 || is_deeper_than(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().any(deeper),
        Value::Object(members) => members.values().any(deeper),
        _ => false,
    }
}
