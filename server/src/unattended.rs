//! Foreman's `/unattended` routes, for custom installers, on both web ports.
//!
//! Foreman also finds a host by its MAC or address, which anyone can claim. Here only the token
//! counts.

use axum::{
    Extension, Router,
    body::Body,
    extract::{Path, RawQuery, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::StreamExt;

use crate::{App, Error, Peer, Result, provision::unattended::Attempt};

/// The end of a log is what tells, so this much of that is kept while the rest goes by.
const LOG_KEPT: usize = 64 << 10;
const LOG_READ: usize = 16 << 20;

pub(crate) fn routes(app: &App) -> Router {
    Router::new()
        .route("/unattended/provision", get(provision))
        .route("/unattended/built", get(built).post(built))
        .route("/unattended/failed", get(failed).post(failed))
        // cloud-init adds a file's name to the end of its URL, so there the token is in the path.
        .route("/unattended/nocloud/{token}/{file}", get(nocloud))
        .with_state(app.clone())
}

async fn attempt(app: &App, RawQuery(query): RawQuery) -> Result<Attempt> {
    let query = query.unwrap_or_default();
    let token = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "token");
    let missing = || Error::NotFound("give the build's token, as `?token=`".into());
    Attempt::find(app, &token.ok_or_else(missing)?.1).await
}

fn reply(status: StatusCode, text: String) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::CACHE_CONTROL, "no-store")];
    (status, headers, text).into_response()
}

/// Foreman says 405 to a host that is not building.
fn file(text: Result<String>) -> Response {
    match text {
        Ok(text) => reply(StatusCode::OK, text),
        Err(Error::Conflict(why)) => reply(StatusCode::METHOD_NOT_ALLOWED, format!("{why}\n")),
        Err(error) => reply(error.status(), format!("{error}\n")),
    }
}

/// A HEAD tells only whether the token is known, and so gets 200 where a report gets 201.
fn receipt(method: &Method, taken: Result<()>) -> Response {
    match taken {
        Ok(()) if method == Method::HEAD => reply(StatusCode::OK, String::new()),
        Ok(()) => reply(StatusCode::CREATED, String::new()),
        Err(error) => reply(error.status(), format!("{error}\n")),
    }
}

async fn answer(app: &App, peer: Peer, method: &Method, attempt: Attempt) -> Result<String> {
    match *method {
        Method::HEAD => attempt.check_grant(app).map(|()| String::new()),
        _ => attempt.answer(app, peer.address).await,
    }
}

async fn provision(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    method: Method,
    query: RawQuery,
) -> Response {
    file(async { answer(&app, peer, &method, attempt(&app, query).await?).await }.await)
}

async fn nocloud(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    method: Method,
    Path((token, name)): Path<(String, String)>,
) -> Response {
    let text = async {
        let attempt = Attempt::find(&app, &token).await?;
        attempt.check_grant(&app)?;
        match name.as_str() {
            "user-data" => answer(&app, peer, &method, attempt).await,
            "meta-data" => Ok(format!("instance-id: {}\n", attempt.instance_id())),
            // cloud-init asks ten times for a file that is not found.
            "vendor-data" | "network-config" => Ok(String::new()),
            _ => Err(Error::NotFound("there is no such file".into())),
        }
    };
    file(text.await)
}

async fn built(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    method: Method,
    query: RawQuery,
) -> Response {
    let taken = match attempt(&app, query).await {
        Ok(attempt) if method != Method::HEAD => attempt.built(&app, peer.address).await,
        found => found.map(drop),
    };
    receipt(&method, taken)
}

async fn failed(State(app): State<App>, method: Method, query: RawQuery, body: Body) -> Response {
    let taken = match attempt(&app, query).await {
        Ok(attempt) if method != Method::HEAD => attempt.failed(&app, &end_of(body).await).await,
        found => found.map(drop),
    };
    receipt(&method, taken)
}

/// A log that is too long or breaks off still reports a failure.
async fn end_of(log: Body) -> String {
    let (mut chunks, mut kept, mut read) = (log.into_data_stream(), Vec::new(), 0);
    while read < LOG_READ
        && let Some(Ok(chunk)) = chunks.next().await
    {
        read += chunk.len();
        kept.extend_from_slice(&chunk);
        if kept.len() > 2 * LOG_KEPT {
            kept.drain(..kept.len() - LOG_KEPT);
        }
    }
    String::from_utf8_lossy(&kept[kept.len().saturating_sub(LOG_KEPT)..]).into_owned()
}
