//! Sends files, with HEAD and ranges.

use std::path::PathBuf;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderValue, header},
    response::Response,
};
use tower::ServiceExt;
use tower_http::services::{ServeDir, ServeFile};

/// Larger chunks are no faster, and cost that much for each of a rack's downloads.
const CHUNK: usize = 64 << 10;

pub(crate) fn folder(path: PathBuf) -> ServeDir {
    ServeDir::new(path).with_buf_chunk_size(CHUNK).append_index_html_on_directories(false)
}

/// For a file that never changes.
pub(crate) async fn blob(path: PathBuf, request: Request) -> Response {
    file(path, "application/octet-stream", request).await
}

pub(crate) async fn file(path: PathBuf, kind: &'static str, request: Request) -> Response {
    let Ok(mut response) = ServeFile::new(path).with_buf_chunk_size(CHUNK).oneshot(request).await;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    // The same URL is another release's file in the next build.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.map(Body::new)
}
