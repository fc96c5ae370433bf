//! A network, a server that knows it, and machines to provision.

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::image::{Image, Needs};
use crate::process::print_tail;
use crate::{
    Container, GUEST_DEADLINE, Host, Login, Machine, MachineSpec, Network, Run, Server, wait_for,
};

const GROUP: &str = "rack";
const DOMAIN: &str = "lab.example.org";

/// Runs a test in a lab of its own. An error becomes a panic, so that the lab prints its logs.
pub fn scenario(test: impl FnOnce(&mut Lab) -> Result<()>) {
    let mut lab = Lab::new().unwrap_or_else(|error| panic!("starting the lab: {error:?}"));
    test(&mut lab).unwrap_or_else(|error| panic!("{error:?}"));
}

/// If a test panics, each host's timeline is printed.
pub struct Lab {
    machines: Vec<Machine>,
    pub server: Server,
    pub network: Network,
    needs: Needs,
    ssh_key: PathBuf,
}

impl Lab {
    /// A lab whose server has the subnets, the image and a group, and no hosts yet.
    pub fn new() -> Result<Self> {
        let network = Network::new()?;
        let server = Server::start(&network)?;
        Self::around(network, server)
    }

    /// As [`Self::new`], with a running server that has the network's subnets.
    pub fn around(network: Network, server: Server) -> Result<Self> {
        let image = Image::find()?;
        let ssh_key = network.namespace().folder().join("ssh-key");
        let new_key = ["-t", "ed25519", "-N", "", "-C", "lab", "-f"];
        Command::new("ssh-keygen").args(new_key).arg(&ssh_key).run()?;
        let public_key = fs::read_to_string(ssh_key.with_extension("pub"))?;

        server.apply(&json!({
            "version": 1,
            "images": { "coreos": image.declaration()? },
            "groups": {
                GROUP: {
                    "image": "coreos",
                    "subnets": ["mgmt", "private", "tenants"],
                    "ssh_keys": [public_key.trim()],
                    "console": "ttyS0,115200n8",
                },
            },
        }))?;
        Ok(Self { machines: Vec::new(), server, network, needs: image.needs, ssh_key })
    }

    /// Adds a powered-off machine and registers it. Returns its name: `node01`, then `node02`.
    pub fn add_machine(&mut self, spec: MachineSpec) -> Result<String> {
        self.add_machine_with(spec, json!({}))
    }

    /// As [`Self::add_machine`], with more keys in the host's entry.
    pub fn add_machine_with(&mut self, spec: MachineSpec, keys: Value) -> Result<String> {
        let name = self.add_stranger(spec)?;
        let mut host = self.machine(&name)?.declaration(GROUP);
        for (key, value) in keys.as_object().context("a host's keys are a map")? {
            host[key] = value.clone();
        }
        self.server.apply(&json!({ "version": 1, "hosts": { &name: host } }))?;
        Ok(name)
    }

    /// Adds a powered-off machine, and tells Lariat nothing.
    pub fn add_stranger(&mut self, spec: MachineSpec) -> Result<String> {
        let number = u8::try_from(self.machines.len() + 1)?;
        let machine = Machine::new(&self.network, number, spec, self.needs)?;
        let name = machine.name().to_owned();
        self.machines.push(machine);
        Ok(name)
    }

    /// Declares a host, and starts a container with its MAC and its address. It has no agent yet.
    pub fn add_container(&self, name: &str, mac: &str) -> Result<Container> {
        self.server.lariat(&format!("host set {name} group={GROUP} macs=['{mac}']"))?;
        let address = address_in(&self.server.host(name)?, "private")?;
        Container::start(&self.network, &Image::own_rootfs()?, mac, address)
    }

    pub fn machine(&self, name: &str) -> Result<&Machine> {
        let machine = self.machines.iter().find(|machine| machine.name() == name);
        machine.with_context(|| format!("the lab has no machine {name}"))
    }

    /// Waits until the host satisfies `condition`. A build that fails ends the wait.
    pub fn wait_for_host(
        &self,
        name: &str,
        what: &str,
        mut condition: impl FnMut(&Host) -> Result<bool>,
    ) -> Result<Host> {
        wait_for(what, GUEST_DEADLINE, || match self.server.host(name)? {
            host if condition(&host)? => Ok(Some(host)),
            host if host.state == "failed" => bail!("{name} has failed: {:#?}", host.build),
            _ => Ok(None),
        })
    }

    /// Waits until the host's timeline has an event of this kind.
    pub fn wait_for_event(&self, name: &str, kind: &str) -> Result<()> {
        self.wait_for_host(name, kind, |_| Ok(self.server.count_events(name, kind)? > 0)).map(drop)
    }

    /// Runs a shell command on the host as `core`, with the key that the inventory gave it.
    pub fn ssh(&self, name: &str, command: &str) -> Result<String> {
        self.login(name)?.run(command)
    }

    /// It goes on working while the server is down.
    pub fn login(&self, name: &str) -> Result<Login> {
        let address = address_in(&self.server.host(name)?, "private")?;
        Ok(Login {
            namespace: self.network.namespace().clone(),
            key: self.ssh_key.clone(),
            address,
        })
    }

    /// Waits for the first check-in after a build, and checks all that a built host promises.
    pub fn ensure_in_production(&self, name: &str) -> Result<()> {
        let host = self.wait_for_host(name, "the first check-in from disk", |host| {
            Ok(host.build.as_ref().is_some_and(|build| build.first_check_in.is_some()))
        })?;
        ensure!(host.state == "built", "{host:#?}");
        ensure!(host.lifecycle_stage.as_deref() == Some("production"), "{host:#?}");
        ensure!(host.last_seen_from == Some(address_in(&host, "private")?), "{host:#?}");
        self.network.ping(address_in(&host, "tenants")?)?;

        let host_name = self.ssh(name, "uname --nodename")?;
        ensure!(host_name == format!("{name}.{DOMAIN}"), "{name} calls itself {host_name}");
        self.ssh(name, "test ! -e /run/ostree-live").context("it runs the live system")?;
        let address = self.ssh(name, "ip -4 -oneline address show scope global")?;
        ensure!(!address.contains("dynamic"), "its address is a lease: {address}");
        Ok(())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            for name in self.machines.iter().map(Machine::name) {
                let timeline = self.server.lariat(&format!("host events {name}"));
                let timeline = timeline.unwrap_or_else(|error| format!("{error:#}"));
                print_tail(&format!("{name}: timeline"), &timeline);
            }
        }
    }
}

fn address_in(host: &Host, subnet: &str) -> Result<IpAddr> {
    host.addresses.get(subnet).copied().with_context(|| format!("no address in {subnet}"))
}
