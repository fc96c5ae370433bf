//! Sends what is due, each webhook's in a task of its own.
//!
//! After a failure two things wait. The webhook waits a minute at most, so a dead receiver gets
//! one request a minute however long its queue. The delivery waits up to an hour, so one message
//! that the receiver cannot take does not hold up the rest for long.

use std::{collections::HashMap, time::Duration};

use jiff::SignedDuration;
use tokio::{task::JoinSet, time::Instant};

use super::sender::{Sender, Sent};
use crate::{
    App, Result,
    store::webhooks::{Due, WebhookRow},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Outcomes are committed together, since a commit costs an fsync. A crash repeats that many.
const BATCH: i64 = 100;
const BATCH_TIME: Duration = Duration::from_secs(1);
/// In seconds, after the first failure, the second and so on.
const WAITS: [i64; 6] = [5, 15, 60, 300, 900, 3_600];
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_ASKED_PAUSE: SignedDuration = SignedDuration::from_hours(1);

/// Ends when nothing is due. The worker waits for that, so until then this looks for work itself:
/// a receiver that is slow must not keep another's new events waiting.
pub(crate) async fn deliver(app: App) -> Result<()> {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::new());
    loop {
        for id in unclaimed_work(&app).await? {
            running.entry(id).or_insert_with(|| tasks.spawn(drain(app.clone(), id)));
        }
        if tasks.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(LOOK_EVERY).await;
        // What failed is still waiting, and the database's trouble has been logged.
        while let Some(ended) = tasks.try_join_next() {
            _ = ended.inspect_err(|error| tracing::error!(%error, "a webhook's task crashed"));
        }
        running.retain(|_, task| !task.is_finished());
    }
}

fn work(id: i64) -> String {
    format!("webhook {id}")
}

/// It only reads, where to try for a claim would write.
async fn unclaimed_work(app: &App) -> Result<Vec<i64>> {
    let mut tx = app.store.read().await?;
    let mut ids = tx.webhooks_with_work(app.now()).await?;
    if !ids.is_empty() {
        let claimed = tx.claimed().await?;
        ids.retain(|&id| !claimed.contains(&work(id)));
    }
    Ok(ids)
}

async fn drain(app: App, id: i64) -> Result<()> {
    let work = work(id);
    let Some(claim) = app.store.claim(&work).await? else { return Ok(()) };
    let sending = async {
        let sender = Sender::new().await;
        while let Some((webhook, batch)) = next_batch(&app, id).await? {
            let (mut outcomes, until) = (Vec::new(), Instant::now() + BATCH_TIME);
            for due in batch {
                let sent =
                    sender.send(&app, &webhook.endpoint, &due.message_id, due.body.clone()).await;
                let has_failed = sent.attempt.error.is_some();
                outcomes.push((due, sent));
                if has_failed || Instant::now() >= until {
                    break;
                }
            }
            record(&app, &webhook, outcomes).await?;
        }
        Ok(())
    };
    claim.hold(sending).await?
}

/// Read anew each time, since the webhook may have been changed or deleted.
async fn next_batch(app: &App, id: i64) -> Result<Option<(WebhookRow, Vec<Due>)>> {
    let (mut tx, now) = (app.store.read().await?, app.now());
    let webhook = tx.webhook(id).await?.filter(|webhook| webhook.resume_at <= now);
    let batch = tx.due_deliveries(id, now, BATCH).await?;
    Ok(webhook.zip(Some(batch).filter(|batch| !batch.is_empty())))
}

async fn record(app: &App, sent_to: &WebhookRow, outcomes: Vec<(Due, Sent)>) -> Result<()> {
    let mut tx = app.store.write().await?;
    let Some(mut webhook) = tx.lock_webhook(sent_to.id).await? else { return Ok(()) };
    let accepted = outcomes.iter().rfind(|(_, sent)| sent.attempt.error.is_none());
    if let Some((_, sent)) = accepted {
        tx.mark_webhook_working(webhook.id, sent.attempt.at).await?;
        webhook.failures = 0;
    }
    let now = app.now();
    for (due, Sent { mut attempt, retry_after }) in outcomes {
        if let Some(error) = &attempt.error {
            attempt.next = Some(now + wait(due.attempts));
            let pause = wait(webhook.failures).min(LONGEST_PAUSE);
            let until = now + pause.max(retry_after.min(LONGEST_ASKED_PAUSE));
            tx.pause_webhook(webhook.id, error, until).await?;
            // Once, and not every minute. The error may name the URL's host.
            if webhook.failures == 0 {
                tracing::warn!(webhook = %webhook.name, "a delivery failed: see `lariat webhook show`");
            }
        }
        tx.record_attempt(due.number, &attempt).await?;
    }
    // The old URL's failure says nothing of the new one.
    if webhook.endpoint != sent_to.endpoint {
        tx.resume_webhook(webhook.id).await?;
    }
    Ok(tx.commit().await?)
}

fn wait(earlier_failures: i64) -> SignedDuration {
    let step = usize::try_from(earlier_failures).unwrap_or(0).min(WAITS.len() - 1);
    SignedDuration::from_secs(WAITS[step])
}
