//! DNS for hosts and their BMCs. The messages are hickory's. The sockets are served here, because
//! hickory-server puts no limit on connections or on the queries that it has in hand.

mod answer;
mod forward;
mod quota;
mod stream;
#[cfg(test)]
mod tests;
mod zone;

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpStream, UdpSocket},
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

use self::{
    answer::{Asker, Decision, Transport},
    forward::Forwarder,
    quota::Quota,
};
use crate::{App, directory};

pub(crate) const PORT: u16 = 53;

const LONGEST_QUERY: usize = 4_096;
const MOST_CONNECTIONS: usize = 128;
const MOST_CONNECTIONS_EACH: usize = 16;
/// Of one connection's queries. Beyond that, the next is not read yet.
const MOST_UNANSWERED: usize = 16;
/// For a whole query to arrive, and for a reply to be taken.
const TCP_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn bind(address: SocketAddr) -> io::Result<(UdpSocket, TcpListener)> {
    let (udp, tcp) = (std::net::UdpSocket::bind(address)?, std::net::TcpListener::bind(address)?);
    udp.set_nonblocking(true)?;
    tcp.set_nonblocking(true)?;
    Ok((UdpSocket::from_std(udp)?, TcpListener::from_std(tcp)?))
}

pub(crate) async fn serve(
    app: App,
    sockets: Vec<(UdpSocket, TcpListener)>,
    upstreams: Vec<SocketAddr>,
) -> io::Result<()> {
    let service = Arc::new(Service {
        app,
        forwarder: Forwarder::new(upstreams),
        connections: Quota::new(MOST_CONNECTIONS, MOST_CONNECTIONS_EACH),
    });
    let mut tasks = JoinSet::new();
    for (udp, tcp) in sockets {
        let server = udp.local_addr()?.ip();
        tasks.spawn(service.clone().serve_udp(Arc::new(udp), server));
        tasks.spawn(service.clone().serve_tcp(tcp, server));
    }
    // None of them ends but by a panic.
    Ok(tasks.join_next().await.transpose().map(drop)?)
}

struct Service {
    app: App,
    forwarder: Arc<Forwarder>,
    connections: Quota,
}

impl Service {
    async fn decide(&self, packet: &[u8], asker: Asker) -> Decision {
        let directory = directory::current(&self.app).await;
        answer::answer(packet, asker, &directory, self.forwarder.upstreams())
    }

    async fn serve_udp(self: Arc<Self>, socket: Arc<UdpSocket>, server: IpAddr) {
        let (mut packet, mut forwards) = ([0; LONGEST_QUERY], JoinSet::new());
        loop {
            let (length, from) = match socket.recv_from(&mut packet).await {
                Ok(received) => received,
                Err(error) => {
                    pause_after(&error).await;
                    continue;
                }
            };
            while forwards.try_join_next().is_some() {}
            let asker = Asker { client: from.ip(), server, transport: Transport::Udp };
            match self.decide(&packet[..length], asker).await {
                Decision::Silence => {}
                Decision::Reply(reply) => drop(socket.send_to(&reply, from).await),
                Decision::Forward(forward) => {
                    let (socket, reply) = (socket.clone(), self.forwarder.ask(forward, from.ip()));
                    forwards.spawn(async move { socket.send_to(&reply.await, from).await });
                }
            }
        }
    }

    async fn serve_tcp(self: Arc<Self>, listener: TcpListener, server: IpAddr) {
        let mut connections = JoinSet::new();
        loop {
            let (stream, from) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    pause_after(&error).await;
                    continue;
                }
            };
            while connections.try_join_next().is_some() {}
            let Some(share) = self.connections.take(from.ip()) else { continue };
            let asker = Asker { client: from.ip(), server, transport: Transport::Tcp };
            let service = self.clone();
            connections.spawn(async move {
                service.converse(stream, asker).await;
                drop(share);
            });
        }
    }

    /// Replies go out as they are ready (RFC 7766 section 6.2.1.1), so none waits for an upstream
    /// that was asked something else.
    async fn converse(&self, mut stream: TcpStream, asker: Asker) {
        stream.set_nodelay(true).ok();
        let (mut reader, mut writer) = stream.split();
        let (replies, mut ready) = mpsc::channel::<Vec<u8>>(MOST_UNANSWERED);
        let mut forwards = JoinSet::new();
        let read = async {
            let replies = replies;
            while let Ok(slot) = replies.clone().reserve_owned().await
                && let Ok(Ok(packet)) =
                    timeout(TCP_PATIENCE, stream::read(&mut reader, LONGEST_QUERY)).await
            {
                while forwards.try_join_next().is_some() {}
                match self.decide(&packet, asker).await {
                    Decision::Silence => break,
                    Decision::Reply(reply) => drop(slot.send(reply)),
                    Decision::Forward(forward) => {
                        let reply = self.forwarder.ask(forward, asker.client);
                        forwards.spawn(async move { drop(slot.send(reply.await)) });
                    }
                }
            }
        };
        let write = async move {
            while let Some(reply) = ready.recv().await
                && let Ok(Ok(())) = timeout(TCP_PATIENCE, stream::write(&mut writer, &reply)).await
            {
            }
        };
        tokio::join!(read, write);
    }
}

/// The usual cause is a lack of descriptors or of memory, which passes.
async fn pause_after(error: &io::Error) {
    tracing::warn!("DNS cannot receive: {error}");
    sleep(Duration::from_millis(100)).await;
}
