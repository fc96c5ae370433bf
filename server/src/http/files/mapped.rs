//! Bodies that go from the page cache to the socket, and take no memory of the server's own.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use memmap2::{Advice, Mmap};
use tokio::task::spawn_blocking;

/// How much is brought in from the disk at a time.
const WINDOW: usize = 4 << 20;

/// A rack's downloads share one mapping, and so the work of filling its page tables. The last one
/// to end unmaps it, which gives back the disk space of a blob that was pruned meanwhile.
static IN_USE: Mutex<BTreeMap<Identity, Weak<Mmap>>> = Mutex::new(BTreeMap::new());

/// Device and inode, since a damaged blob is replaced under the same name.
type Identity = (u64, u64);

pub(super) async fn body(path: PathBuf, start: usize, length: usize) -> io::Result<Body> {
    let mapping = spawn_blocking(move || map(&path)).await??;
    let end = start.checked_add(length).filter(|&end| end <= mapping.len());
    let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
    let windows = stream::iter((start..end).step_by(WINDOW)).then(move |from| {
        let window = Window { mapping: mapping.clone(), range: from..end.min(from + WINDOW) };
        spawn_blocking(move || window.load())
    });
    Ok(Body::from_stream(windows))
}

fn map(path: &Path) -> io::Result<Arc<Mmap>> {
    let file = File::open(path)?;
    let identity = file.metadata().map(|file| (file.dev(), file.ino()))?;
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    in_use.retain(|_, mapping| mapping.strong_count() > 0);
    if let Some(mapping) = in_use.get(&identity).and_then(Weak::upgrade) {
        return Ok(mapping);
    }
    // SAFETY: a blob is whole before it gets its name, and is only ever unlinked, which leaves a
    // mapping as it is. Should a disk fail or someone cut the file short, only the kernel reads
    // these bytes, as it sends them, and it fails that write rather than raise SIGBUS. That would
    // not hold over TLS, which reads them here.
    #[allow(unsafe_code, reason = "memmap2 cannot know that the file never changes")]
    let mapping = Arc::new(unsafe { Mmap::map(&file) }?);
    in_use.insert(identity, Arc::downgrade(&mapping));
    Ok(mapping)
}

struct Window {
    mapping: Arc<Mmap>,
    range: Range<usize>,
}

impl Window {
    /// Waits for the disk here, so that no page fault makes one of the runtime's threads do so.
    fn load(self) -> Bytes {
        let (start, length) = (self.range.start, self.range.len());
        // Linux before 5.14 can only be told to start reading. A failure shows when it is sent.
        _ = (self.mapping.advise_range(Advice::PopulateRead, start, length))
            .or_else(|_| self.mapping.advise_range(Advice::WillNeed, start, length));
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Window {
    fn as_ref(&self) -> &[u8] {
        &self.mapping[self.range.clone()]
    }
}
