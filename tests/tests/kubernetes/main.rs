//! The cluster roles, with the real etcd and Kubernetes.

mod cluster;
mod control_plane;
mod etcd;
mod fleet;
mod programs;
mod worker;
mod writer;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail};

/// One cluster at a time: two would starve each other's leaders of CPU.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn step(name: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    work().context(name)?;
    println!("{name}: {} s", start.elapsed().as_secs());
    Ok(())
}

/// All that a command printed, which must have failed.
fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> Result<String> {
    match outcome {
        Ok(said) => bail!("it was not refused: {said:?}"),
        Err(error) => Ok(format!("{error:#}")),
    }
}
