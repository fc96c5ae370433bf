//! The command line as a person uses it: the real binary, against itself as the server.

#![allow(clippy::unwrap_used)]

mod access;
mod agent;
mod artifacts;
mod backup;
mod bmc;
mod cluster_example;
mod console;
mod foreman;
mod health;
mod hosts;
mod import;
mod insight;
mod inventory_files;
mod limits;
mod machine;
mod manual;
mod plan;
mod power;
mod roles;
mod rollouts;
mod servers;
mod service;
mod serving;
mod webhooks;

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::Value;
use tempfile::TempDir;

const PASSWORD: &str = "bmc-password-7";
const SITE: &str = include_str!("site.yaml");

/// A working folder, with a server whose data folder is `data` in it.
struct Site {
    dir: TempDir,
    server: Option<Child>,
}

impl Site {
    fn without_server() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), server: None }
    }

    /// With `site.yaml` applied.
    fn new() -> Self {
        let mut site = Self::without_server();
        site.serve(site.command("serve --http 127.0.0.1:0 --https 127.0.0.1:0"), "data");
        fs::create_dir(site.path("data/agents")).unwrap();
        fs::copy("/bin/true", site.path("data/agents/x86_64")).unwrap();
        for file in ["kernel", "initramfs.img", "rootfs.img"] {
            site.write(&format!("fleet/{file}"), file);
        }
        site.write("fleet/site.yaml", SITE);
        site.ok("apply -f fleet/site.yaml");
        site
    }

    fn serve(&mut self, mut command: Command, data_dir: &str) {
        self.server =
            Some(command.stderr(File::create(self.path("log")).unwrap()).spawn().unwrap());
        while !self.path(data_dir).join("url").exists() {
            assert!(
                self.server.as_mut().unwrap().try_wait().unwrap().is_none(),
                "{}",
                self.read("log")
            );
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// The address of the HTTPS port.
    fn https(&self) -> String {
        let address = |log: &str| {
            log.split("https://").nth(1)?.split([' ', '\n', ',']).next().map(String::from)
        };
        self.eventually("the HTTPS port", || address(&self.read("log")))
    }

    /// The limit is only there to end a failing test.
    #[track_caller]
    fn eventually<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let found = (0..1_200).find_map(|_| {
            look().or_else(|| {
                thread::sleep(Duration::from_millis(100));
                None
            })
        });
        found.unwrap_or_else(|| panic!("waited in vain for {what}\n{}", self.read("log")))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// The caller's own settings, which may name a real server, are left out.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lariat"));
        command.env_clear().env("LARIAT_DATA_DIR", "data").env("BMC_PASSWORD", PASSWORD);
        command.current_dir(&self.dir).stdin(Stdio::null()).args(arguments.split(' '));
        command
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        succeeds(&mut self.command(arguments))
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, phrases: &[&str]) {
        fails(&mut self.command(arguments), phrases);
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            _ = server.kill();
            _ = server.wait();
        }
    }
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// With a message that has these phrases, and no secret.
#[track_caller]
fn fails(command: &mut Command, phrases: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(!message.contains(PASSWORD), "{message}");
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is missing from: {message}");
    }
}
