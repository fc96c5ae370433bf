//! Reads what is in the page cache on the spot. tokio's files go to another thread for each chunk
//! and copy it once more, which halves the speed of a download.

use std::{
    fs::{File, Metadata},
    future::{Ready, ready},
    io::{self, IoSliceMut, SeekFrom},
    os::unix::fs::FileExt,
    path::PathBuf,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::BoxFuture};
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::{
    io::{AsyncRead, AsyncSeek, ReadBuf},
    task::{JoinHandle, spawn_blocking},
};
use tower_http::services::fs;

#[derive(Clone)]
pub(crate) struct CacheFirst;

impl fs::Backend for CacheFirst {
    type File = Reader;
    type Metadata = Metadata;
    type OpenFuture = BoxFuture<'static, io::Result<Reader>>;
    type MetadataFuture = BoxFuture<'static, io::Result<Metadata>>;

    fn open(&self, path: PathBuf) -> Self::OpenFuture {
        let open = move || {
            let file = Arc::new(File::open(path)?);
            Ok(Reader { metadata: file.metadata()?, file, position: 0, from_disk: None })
        };
        async { spawn_blocking(open).await? }.boxed()
    }

    fn metadata(&self, path: PathBuf) -> Self::MetadataFuture {
        tokio::fs::metadata(path).boxed()
    }
}

pub(crate) struct Reader {
    file: Arc<File>,
    metadata: Metadata,
    position: u64,
    /// The read at `position`, if it has had to wait.
    from_disk: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

impl fs::File for Reader {
    type Metadata = Metadata;
    type MetadataFuture<'a> = Ready<io::Result<Metadata>>;

    fn metadata(&self) -> Self::MetadataFuture<'_> {
        ready(Ok(self.metadata.clone()))
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { file, position, from_disk, .. } = &mut *self;
        let room = buffer.initialize_unfilled();
        // Some file systems refuse NOWAIT, and Linux 5.9 and 5.10 give 0 before the end.
        let length = if from_disk.is_none()
            && let Ok(length @ 1..) =
                preadv2(&file, &mut [IoSliceMut::new(room)], *position, ReadWriteFlags::NOWAIT)
        {
            length
        } else {
            let reading = from_disk.get_or_insert_with(|| {
                let (file, position, mut bytes) = (file.clone(), *position, vec![0; room.len()]);
                spawn_blocking(move || {
                    let length = file.read_at(&mut bytes, position)?;
                    bytes.truncate(length);
                    Ok(bytes)
                })
            });
            let read = ready!(reading.poll_unpin(context));
            *from_disk = None;
            io::Read::read(&mut read??.as_slice(), room)?
        };
        buffer.advance(length);
        *position += length as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for Reader {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        // tower-http seeks only to the start of a range.
        let SeekFrom::Start(position) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        (self.position, self.from_disk) = (position, None);
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}
