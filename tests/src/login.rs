//! SSH to a host, as `core`.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Result;

use crate::wait::START_DEADLINE;
use crate::{Namespace, Run, wait_for};

pub struct Login {
    pub(crate) namespace: Namespace,
    pub(crate) key: PathBuf,
    pub(crate) address: IpAddr,
}

impl Login {
    /// The agent may check in before sshd listens, so this waits for a login to succeed.
    pub fn run(&self, command: &str) -> Result<String> {
        let ssh = |command| {
            let mut ssh = self.namespace.command("ssh");
            ssh.args(["-F", "none", "-l", "core", "-i"]).arg(&self.key);
            for option in [
                "BatchMode=yes",
                "ConnectTimeout=30",
                "IdentitiesOnly=yes",
                "LogLevel=error",
                // Each install makes a new host key.
                "StrictHostKeyChecking=no",
                "UserKnownHostsFile=/dev/null",
            ] {
                ssh.args(["-o", option]);
            }
            ssh.arg(self.address.to_string()).arg(command).run()
        };
        // If the wait runs out, the attempt after it reports why.
        let _ = wait_for("sshd", 2 * START_DEADLINE, || Ok(ssh("true").ok()));
        ssh(command)
    }
}
