//! Gets an installed system back on the network after its NICs were replaced.
//!
//! Its network files name NICs by MAC. When one of those is gone, the agent asks the server for
//! the files as they are now, if need be through a new NIC that it brings up for that one question.
//! Only the server's answer is ever written for good, so a disk in a foreign machine keeps no
//! address.

mod files;
mod system;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, ensure};
use lariat_model::{
    Mac,
    identity::Identity,
    service::{NetworkFiles, NetworkRequest, routes},
    text,
};
use reqwest::StatusCode;
use tokio::time::{Instant, sleep};

use self::{files::Files, system::System};
use crate::{
    client::{CallError, Client},
    machine,
    state::State,
};

/// A switch's spanning tree holds a port back for 30 s, and DHCP comes after that.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Every NIC is there, or nothing can be done about it until the agent next starts.
    Settled,
    TryAgain,
}

/// The real one is [`Client`].
trait Server {
    fn ask(
        &mut self,
        request: &NetworkRequest,
    ) -> impl Future<Output = Result<NetworkFiles, CallError>> + Send;

    fn tell(&mut self, message: &str) -> impl Future<Output = ()> + Send;
}

impl Server for Client {
    async fn ask(&mut self, request: &NetworkRequest) -> Result<NetworkFiles, CallError> {
        match self.call_once(routes::NETWORK, request).await {
            // The certificate may have expired while the machine waited for its board.
            Err(CallError::Refused(refusal)) if refusal.status == StatusCode::FORBIDDEN => {
                self.renew().await.map_err(|error| CallError::Unanswered(format!("{error:#}")))?;
                self.call_once(routes::NETWORK, request).await
            }
            answer => answer,
        }
    }

    async fn tell(&mut self, message: &str) {
        self.note(message).await;
    }
}

pub(crate) async fn run(state: &State, client: &mut Client) -> Verdict {
    let mending = async {
        let Some(system) = System::find(state).await? else { return Ok(Verdict::Settled) };
        let files = system.installed()?;
        system.await_nics(&files.macs()).await;
        let identity = machine::identity(&files.macs()).await;
        Rewiring { system, files, identity, patience: PATIENCE }.run(client).await
    };
    mending.await.unwrap_or_else(|error| {
        tracing::warn!("the network files cannot be brought up to date: {error:#}");
        Verdict::TryAgain
    })
}

struct Rewiring<'a> {
    system: System<'a>,
    /// As they are installed.
    files: Files,
    identity: Identity,
    patience: Duration,
}

impl Rewiring<'_> {
    async fn run(&self, server: &mut impl Server) -> Result<Verdict> {
        let gone = self.gone(&self.files);
        if gone.is_empty() {
            return Ok(Verdict::Settled);
        }
        tracing::warn!("the network files name NICs that are gone: {}", text::list(&gone));
        let answer = server.ask(&self.request(None)).await;
        if let Some(verdict) = self.heed(server, answer).await? {
            return Ok(verdict);
        }

        let named = self.files.macs();
        let new = self.identity.macs.iter().filter(|mac| !named.contains(mac));
        let idle = self.system.idle_nics(new.copied().collect()).await;
        for trial in self.files.trials(self.system.daemon, &gone, &idle) {
            tracing::info!("trying to reach the server {}", trial.description);
            let answer = match self.system.begin_trial(&trial.text).await {
                Ok(()) => Ok(self.ask_patiently(server, Some(trial.nic), self.patience).await),
                Err(error) => Err(error),
            };
            self.system.end_trial().await?;
            if let Some(verdict) = self.heed(server, answer?).await? {
                return Ok(verdict);
            }
        }
        Ok(Verdict::TryAgain)
    }

    /// None if another way to the server is worth a try.
    async fn heed(
        &self,
        server: &mut impl Server,
        answer: Result<NetworkFiles, CallError>,
    ) -> Result<Option<Verdict>> {
        let fresh = match answer {
            Ok(NetworkFiles { files }) => Files(files),
            Err(CallError::Unanswered(_)) => return Ok(None),
            Err(CallError::Refused(refusal)) => {
                tracing::warn!("the server gives no network files: {refusal}");
                // The host has been reinstalled or retired, and its address is another's.
                let is_revoked = refusal.status == StatusCode::UNAUTHORIZED;
                return Ok(Some(if is_revoked { Verdict::Settled } else { Verdict::TryAgain }));
            }
        };
        let is_ours = |name: &String| self.system.daemon.owns(name);
        ensure!(fresh.0.keys().all(is_ours), "the server sent a file that is not Lariat's");
        // A NIC that has merely died is no reason to take in every edit since the install.
        let (old, new) = (self.files.macs(), fresh.macs());
        if !new.iter().any(|mac| !old.contains(mac) && self.has(*mac)) {
            return Ok(Some(Verdict::TryAgain));
        }

        let installed = self.system.install(&fresh).await;
        let is_reached = installed.is_ok() && {
            let answer = self.ask_patiently(server, None, 2 * self.patience).await;
            !matches!(answer, Err(CallError::Unanswered(_)))
        };
        if !is_reached {
            tracing::warn!("the new network files do not reach the server: going back to the old");
            self.system.go_back().await?;
            return installed.map(|()| None);
        }
        self.system.keep()?;
        let (old, new) = (text::list(old), text::list(new));
        server.tell(&format!("Moved the network files from {old} to {new}")).await;
        Ok(Some(if self.gone(&fresh).is_empty() { Verdict::Settled } else { Verdict::TryAgain }))
    }

    async fn ask_patiently(
        &self,
        server: &mut impl Server,
        through: Option<Mac>,
        patience: Duration,
    ) -> Result<NetworkFiles, CallError> {
        let (request, deadline) = (self.request(through), Instant::now() + patience);
        loop {
            match server.ask(&request).await {
                Err(CallError::Unanswered(_)) if Instant::now() < deadline => {}
                answer => return answer,
            }
            sleep(Duration::from_secs(2)).await;
        }
    }

    fn request(&self, mac: Option<Mac>) -> NetworkRequest {
        NetworkRequest { identity: self.identity.clone(), daemon: self.system.daemon, mac }
    }

    fn has(&self, mac: Mac) -> bool {
        self.identity.macs.contains(&mac) || self.system.interface(mac).is_some()
    }

    fn gone(&self, files: &Files) -> Vec<Mac> {
        files.macs().into_iter().filter(|&mac| !self.has(mac)).collect()
    }
}
