//! What a request's body waits for: memory, and for an upload its turn. One that has no room waits
//! unread, and so costs nothing.

use std::sync::{Arc, Mutex, PoisonError};

use axum::{body::HttpBody, extract::Request};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::gate::{Client, Gate, Limits, Pass};
use crate::{Error, Result, counters::Refused};

/// A body this small takes no more than its connection does, and never waits.
const SMALL: usize = 16 << 10;
const SMALL_WHEN_PARSED: usize = 256 << 10;
/// For all bodies together, as [`super::json::weight`] reckons them.
pub(super) const MOST_PARSED: usize = 192 << 20;
/// No route takes more from a stranger.
const STRANGERS_LIMIT: usize = 64 << 10;

/// How many uploads are worked on at once, and so how many writes another can find ahead of it.
const UPLOADS_AT_ONCE: usize = 8;
const UPLOADS_OF_A_CLIENT: usize = 16;

/// Each has room of its own, so that neither strangers nor machines can keep an operator waiting.
#[derive(Clone, Copy)]
enum Lane {
    Anyone,
    Agents,
    Operators,
}

/// By [`Lane`].
const BYTES: [usize; 3] = [8 << 20, 32 << 20, 64 << 20];

pub(super) struct Room {
    lanes: [Arc<Semaphore>; 3],
    parsed: Arc<Semaphore>,
    /// A place in the queue of uploads, and a turn at its head.
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

impl Room {
    pub(super) fn new(limits: &Limits) -> Self {
        let lanes = BYTES.map(|bytes| Semaphore::new(bytes).into());
        let [parsed, places, turns] =
            [MOST_PARSED, limits.uploads, UPLOADS_AT_ONCE].map(|size| Semaphore::new(size).into());
        Self { lanes, parsed, places, turns }
    }
}

/// One client's half of each lane, and its places in the queue of uploads.
pub(super) struct Share {
    lanes: [Arc<Semaphore>; 3],
    places: Arc<Semaphore>,
}

impl Default for Share {
    fn default() -> Self {
        let lanes = BYTES.map(|bytes| Semaphore::new(bytes / 2).into());
        Self { lanes, places: Semaphore::new(UPLOADS_OF_A_CLIENT).into() }
    }
}

/// An extension of each request. The room that it takes is held until the request is answered.
pub(super) struct Ticket {
    pass: Arc<Pass>,
    held: Mutex<Vec<OwnedSemaphorePermit>>,
}

impl Ticket {
    pub(super) fn new(pass: Arc<Pass>) -> Arc<Self> {
        Arc::new(Self { pass, held: Mutex::default() })
    }

    pub(super) fn of(request: &Request) -> Option<Arc<Self>> {
        request.extensions().get().cloned()
    }

    pub(super) async fn room_to_parse(&self, weight: usize) -> Result<()> {
        match weight {
            ..=SMALL_WHEN_PARSED => Ok(()),
            _ => self.take(&[&self.pass.gate.room.parsed], weight).await,
        }
    }

    /// One that finds the queue full is refused at once: to wait takes a connection's memory.
    pub(super) async fn turn_to_upload(&self) -> Result<()> {
        let Gate { room, limits, .. } = &*self.pass.gate;
        let refuse = || self.refuse("many agents are reporting: try again in a minute");
        for places in [&self.pass.share.places, &room.places] {
            self.hold(Some(places.clone().try_acquire_owned().map_err(|_| refuse())?));
        }
        // The rest of the agent's minute is for the database.
        let turn = timeout(limits.queue / 2, room.turns.clone().acquire_owned());
        self.hold(turn.await.map_err(|_| refuse())?.ok());
        Ok(())
    }

    async fn room_to_read(&self, bytes: usize, limit: usize) -> Result<()> {
        let Pass { gate, client, share } = &*self.pass;
        let lane = match client {
            _ if limit <= STRANGERS_LIMIT => Lane::Anyone,
            Client::Key(_) => Lane::Agents,
            Client::Address(_) => Lane::Operators,
        } as usize;
        self.take(&[&share.lanes[lane], &gate.room.lanes[lane]], bytes.min(BYTES[lane] / 2)).await
    }

    async fn take(&self, from: &[&Arc<Semaphore>], bytes: usize) -> Result<()> {
        let taking = async {
            for &room in from {
                self.hold(room.clone().acquire_many_owned(bytes as u32).await.ok());
            }
        };
        // Boxed, or it would take room in every request's future.
        (Box::pin(timeout(self.pass.gate.limits.queue, taking)).await)
            .map_err(|_| self.refuse("too many large requests are under way: try again"))
    }

    fn hold(&self, permit: Option<OwnedSemaphorePermit>) {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).extend(permit);
    }

    fn refuse(&self, why: &str) -> Error {
        self.pass.gate.app.counters.refused(Refused::NoRoom);
        Error::Unavailable(why.into())
    }
}

/// Waits until the body may be read into memory, by a route that will read `limit` bytes at most.
/// A route that takes over 64 KiB must know its caller first.
pub async fn make_room(request: Request, limit: usize) -> Result<Request> {
    let bytes = length(&request).unwrap_or(limit).min(limit);
    if let Some(ticket) = Ticket::of(&request).filter(|_| bytes > SMALL) {
        ticket.room_to_read(bytes, limit).await?;
    }
    Ok(request)
}

/// None for a body in chunks.
pub(super) fn length(request: &Request) -> Option<usize> {
    request.body().size_hint().exact().map(|bytes| bytes.try_into().unwrap_or(usize::MAX))
}
