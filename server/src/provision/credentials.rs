//! How an agent comes by its certificate, and is known by it afterwards.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    agent::{Certificate, Enroll, Renew},
    event::Event,
    hash::sha256,
    lifecycle::Input,
};

use super::{advance, failure};
use crate::{
    App, Error, Result,
    pki::{self, AgentKey, ClientCertificate},
    store::{BuildRow, Credential, HostRow, Tx},
    timeline::{self, Actor},
};

/// Longer than any attempt lasts. After it, an old token cannot be used to suspend a good node.
const ALARM_WITHIN: SignedDuration = SignedDuration::from_hours(2);

/// A caller that has proved its key in the TLS handshake, and no more yet.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) certificate: ClientCertificate,
    pub(crate) address: IpAddr,
}

/// An agent whose credential stands. It speaks for this host and no other.
pub(crate) struct Agent {
    pub(crate) host: HostRow,
    pub(crate) credential: Credential,
}

impl Agent {
    /// Its build, if it is a live system whose attempt stands.
    pub(crate) fn granted(&self, now: Timestamp) -> Result<&BuildRow> {
        let build = self.latest_build()?;
        build.progress.grants(self.credential.attempt, now)?;
        Ok(build)
    }

    pub(crate) fn latest_build(&self) -> Result<&BuildRow> {
        self.build().ok_or_else(|| Error::Conflict("the host has had another build since".into()))
    }

    /// The build that it belongs to, while that is the host's latest.
    pub(crate) fn build(&self) -> Option<&BuildRow> {
        self.host.build.as_ref().filter(|build| build.id == self.credential.build_id)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    Read,
    /// The host is locked first.
    Write,
    /// The one thing that an expired certificate may do.
    Renew,
}

pub(crate) async fn identify(
    app: &App,
    tx: &mut Tx,
    caller: Caller,
    intent: Intent,
) -> Result<Agent> {
    let revoked = || {
        Error::Unauthenticated(
            "the certificate is revoked: its host was reinstalled or deleted".into(),
        )
    };
    let key = caller.certificate.key_hash;
    let mut credential = tx.credential_by_key(key).await?.ok_or_else(revoked)?;
    let host = match intent {
        Intent::Read | Intent::Renew => tx.host(credential.host_id).await?,
        Intent::Write => {
            let host = tx.lock_host(credential.host_id).await?;
            credential = tx.credential_by_key(key).await?.ok_or_else(revoked)?;
            host
        }
    };
    if credential.suspended {
        return Err(Error::Unauthenticated(
            "the certificate is suspended: two machines claimed its token".into(),
        ));
    }
    if app.now() > caller.certificate.expires_at && intent != Intent::Renew {
        return Err(Error::Forbidden("the certificate has expired: renew it".into()));
    }
    Ok(Agent { host: host.ok_or_else(revoked)?, credential })
}

pub(crate) async fn is_on_disk(app: &App, caller: Caller) -> Result<bool> {
    let agent = identify(app, &mut app.store.read().await?, caller, Intent::Read).await?;
    Ok(agent.credential.on_disk)
}

/// Trades an attempt's token for a certificate.
pub(crate) async fn enroll(app: &App, from: IpAddr, request: &Enroll) -> Result<Certificate> {
    let void = || {
        Error::Unauthenticated(
            "the token is void: its build has ended, or the machine booted again".into(),
        )
    };
    let (token, key) = (sha256(&request.token), AgentKey::from_csr(&request.csr)?);
    // A stranger's guess must not wait for the one writer, or make others wait.
    let host = app.store.read().await?.credential_by_token(token).await?.ok_or_else(void)?.host_id;

    let mut tx = app.store.write().await?;
    let host = tx.lock_host(host).await?.ok_or_else(void)?;
    let credential =
        tx.credential_by_token(token).await?.filter(|found| !found.suspended).ok_or_else(void)?;
    let agent = Agent { host, credential };
    let Agent { host, credential } = &agent;

    if credential.key_hash.is_some_and(|first| first != key.hash()) {
        if app.now().duration_since(credential.issued_at) > ALARM_WITHIN {
            return Err(void());
        }
        raise_alarm(app, &mut tx, &agent, from).await?;
        tx.commit().await?;
        return Err(Error::Unauthenticated("another machine has used this token".into()));
    }
    let grants = |build: &&BuildRow| {
        !build.progress.agentless && build.progress.grants(credential.attempt, app.now()).is_ok()
    };
    let mut build = agent.build().filter(grants).cloned().ok_or_else(void)?;
    if credential.key_hash.is_none() {
        if tx.credential_by_key(key.hash()).await?.is_some() {
            return Err(Error::Conflict("that key is already in use: make a new one".into()));
        }
        tx.set_credential_key(credential.id, key.hash()).await?;
        advance(app, &mut tx, Actor::Agent, host, &mut build, &Input::Enrolled(credential.attempt))
            .await?;
        timeline::record(app, &mut tx, Actor::Agent, host.id, Event::AgentEnrolled { from })
            .await?;
    }
    tx.commit().await?;
    sign(app, &key, host)
}

/// Nobody can say which of the two claimants is the real one, so neither may go on.
async fn raise_alarm(app: &App, tx: &mut Tx, first: &Agent, from: IpAddr) -> Result<()> {
    let host = &first.host;
    tracing::error!(host = %host.declared.name, %from, "a second machine claimed a build's token");
    tx.suspend_credential(first.credential.id).await?;
    timeline::record(app, tx, Actor::Machine, host.id, Event::SecondClaimant { from }).await?;
    if let Some(mut build) = first.build().filter(|build| build.progress.is_open()).cloned() {
        let cause = format!("two machines claimed this build's token, the second from {from}");
        let failed = failure(
            cause,
            "find what is imitating this host's MAC on the boot network, then provision again",
        );
        advance(app, tx, Actor::Server, host, &mut build, &failed).await?;
    }
    Ok(())
}

pub(crate) async fn renew(app: &App, caller: Caller, request: &Renew) -> Result<Certificate> {
    let agent = identify(app, &mut app.store.read().await?, caller, Intent::Renew).await?;
    let key = AgentKey::from_csr(&request.csr)?;
    if !agent.credential.on_disk || key.hash() != caller.certificate.key_hash {
        return Err(Error::Conflict(
            "only an installed system renews, and only for the key that it has".into(),
        ));
    }
    timeline::note(app, Actor::Agent, agent.host.id, Event::CertificateRenewed);
    sign(app, &key, &agent.host)
}

pub(super) fn sign(app: &App, key: &AgentKey, host: &HostRow) -> Result<Certificate> {
    Ok(Certificate {
        certificate: app.ca.sign_agent(key, host.id, app.now()).map_err(pki::unsigned)?,
    })
}
