//! Runs the vendor's installer, the only thing that writes the disk.

use std::{
    collections::VecDeque, env::consts::ARCH, io, path::Path, process::Stdio, time::Duration,
};

use lariat_model::{
    agent::{Install, Installer, Report},
    inventory::Disk,
    text,
};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    process::Command,
    sync::watch,
    time::{sleep, timeout},
};

use super::flatcar::{self, Release};
use crate::{client::Client, failure::Failure, family::Family, program};

/// Less than the server's patience, so that the report with the last lines arrives in time.
const PATIENCE: Duration = Duration::from_secs(50 * 60);
const MOST_LINES: usize = 30;
const LONGEST_LINE: u64 = 4_096;
/// How coreos-installer begins the line that it prints every second.
const METER: &str = "Read disk";

fn flatcar_release(order: &Install) -> Option<Release<'_>> {
    match &order.installer {
        Installer::CoreosInstaller => None,
        Installer::FlatcarInstall { base_url, version, board } => {
            Some(Release { base_url, version, board })
        }
    }
}

/// Finds, without writing, what is sure to stop [`command`].
pub(super) async fn check(device: &str, first_boot: &str, order: &Install) -> Result<(), Failure> {
    if let Some(release) = flatcar_release(order) {
        release.check_board(ARCH)?;
        flatcar::check_room(Path::new(first_boot))?;
        flatcar::dry_run(release.command(device, first_boot)).await?;
        return release.check_mirror(flatcar::MIRROR_PAUSE).await;
    }
    program::output(Family::FedoraCoreos.installer(), &["--version"]).await.map(drop).map_err(
        |error| {
            Failure::new(
                format!("{error:#}"),
                "give the host an image of Fedora CoreOS's live system",
            )
        },
    )
}

pub(super) fn command(device: &str, first_boot: &str, order: &Install) -> Command {
    if let Some(release) = flatcar_release(order) {
        return release.command(device, first_boot);
    }
    let mut command = program::command(Family::FedoraCoreos.installer());
    // `--offline` installs the system that is running, from the live root file system.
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
    pub(super) fn report(self, family: Family, disk: &Disk) -> Report {
        let program = family.installer();
        match self {
            Self::NotStarted(error) => {
                let error = anyhow::anyhow!("{program} cannot be started ({error})");
                Failure::unexpected(error).report("nothing was written")
            }
            Self::Midway { how, log } => {
                let remedy = "see the installer's last lines, then provision again with --erase";
                Failure { log: Some(log), ..Failure::new(format!("{program} {how}"), remedy) }
                    .report(&format!("{disk} may be partly written"))
            }
        }
    }
}

pub(super) async fn run(command: Command, client: &Client) -> Result<(), Stopped> {
    let program = program::name(&command);
    let (latest, lines) = watch::channel(String::new());
    tokio::select! {
        result = supervise(command, PATIENCE, latest) => result,
        never = relay(&program, lines, client) => never,
    }
}

/// Puts the latest line on the timeline, ever more rarely. It runs beside the reader, so that a
/// server that is down cannot make the installer wait on a full pipe.
async fn relay<T>(program: &str, mut lines: watch::Receiver<String>, client: &Client) -> T {
    let mut pause = Duration::from_secs(10);
    while lines.changed().await.is_ok() {
        let line = lines.borrow_and_update().clone();
        client.note(&format!("{program}: {line}")).await;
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
    let program = program::name(&command);
    // Either installer says what goes wrong on standard error. When flatcar-install fails, it leaves
    // a child behind that never closes standard output.
    command.stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(Stopped::NotStarted)?;
    let _group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).map(Group);
    let mut tail = VecDeque::new();
    let finished = timeout(patience, async {
        if let Some(output) = child.stderr.take() {
            follow(&program, output, &mut tail, &latest).await?;
        }
        child.wait().await
    });
    let how = match finished.await {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("failed ({status})"),
        Ok(Err(error)) => format!("could not be followed ({error})"),
        Err(_) => format!("was stopped after {} min", patience.as_secs() / 60),
    };
    Err(Stopped::Midway { how, log: Vec::from(tail).join("\n") })
}

/// Killed when it is dropped. flatcar-install is a script, whose dd would go on writing without it.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        kill_process_group(self.0, Signal::KILL).ok();
    }
}

async fn follow(
    program: &str,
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
            tracing::info!("{program}: {line}");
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
