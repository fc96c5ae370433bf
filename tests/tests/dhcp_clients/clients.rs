//! ISC's dhclient and BusyBox's udhcpc, each on the `eth0` of a namespace of its own.

use std::{collections::HashMap, fs, process::Command};

use anyhow::{Context, Result};
use lariat_tests::{Daemon, Namespace, Run, checkout, wait_for};

use crate::DEADLINE;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Program {
    Dhclient,
    Udhcpc,
}

pub(crate) struct Client {
    program: Program,
    _process: Daemon,
    namespace: Namespace,
}

impl Client {
    pub(crate) fn start(program: Program, namespace: Namespace) -> Result<Self> {
        let (folder, own) = (namespace.folder(), checkout("tests/tests/dhcp_clients"));
        let mut command;
        if program == Program::Dhclient {
            command = namespace.command("dhclient");
            command.args(["-d", "-cf"]).arg(own.join("dhclient.conf"));
            command.arg("-sf").arg(own.join("client-script"));
            command.args(["-lf", "leases", "-pf", "pid", "-e"]);
            command.arg(format!("EVENTS={}", folder.display())).arg("eth0");
            fs::write(folder.join("leases"), "")?;
        } else {
            command = namespace.command("busybox");
            command.args(["udhcpc", "-f", "-i", "eth0", "-T", "1", "-A", "1", "-p", "pid", "-s"]);
            command.arg(own.join("client-script")).env("EVENTS", folder);
        }
        let process = Daemon::start(command.current_dir(folder), &folder.join("log"))?;
        Ok(Self { program, _process: process, namespace })
    }

    /// What the client was told at `event`, under udhcpc's names for the address.
    pub(crate) fn told(&self, event: &str) -> Result<HashMap<String, String>> {
        let read = |name| fs::read_to_string(self.namespace.folder().join(name));
        let told = wait_for(event, DEADLINE, || Ok(read(event).ok()))
            .with_context(|| read("log").unwrap_or_default())?;
        let pairs = told.lines().filter_map(|line| line.split_once('='));
        let name = |key: &str| key.replace("new_ip_address", "ip").replace("new_", "");
        Ok(pairs.map(|(key, value)| (name(key), value.to_owned())).collect())
    }

    /// Waits for a lease and for its renewal, and gives the address of both.
    pub(crate) fn bound_and_renewed(&self) -> Result<String> {
        let address = self.told("bound")?["ip"].clone();
        // It takes no lease for shorter than two minutes.
        if self.program == Program::Udhcpc {
            self.signal("USR1")?;
        }
        assert_eq!(self.told("renew")?["ip"], address);
        Ok(address)
    }

    pub(crate) fn signal(&self, signal: &str) -> Result<()> {
        let pid = fs::read_to_string(self.namespace.folder().join("pid"))?;
        Command::new("busybox").args(["kill", "-s", signal, pid.trim()]).run().map(drop)
    }
}
