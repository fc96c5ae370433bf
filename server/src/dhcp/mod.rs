//! DHCPv4, for the hosts in the inventory and on the interfaces that the operator named.

mod answer;
mod client;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, SocketAddrV4},
    sync::{Arc, Mutex, PoisonError},
};

use answer::{Answer, Network, answer};
use client::Client;
use lariat_model::event::Event;
use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;
use wire::Request;

use crate::{
    App, Result,
    directory::{self, Directory},
    store::{Lease, Write},
    timeline::{self, Actor},
};

/// The leases, shared by all interfaces.
#[derive(Clone)]
pub(crate) struct Leases(Arc<Mutex<HashMap<Ipv4Addr, Lease>>>);

impl Leases {
    pub(crate) async fn load(app: &App) -> Result<Self> {
        let leases = app.store.read().await?.leases(app.now()).await?;
        Ok(Self(Arc::new(Mutex::new(
            leases.into_iter().map(|lease| (lease.address, lease)).collect(),
        ))))
    }
}

/// Without `SO_REUSEADDR`, so that another DHCP server on the interface is an error and not a race.
pub(crate) fn bind(interface: &str) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.bind_device(Some(interface.as_bytes()))?;
    socket.set_broadcast(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, dhcproto::v4::SERVER_PORT).into())?;
    UdpSocket::from_std(socket.into())
}

/// `link` is the interface's addresses.
pub(crate) async fn serve(
    app: App,
    leases: Leases,
    socket: UdpSocket,
    link: Vec<Ipv4Addr>,
) -> io::Result<()> {
    let (socket, mut packet) = (Arc::new(socket), [0; 4_096]);
    loop {
        let length = socket.recv(&mut packet).await?;
        let Some(request) = Request::decode(&packet[..length]) else { continue };
        let directory = directory::current(&app).await;
        let Answer { reply, lease, .. } = decide(&app, &directory, &leases, &link, &request);

        let reply = reply.map(|(reply, to)| (reply.encode(&request), to));
        match lease.map(|lease| app.journal.commit(Write::Lease(lease))) {
            None => send(&socket, reply).await,
            // The next packet does not wait for this one's disk. If the write fails, the client
            // hears nothing and asks again.
            Some(committed) => {
                let socket = socket.clone();
                tokio::spawn(async move {
                    if committed.await.is_ok() {
                        send(&socket, reply).await;
                    }
                });
            }
        }
    }
}

/// Answers, and tells the timeline.
fn decide(
    app: &App,
    directory: &Directory,
    leases: &Leases,
    link: &[Ipv4Addr],
    request: &Request,
) -> Answer {
    let mut leases = leases.0.lock().unwrap_or_else(PoisonError::into_inner);
    let network = Network { directory, leases: &leases, site: &app.site, link };
    let mut answer = answer(request, &network, app.now()).unwrap_or_else(|silence| {
        tracing::debug!(mac = %request.mac, "no DHCP answer: {silence}");
        let unanswered = Event::DhcpUnanswered { mac: request.mac, reason: silence.to_string() };
        Answer { events: vec![unanswered], ..Answer::default() }
    });
    leases.extend(answer.lease.map(|lease| (lease.address, lease)));

    if let Some(nic) = directory.nics.get(&request.mac) {
        answer
            .events
            .drain(..)
            .for_each(|event| timeline::note(app, Actor::Machine, nic.host, event));
        if let Some(firmware) =
            Client::of(request).firmware().filter(|_| answer.lease.is_some() && !nic.is_bmc)
        {
            app.journal.post(Write::Firmware(nic.host, firmware));
        }
    }
    answer
}

async fn send(socket: &UdpSocket, reply: Option<(Vec<u8>, SocketAddrV4)>) {
    if let Some((packet, to)) = reply
        && let Err(error) = socket.send_to(&packet, to).await
    {
        tracing::debug!(%to, %error, "cannot send a DHCP reply");
    }
}
