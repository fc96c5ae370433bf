//! Runs a role's commands.

use std::{
    io::Write,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::Result;
use lariat_model::text;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{io::AsyncReadExt, process::ChildStdout, time::timeout};

use crate::program;

const KEPT_BYTES: usize = 8 << 10;
/// `EX_TEMPFAIL` of sysexits.h.
const TRY_LATER: i32 = 75;

pub(crate) struct Script<'a> {
    pub text: &'a str,
    /// What it prints may hold a secret.
    pub secret: bool,
    pub patience: Duration,
    pub folder: &'a Path,
    pub variables: &'a [(&'a str, &'a str)],
}

pub(crate) struct Unsuccessful {
    /// Such as `ended with exit status: 1`.
    pub how: String,
    /// Its last lines.
    pub printed: String,
    /// Its status asks to be run again later.
    pub is_waiting: bool,
}

impl Script<'_> {
    pub(crate) async fn run(&self) -> Result<(), Unsuccessful> {
        let mut printed = Vec::new();
        let ended = self.attend(&mut printed).await;
        let is_waiting = matches!(ended, Ok(Some(status)) if status.code() == Some(TRY_LATER));
        let how = match ended {
            Ok(Some(status)) if status.success() => return Ok(()),
            Ok(Some(status)) => format!("ended with {status}"),
            Ok(None) => format!("did not end in {} s", self.patience.as_secs()),
            Err(error) => format!("cannot be run: {error:#}"),
        };
        let printed = match self.secret {
            true => "(its output is left out, as its role uses secrets)".into(),
            false => text::tail(&String::from_utf8_lossy(&printed), 20),
        };
        Err(Unsuccessful { how, printed, is_waiting })
    }

    /// None if it had to be killed.
    async fn attend(&self, printed: &mut Vec<u8>) -> Result<Option<ExitStatus>> {
        // From a private file, as anyone can read a command line.
        let mut file = tempfile::NamedTempFile::new()?;
        write!(file, "exec 2>&1; {}", self.text)?;
        let mut command = program::command("/bin/sh");
        command
            .arg("-e")
            .arg(file.path())
            .current_dir(self.folder)
            .envs(self.variables.iter().copied());
        let mut child = command.stdout(Stdio::piped()).process_group(0).spawn()?;
        let (group, mut output) =
            (child.id().and_then(|id| Pid::from_raw(id as i32)), child.stdout.take());
        let ended = timeout(self.patience, async {
            tokio::select! {
                status = child.wait() => status,
                () = keep_tail(&mut output, printed) => child.wait().await,
            }
        });
        let ended = ended.await;
        if let (Err(_), Some(group)) = (&ended, group) {
            kill_process_group(group, Signal::KILL)?;
        }
        // What it left running may hold the pipe open for ever.
        _ = timeout(Duration::from_millis(100), keep_tail(&mut output, printed)).await;
        Ok(ended.ok().transpose()?)
    }
}

async fn keep_tail(output: &mut Option<ChildStdout>, kept: &mut Vec<u8>) {
    let mut buffer = [0; 4_096];
    while let Some(output) = output
        && let Ok(length @ 1..) = output.read(&mut buffer).await
    {
        kept.extend_from_slice(&buffer[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}
