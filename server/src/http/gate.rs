//! Who may come in, and how much of the server each may hold. Both ports share it.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use lariat_model::Digest;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, watch};

use super::room::{Room, Share};
use crate::App;

/// Only tests have others than the default.
#[derive(Debug, Clone)]
pub struct Limits {
    /// For a TLS handshake, for a request's head, and for an idle connection.
    pub(crate) head: Duration,
    /// How far a body may fall behind its pace.
    pub(crate) body: Duration,
    /// For a body to be given room.
    pub(crate) queue: Duration,
    /// For a peer that has stopped taking what it is sent, as one that lost power has.
    pub(crate) reply: Duration,
    /// For the requests under way when the server stops.
    pub(crate) grace: Duration,
    pub(crate) connections_of_a_client: usize,
    /// Agents' facts and reports that are worked on or wait for that.
    pub(crate) uploads: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            head: Duration::from_secs(20),
            body: Duration::from_secs(30),
            queue: Duration::from_secs(60),
            reply: Duration::from_secs(120),
            grace: Duration::from_secs(10),
            connections_of_a_client: (open_files() / 4).min(1_024),
            uploads: 1_024,
        }
    }
}

fn open_files() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |most| most as usize).min(1 << 24)
}

/// Agents behind one address are each a client, once they have shown a certificate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Client {
    Address(IpAddr),
    Key(Digest),
}

pub(crate) struct Gate {
    pub(super) app: App,
    pub(super) limits: Limits,
    /// Connections leave some files for the database and the images.
    pub(super) files: Arc<Semaphore>,
    /// To tell a client that it has too many connections takes one more.
    pub(super) refusals: Semaphore,
    pub(super) room: Room,
    /// Each with its number of connections.
    clients: Mutex<HashMap<Client, (usize, Arc<Share>)>>,
    is_closing: watch::Sender<bool>,
}

/// One of a client's connections.
pub(super) struct Pass {
    pub(super) gate: Arc<Gate>,
    pub(super) client: Client,
    pub(super) share: Arc<Share>,
}

impl Gate {
    pub(crate) fn new(app: App, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            app,
            room: Room::new(&limits),
            limits,
            files: Semaphore::new(open_files() / 16 * 15).into(),
            refusals: Semaphore::new((open_files() / 16).min(256)),
            clients: Mutex::default(),
            is_closing: watch::Sender::new(false),
        })
    }

    /// None if the client has all the connections that it may.
    pub(super) fn admit(self: &Arc<Self>, client: Client) -> Option<Pass> {
        let mut clients = self.clients();
        let (connections, share) = clients.entry(client).or_default();
        (*connections < self.limits.connections_of_a_client).then(|| {
            *connections += 1;
            Pass { gate: self.clone(), client, share: share.clone() }
        })
    }

    pub(crate) fn close(&self) {
        self.is_closing.send_replace(true);
    }

    pub(super) async fn closing(&self) {
        _ = self.is_closing.subscribe().wait_for(|is_closing| *is_closing).await;
    }

    fn clients(&self) -> MutexGuard<'_, HashMap<Client, (usize, Arc<Share>)>> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if let Entry::Occupied(mut entry) = self.gate.clients().entry(self.client) {
            entry.get_mut().0 -= 1;
            if entry.get().0 == 0 {
                entry.remove();
            }
        }
    }
}
