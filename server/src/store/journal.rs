//! The queue for small, frequent writes. A commit costs an fsync however little it holds, so the
//! writer commits all that is waiting at once.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use lariat_model::{agent::Stage, explain::Stranger, inventory::Firmware};
use tokio::sync::{mpsc, oneshot};

use super::{Error, HostId, Lease, NewEvent, Result, Store, power::Reading};

const CAPACITY: usize = 16_384;

#[derive(Debug)]
pub(crate) enum Write {
    Event(Box<NewEvent>),
    Lease(Lease),
    /// A lease that has ended, and the count of savings that its server had read by then.
    LeaseEnd(Lease, i64),
    Firmware(HostId, Firmware),
    Power(Box<Reading>),
    Stranger(Box<Stranger>),
    TokenUsed(i64, Timestamp),
    CheckIn {
        host: HostId,
        stage: Stage,
        from: IpAddr,
        at: Timestamp,
    },
    /// Marks a place in the queue.
    Nothing,
}

type Queued = (Write, Option<oneshot::Sender<Result<Option<Lease>>>>);

pub(crate) struct Journal(mpsc::Sender<Queued>);

impl Journal {
    /// The writer has a thread of its own, so that no lease waits behind the downloads. It ends
    /// when the journal is dropped.
    pub(crate) fn start(store: Store) -> Self {
        let (sender, receiver) = mpsc::channel::<Queued>(CAPACITY);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let writer = std::thread::Builder::new().name("journal".into());
        (runtime.and_then(|it| writer.spawn(move || it.block_on(write(store, receiver)))))
            .expect("a server that is starting can have a thread");
        Self(sender)
    }

    pub(crate) fn waiting(&self) -> usize {
        CAPACITY - self.0.capacity()
    }

    /// Whether there is room for what strangers cause, beside what hosts may need.
    pub(crate) fn has_room(&self) -> bool {
        self.0.capacity() > CAPACITY / 4 * 3
    }

    /// Queues the write at once, and is ready when it is on disk. For a lease it may give another
    /// that has the address, and then nothing was written.
    pub(crate) fn commit(
        &self,
        write: Write,
    ) -> impl Future<Output = Result<Option<Lease>>> + use<> {
        let (done, committed) = oneshot::channel();
        // A write that is refused drops `done`.
        _ = self.0.try_send((write, Some(done)));
        async { committed.await.map_err(|_| Error::Backlog)? }
    }

    /// Returns when all that was queued before it has been committed, or has failed.
    pub(crate) async fn flush(&self) {
        let (done, reached) = oneshot::channel();
        _ = self.0.send((Write::Nothing, Some(done))).await;
        _ = reached.await;
    }

    /// For what nobody was promised. It is dropped when the queue is half full, which leaves room
    /// for what somebody waits for.
    pub(crate) fn post(&self, write: Write) {
        if self.0.capacity() > CAPACITY / 2 {
            _ = self.0.try_send((write, None));
        }
    }
}

async fn write(store: Store, mut receiver: mpsc::Receiver<Queued>) {
    let mut batch = Vec::new();
    while receiver.recv_many(&mut batch, CAPACITY).await > 0 {
        settle(&store, &mut batch).await;
        batch.clear();
    }
}

/// A write that the database refuses must not take the others with it, so a part that fails is
/// halved until that one stands alone.
async fn settle(store: &Store, batch: &mut [Queued]) {
    let (mut parts, mut outage, mut is_logged) = (vec![batch], None, false);
    while let Some(part) = parts.pop() {
        let committed = match outage {
            None => commit(store, part).await,
            Some(outage) => Err(Error::Outage(outage)),
        };
        match committed {
            Ok(mut rivals) => answer(part, |place| Ok(rivals.remove(&place))),
            Err(Error::Outage(met)) => {
                outage = Some(met);
                answer(part, |_| Err(met.into()));
            }
            Err(_) if part.len() > 1 => {
                let (first, second) = part.split_at_mut(part.len() / 2);
                parts.extend([second, first]);
            }
            Err(error) => {
                if !std::mem::replace(&mut is_logged, true) {
                    tracing::error!(%error, "the database refused a write");
                }
                if let Some(done) = part.first_mut().and_then(|(_, done)| done.take()) {
                    _ = done.send(Err(error));
                }
            }
        }
    }
}

fn answer(part: &mut [Queued], mut outcome: impl FnMut(usize) -> Result<Option<Lease>>) {
    for (place, (_, done)) in part.iter_mut().enumerate() {
        if let Some(done) = done.take() {
            _ = done.send(outcome(place));
        }
    }
}

async fn commit(store: &Store, batch: &mut [Queued]) -> Result<BTreeMap<usize, Lease>> {
    // Leases first, so that each has the same place among them as in the batch. Every transaction
    // locks hosts in the order of their ids, so PostgreSQL sees no deadlock.
    batch.sort_by_key(|(write, _)| match write {
        Write::Lease(_) | Write::LeaseEnd(..) => (0, 0),
        Write::Event(_) | Write::Stranger(_) => (1, 0),
        Write::Nothing => (4, 0),
        Write::TokenUsed(token, _) => (3, *token),
        Write::Firmware(host, _) | Write::CheckIn { host, .. } => (2, *host),
        Write::Power(reading) => (2, reading.host),
    });
    let (mut tx, mut leases) = (store.write().await?, Vec::new());
    for (write, _) in &*batch {
        match *write {
            Write::Event(ref event) => tx.add_event(event).await?,
            Write::Stranger(ref stranger) => tx.add_stranger(stranger).await?,
            Write::TokenUsed(token, at) => tx.set_token_used(token, at).await?,
            Write::Lease(ref lease) => leases.push((lease, None)),
            Write::LeaseEnd(ref lease, known) => leases.push((lease, Some(known))),
            Write::Nothing => {}
            Write::Firmware(host, firmware) => tx.set_firmware(host, firmware).await?,
            Write::Power(ref reading) => tx.save_reading(reading).await?,
            Write::CheckIn { host, stage, from, at } => {
                tx.set_seen(host, Some(stage), Some(from), at).await?;
            }
        }
    }
    let rivals = tx.save_leases(&leases).await?;
    tx.commit().await.map(|()| rivals)
}
