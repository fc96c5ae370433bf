//! What a server's process takes of the machine.

use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use lariat_tests::Server;

/// `USER_HZ`, which is the same on every Linux.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub(crate) struct Usage(u32);

impl Usage {
    pub(crate) fn of(server: &Server) -> Result<Self> {
        Ok(Self(server.pid().context("the server is not running")?))
    }

    /// `RssAnon`, in MiB.
    pub(crate) fn memory(self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let kib = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
        Ok(kib.context("the server has no RssAnon")?.parse::<f64>()? / 1_024.0)
    }

    /// Of all its threads, in the program and in the kernel.
    pub(crate) fn cpu_seconds(self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        let (_, fields) = stat.rsplit_once(')').context("the server has no name")?;
        let ticks = fields.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
    }

    /// What `work` gives, and the most memory that was seen meanwhile.
    pub(crate) fn peak_during<T>(self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let (working, ended) = mpsc::channel::<()>();
        let sampler = thread::spawn(move || {
            let mut peak = self.memory()?;
            while ended.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(self.memory()?);
            }
            anyhow::Ok(peak)
        });
        let done = work();
        drop(working);
        let peak = sampler.join().map_err(|_| anyhow!("the sampler panicked"))?;
        Ok((done?, peak?))
    }
}
