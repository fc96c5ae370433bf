//! Accepts connections, within limits.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use lariat_model::event::Event;
use rustls::{AlertDescription as Alert, Error::AlertReceived};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::Peer;
use crate::{
    App,
    console::Tether,
    directory,
    pki::ClientCertificate,
    timeline::{self, Actor},
};

const MOST_CONNECTIONS: usize = 16_384;
const LARGEST_HEAD: usize = 64 << 10;
/// For a TLS handshake, for a request's head, and for an idle connection.
const PATIENCE: Duration = Duration::from_secs(20);
/// For a peer that has stopped taking what it is sent, as one that lost power has.
const DEAD_AFTER: Duration = Duration::from_secs(120);

/// How much may wait in a socket for its turn on the wire. Without a limit each download queues
/// megabytes, which take the kernel's memory and have left the CPU's cache before they are sent.
/// What is in flight is not counted, so this does not slow a distant peer.
const MOST_UNSENT: u32 = 128 << 10;

/// To drop this future closes the port and every connection.
pub(crate) async fn serve(listener: TcpListener, tls: Option<(TlsAcceptor, App)>, router: Router) {
    let (room, mut connections) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), JoinSet::new());
    while let Ok(place) = room.clone().acquire_owned().await {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((stream, from)) => {
                let peer = Peer {
                    address: from.ip().to_canonical(),
                    tls: tls.is_some(),
                    certificate: None,
                };
                let (tls, router) = (tls.clone(), router.clone());
                connections.spawn(async move {
                    connection(stream, peer, tls, router).await;
                    drop(place);
                });
            }
            // Most likely out of file descriptors, which closing connections will give back.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

async fn connection(
    stream: TcpStream,
    peer: Peer,
    tls: Option<(TlsAcceptor, App)>,
    router: Router,
) {
    // These fail only on a connection that is already closed.
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_notsent_lowat(MOST_UNSENT);
    _ = SockRef::from(&stream).set_tcp_user_timeout(Some(DEAD_AFTER));
    _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(DEAD_AFTER));
    let Some((tls, app)) = tls else { return requests(stream, peer, router).await };
    match tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
        Ok(Ok(stream)) => {
            let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
            let certificate = chain.first().and_then(|der| ClientCertificate::from_der(der));
            requests(stream, Peer { certificate, ..peer }, router).await;
        }
        Ok(Err(error)) => note_distrust(&app, peer, error).await,
        Err(_) => {}
    }
}

/// An agent that rejects the server's certificate can say so only by its alert.
async fn note_distrust(app: &App, peer: Peer, error: std::io::Error) {
    let by_its_clock = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(AlertReceived(Alert::CertificateExpired)) => true,
        Some(AlertReceived(Alert::BadCertificate | Alert::UnknownCA)) => false,
        _ => return,
    };
    if let Some(host) = directory::host_at(app, peer.address).await {
        timeline::note(app, Actor::Machine, host, Event::CertificateDistrusted { by_its_clock });
    }
}

async fn requests(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: Router,
) {
    let anchor = watch::Sender::new(());
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        request.extensions_mut().insert(Tether(anchor.subscribe()));
        router.clone().oneshot(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LARGEST_HEAD);
    // Older iPXE builds and some firmware match header names with their case.
    http.title_case_headers(true);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await {
        tracing::debug!(%error, peer = %peer.address, "a connection ended badly");
    }
    // A WebSocket goes on in a task of its own, and keeps its place among the connections.
    anchor.closed().await;
}
