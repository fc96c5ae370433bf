//! Takes in local files. An `apply` that names them follows.

use std::{fmt::Display, io, path::Path};

use axum::body::Bytes;
use futures_util::{Stream, StreamExt};
use lariat_model::{Digest, Size, access::Level, hash::narrow};
use ring::digest::{Context, SHA256};
use tokio::io::AsyncWriteExt;

use super::await_blobs;
use crate::{
    App, Error, Result,
    access::Operator,
    blobs::{self, Health},
    servers,
};

/// Whether the server has this file, undamaged. Who hears that it has will not upload it.
pub(crate) async fn has_file(app: &App, operator: &Operator, digest: Digest) -> Result<bool> {
    operator.needs_site(Level::Admin)?;
    if app.blobs.has(digest) {
        await_blobs(app, &[digest]).await?;
    }
    Ok(app.blobs.verify(digest).await.is_ok_and(|health| health == Health::Intact))
}

/// Keeps a file if it arrives whole, with the SHA-256 if one was promised. Gives its SHA-256.
pub async fn receive(
    app: &App,
    operator: &Operator,
    promised: Option<Digest>,
    mut body: impl Stream<Item = Result<Bytes, impl Display + Send>> + Unpin + Send,
) -> Result<Digest> {
    operator.needs_site(Level::Admin)?;
    let mut hash = Context::new(&SHA256);
    let temporary = app.blobs.upload_file().map_err(unwritable)?;
    let mut file = tokio::fs::File::from_std(temporary.reopen().map_err(unwritable)?);
    let mut size = 0;
    let broke_off = |error| Error::Invalid(format!("the upload broke off: {error}"));
    while let Some(chunk) = body.next().await.transpose().map_err(broke_off)? {
        size += chunk.len() as u64;
        if size > blobs::LARGEST {
            return Err(Error::TooLarge(format!(
                "a file may have {} at most",
                Size(blobs::LARGEST)
            )));
        }
        if promised.is_none() {
            hash.update(&chunk);
        }
        file.write_all(&chunk).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    let digest = promised.unwrap_or_else(|| narrow(hash.finish()));
    await_blobs(app, &[digest]).await?;
    match app.blobs.adopt(temporary.path(), digest).await.map_err(unwritable)? {
        // The `apply` may go to another server.
        actual if actual == digest => servers::note(app).await.map(|()| digest),
        actual => {
            Err(Error::Invalid(format!("what arrived is {actual}, not {digest}: send it again")))
        }
    }
}

/// As [`receive`], for a file on this machine.
pub(crate) async fn copy_in(app: &App, digest: Digest, path: &Path) -> Result<()> {
    await_blobs(app, &[digest]).await?;
    let copy = async {
        if app.blobs.verify(digest).await? != Health::Intact {
            let temporary = app.blobs.upload_file()?;
            tokio::fs::copy(path, temporary.path()).await?;
            app.blobs.adopt(temporary.path(), digest).await?;
        }
        Ok(())
    };
    copy.await.map_err(unwritable)?;
    servers::note(app).await
}

fn unwritable(error: io::Error) -> Error {
    Error::Unavailable(format!("cannot write to the data folder: {error}"))
}
