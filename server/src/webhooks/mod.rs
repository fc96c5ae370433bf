//! Webhooks: which there are, and what has been sent to each. The store queues their deliveries.
//!
//! A URL may hold a token, so it is sealed as the secret is, and no message has more than its origin.

mod courier;
mod sender;

pub(crate) use courier::deliver;
use lariat_model::{
    Name, Secret,
    access::Level,
    api::View,
    event::Event,
    webhook::{Delivery, Topic, Webhook, WebhookEvent, WebhookStatus, WebhookView},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::{
    App, Error, Result,
    access::Operator,
    inventory::{self, Expected},
    store::{
        Tx,
        webhooks::{Endpoint, Message, WebhookRow},
    },
    timeline::{self, Actor},
    vault::Purpose,
};

const MOST_WEBHOOKS: usize = 32;

fn no_such_webhook(name: &Name) -> Error {
    Error::NotFound(format!("there is no webhook named {name}: `lariat webhook list` shows them"))
}

async fn named(tx: &mut Tx, name: &Name) -> Result<WebhookRow> {
    let found = tx.webhooks().await?.into_iter().find(|webhook| webhook.name == *name);
    found.ok_or_else(|| no_such_webhook(name))
}

async fn view(tx: &mut Tx, webhook: WebhookRow) -> Result<WebhookView> {
    let WebhookRow { id, name, endpoint, error, given_up, last_delivered, .. } = webhook;
    let events = endpoint.events.iter().filter_map(|topic| topic.parse().ok()).collect();
    let declared =
        Webhook { url: Some(Secret::Masked), secret: Some(Secret::Masked), events: Some(events) };
    let (pending, given_up) = (tx.count_pending(id).await?.unsigned_abs(), given_up.unsigned_abs());
    let status =
        WebhookStatus { origin: endpoint.origin, pending, given_up, error, last_delivered };
    Ok(View { name, declared, status })
}

fn etag(Endpoint { sealed_url, sealed_secret, events, .. }: &Endpoint) -> String {
    inventory::etag(&(sealed_url, sealed_secret, events))
}

/// In the order of their names.
pub async fn list(app: &App, operator: &Operator) -> Result<Vec<WebhookView>> {
    operator.needs_site(Level::Admin)?;
    let (mut tx, mut views) = (app.store.read().await?, Vec::new());
    for webhook in tx.webhooks().await? {
        views.push(view(&mut tx, webhook).await?);
    }
    views.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(views)
}

/// With its ETag.
pub async fn show(app: &App, operator: &Operator, name: &Name) -> Result<(WebhookView, String)> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.read().await?;
    let webhook = named(&mut tx, name).await?;
    let etag = etag(&webhook.endpoint);
    Ok((view(&mut tx, webhook).await?, etag))
}

/// Says whether it is new.
pub async fn save(
    app: &App,
    operator: &Operator,
    name: &Name,
    webhook: Webhook,
    expected: Option<Expected>,
) -> Result<bool> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let all = tx.webhooks().await?;
    let old = all.iter().find(|old| old.name == *name).map(|old| &old.endpoint);
    check_precondition(name, old, expected)?;
    if old.is_none() && all.len() >= MOST_WEBHOOKS {
        return Err(Error::Conflict(format!("there may be {MOST_WEBHOOKS} webhooks: delete one")));
    }
    let endpoint = endpoint(app, webhook, old)?;
    if old != Some(&endpoint) {
        // Before it is saved, so that a new webhook is not told of itself.
        let saved = Event::Webhook(WebhookEvent::WebhookSaved { webhook: name.clone() });
        timeline::record(app, &mut tx, Actor::Operator(operator), None, saved).await?;
        let id = tx.save_webhook(name, &endpoint).await?;
        tx.resume_webhook(id).await?;
        tx.commit().await?;
    }
    Ok(old.is_none())
}

fn check_precondition(
    name: &Name,
    old: Option<&Endpoint>,
    expected: Option<Expected>,
) -> Result<()> {
    let why = match (expected, old) {
        (Some(Expected::Absent), Some(_)) => "already exists: `lariat webhook set` changes it",
        (Some(Expected::Present | Expected::Unchanged(_)), None) => "does not exist",
        (Some(Expected::Unchanged(known)), Some(old)) if !known.contains(&etag(old)) => {
            "has changed since you read it: read it again"
        }
        _ => return Ok(()),
    };
    Err(Error::Stale(format!("webhook {name} {why}")))
}

fn endpoint(app: &App, webhook: Webhook, old: Option<&Endpoint>) -> Result<Endpoint> {
    let (url, secret) =
        (Secret::plain("url", webhook.url)?, Secret::plain("secret", webhook.secret)?);
    let origin = url.as_ref().map(sender::url).transpose()?;
    let origin = origin.map(|url| url.origin().ascii_serialization());
    secret.as_ref().map(sender::key).transpose()?;

    // Sealing again gives other bytes, which would count as a change.
    let seal = |purpose, new: Option<SecretString>, old: Option<&String>| {
        let opened = old.and_then(|old| app.vault.open(purpose, old));
        let is_new = |new: &SecretString| {
            opened.as_ref().is_none_or(|old| old.expose_secret() != new.expose_secret())
        };
        new.filter(is_new).map(|new| app.vault.seal(purpose, &new)).or(old.cloned())
    };
    let sealed_url = seal(Purpose::WebhookUrl, url, old.map(|old| &old.sealed_url));
    let sealed_secret = seal(Purpose::WebhookSecret, secret, old.map(|old| &old.sealed_secret));
    let (origin, sealed_url) = (origin.or(old.map(|old| old.origin.clone())).zip(sealed_url))
        .ok_or_else(|| Error::Invalid("a new webhook needs a `url`".into()))?;
    let sealed_secret = sealed_secret.ok_or_else(|| {
        Error::Invalid(format!("a new webhook needs a `secret`: {}", sender::HOW_TO_MAKE_A_SECRET))
    })?;

    let mut events = webhook.events.unwrap_or_else(|| vec![Topic::lifecycle()]);
    events.sort();
    events.dedup();
    if events.is_empty() {
        return Err(Error::Invalid("`events` is empty: leave it out for `lifecycle`".into()));
    }
    let events = events.iter().map(Topic::to_string).collect();
    Ok(Endpoint { origin, sealed_url, sealed_secret, events })
}

/// What has not been sent to it never is.
pub async fn delete(
    app: &App,
    operator: &Operator,
    name: &Name,
    expected: Option<Expected>,
) -> Result<()> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let webhook = named(&mut tx, name).await?;
    check_precondition(name, Some(&webhook.endpoint), expected)?;
    tx.delete_webhook(webhook.id).await?;
    let deleted = Event::Webhook(WebhookEvent::WebhookDeleted { webhook: webhook.name });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, deleted).await?;
    Ok(tx.commit().await?)
}

/// Those before the one numbered `before`, newest first, each with its number.
pub async fn deliveries(
    app: &App,
    operator: &Operator,
    name: &Name,
    before: i64,
    limit: i64,
) -> Result<Vec<(i64, Delivery)>> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.read().await?;
    let webhook = named(&mut tx, name).await?;
    Ok(tx.deliveries_before(webhook.id, before, limit).await?)
}

/// Sends a message at once, and only once. If it is accepted, all that waits follows it.
pub async fn ping(app: &App, operator: &Operator, name: &Name) -> Result<Delivery> {
    operator.needs_site(Level::Admin)?;
    let webhook = named(&mut app.store.read().await?, name).await?;
    let data = json!({
        "host": null,
        "host_id": null,
        "actor": operator.name(),
        "message": format!("A test of webhook {name}"),
        "trouble": false,
    });
    let message = Message::new("ping", app.now(), data);
    let sender = sender::Sender::new().await;
    let attempt =
        sender.send(app, &webhook.endpoint, &message.id, message.body.clone()).await.attempt;

    let mut tx = app.store.write().await?;
    tx.lock_webhook(webhook.id).await?.ok_or_else(|| no_such_webhook(name))?;
    if attempt.error.is_none() {
        tx.mark_webhook_working(webhook.id, attempt.at).await?;
        tx.resume_webhook(webhook.id).await?;
    }
    let number = tx.add_delivery(webhook.id, &message).await?;
    let delivery = tx.record_attempt(number, &attempt).await?;
    tx.commit().await?;
    delivery.ok_or_else(|| no_such_webhook(name))
}
