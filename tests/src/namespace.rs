//! A network namespace, and a folder that lives as long.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, panic, process, thread};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use nix::unistd::geteuid;

use crate::{Run, checkout};

/// A handle on a network namespace. When the last handle is dropped, or this process dies, the
/// namespace goes away with its links, its folder and every process in it.
#[derive(Clone)]
pub struct Namespace(Arc<Keeper>);

/// The running `scripts/namespace`, which cleans up when its standard input closes.
struct Keeper {
    name: String,
    folder: PathBuf,
    script: Child,
}

impl Namespace {
    /// A namespace that has only its loopback interface.
    pub fn new() -> Result<Self> {
        ensure!(geteuid().is_root(), "the lab needs root for its network namespaces: use `make`");
        let name = format!("lariat-{}-{}", process::id(), unique_number());
        let folder = env::temp_dir().join(&name);
        let mut script = Command::new(checkout("tests/scripts/namespace"))
            .arg(&name)
            .arg(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // It must outlive a signal that is sent to our whole process group.
            .process_group(0)
            .spawn()?;
        let stdout = script.stdout.take().context("the script has no standard output")?;
        let keeper = Keeper { name, folder, script };

        let ready = BufReader::new(stdout).lines().next().is_some();
        ensure!(ready, "could not make the network namespace {}", keeper.name);
        Ok(Self(Arc::new(keeper)))
    }

    /// The name that `ip netns` knows it by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A folder for temporary files, which only root can read.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// A new folder inside [`Self::folder`].
    pub fn subfolder(&self, prefix: &str) -> Result<PathBuf> {
        let folder = self.folder().join(format!("{prefix}-{}", unique_number()));
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    /// A command that runs inside the namespace.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", self.name()]).arg(program);
        command
    }

    /// Runs `ip` inside the namespace, as in `ip("link set eth0 up")`.
    pub fn ip(&self, arguments: &str) -> Result<String> {
        Command::new("ip").args(["-netns", self.name()]).args(arguments.split_whitespace()).run()
    }

    /// Calls `work` on a thread inside the namespace. A socket that it opens stays there,
    /// whichever thread uses it afterwards.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let namespace = File::open(Path::new("/run/netns").join(self.name()))?;
        thread::scope(|scope| {
            let inside = scope.spawn(|| {
                setns(namespace, CloneFlags::CLONE_NEWNET)?;
                work()
            });
            inside.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // `wait` closes the script's standard input first.
        let _ = self.script.wait();
    }
}

/// A number that no other call in this process returns.
pub(crate) fn unique_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
