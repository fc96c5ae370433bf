//! Gives the BMC its settings, and takes them back unless the server proves them.
//!
//! The steps' limits add up to less than the 10 minutes that an install's checks may take, and
//! between two calls to the server there are less than the 3 after which it counts us gone.

use std::time::Duration;

use anyhow::Result;
use lariat_ipmi::setup::{self, Bmc, Interface, Saved, Wanted};
use lariat_model::{
    Secret,
    bmc_setup::{Assignment, Ending, Found, Proof, Settings, routes},
    identity::Identity,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{sleep, timeout};

use crate::{
    client::{Client, Refusal},
    failure::Failure,
    program,
    state::State,
};

/// A [`Saved`], from before the first change until it is known how the set-up ended.
const UNDO: &str = "/var/lib/lariat/bmc-undo.json";

const READ_WITHIN: Duration = Duration::from_secs(15);
const BEGIN_WITHIN: Duration = Duration::from_secs(45);
const WRITE_WITHIN: Duration = Duration::from_secs(80);
/// A BMC restarts its network, and the switch port may then spend 30 seconds on spanning tree.
const PROVE_WITHIN: Duration = Duration::from_secs(90);

pub(super) trait Machine {
    type Interface: Interface + Send + 'static;

    async fn identity(&self) -> Identity;
    /// Waits a bounded time for it.
    async fn has_bmc(&self) -> bool;
    fn bmc(&self, patience: Duration) -> Bmc<Self::Interface>;
}

pub(super) trait Server {
    /// As [`Client::call`], it tries for ever.
    async fn call<R: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<R, Refusal>;
    async fn note(&self, message: &str);
}

impl Server for Client {
    async fn call<R: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<R, Refusal> {
        Client::call(self, route, body).await
    }

    async fn note(&self, message: &str) {
        Client::note(self, message).await;
    }
}

/// Gives whether the BMC has new settings.
pub(super) async fn run(
    state: &State,
    server: &impl Server,
    machine: &impl Machine,
) -> Result<bool> {
    let outcome = match state.read(UNDO)? {
        Some(_) => Err(Failure::new(
            "the agent was restarted midway",
            "see why with `journalctl -u lariat-agent` in the live system",
        )),
        None => change(state, server, machine).await,
    };
    let saved: Option<Saved> = state.read_json(UNDO)?;
    let Err(failure) = outcome else {
        if saved.is_some() {
            state.remove(UNDO)?;
        }
        end(server, &Ending::Kept).await;
        return Ok(saved.is_some());
    };

    let (consequence, password_may_stand) = match saved.clone() {
        None => ("nothing was changed".into(), false),
        Some(saved) => {
            let had_user = saved.had_user();
            match with_bmc(machine, WRITE_WITHIN, move |bmc| bmc.restore(&saved)).await {
                Ok(()) => ("the old settings were put back".into(), had_user),
                Err(again) => {
                    (format!("the old settings were to be put back, but {}", again.cause), true)
                }
            }
        }
    };
    let (cause, remedy) = (format!("{}, so {consequence}", failure.cause), failure.remedy);
    tracing::error!("the BMC was not set up: {cause}; {remedy}");
    end(server, &Ending::Failed { cause, remedy, password_may_stand }).await;
    if saved.is_some() {
        state.remove(UNDO)?;
    }
    Ok(false)
}

async fn change(
    state: &State,
    server: &impl Server,
    machine: &impl Machine,
) -> Result<(), Failure> {
    if !machine.has_bmc().await {
        let remedy = "enable the BMC's host interface in the firmware, or set `bmc_setup: false` on the host";
        return Err(Failure::new("the machine shows no BMC at /dev/ipmi0", remedy));
    }
    let identity = machine.identity().await;
    let found = with_bmc(machine, READ_WITHIN, move |bmc| look(bmc, identity)).await?;
    let begun =
        timeout(BEGIN_WITHIN, server.call::<Option<Assignment>>(routes::BEGIN, &found)).await;
    let Some(assignment) = begun.map_err(|_| silent_server())?.map_err(refused)? else {
        return Ok(());
    };
    let wanted = wanted(assignment)?;

    let asked = wanted.clone();
    let saved = with_bmc(machine, READ_WITHIN, move |bmc| bmc.save(&asked)).await?;
    state.write_json(UNDO, &saved).map_err(Failure::unexpected)?;
    server.note(&format!("changing the BMC's {saved}")).await;
    for refusal in with_bmc(machine, WRITE_WITHIN, move |bmc| bmc.apply(&saved, &wanted)).await? {
        server.note(&refusal).await;
    }
    prove(server).await
}

fn look(bmc: &mut Bmc<impl Interface>, identity: Identity) -> Result<Found, setup::Error> {
    let channels = bmc.channels()?;
    Ok(Found {
        identity,
        guid: bmc.system_guid()?.map(hex::encode),
        usernames: bmc.usernames(channels.first().ok_or(setup::Error::NoLan)?.number)?,
        addresses: channels.iter().map(|channel| channel.lan.address).collect(),
    })
}

fn wanted(Assignment { settings, password }: Assignment) -> Result<Wanted, Failure> {
    let Settings { username, channel, address, netmask, gateway, vlan } = settings;
    match password {
        Secret::Plain(password) => {
            Ok(Wanted { channel, address, netmask, gateway, vlan, username, password })
        }
        _ => Err(Failure::new("the server sent no password", "see the server's log")),
    }
}

async fn prove(server: &impl Server) -> Result<(), Failure> {
    let mut last = silent_server();
    let asking = async {
        loop {
            match server.call(routes::PROVE, &()).await.map_err(refused)? {
                Proof::Proven => return Ok(()),
                Proof::NotYet { cause, ask_again_seconds } => {
                    last = Failure::new(
                        format!("the server could not log in ({cause})"),
                        "check the BMC's cable and which port it uses, the subnet's `vlan` and `gateway`, and `bmc_setup.channel`",
                    );
                    sleep(Duration::from_secs(ask_again_seconds.clamp(1, 30))).await;
                }
            }
        }
    };
    let proven = timeout(PROVE_WITHIN, asking).await;
    proven.unwrap_or(Err(last))
}

async fn end(server: &impl Server, ending: &Ending) {
    if let Err(refusal) = server.call::<()>(routes::END, ending).await {
        tracing::warn!("the server refused to hear how the BMC's set-up ended: {refusal}");
    }
}

/// The work ends by itself within `patience` and one command's time.
async fn with_bmc<M: Machine, T: Send + 'static>(
    machine: &M,
    patience: Duration,
    work: impl FnOnce(&mut Bmc<M::Interface>) -> Result<T, setup::Error> + Send + 'static,
) -> Result<T, Failure> {
    let mut bmc = machine.bmc(patience);
    let done = program::blocking(move || Ok(work(&mut bmc))).await.map_err(Failure::unexpected)?;
    done.map_err(|error| Failure::new(error.to_string(), error.remedy()))
}

fn silent_server() -> Failure {
    Failure::new(
        "the server did not answer",
        "check that it runs, and that the machine can reach it",
    )
}

fn refused(refusal: Refusal) -> Failure {
    Failure::new(format!("the server refused ({})", refusal.detail), "see the host's timeline")
}
