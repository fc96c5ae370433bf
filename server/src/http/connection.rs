//! The requests of one connection.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
};

use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, future::BoxFuture};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use lariat_model::revision::routes::WATCH;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::watch,
};
use tower::ServiceExt;

use super::{
    Peer,
    gate::Pass,
    pace::{KIB_A_SECOND, Paced},
    problem::{last_word, problem},
    room::Ticket,
};
use crate::{Error, console::Tether, counters::Refused};

const LARGEST_HEAD: usize = 64 << 10;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// With TLS or without.
pub(super) type Stream = Box<dyn Duplex>;

pub(super) async fn serve(stream: Stream, peer: Peer, pass: Pass, router: &Router) {
    let (pass, anchor) = (Arc::new(pass), watch::Sender::new(()));
    let gate = &pass.gate;
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        request.extensions_mut().insert(Tether(anchor.subscribe()));
        answer(request, pass.clone(), router.clone())
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(gate.limits.head)
        .max_buf_size(LARGEST_HEAD)
        .max_header_size(LARGEST_HEAD)
        // Older iPXE builds and some firmware match header names with their case.
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let ended = tokio::select! {
        biased;
        () = gate.closing() => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
        ended = &mut connection => ended,
    };

    // A connection that is merely idle is told nothing: it could take that for its next reply.
    let half_sent = (connection.into_parts())
        .and_then(|parts| (!parts.read_buf.is_empty()).then(|| parts.io.into_inner()));
    if let Err(error) = &ended {
        tracing::debug!(%error, peer = %peer.address, "a connection ended badly");
    }
    match (ended, half_sent) {
        (Err(error), Some(stream)) if error.is_timeout() => {
            gate.app.counters.refused(Refused::TooSlow);
            let why = format!("a request's head must arrive within {:?}", gate.limits.head);
            Box::pin(turn_away(stream, StatusCode::REQUEST_TIMEOUT, why)).await;
        }
        (Err(error), _) if error.is_parse_too_large() => {
            gate.app.counters.refused(Refused::TooLarge);
        }
        _ => {}
    }
    // A WebSocket goes on in a task of its own, and keeps its place among the connections.
    tokio::select! {
        () = anchor.closed() => {}
        () = gate.closing() => {}
    }
}

pub(super) async fn turn_away(mut stream: Stream, status: StatusCode, why: String) {
    if stream.write_all(last_word(status, why).as_bytes()).await.is_ok() {
        _ = stream.shutdown().await;
    }
}

fn answer(
    mut request: Request<Incoming>,
    pass: Arc<Pass>,
    router: Router,
) -> BoxFuture<'static, Result<Response, Infallible>> {
    let (gate, ticket) = (pass.gate.clone(), Ticket::new(pass));
    request.extensions_mut().insert(ticket.clone());
    let yields_to_a_stop = [WATCH, "/readyz"].contains(&request.uri().path());
    let request = request.map(|body| Paced::new(body, gate.limits.body));
    let was_too_slow = request.body().was_too_slow.clone();
    let mut answering = router.oneshot(request);
    async move {
        let Ok(response) = tokio::select! {
            biased;
            () = gate.closing(), if yields_to_a_stop => {
                return Ok(Error::Unavailable("this server is stopping".into()).into_response());
            }
            response = &mut answering => response,
        };
        drop(ticket);
        if response.status() == StatusCode::PAYLOAD_TOO_LARGE {
            gate.app.counters.refused(Refused::TooLarge);
        } else if was_too_slow.load(Ordering::Relaxed) && response.status().is_client_error() {
            gate.app.counters.refused(Refused::TooSlow);
            let why = format!(
                "the body came too slowly: send {KIB_A_SECOND} KiB a second, with no pause of {:?}",
                gate.limits.body
            );
            return Ok(problem(StatusCode::REQUEST_TIMEOUT, why));
        }
        Ok(response)
    }
    .boxed()
}
