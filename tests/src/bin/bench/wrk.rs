//! Downloads with wrk.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fmt, fs, thread};

use anyhow::{Context, Result, ensure};
use lariat_tests::{Namespace, Run, checkout};
use serde::Deserialize;

use crate::link::Link;

const CONNECTIONS: usize = 32;

/// A URL, where to ask for it from, and the file that it must give.
pub(crate) struct Download {
    client: Namespace,
    url: String,
    original: PathBuf,
}

/// What `wrk.lua` prints.
#[derive(Deserialize)]
pub(crate) struct Downloaded {
    bytes: f64,
    microseconds: f64,
    errors: u64,
}

impl Download {
    pub(crate) fn new(link: &Link, url: String, original: &Path) -> Self {
        Self { client: link.client.clone(), url, original: original.into() }
    }

    /// wrk does not look at what it is sent, so curl does. That also fills the page cache.
    pub(crate) fn verify(&self) -> Result<&Self> {
        let Self { client, url, original } = self;
        let fetched = client.command("curl").args(["-sSf", "--noproxy", "*", url]).output()?;
        ensure!(fetched.status.success(), "{url}: {}", String::from_utf8_lossy(&fetched.stderr));
        ensure!(fetched.stdout == fs::read(original)?, "{url} is not {}", original.display());
        Ok(self)
    }

    /// Fails on any broken connection, and on any status of 400 or more.
    pub(crate) fn run(&self, seconds: u32) -> Result<Downloaded> {
        let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(CONNECTIONS);
        let arguments = format!("-t {threads} -c {CONNECTIONS} -d {seconds} --timeout 60");
        let mut wrk = self.client.command("wrk");
        wrk.arg("-s").arg(checkout("tests/src/bin/bench/wrk.lua"));
        let output = wrk.args(arguments.split_whitespace()).arg(&self.url).run()?;
        let summary = output.lines().last().unwrap_or_default();
        let downloaded: Downloaded =
            serde_json::from_str(summary).with_context(|| format!("wrk printed {output}"))?;
        ensure!(downloaded.errors == 0 && downloaded.bytes > 0.0, "downloads failed:\n{output}");
        Ok(downloaded)
    }
}

impl Downloaded {
    pub(crate) fn megabytes_a_second(&self) -> f64 {
        self.bytes / self.microseconds
    }
}

impl fmt::Display for Downloaded {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.0} MB/s", self.megabytes_a_second())
    }
}
