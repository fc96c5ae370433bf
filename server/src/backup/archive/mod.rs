//! The backup file: a tar archive, which docs/backup.md describes.

mod reader;
mod writer;

use std::io::{self, Write};

use jiff::Timestamp;
use lariat_model::{Digest, hash};
pub(super) use reader::{Reader, Span, is_backup};
use ring::digest;
use serde::{Deserialize, Serialize};
pub(super) use writer::Writer;

use crate::store::dump::Table;

/// It goes up only if an earlier reader would misread the file. Earlier formats stay readable.
const FORMAT: u32 = 1;
const MANIFEST: &str = "lariat-backup.json";
const ROWS: &str = "database";
const FILES: &str = "data";
const CHECKSUM: &str = "SHA256";
/// Of some rows, which are held in memory. Twice the largest inventory.
const LARGEST_PART: u64 = 256 << 20;
const MOST_MEMBERS: usize = 1_000_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    pub(super) release: String,
    pub(super) made_at: Timestamp,
    pub(super) migrations: Vec<i64>,
    pub(super) tables: Vec<Table>,
}

impl Manifest {
    pub(super) fn new(made_at: Timestamp, migrations: Vec<i64>, tables: Vec<Table>) -> Self {
        let release = env!("CARGO_PKG_VERSION").into();
        Self { format: FORMAT, release, made_at, migrations, tables }
    }
}

/// Hashes what is written through it.
struct Hashing<W>(W, digest::Context);

impl<W: Write> Hashing<W> {
    fn new(inner: W) -> Self {
        Self(inner, digest::Context::new(&digest::SHA256))
    }

    fn so_far(&self) -> Digest {
        hash::narrow(self.1.clone().finish())
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&length| self.1.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
