//! A limit on what is held at once, of which no one client gets more than a part.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
};

pub(super) struct Quota {
    most: usize,
    most_each: usize,
    /// A client is here once for each of its shares.
    holders: Arc<Mutex<Vec<IpAddr>>>,
}

/// Given back when it is dropped.
pub(super) struct Share {
    client: IpAddr,
    holders: Arc<Mutex<Vec<IpAddr>>>,
}

impl Quota {
    pub(super) fn new(most: usize, most_each: usize) -> Self {
        Self { most, most_each, holders: Arc::default() }
    }

    pub(super) fn take(&self, client: IpAddr) -> Option<Share> {
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        let own = holders.iter().filter(|&&holder| holder == client).count();
        (holders.len() < self.most && own < self.most_each).then(|| {
            holders.push(client);
            Share { client, holders: self.holders.clone() }
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = holders.iter().position(|&holder| holder == self.client) {
            holders.swap_remove(place);
        }
    }
}
