//! Sends files, with HEAD and ranges.

mod cached;
mod mapped;

use std::path::PathBuf;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderValue, Method, StatusCode, header},
    response::Response,
};
use cached::CacheFirst;
use futures_util::StreamExt;
use tokio::sync::SemaphorePermit;
use tower::ServiceExt;
use tower_http::services::{ServeDir, ServeFile, fs::DefaultServeDirFallback};

/// Larger chunks are little faster, and cost that much for each of a rack's downloads.
const CHUNK: usize = 128 << 10;

/// The operator may rewrite these files at any time, so they are read and never mapped.
pub(crate) fn folder(path: PathBuf) -> ServeDir<DefaultServeDirFallback, CacheFirst> {
    ServeDir::with_backend(path, CacheFirst)
        .with_buf_chunk_size(CHUNK)
        .append_index_html_on_directories(false)
}

/// The whole blob. `turn` is held until it has been sent.
pub(crate) async fn blob_in_turn(path: PathBuf, turn: SemaphorePermit<'static>) -> Response {
    let hold = move |_: &_| _ = turn.num_permits();
    let response = blob(path, Request::default()).await;
    response.map(|body| Body::from_stream(body.into_data_stream().inspect(hold)))
}

/// For a file that never changes. It gets the answer that any file does, with a faster body.
pub(crate) async fn blob(path: PathBuf, request: Request) -> Response {
    let is_download = request.method() == Method::GET;
    let mut response = file(path.clone(), "application/octet-stream", request).await;
    if is_download && let Some((start, length)) = promised_bytes(&response) {
        match mapped::body(path, start, length).await {
            Ok(body) => *response.body_mut() = body,
            // The first body has the file open, so it serves even for one that was just pruned.
            Err(error) => tracing::debug!(%error, "cannot map a blob, so it is read"),
        }
    }
    response
}

pub(crate) async fn file(path: PathBuf, kind: &'static str, request: Request) -> Response {
    let Ok(mut response) = ServeFile::new(path).with_buf_chunk_size(CHUNK).oneshot(request).await;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    // The same URL is another release's file in the next build.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.map(Body::new)
}

/// Where in the file the response's body starts, and its length.
fn promised_bytes(response: &Response) -> Option<(usize, usize)> {
    let text = |name| response.headers().get(name)?.to_str().ok();
    let start = match response.status() {
        StatusCode::OK => 0,
        StatusCode::PARTIAL_CONTENT => {
            text(header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()?
        }
        _ => return None,
    };
    Some((start, text(header::CONTENT_LENGTH)?.parse().ok()?))
}
