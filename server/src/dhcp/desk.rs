//! Between a request and its reply: what this server knows of the leases, and the database.
//!
//! Servers on one PostgreSQL all hear a link's broadcasts. A lease is committed before its client
//! hears of it, so a server that reads the latest leases after a request has come knows all that
//! the client does. One that could not read them still answers, since a conditional write has the
//! last word before an ACK; but it sends no NAK.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::Either;
use lariat_dhcp::{Answer, Arrival, Datagram, Leases, Network, Request, Silence, Throttle};
use lariat_model::{Mac, event::Event, explain::Stranger, lease::LeaseKind};
use tokio::{task::JoinHandle, time::timeout};

use crate::{
    App, Result,
    counters::Dropped,
    directory::{self, Directory},
    loaders::Loader,
    store::{Lease, Write},
    timeline::{self, Actor},
};

const STRANGERS_A_MINUTE: usize = 120;
/// Firmware asks again after a second or more.
const PATIENCE: Duration = Duration::from_millis(250);

/// What all interfaces share.
pub(crate) struct Desk {
    app: App,
    state: Mutex<State>,
    /// The count of savings of leases, and the directory's revision, as last read.
    known: tokio::sync::Mutex<Option<(i64, i64)>>,
}

struct State {
    leases: Leases,
    /// The count of savings up to which `leases` has the other servers'.
    savings: i64,
    throttle: Throttle,
    /// The last minute in which the log heard of trouble with a pool.
    warned_in: i64,
    /// A minute, and those that were noted in it.
    strangers: (i64, HashSet<Mac>),
}

/// For the requests that had come when it was taken.
pub(crate) struct Sight {
    pub(crate) directory: Arc<Directory>,
    /// Nothing that another server had done by then is missing.
    pub(crate) is_sure: bool,
}

/// One listener's last reading of the database, which may have outlasted its patience.
#[derive(Default)]
pub(crate) struct Reading(Option<JoinHandle<Result<i64>>>);

impl Desk {
    pub(crate) fn new(app: App, leases: Vec<Lease>) -> Arc<Self> {
        let state = State {
            leases: leases.into_iter().collect(),
            savings: 0,
            throttle: Throttle::default(),
            warned_in: 0,
            strangers: Default::default(),
        };
        Arc::new(Self { app, state: Mutex::new(state), known: Default::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn look(self: &Arc<Self>, reading: &mut Reading) -> Sight {
        if !self.app.store.is_shared() {
            return Sight { directory: directory::current(&self.app).await, is_sure: true };
        }
        let mut revision = None;
        if reading.0.as_ref().is_none_or(JoinHandle::is_finished) {
            let task = reading.0.insert(tokio::spawn(self.clone().catch_up()));
            revision = timeout(PATIENCE, task).await.ok().and_then(|ended| ended.ok()?.ok());
        }
        let directory = directory::current(&self.app).await;
        Sight { is_sure: revision.is_some() && directory.revision >= revision, directory }
    }

    /// Reads what the other servers have done. Gives the directory's revision.
    async fn catch_up(self: Arc<Self>) -> Result<i64> {
        let (app, mut known) = (&self.app, self.known.lock().await);
        let mut tx = app.store.read().await?;
        let (count, leases) = tx.leases_since(known.map(|(count, _)| count)).await?;
        let revision = tx.directory_revision().await?;
        // A server that joins or is forgotten changes it too.
        if known.is_none_or(|(_, before)| before != revision) {
            app.roster.learn(app, tx.servers().await?);
            app.directory.doubt();
        }
        *known = Some((count, revision));

        let (mut state, fellows) = (self.state(), app.roster.fellows());
        leases.into_iter().for_each(|lease| drop(state.leases.record(lease)));
        state.savings = count;
        let before = fellows.iter().filter(|it| it.id.as_str() < app.roster.id()).count();
        state.leases.share(before, fellows.len());
        Ok(revision)
    }

    /// The reply to send now, or one to send once its lease is on disk. If the write fails, or
    /// another server has leased the address, the client hears nothing and asks again.
    pub(crate) fn answer(
        self: &Arc<Self>,
        sight: &Sight,
        request: &Request,
        arrival: Arrival<'_>,
    ) -> Either<Option<Datagram>, impl Future<Output = Option<Datagram>> + use<>> {
        let mut state = self.state();
        let Answer { reply, lease, displaced, .. } =
            state.decide(&self.app, sight, request, arrival);
        let savings = state.savings;
        drop(state);
        let Some(lease) = lease else { return Either::Left(reply) };
        let commit = |lease: Lease| {
            let has_ended = lease.expires_at <= self.app.now();
            let write =
                if has_ended { Write::LeaseEnd(lease, savings) } else { Write::Lease(lease) };
            self.app.journal.commit(write)
        };
        // If that one is not ended, it stands in the way of the new one.
        drop(displaced.map(commit));
        let (committed, desk) = (commit(lease), self.clone());
        Either::Right(async move {
            desk.app.counters.dhcp_dropped(match committed.await {
                Ok(None) => return reply,
                Ok(Some(rival)) => {
                    desk.state().leases.record(rival);
                    Dropped::LeasedElsewhere
                }
                Err(_) => Dropped::NotStored,
            });
            None
        })
    }
}

impl State {
    /// Answers, and tells the timeline.
    fn decide(
        &mut self,
        app: &App,
        Sight { directory, is_sure }: &Sight,
        request: &Request,
        arrival: Arrival<'_>,
    ) -> Answer {
        let (mac, now, nic) = (request.mac, app.now(), directory.nics.get(&request.mac));
        if !self.throttle.admits(mac, now) {
            return dropped(app, Dropped::Throttled);
        }
        // When the disk cannot keep up, strangers wait and hosts do not.
        if nic.is_none() && !app.journal.has_room() {
            return dropped(app, Dropped::NotStored);
        }
        let is_taken = |address: Ipv4Addr| {
            let address = IpAddr::V4(address);
            directory.holders.contains_key(&address) || directory.withheld.contains(&address)
        };
        let network = Network {
            revision: directory.revision.unwrap_or(-1),
            domain: directory.domain.as_ref(),
            subnets: &directory.subnets,
            nics: &directory.nics,
            is_taken: &is_taken,
            boot_url: &|machine| app.site.boot_url(Some(machine.into())),
            loader: |number, rom| Loader::for_architecture(number, rom).map(|it| it.name.as_str()),
        };
        let answer = lariat_dhcp::answer(request, arrival, &network, &mut self.leases, now);
        let mut answer = match answer {
            Ok(Answer { refuses: true, .. }) if !is_sure => dropped(app, Dropped::NotStored),
            Ok(answer) => answer,
            Err(Silence::OtherServerChosen(other)) if app.roster.has_fellow_at(other.into()) => {
                dropped(app, Dropped::FellowChosen)
            }
            Err(silence) => self.keep_silent(app, mac, &silence),
        };

        if let Some(Lease { address, kind: LeaseKind::Declined, .. }) = answer.lease {
            self.warn(app, format_args!("{mac} declined {address}: another machine is using it"));
        }
        if let Some(nic) = nic {
            for event in answer.events.drain(..) {
                timeline::note(app, Actor::Machine, nic.host, event);
            }
            if let Some(firmware) = answer.firmware {
                app.journal.post(Write::Firmware(nic.host, firmware));
            }
            if let Some(address) = answer.borrowed {
                app.directory.saw(nic.host, address.into());
            }
        } else if let Some(client) = request.booting() {
            let network = arrival.signs(request).first().copied().unwrap_or(Ipv4Addr::UNSPECIFIED);
            self.note_stranger(app, Stranger { mac, client, network, at: now });
        }
        answer
    }

    /// With the reason as an event, unless it is routine.
    fn keep_silent(&mut self, app: &App, mac: Mac, silence: &Silence) -> Answer {
        app.counters.dhcp_silence(silence);
        if let Silence::PoolFull { .. } = silence {
            self.warn(app, format_args!("{mac} got no address: {silence}"));
        }
        tracing::debug!(%mac, "no DHCP answer: {silence}");
        let other_server =
            if let Silence::OtherServerChosen(it) = silence { Some(*it) } else { None };
        let news = (!silence.is_routine() && *silence != Silence::UnknownMac)
            .then(|| Event::DhcpUnanswered { mac, reason: silence.to_string(), other_server });
        Answer { events: news.into_iter().collect(), ..Answer::default() }
    }

    /// It may be a host that boots from a NIC which nobody declared. Each is noted once a minute.
    fn note_stranger(&mut self, app: &App, stranger: Stranger) {
        let (minute, (noted_in, noted)) = (stranger.at.as_second() / 60, &mut self.strangers);
        if std::mem::replace(noted_in, minute) != minute {
            noted.clear();
        }
        if noted.len() < STRANGERS_A_MINUTE && noted.insert(stranger.mac) {
            app.journal.post(Write::Stranger(stranger.into()));
        }
    }

    /// Once a minute at most, so that no client can fill the log.
    fn warn(&mut self, app: &App, what: std::fmt::Arguments<'_>) {
        let minute = app.now().as_second() / 60;
        if std::mem::replace(&mut self.warned_in, minute) != minute {
            tracing::warn!("DHCP: {what}");
        }
    }
}

fn dropped(app: &App, why: Dropped) -> Answer {
    app.counters.dhcp_dropped(why);
    Answer::default()
}
