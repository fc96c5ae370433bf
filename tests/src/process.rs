//! Running other programs, and showing what they wrote.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// Runs a command to its end.
pub trait Run {
    /// Returns its standard output. A failure is an error that holds all that it wrote.
    fn run(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("starting {self:?}"))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{self:?}: {}\n{stdout}{stderr}", output.status);
        Ok(stdout.trim_end().to_owned())
    }
}

/// A command that fails, and says so, if it is still running at the deadline.
pub fn with_deadline(deadline: Duration, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    // --foreground keeps the program in our process group, where Ctrl-C reaches it.
    command.args(["--foreground", "--verbose"]).arg(deadline.as_secs().to_string()).arg(program);
    command
}

/// A program that runs in the background until it is dropped.
pub struct Daemon(Child);

impl Daemon {
    /// Starts it, with its output appended to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        command.spawn().map(Self).with_context(|| format!("starting {command:?}"))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    /// Sends SIGKILL, and waits until the program is gone.
    pub fn kill(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a log holds so far: nothing, if it has not been started.
pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Prints the end of a log, with the escape sequences of firmware menus made harmless.
pub(crate) fn print_tail(title: &str, log: &str) {
    const LINES: usize = 80;
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    eprintln!("\n──── {title} ────");
    for line in &lines[lines.len().saturating_sub(LINES)..] {
        eprintln!("{}", printable(line));
    }
}

fn printable(line: &str) -> String {
    let mut chars = line.chars();
    let mut text = String::new();
    while let Some(char) = chars.next() {
        if char == '\x1b' {
            chars.find(char::is_ascii_alphabetic);
        } else if !char.is_control() {
            text.push(char);
        }
    }
    text
}
