//! One queue a BMC. BMCs have few session slots, and two callers' commands must not interleave.

pub(crate) mod redfish;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use lariat_model::inventory::BmcUrl;
use tokio::sync::Notify;

use crate::{Error, Result, store::Store};

/// More than a slow power cycle takes.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Gives `work` a task of its own, so that a caller who hangs up leaves nothing half done.
pub(crate) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let ended = tokio::spawn(work).await;
    ended.map_err(|error| Error::Unavailable(format!("the BMC's task ended early: {error}")))?
}

#[derive(Default)]
pub(crate) struct Queues(Mutex<HashMap<BmcUrl, Weak<Queue>>>);

#[derive(Default)]
struct Queue {
    head: tokio::sync::Mutex<()>,
    joined: Notify,
}

impl Queues {
    /// Runs `work` when nobody else, on this server or another, is talking to the BMC.
    pub(crate) async fn in_turn<T>(
        &self,
        store: &Store,
        bmc: BmcUrl,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (queue, name) = (self.queue(bmc), bmc.to_string());
        queue.joined.notify_waiters();
        let waiting = async {
            let place = queue.head.lock().await;
            loop {
                match store.claim(&name).await? {
                    Some(claim) => return Ok::<_, Error>((place, claim)),
                    None => tokio::time::sleep(Duration::from_millis(250)).await,
                }
            }
        };
        let (_place, claim) =
            tokio::time::timeout(LONGEST_WAIT, waiting).await.map_err(|_| {
                let message =
                    format!("too many requests are waiting for the BMC at {bmc}: try again");
                Error::Bmc { message, transient: true, silent: false }
            })??;
        claim.hold(work).await?
    }

    /// Runs `reading` if the BMC's queue on this server is empty, and drops it as soon as anyone
    /// joins. It takes no claim, so it delays no other server either, and must change nothing.
    pub(crate) async fn while_idle<T>(
        &self,
        bmc: BmcUrl,
        reading: impl Future<Output = T>,
    ) -> Option<T> {
        let queue = self.queue(bmc);
        // Whoever is not counted below has yet to say that they joined.
        let joined = queue.joined.notified();
        if Arc::strong_count(&queue) > 1 {
            return None;
        }
        let _place = queue.head.try_lock().ok()?;
        tokio::select! {
            read = reading => Some(read),
            () = joined => None,
        }
    }

    fn queue(&self, bmc: BmcUrl) -> Arc<Queue> {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        queues.get(&bmc).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::default();
            queues.insert(bmc, Arc::downgrade(&queue));
            queue
        })
    }
}
