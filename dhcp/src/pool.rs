//! Which of a pool's addresses goes to whom. No step scans the pool, so a full one costs no more
//! than an empty one, and nothing here outgrows it, whatever clients send.

use std::{
    collections::{BTreeSet, HashMap},
    net::Ipv4Addr,
};

use jiff::Timestamp;
use lariat_model::{
    Mac,
    lease::{Lease, LeaseKind},
};

#[derive(Debug, Default)]
pub(crate) struct Pool {
    /// Never offered or leased. A large pool is mostly these, which take little to make anew.
    untouched: BTreeSet<Ipv4Addr>,
    /// Where this server begins among them.
    start: Option<Ipv4Addr>,
    /// All the others.
    slots: HashMap<Ipv4Addr, Slot>,
    /// The slots by their `free_from`. The first has been out of use for longest.
    queue: BTreeSet<(Timestamp, Ipv4Addr)>,
    /// A machine's last address stays its own past the lease, until another needs it.
    leased: HashMap<Mac, Ipv4Addr>,
    offered: HashMap<Mac, Ipv4Addr>,
    declined: BTreeSet<(Timestamp, Ipv4Addr)>,
}

#[derive(Debug, Clone, Copy)]
struct Slot {
    free_from: Timestamp,
    leased_to: Option<Mac>,
    offered_to: Option<Mac>,
}

const UNTOUCHED: Slot = Slot { free_from: Timestamp::MIN, leased_to: None, offered_to: None };

impl Pool {
    /// For the server that has `before` of its `fellows` ahead of it.
    pub(crate) fn new(
        addresses: impl Iterator<Item = Ipv4Addr>,
        (before, fellows): (usize, usize),
    ) -> Self {
        let untouched: BTreeSet<_> = addresses.collect();
        let start = untouched.iter().nth(untouched.len() * before / (fellows + 1)).copied();
        Self { untouched, start, ..Self::default() }
    }

    pub(crate) fn holder(&self, address: Ipv4Addr, now: Timestamp) -> Option<Mac> {
        self.slots.get(&address).filter(|slot| slot.free_from > now)?.leased_to
    }

    pub(crate) fn lease_of(&self, mac: Mac) -> Option<Ipv4Addr> {
        self.leased.get(&mac).copied()
    }

    pub(crate) fn is_free(&self, address: Ipv4Addr, now: Timestamp) -> bool {
        self.slot(address).is_some_and(|slot| slot.free_from <= now)
    }

    pub(crate) fn longest_free(&self, now: Timestamp) -> Option<Ipv4Addr> {
        let used = self.queue.first().filter(|(free_from, _)| *free_from <= now);
        let own = self.start.and_then(|start| self.untouched.range(start..).next());
        own.or(self.untouched.first()).or(used.map(|(_, address)| address)).copied()
    }

    /// In the order of RFC 2131 section 4.3.1. An offer sends its address to the back of the queue
    /// and holds nothing, so a flood of DISCOVERs cannot fill the pool: the first REQUEST wins.
    pub(crate) fn offer(
        &mut self,
        mac: Mac,
        wish: Option<Ipv4Addr>,
        now: Timestamp,
    ) -> Option<Ipv4Addr> {
        let address = (self.lease_of(mac).or(self.offered.get(&mac).copied()))
            .or(wish.filter(|wish| self.untouched.contains(wish)))
            .or_else(|| self.longest_free(now))?;
        let slot = self.slot(address)?;
        // The machine that had it last keeps its claim only while this is still its last address.
        let leased_to = slot.leased_to.filter(|&last| self.lease_of(last) == Some(address));
        self.put(
            address,
            Slot { free_from: slot.free_from.max(now), leased_to, offered_to: Some(mac) },
        );
        Some(address)
    }

    /// Does nothing with a lease that is not in this pool.
    pub(crate) fn record(&mut self, lease: &Lease) {
        if self.slot(lease.address).is_none() {
            return;
        }
        let leased_to = (lease.kind == LeaseKind::Pool).then_some(lease.mac);
        self.put(lease.address, Slot { free_from: lease.expires_at, leased_to, offered_to: None });
        if lease.kind == LeaseKind::Declined {
            self.declined.insert((lease.expires_at, lease.address));
        }
    }

    /// A quarter at most is set aside, or a client that declines all would empty the pool.
    pub(crate) fn may_set_aside(&mut self, now: Timestamp) -> bool {
        while self.declined.first().is_some_and(|(until, _)| *until <= now) {
            self.declined.pop_first();
        }
        self.declined.len() < (self.untouched.len() + self.slots.len()).div_ceil(4)
    }

    /// None for an address that is not the pool's.
    fn slot(&self, address: Ipv4Addr) -> Option<Slot> {
        let untouched = || self.untouched.contains(&address).then_some(UNTOUCHED);
        self.slots.get(&address).copied().or_else(untouched)
    }

    fn put(&mut self, address: Ipv4Addr, new: Slot) {
        self.untouched.remove(&address);
        let old = self.slots.insert(address, new).unwrap_or(UNTOUCHED);
        self.queue.remove(&(old.free_from, address));
        self.queue.insert((new.free_from, address));
        for (index, old, new) in [
            (&mut self.leased, old.leased_to, new.leased_to),
            (&mut self.offered, old.offered_to, new.offered_to),
        ] {
            if let Some(old) = old.filter(|old| index.get(old) == Some(&address)) {
                index.remove(&old);
            }
            index.extend(new.map(|mac| (mac, address)));
        }
    }
}
