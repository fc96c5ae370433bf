//! The queue for small, frequent writes. A commit costs an fsync however little it holds, so the
//! writer commits all that is waiting at once.

use std::net::IpAddr;

use jiff::Timestamp;
use lariat_model::{agent::Stage, inventory::Firmware};
use tokio::sync::{mpsc, oneshot};

use super::{Error, HostId, Lease, NewEvent, Result, Store};

const CAPACITY: usize = 4_096;

#[derive(Debug)]
pub(crate) enum Write {
    Event(Box<NewEvent>),
    Lease(Lease),
    Firmware(HostId, Firmware),
    CheckIn { host: HostId, stage: Stage, from: IpAddr, at: Timestamp },
}

type Queued = (Write, Option<oneshot::Sender<()>>);

pub(crate) struct Journal(mpsc::Sender<Queued>);

impl Journal {
    /// The writer ends when the journal is dropped.
    pub(crate) fn start(store: Store) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Queued>(CAPACITY);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, CAPACITY).await > 0 {
                match commit(&store, &mut batch).await {
                    Ok(()) => batch
                        .drain(..)
                        .filter_map(|(_, done)| done)
                        .for_each(|done| _ = done.send(())),
                    Err(error) => tracing::error!(%error, writes = batch.len(), "could not commit"),
                }
                batch.clear();
            }
        });
        Self(sender)
    }

    /// Queues the write at once, and is ready when it is on disk.
    pub(crate) fn commit(&self, write: Write) -> impl Future<Output = Result<()>> + use<> {
        let (done, committed) = oneshot::channel();
        // A write that is refused or fails drops `done`.
        _ = self.0.try_send((write, Some(done)));
        async { committed.await.map_err(|_| Error::Backlog) }
    }

    /// For what nobody was promised. It is dropped when the queue is half full, which leaves room
    /// for what somebody waits for.
    pub(crate) fn post(&self, write: Write) {
        if self.0.capacity() > CAPACITY / 2 {
            _ = self.0.try_send((write, None));
        }
    }
}

async fn commit(store: &Store, batch: &mut [Queued]) -> Result<()> {
    // Every transaction locks hosts in the order of their ids, so PostgreSQL sees no deadlock.
    batch.sort_by_key(|(write, _)| match write {
        Write::Firmware(host, _) | Write::CheckIn { host, .. } => Some(*host),
        Write::Event(_) | Write::Lease(_) => None,
    });
    let mut tx = store.write().await?;
    for (write, _) in batch {
        match *write {
            Write::Event(ref event) => tx.add_event(event).await?,
            Write::Lease(ref lease) => tx.save_lease(lease).await?,
            Write::Firmware(host, firmware) => tx.set_firmware(host, firmware).await?,
            Write::CheckIn { host, stage, from, at } => {
                tx.set_seen(host, Some(stage), Some(from), at).await?;
            }
        }
    }
    tx.commit().await
}
