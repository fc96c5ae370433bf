//! Accepts connections, within limits.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{Router, http::StatusCode};
use lariat_model::event::Event;
use rustls::{AlertDescription as Alert, Error::AlertReceived};
use tokio::{net::TcpListener, task::JoinSet, time::timeout};
use tokio_rustls::TlsAcceptor;

use super::{
    Gate, Peer,
    connection::{self, Stream},
    gate::{Client, Pass},
    socket::Socket,
};
use crate::{
    App,
    counters::Refused,
    directory,
    pki::ClientCertificate,
    timeline::{self, Actor},
};

/// An agent holds one, and opens another to check in.
const MOST_CONNECTIONS: usize = 32_768;

struct Port {
    gate: Arc<Gate>,
    tls: Option<TlsAcceptor>,
    router: Router,
}

/// Ends when the gate has closed, and the requests under way have ended or had their time. To drop
/// it closes the port and every connection.
pub(crate) async fn serve(
    gate: Arc<Gate>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
) {
    let is_tls = tls.is_some();
    let open = gate.app.counters.connections(is_tls);
    let (port, mut connections) = (Arc::new(Port { gate, tls, router }), JoinSet::new());
    let gate = &port.gate;
    loop {
        open.set(connections.len() as i64);
        let next = async { (gate.files.clone().acquire_owned().await, listener.accept().await) };
        let (file, accepted) = tokio::select! {
            biased;
            () = gate.closing() => break,
            Some(_) = connections.join_next() => continue,
            next = next, if connections.len() < MOST_CONNECTIONS => next,
        };
        match accepted {
            Ok((stream, from)) => {
                let (port, socket) = (port.clone(), Socket::new(stream, gate.limits.reply));
                connections.spawn(async move {
                    // Boxed, so that a connection does not keep the memory of its handshake.
                    let opened = Box::pin(port.open(socket, from.ip().to_canonical())).await;
                    if let Some((stream, peer, pass)) = opened {
                        connection::serve(stream, peer, pass, &port.router).await;
                    }
                    drop(file);
                });
                // Work that has begun goes first. Behind a whole fleet's handshakes, each step of a
                // transaction would wait for them all; here they wait in the kernel, at no cost.
                if is_tls {
                    tokio::task::yield_now().await;
                }
            }
            // Most likely out of file descriptors, which closing connections will give back.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
    drop(listener);
    let draining = async { while connections.join_next().await.is_some() {} };
    if timeout(gate.limits.grace, draining).await.is_err() {
        tracing::warn!(connections = connections.len(), "cutting off requests that have not ended");
    }
    connections.shutdown().await;
}

impl Port {
    async fn open(&self, socket: Socket, address: IpAddr) -> Option<(Stream, Peer, Pass)> {
        let gate = &self.gate;
        let refuse = || gate.app.counters.refused(Refused::Connections);
        let mut pass = gate.admit(Client::Address(address));
        let _turn = match pass {
            Some(_) => None,
            None => Some(gate.refusals.try_acquire().inspect_err(|_| refuse()).ok()?),
        };
        let (stream, certificate) = match &self.tls {
            None => (Box::new(socket) as Stream, None),
            Some(tls) => tokio::select! {
                secured = self.handshake(tls, socket, address) => secured?,
                () = gate.closing() => return None,
            },
        };
        if let Some(certificate) = certificate {
            pass = gate.admit(Client::Key(certificate.key_hash));
        }
        let Some(pass) = pass else {
            refuse();
            let most = gate.limits.connections_of_a_client;
            let why = format!("a client may have {most} connections at most: close some");
            connection::turn_away(stream, StatusCode::TOO_MANY_REQUESTS, why).await;
            return None;
        };
        Some((stream, Peer { address, tls: self.tls.is_some(), certificate }, pass))
    }

    async fn handshake(
        &self,
        tls: &TlsAcceptor,
        socket: Socket,
        address: IpAddr,
    ) -> Option<(Stream, Option<ClientCertificate>)> {
        let Gate { app, limits, .. } = &*self.gate;
        match timeout(limits.head, tls.accept(socket)).await {
            Ok(Ok(stream)) => {
                let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
                let certificate = chain.first().and_then(|der| ClientCertificate::from_der(der));
                return Some((Box::new(stream), certificate));
            }
            Ok(Err(error)) => note_distrust(app, address, error).await,
            Err(_) => app.counters.refused(Refused::TooSlow),
        }
        None
    }
}

/// An agent that rejects the server's certificate can say so only by its alert.
async fn note_distrust(app: &App, address: IpAddr, error: std::io::Error) {
    let by_its_clock = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(AlertReceived(Alert::CertificateExpired)) => true,
        Some(AlertReceived(Alert::BadCertificate | Alert::UnknownCA)) => false,
        _ => return,
    };
    if let Some(host) = directory::host_at(app, address).await {
        timeline::note(app, Actor::Machine, host, Event::CertificateDistrusted { by_its_clock });
    }
}
