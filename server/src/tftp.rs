//! TFTP, read-only: the iPXE loaders, and what the operator puts in `DIR/files/`.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, Read},
    net::{IpAddr, SocketAddr, UdpSocket},
    path::{Path, PathBuf},
    pin::{Pin, pin},
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use async_tftp::{
    packet,
    server::{Handler, TftpServerBuilder},
};
use futures_util::{future, io::AsyncRead};
use lariat_model::{Size, event::Event, text};
use tokio::{runtime::Handle, sync::oneshot};

use crate::{
    App, directory,
    loaders::Loader,
    timeline::{self, Actor},
};

/// What fits an Ethernet frame. Some firmware asks for more and cannot reassemble it.
const LARGEST_BLOCK: u16 = 1_468;
const LARGEST_WINDOW: u16 = 16;
const RESEND_AFTER: Duration = Duration::from_secs(1);
const RESENDS: u32 = 5;
const MOST_TRANSFERS: usize = 2_048;
const MOST_TRANSFERS_A_CLIENT: usize = 64;

/// Serves one address, since a socket bound to all of them may answer from the wrong one.
pub(crate) async fn serve(app: App, socket: UdpSocket) -> io::Result<()> {
    let files = Files { app, runtime: Handle::current(), transfers: Arc::default() };
    let builder =
        (TftpServerBuilder::with_handler(files).std_socket(socket).map_err(io::Error::other)?)
            .block_size_limit(LARGEST_BLOCK)
            .window_size_limit(LARGEST_WINDOW)
            // UEFI opens a transfer only to learn the size, and the crate does not hear it hang up.
            .ignore_client_timeout()
            .timeout(RESEND_AFTER)
            .max_send_retries(RESENDS);

    // The crate has its own executor, which is half as fast again on a thread of its own.
    let (mut outcome, ended) = oneshot::channel();
    std::thread::Builder::new().name("tftp".into()).spawn(move || {
        let failure = async_io::block_on(async {
            let serving = pin!(async { builder.build().await?.serve().await });
            match future::select(serving, pin!(outcome.closed())).await {
                future::Either::Left((served, _)) => served.err(),
                future::Either::Right(_) => None,
            }
        });
        _ = outcome.send(failure);
    })?;
    ended.await.ok().flatten().map_or(Ok(()), |failure| Err(io::Error::other(failure)))
}

#[derive(Clone)]
struct Files {
    app: App,
    runtime: Handle,
    /// How many each client has under way.
    transfers: Arc<Mutex<HashMap<IpAddr, usize>>>,
}

impl Files {
    fn locate(&self, name: &str) -> Result<PathBuf, String> {
        // Firmware writes paths with a slash in front, and Windows loaders with backslashes.
        let parts: Vec<&str> =
            name.split(['/', '\\']).filter(|part| !["", "."].contains(part)).collect();
        let given = self.app.data_dir.join("files").join(parts.join("/"));
        if !parts.contains(&"..") && given.is_file() {
            return Ok(given);
        }
        Loader::named(&parts.join("/")).ok_or("there is no such file")?.find(&self.app.data_dir)
    }

    fn admit(&self, client: IpAddr) -> bool {
        let mut transfers = self.transfers.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = transfers.values().sum::<usize>() < MOST_TRANSFERS
            && transfers.get(&client).is_none_or(|&own| own < MOST_TRANSFERS_A_CLIENT);
        if has_room {
            *transfers.entry(client).or_default() += 1;
        }
        has_room
    }

    fn dismiss(&self, client: IpAddr) {
        let mut transfers = self.transfers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(own @ 2..) = transfers.remove(&client) {
            transfers.insert(client, own - 1);
        }
    }

    /// Opens are served one at a time, so this must not wait.
    fn note(&self, client: IpAddr, event: Event) {
        let app = self.app.clone();
        self.runtime.spawn(async move {
            if let Some(host) = directory::host_at(&app, client).await {
                timeline::note(&app, Actor::Machine, host, event);
            }
        });
    }
}

impl Handler for Files {
    type Reader = Transfer;
    type Writer = futures_util::io::Sink;

    async fn read_req_open(
        &mut self,
        client: &SocketAddr,
        path: &Path,
    ) -> Result<(Transfer, Option<u64>), packet::Error> {
        let (client, name) = (client.ip(), text::line(&path.to_string_lossy(), 255));
        let opened = self.locate(&name).and_then(|path| {
            let file = File::open(path).map_err(|error| error.to_string())?;
            Ok((file.metadata().map_err(|error| error.to_string())?.len(), file))
        });
        let (size, file) = opened.map_err(|reason| {
            // iPXE looks for this script, and does well without it.
            if !name.ends_with("autoexec.ipxe") {
                self.note(client, Event::TftpFailed { file: name.clone(), reason });
            }
            packet::Error::FileNotFound
        })?;
        if !self.admit(client) {
            return Err(packet::Error::Msg("too many transfers".into()));
        }
        let file = BufReader::with_capacity(32 << 10, file);
        let files = self.clone();
        Ok((Transfer { files, client, name, file, size, read: 0, all_read: None }, Some(size)))
    }

    async fn write_req_open(
        &mut self,
        _: &SocketAddr,
        _: &Path,
        _: Option<u64>,
    ) -> Result<Self::Writer, packet::Error> {
        Err(packet::Error::PermissionDenied)
    }
}

/// The crate says nothing of how a transfer ends, but it drops this.
struct Transfer {
    files: Files,
    client: IpAddr,
    name: String,
    file: BufReader<File>,
    size: u64,
    read: u64,
    /// When the end of the file was reached.
    all_read: Option<Instant>,
}

impl AsyncRead for Transfer {
    /// Blocks, which for small files in the page cache is quicker than a thread pool.
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let length = self.file.read(buffer)?;
        self.read += length as u64;
        if length == 0 {
            self.all_read = Some(Instant::now());
        }
        Poll::Ready(Ok(length))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.files.dismiss(self.client);
        let (file, size) = (std::mem::take(&mut self.name), Size(self.size));
        // The crate lets go at once when the last block is acknowledged, and otherwise only after
        // its last resend. That tells a download from the probe of a file that fits one block.
        if self.all_read.is_some_and(|at| at.elapsed() < RESEND_AFTER * (RESENDS + 1)) {
            self.files.note(self.client, Event::TftpSent { file, size });
        // One block is read before the client has answered at all, as a probe never does.
        } else if self.read > LARGEST_BLOCK.into() {
            let reason =
                format!("the machine stopped answering after {} of {size}", Size(self.read));
            self.files.note(self.client, Event::TftpFailed { file, reason });
        }
    }
}
