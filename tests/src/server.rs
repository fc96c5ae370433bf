//! The binary under test: `lariat serve` inside the namespace, and the command line outside it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::forwarder::Forwarder;
use crate::process::{Daemon, print_tail, read_log};
use crate::wait::START_DEADLINE;
use crate::{
    Event, Explanation, GUEST_DEADLINE, Host, Namespace, Network, Run, checkout, wait_for,
    with_deadline,
};

const HTTP_PORT: u16 = 8080;

/// A running server. If a test panics, the end of its log is printed.
pub struct Server {
    process: Option<Daemon>,
    forwarder: Forwarder,
    binary: PathBuf,
    arguments: Vec<String>,
    data_dir: PathBuf,
    folder: PathBuf,
    namespace: Namespace,
}

impl Server {
    /// The binary under test: `$LARIAT_BIN`, or else what `make build` makes.
    pub fn binary() -> Result<PathBuf> {
        let path = env::var_os("LARIAT_BIN").map_or_else(
            || checkout("target/x86_64-unknown-linux-gnu/release/lariat"),
            PathBuf::from,
        );
        path.canonicalize()
            .with_context(|| format!("no {}: run `make build`, or set LARIAT_BIN", path.display()))
    }

    /// Serves the network's bridge, and knows the subnets of `tests/site.yaml`.
    pub fn start(network: &Network) -> Result<Self> {
        let server = Self::start_with(network.namespace(), &["--interface", Network::BRIDGE])?;
        server.apply_site()?;
        Ok(server)
    }

    /// Runs `lariat serve` with these arguments and a new data folder, and waits until it is ready.
    pub fn start_with(namespace: &Namespace, arguments: &[&str]) -> Result<Self> {
        let mut server = Self::stopped(namespace, arguments)?;
        server.restart()?;
        Ok(server)
    }

    /// As [`Self::start_with`], but it has not been started, and its data folder is not there yet.
    pub fn stopped(namespace: &Namespace, arguments: &[&str]) -> Result<Self> {
        let mut server = Self::run_by_another(namespace, Self::binary()?, PathBuf::new())?;
        server.data_dir = server.folder.join("data");
        server.arguments = arguments.iter().map(ToString::to_string).collect();
        Ok(server)
    }

    /// A server that something else, such as systemd, starts and stops in the namespace.
    pub fn run_by_another(
        namespace: &Namespace,
        binary: PathBuf,
        data_dir: PathBuf,
    ) -> Result<Self> {
        Ok(Self {
            process: None,
            forwarder: Forwarder::start(namespace.clone(), HTTP_PORT)?,
            binary,
            arguments: Vec::new(),
            data_dir,
            folder: namespace.subfolder("server")?,
            namespace: namespace.clone(),
        })
    }

    /// Declares the subnets of `tests/site.yaml`.
    pub fn apply_site(&self) -> Result<()> {
        self.apply_file(&checkout("tests/site.yaml"))
    }

    /// Ends the server as `kill -9` does.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills the server if it runs, and starts it on the same data folder and the same URL.
    pub fn restart(&mut self) -> Result<()> {
        self.spawn()?;
        wait_for("the server to be ready", START_DEADLINE, || {
            self.ensure_running()?;
            Ok(self.is_ready().then_some(()))
        })
    }

    /// As [`Self::restart`], with these arguments from now on.
    pub fn restart_with(&mut self, arguments: &[&str]) -> Result<()> {
        self.arguments = arguments.iter().map(ToString::to_string).collect();
        self.restart()
    }

    /// As [`Self::restart`], without waiting until it is ready.
    pub fn spawn(&mut self) -> Result<()> {
        self.kill();
        let mut serve = without_settings(self.namespace.command(&self.binary));
        serve.arg("serve").arg("--data-dir").arg(&self.data_dir).args(&self.arguments);
        self.process = Some(Daemon::start(&mut serve, &self.log_path())?);
        Ok(())
    }

    /// None once it has been killed.
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Daemon::id)
    }

    /// Fails, with the log, if the server has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        let running = self.process.as_mut().is_some_and(Daemon::is_running);
        ensure!(running, "the server has exited:\n{}", self.log());
        Ok(())
    }

    /// Whether `/readyz` says so now.
    pub fn is_ready(&self) -> bool {
        self.ask_if_ready().unwrap_or(false)
    }

    fn ask_if_ready(&self) -> Result<bool> {
        let mut stream = TcpStream::connect(self.forwarder.address())?;
        stream.set_read_timeout(Some(START_DEADLINE))?;
        stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        let mut status = [0; 12];
        stream.read_exact(&mut status)?;
        Ok(&status == b"HTTP/1.1 200")
    }

    /// Where the UI and the API answer, outside the namespace.
    pub fn url(&self) -> String {
        format!("http://{}", self.forwarder.address())
    }

    pub fn token(&self) -> Result<String> {
        let token = fs::read_to_string(self.data_dir().join("admin.token"));
        Ok(token.context("reading the admin's token")?.trim().to_owned())
    }

    pub fn data_dir(&self) -> PathBuf {
        self.data_dir.clone()
    }

    /// All that the server has printed, across restarts.
    pub fn log(&self) -> String {
        read_log(&self.log_path())
    }

    pub fn log_path(&self) -> PathBuf {
        self.folder.join("server.log")
    }

    /// The command line, signed in to this server as the admin.
    pub fn command(&self) -> Result<Command> {
        let mut command = without_settings(with_deadline(GUEST_DEADLINE, &self.binary));
        command.env("LARIAT_URL", self.url()).env("LARIAT_TOKEN", self.token()?);
        command.env("no_proxy", "127.0.0.1").env("NO_PROXY", "127.0.0.1");
        Ok(command)
    }

    /// Runs the command line, as in `lariat("host power node01 on")`, and returns what it printed.
    pub fn lariat(&self, arguments: &str) -> Result<String> {
        self.command()?.args(arguments.split_whitespace()).run()
    }

    /// Runs the command line with `--json`.
    pub fn lariat_json<T: DeserializeOwned>(&self, arguments: &str) -> Result<T> {
        let json = self.lariat(&format!("{arguments} --json"))?;
        serde_json::from_str(&json).with_context(|| format!("`lariat {arguments}` printed {json}"))
    }

    /// Adds this inventory to what the server knows.
    pub fn apply(&self, inventory: &Value) -> Result<()> {
        let path = self.folder.join("inventory.json");
        fs::write(&path, inventory.to_string())?;
        self.apply_file(&path)
    }

    fn apply_file(&self, path: &Path) -> Result<()> {
        self.command()?.args(["apply", "-f"]).arg(path).run().map(drop)
    }

    pub fn host(&self, name: &str) -> Result<Host> {
        self.lariat_json(&format!("host show {name}"))
    }

    pub fn explain(&self, name: &str) -> Result<Explanation> {
        self.lariat_json(&format!("host explain {name}"))
    }

    /// A host's timeline, oldest first.
    pub fn events(&self, name: &str) -> Result<Vec<Event>> {
        self.lariat_json(&format!("host events {name}"))
    }

    /// How many events of this kind a host's timeline has.
    pub fn count_events(&self, name: &str, kind: &str) -> Result<usize> {
        Ok(self.events(name)?.iter().filter(|event| event.kind == kind).count())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if thread::panicking() {
            print_tail("the server's log", &self.log());
        }
    }
}

/// Keeps the caller's own `LARIAT_*` settings, which may name a real database, out of the lab.
fn without_settings(mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"LARIAT_") {
            command.env_remove(name);
        }
    }
    command
}
