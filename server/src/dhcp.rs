//! DHCP's sockets, on the interfaces that the operator named. [`lariat_dhcp`] decides the answers.

pub(crate) mod desk;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::Arc,
};

use desk::{Desk, Reading};
use futures_util::future::Either;
use lariat_dhcp::{Arrival, Datagram, Request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{Domain, Socket, Type};
use tokio::{net::UdpSocket, sync::oneshot, task::JoinSet};

use crate::{App, counters::Dropped, store::Lease};

/// For a hall that powers on at once. The kernel gives no more than `net.core.rmem_max` and `wmem_max`.
const BUFFER: usize = 4 << 20;
/// Requests that share one reading of what the other servers have leased.
const MOST_AT_ONCE: usize = 512;

/// Port 67 or 4011 of one interface.
pub(crate) struct Listener {
    socket: std::net::UdpSocket,
    link: Vec<Ipv4Addr>,
    is_proxy_port: bool,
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
    let at_once = if app.store.is_shared() { MOST_AT_ONCE } else { 1 };
    let desk = Desk::new(app.clone(), leases);
    let (mut outcome, ended) = oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name("dhcp".into()).spawn(move || {
        let failure = runtime.block_on(async {
            let listening =
                listeners.into_iter().map(|it| listen(app.clone(), desk.clone(), at_once, it));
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

async fn listen(app: App, desk: Arc<Desk>, at_once: usize, listener: Listener) -> io::Result<()> {
    let Listener { socket, link, is_proxy_port } = listener;
    let (socket, mut packet) = (Arc::new(UdpSocket::from_std(socket)?), [0; 4_096]);
    let (mut requests, mut reading) = (Vec::new(), Reading::default());
    loop {
        for number in 0..at_once {
            let (length, from) = match number {
                0 => socket.recv_from(&mut packet).await?,
                _ => match socket.try_recv_from(&mut packet) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    received => received?,
                },
            };
            app.counters.dhcp_packet();
            match (Request::decode(&packet[..length]), from) {
                (Some(request), SocketAddr::V4(from)) => requests.push((request, from)),
                _ => app.counters.dhcp_dropped(Dropped::Malformed),
            }
        }
        if requests.is_empty() {
            continue;
        }
        let sight = desk.look(&mut reading).await;
        for (request, from) in requests.drain(..) {
            let arrival = Arrival { link: &link, from, on_proxy_port: is_proxy_port };
            let is_stranger = !sight.directory.nics.contains_key(&request.mac);
            match desk.answer(&sight, &request, arrival) {
                Either::Left(reply) => send(&socket, reply, is_stranger),
                // The next packet does not wait for this one's disk.
                Either::Right(reply) => {
                    let socket = socket.clone();
                    tokio::spawn(async move { send(&socket, reply.await, is_stranger) });
                }
            }
            // Or a flood would keep those replies, and the other interfaces, waiting.
            tokio::task::coop::consume_budget().await;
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
