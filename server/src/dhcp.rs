//! DHCP's sockets, on the interfaces that the operator named. [`lariat_dhcp`] decides the answers.

use std::{
    collections::HashSet,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use lariat_dhcp::{Answer, Arrival, Datagram, Leases, Network, Request, Silence, Throttle};
use lariat_model::{Mac, event::Event, explain::Stranger, lease::LeaseKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{Domain, Socket, Type};
use tokio::{net::UdpSocket, sync::oneshot, task::JoinSet};

use crate::{
    App,
    directory::{self, Directory},
    loaders::Loader,
    store::{Lease, Write},
    timeline::{self, Actor},
};

/// For a hall that powers on at once. The kernel gives no more than `net.core.rmem_max` and `wmem_max`.
const BUFFER: usize = 4 << 20;
const STRANGERS_A_MINUTE: usize = 120;

/// Port 67 or 4011 of one interface.
pub(crate) struct Listener {
    socket: std::net::UdpSocket,
    link: Vec<Ipv4Addr>,
    is_proxy_port: bool,
}

/// What all interfaces share.
struct State {
    leases: Leases,
    throttle: Throttle,
    /// The last minute in which the log heard of trouble with a pool.
    warned_in: i64,
    /// A minute, and those that were noted in it.
    strangers: (i64, HashSet<Mac>),
}

/// Without `SO_REUSEADDR`, so that another DHCP server on the interface is an error and not a race.
pub(crate) fn bind(interface: &str, link: &[Ipv4Addr], port: u16) -> io::Result<Listener> {
    let socket = broadcast_socket(interface)?;
    socket.set_recv_buffer_size(BUFFER)?;
    socket.set_send_buffer_size(BUFFER)?;
    socket.bind(&SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port).into())?;
    let is_proxy_port = port == lariat_dhcp::PROXY_PORT;
    Ok(Listener { socket: socket.into(), link: link.into(), is_proxy_port })
}

/// It hears and reaches this one interface.
pub(crate) fn broadcast_socket(interface: &str) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.bind_device(Some(interface.as_bytes()))?;
    socket.set_broadcast(true)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// On a thread of its own, so that it does not queue behind the downloads in their runtime.
pub(crate) async fn serve(
    app: App,
    leases: Vec<Lease>,
    listeners: Vec<Listener>,
) -> io::Result<()> {
    let (leases, throttle) = (leases.into_iter().collect(), Throttle::default());
    let state = Arc::new(Mutex::new(State {
        leases,
        throttle,
        warned_in: 0,
        strangers: Default::default(),
    }));
    let (mut outcome, ended) = oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name("dhcp".into()).spawn(move || {
        let failure = runtime.block_on(async {
            let listening = listeners.into_iter().map(|it| listen(app.clone(), state.clone(), it));
            let mut tasks: JoinSet<_> = listening.collect();
            tokio::select! {
                failure = tasks.join_next() => failure,
                () = outcome.closed() => None,
            }
        });
        _ = outcome.send(failure);
    })?;
    ended.await.map_err(io::Error::other)?.map_or(Ok(()), |failure| failure?)
}

async fn listen(app: App, state: Arc<Mutex<State>>, listener: Listener) -> io::Result<()> {
    let Listener { socket, link, is_proxy_port } = listener;
    let (socket, mut packet) = (Arc::new(UdpSocket::from_std(socket)?), [0; 4_096]);
    loop {
        let (length, SocketAddr::V4(from)) = socket.recv_from(&mut packet).await? else { continue };
        let Some(request) = Request::decode(&packet[..length]) else { continue };
        let arrival = Arrival { link: &link, from, on_proxy_port: is_proxy_port };
        let directory = directory::current(&app).await;
        let Answer { reply, lease, .. } = lock(&state).decide(&app, &directory, &request, arrival);

        let is_stranger = !directory.nics.contains_key(&request.mac);
        match lease.map(|lease| app.journal.commit(Write::Lease(lease))) {
            None => send(&socket, reply, is_stranger),
            // The next packet does not wait for this one's disk. If the write fails, or another
            // server has leased the address, the client hears nothing and asks again.
            Some(committed) => {
                let (socket, state) = (socket.clone(), state.clone());
                tokio::spawn(async move {
                    match committed.await {
                        Ok(None) => send(&socket, reply, is_stranger),
                        Ok(Some(rival)) => drop(lock(&state).leases.record(rival)),
                        Err(_) => {}
                    }
                });
            }
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    /// Answers, and tells the timeline.
    fn decide(
        &mut self,
        app: &App,
        directory: &Directory,
        request: &Request,
        arrival: Arrival<'_>,
    ) -> Answer {
        let (mac, now, nic) = (request.mac, app.now(), directory.nics.get(&request.mac));
        // When the disk cannot keep up, strangers wait and hosts do not.
        if !self.throttle.admits(mac, now) || (nic.is_none() && !app.journal.has_room()) {
            return Answer::default();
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
        let mut answer = answer.unwrap_or_else(|silence| {
            if let Silence::PoolFull { .. } = silence {
                self.warn(app, format_args!("{mac} got no address: {silence}"));
            }
            tracing::debug!(%mac, "no DHCP answer: {silence}");
            let is_news = nic.is_some() && !silence.is_routine();
            let other_server =
                if let Silence::OtherServerChosen(it) = silence { Some(it) } else { None };
            let news = is_news.then(|| Event::DhcpUnanswered {
                mac,
                reason: silence.to_string(),
                other_server,
            });
            Answer { events: news.into_iter().collect(), ..Answer::default() }
        });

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

/// Never waits. A reply to an address that does not answer ARP stays in the socket's buffer for
/// seconds, so strangers get only the half of it that `poll` calls writable.
fn send(socket: &UdpSocket, reply: Option<Datagram>, is_stranger: bool) {
    let mut writable = [PollFd::new(socket, PollFlags::OUT)];
    let mut has_room = || poll(&mut writable, Some(&Timespec::default())) == Ok(1);
    if let Some(Datagram { bytes, to }) = reply.filter(|_| !is_stranger || has_room())
        && let Err(error) = socket2::SockRef::from(socket).send_to(&bytes, &to.into())
    {
        tracing::debug!(%to, %error, "cannot send a DHCP reply");
    }
}
