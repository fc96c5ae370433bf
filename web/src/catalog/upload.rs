//! Sending an image's files, which leads to the form that names them.

use askama::Template;
use axum::{
    Router,
    extract::{
        DefaultBodyLimit, Multipart,
        multipart::{MultipartError, MultipartRejection},
    },
    http::StatusCode,
    response::Response,
    routing::get,
};
use lariat_model::{access::Level, inventory::Family};
use lariat_server::{App, images};

use crate::{
    format::Message,
    page::{self, Result, Trouble},
    visitor::{Visitor, checked_parts, foreign_form},
};

/// Of all the files together, which go to the disk as they arrive.
const LARGEST: usize = 4_000_000_000;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/upload-image", get(blank).post(send).layer(DefaultBodyLimit::max(LARGEST)))
}

#[derive(Template)]
#[template(path = "catalog/upload.html")]
struct UploadPage<'a> {
    visitor: &'a Visitor,
}

async fn blank(visitor: Visitor) -> Response {
    visitor.show(&UploadPage { visitor: &visitor })
}

async fn send(visitor: Visitor, parts: Result<Multipart, MultipartRejection>) -> Result<Response> {
    visitor.operator().needs_site(Level::Admin)?;
    let mut parts = checked_parts(&visitor, parts, unread).await?;
    let mut files = ["kernel", "initramfs", "rootfs"].map(|key| (key, String::new()));
    for (key, digest) in &mut files {
        let part = parts.next_field().await.map_err(unread)?;
        let part = part.filter(|part| part.name() == Some(*key)).ok_or_else(foreign_form)?;
        if part.file_name().is_some_and(|name| !name.is_empty()) {
            match images::receive(&visitor.app, visitor.operator(), None, part).await {
                Ok(received) => *digest = received.to_string(),
                Err(why) => return Ok(visitor.report("/upload-image", Err(why))),
            }
        }
    }
    let [.., (_, rootfs)] = &files;
    let family = if rootfs.is_empty() { Family::Custom } else { Family::FedoraCoreos };
    let mut fields = vec![("family", family.as_str())];
    fields.extend(files.iter().map(|(key, digest)| (*key, digest.as_str())));
    let next = "The server has the files. Name the image and save it, to keep them.";
    Ok(visitor.report(&page::link("/add-image", &fields), Ok(next.into())))
}

fn unread(_: MultipartError) -> Trouble {
    let why = "The files did not arrive whole. Send them again, 4 GB at most.";
    Trouble::new(StatusCode::BAD_REQUEST, why)
}
