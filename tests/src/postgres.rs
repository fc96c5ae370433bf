//! A real PostgreSQL that can be stopped, crashed and frozen. It syncs its commits, as a site's does.

use std::fs;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::process::{print_tail, read_log};
use crate::wait::START_DEADLINE;
use crate::{Daemon, Namespace, Run, wait_for};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

/// It listens only on a Unix socket, which a server in any namespace reaches. It has a namespace of
/// its own, whose end takes its processes and its files with it.
pub struct Postgres {
    postmaster: Option<Daemon>,
    programs: PathBuf,
    namespace: Namespace,
}

impl Postgres {
    /// Makes an empty database, and returns when it takes connections.
    pub fn new() -> Result<Self> {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let programs = (versions.map(|version| version.path().join("bin")))
            .filter(|bin| bin.join("initdb").exists())
            .max()
            .context("PostgreSQL is needed: install the package postgresql")?;
        let mut postgres = Self { postmaster: None, programs, namespace: Namespace::new()? };
        chown(postgres.namespace.folder(), Some(NOBODY), Some(NOBODY))?;
        let settings = "-D data -U lariat -A trust -E UTF8 --no-locale --no-sync";
        postgres.program("initdb").args(settings.split(' ')).run()?;
        postgres.start()?;
        Ok(postgres)
    }

    /// For `--database-url`.
    pub fn url(&self) -> String {
        format!("postgres://lariat@localhost/postgres?host={}", self.namespace.folder().display())
    }

    /// Starts it after [`Self::stop`] or [`Self::crash`], and returns when it takes connections.
    pub fn start(&mut self) -> Result<()> {
        ensure!(self.postmaster.is_none(), "PostgreSQL is running already");
        let mut command = self.program("postgres");
        command.args(["-D", "data", "-k"]).arg(self.namespace.folder());
        // Files in /dev/shm would outlive a crash.
        command.args(["-c", "listen_addresses=", "-c", "dynamic_shared_memory_type=mmap"]);
        let mut postmaster = Daemon::start(&mut command, &self.log_path())?;
        wait_for("PostgreSQL to start", START_DEADLINE, || {
            ensure!(postmaster.is_running(), "PostgreSQL has exited:\n{}", self.log());
            Ok(self.query("SELECT 1").ok())
        })?;
        self.postmaster = Some(postmaster);
        Ok(())
    }

    /// As `systemctl stop` does: each client is told, and its transaction is rolled back.
    pub fn stop(&mut self) -> Result<()> {
        self.program("pg_ctl").args(["-D", "data", "-m", "fast", "--no-wait", "stop"]).run()?;
        self.wait_until_gone()
    }

    /// Ends all of its processes as `kill -9` does. The next start replays its log.
    pub fn crash(&mut self) -> Result<()> {
        // Or those that are killed last would have time to say goodbye.
        self.freeze()?;
        self.signal(Signal::KILL)?;
        self.wait_until_gone()
    }

    /// It keeps its connections and answers nothing, like a machine that is cut off.
    pub fn freeze(&self) -> Result<()> {
        // The second round is for a process that was being forked during the first.
        self.signal(Signal::STOP).and_then(|()| self.signal(Signal::STOP))
    }

    pub fn thaw(&self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    /// The rows of the answer, a line each, with `|` between columns.
    pub fn query(&self, sql: &str) -> Result<String> {
        let flags = ["--no-psqlrc", "--no-align", "--tuples-only", "--quiet"];
        self.program("psql").args(flags).args(["--dbname", &self.url(), "--command", sql]).run()
    }

    /// All that it has printed, across restarts.
    pub fn log(&self) -> String {
        read_log(&self.log_path())
    }

    fn log_path(&self) -> PathBuf {
        self.namespace.folder().join("postgres.log")
    }

    fn program(&self, name: &str) -> Command {
        // A System V segment would outlive a crash too, but not its IPC namespace.
        let mut command = self.namespace.command("unshare");
        command.args(["--ipc", &format!("--setuid={NOBODY}"), &format!("--setgid={NOBODY}")]);
        command.arg(self.programs.join(name)).current_dir(self.namespace.folder());
        // The caller's own `PG*` settings may name a real database.
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command
    }

    /// Each backend leads a session of its own, so only the namespace holds them together.
    fn processes(&self) -> Result<Vec<Pid>> {
        let listed = Command::new("ip").args(["netns", "pids", self.namespace.name()]).run()?;
        Ok(listed.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect())
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        for process in self.processes()? {
            // It fails only for one that has just ended.
            _ = kill_process(process, signal);
        }
        Ok(())
    }

    fn wait_until_gone(&mut self) -> Result<()> {
        wait_for("PostgreSQL to end", START_DEADLINE, || {
            Ok(self.processes()?.is_empty().then_some(()))
        })?;
        self.postmaster = None;
        Ok(())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if thread::panicking() {
            print_tail("PostgreSQL's log", &self.log());
        }
    }
}
