//! All the machines, and the threads that they run on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::crypto::{CryptoProvider, ring::kx_group::X25519};
use tokio::runtime::{Builder, Runtime};

use super::dhcp::{self, Relay};
use super::machine::Surroundings;
use super::wiring::Wiring;
use super::{Lease, Machine, Record, SiteSpec, bmc};
use crate::wait_for;

/// The MACs of the pool's clients come after those of any host.
const FIRST_POOL_CLIENT: u32 = 1 << 24;

pub struct Fleet {
    machines: Vec<Machine>,
    surroundings: Arc<Surroundings>,
    _runtimes: [Runtime; 2],
}

impl Fleet {
    pub(super) fn new(spec: &SiteSpec, wiring: &Wiring) -> Result<Self> {
        #[allow(deprecated, reason = "it is the provider that the agent has")]
        let provider = rustls::crypto::ring::default_provider();
        // The agent's first choice. It fails only if another site has installed it.
        _ = CryptoProvider { kx_groups: vec![X25519], ..provider }.install_default();
        // Each installed agent holds a connection.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

        // Threads begin in the namespace of the one that starts them.
        wiring.machines.enter(|| {
            let hosts = Builder::new_multi_thread().enable_all().build()?;
            // A BMC and a router do not slow down when the machines are busy.
            let devices = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let (relay, bmcs) = devices.block_on(async {
                let servers = wiring.servers.iter().map(|&(_, address)| address).collect();
                anyhow::Ok((Arc::new(Relay::bind(servers)?), bmc::Socket::bind()?))
            })?;
            devices.spawn(relay.clone().pass_replies());

            let (runtime, pace, seed) = (hosts.handle().clone(), spec.pace, spec.seed);
            let surroundings = Arc::new(Surroundings { runtime, relay, pace, seed });
            let machine = |number| Machine::new(number, surroundings.clone());
            let machines: Vec<_> = (0..spec.machines as u32).map(machine).collect::<Result<_>>()?;
            devices.spawn(bmc::serve(bmcs, machines.clone()));
            Ok(Self { machines, surroundings, _runtimes: [hosts, devices] })
        })
    }

    pub fn machines(&self) -> &[Machine] {
        &self.machines
    }

    /// How many machines it is true of.
    pub fn count(&self, is: impl Fn(&Record) -> bool) -> usize {
        self.machines.iter().filter(|machine| is(&machine.state().record)).count()
    }

    /// Waits until it is true of every machine.
    pub fn wait_until(
        &self,
        what: &str,
        deadline: Duration,
        done: impl Fn(&Record) -> bool,
    ) -> Result<()> {
        let all_done = || Ok((self.count(&done) == self.machines.len()).then_some(()));
        wait_for(what, deadline, all_done).with_context(|| {
            let late = self.machines.iter().filter(|machine| !done(&machine.record())).take(5);
            let late: String = late.map(|machine| format!("\n{machine:?}")).collect();
            format!("the machines are at: {}{late}", self.census())
        })
    }

    /// How many machines are at each step, as in `Script 3, Wait 997`.
    pub fn census(&self) -> String {
        let mut counts = BTreeMap::new();
        for machine in &self.machines {
            let Record { on, step, ref stuck, .. } = machine.state().record;
            *counts.entry((stuck.is_some(), on, step)).or_insert(0) += 1;
        }
        let entries = counts.into_iter().map(|(place, count)| match place {
            (true, _, Some(step)) => format!("stuck after {step:?} {count}"),
            (_, _, Some(step)) => format!("{step:?} {count}"),
            (_, true, None) => format!("starting {count}"),
            (_, false, None) => format!("off {count}"),
        });
        entries.collect::<Vec<_>>().join(", ")
    }

    /// Has a client that is no host ask for an address. Each number is another client.
    pub fn lease(&self, client: u32) -> Result<Lease> {
        let client = Machine::new(FIRST_POOL_CLIENT + client, self.surroundings.clone())?;
        let runtime = &self.surroundings.runtime;
        let bound = runtime.spawn(async move { dhcp::LINUX.bind(&client).await });
        Ok(runtime.block_on(bound)??.lease)
    }
}
