//! Runs coreos-installer, the only thing that writes the disk.

use std::{collections::VecDeque, io, process::Stdio, time::Duration};

use lariat_model::{
    agent::{Install, Report},
    inventory::Disk,
    text,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    process::Command,
    sync::watch,
    time::{sleep, timeout},
};

use crate::{client::Client, failure::Failure, program};

const PROGRAM: &str = "coreos-installer";
/// Less than the server's patience, so that the report with the last lines arrives in time.
const PATIENCE: Duration = Duration::from_secs(50 * 60);
const MOST_LINES: usize = 30;
const LONGEST_LINE: u64 = 4_096;
/// How the installer begins the line that it prints every second.
const METER: &str = "Read disk";

pub(super) async fn check_present() -> Result<(), Failure> {
    program::output(PROGRAM, &["--version"]).await.map(drop).map_err(|error| {
        Failure::new(format!("{error:#}"), "give the host an image of Fedora CoreOS's live system")
    })
}

/// `--offline` installs the system that is running, from the live root file system.
pub(super) fn command(device: &str, first_boot: &str, order: &Install) -> Command {
    let mut command = program::command(PROGRAM);
    command.args(["install", device, "--offline", "--ignition-file", first_boot]);
    if let Some(console) = &order.console {
        command.args(["--console", console.as_str()]);
    }
    command.args(order.kernel_args.iter().map(|arg| format!("--append-karg={arg}")));
    command
}

#[derive(Debug)]
pub(super) enum Stopped {
    NotStarted(io::Error),
    Midway { how: String, log: String },
}

impl Stopped {
    pub(super) fn report(self, disk: &Disk) -> Report {
        match self {
            Self::NotStarted(error) => {
                let error = anyhow::anyhow!("{PROGRAM} cannot be started ({error})");
                Failure::unexpected(error).report("nothing was written")
            }
            Self::Midway { how, log } => {
                let remedy = "see the installer's last lines, then provision again with --erase";
                Failure { log: Some(log), ..Failure::new(format!("{PROGRAM} {how}"), remedy) }
                    .report(&format!("{disk} may be partly written"))
            }
        }
    }
}

pub(super) async fn run(command: Command, client: &Client) -> Result<(), Stopped> {
    let (latest, lines) = watch::channel(String::new());
    tokio::select! {
        result = supervise(command, PATIENCE, latest) => result,
        never = relay(lines, client) => never,
    }
}

/// Puts the latest line on the timeline, ever more rarely. It runs beside the reader, so that a
/// server that is down cannot make the installer wait on a full pipe.
async fn relay<T>(mut lines: watch::Receiver<String>, client: &Client) -> T {
    let mut pause = Duration::from_secs(10);
    while lines.changed().await.is_ok() {
        let line = lines.borrow_and_update().clone();
        client.note(&format!("{PROGRAM}: {line}")).await;
        sleep(pause).await;
        pause *= 2;
    }
    std::future::pending().await
}

pub(super) async fn supervise(
    mut command: Command,
    patience: Duration,
    latest: watch::Sender<String>,
) -> Result<(), Stopped> {
    // The installer says all that it has to say on standard error.
    let mut child = command.stderr(Stdio::piped()).spawn().map_err(Stopped::NotStarted)?;
    let mut tail = VecDeque::new();
    let finished = timeout(patience, async {
        if let Some(output) = child.stderr.take() {
            follow(output, &mut tail, &latest).await?;
        }
        child.wait().await
    });
    // Dropping the child kills it.
    let how = match finished.await {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("failed ({status})"),
        Ok(Err(error)) => format!("could not be followed ({error})"),
        Err(_) => format!("was stopped after {} min", patience.as_secs() / 60),
    };
    Err(Stopped::Midway { how, log: Vec::from(tail).join("\n") })
}

async fn follow(
    output: impl AsyncRead + Unpin,
    tail: &mut VecDeque<String>,
    latest: &watch::Sender<String>,
) -> io::Result<()> {
    let mut output = BufReader::new(output);
    loop {
        let mut bytes = Vec::new();
        if (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await? == 0 {
            return Ok(());
        }
        let line = text::tail(&String::from_utf8_lossy(&bytes), 1);
        if line.is_empty() {
            continue;
        }
        if !line.starts_with(METER) {
            tracing::info!("{PROGRAM}: {line}");
        } else if tail.back().is_some_and(|last| last.starts_with(METER)) {
            tail.pop_back();
        }
        if tail.len() == MOST_LINES {
            tail.pop_front();
        }
        tail.push_back(line.clone());
        latest.send_replace(line);
    }
}
