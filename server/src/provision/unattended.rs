//! What a custom installer asks and reports. It is known by its attempt's token alone.
//!
//! It runs no agent that could ask leave to write, so its answers stand for that: from when it is
//! given them the disk counts as written, and the old system as dead.

use std::net::IpAddr;

use lariat_model::{
    Secret,
    event::Event,
    hash::sha256,
    lifecycle::{Input, Outcome},
    text,
};

use super::{LOG_LINES, advance, objection};
use crate::{
    App, Error, Result,
    config::Renderer,
    store::{BuildRow, Credential, HostRow, Record, Tx},
    timeline::{self, Actor},
};

/// One boot of a custom installer, in its host's latest build.
pub(crate) struct Attempt {
    host: HostRow,
    build: BuildRow,
    credential: Credential,
    token: String,
}

impl Attempt {
    /// It only reads, so a stranger's guess does not wait for the one writer or make others wait.
    pub(crate) async fn find(app: &App, token: &str) -> Result<Self> {
        Self::read(&mut app.store.read().await?, token).await
    }

    async fn read(tx: &mut Tx, token: &str) -> Result<Self> {
        let void = || {
            let why =
                "no installer has this token: the machine has booted or been provisioned again";
            Error::NotFound(why.into())
        };
        let credential = tx.credential_by_token(sha256(token)).await?.ok_or_else(void)?;
        let host = tx.host(credential.host_id).await?.ok_or_else(void)?;
        // An agent's token must not skip the agent's checks.
        let is_its = |build: &BuildRow| build.id == credential.build_id && build.progress.agentless;
        let build = host.build.clone().filter(is_its).ok_or_else(void)?;
        Ok(Self { host, build, credential, token: token.into() })
    }

    async fn lock(self, app: &App) -> Result<(Tx, Self)> {
        let mut tx = app.store.write().await?;
        tx.lock_host(self.host.id).await?;
        let attempt = Self::read(&mut tx, &self.token).await?;
        Ok((tx, attempt))
    }

    pub(crate) fn check_grant(&self, app: &App) -> Result<()> {
        Ok(self.build.progress.grants(self.credential.attempt, app.now())?)
    }

    /// For cloud-init, which takes a new id for a new machine.
    pub(crate) fn instance_id(&self) -> String {
        format!("lariat-{}-{}", self.build.id, self.credential.attempt)
    }

    /// The last check before the installer writes. It can be repeated.
    pub(crate) async fn answer(self, app: &App, from: IpAddr) -> Result<String> {
        self.check_grant(app)?;
        let (mut tx, mut attempt) = self.lock(app).await?;
        attempt.check_grant(app)?;
        let Self { host, build, credential, token } = &mut attempt;
        let catalog = tx.catalog().await?;
        let answer = match Renderer::new(app, &catalog, host, Some(credential.mac)).answer(token) {
            // The answer file was rehearsed, so the host has been edited since.
            Err(error) => Err(super::failure(error, "correct that, then provision again")),
            Ok(answer) => objection(host, build).map_or(Ok(answer), Err),
        };
        match &answer {
            Ok(_) => admit(app, &mut tx, host, build, credential, from).await?,
            Err(failure) => _ = advance(app, &mut tx, Actor::Server, host, build, failure).await?,
        }
        tx.commit().await?;
        answer.map_err(|_| Error::Conflict("the build has failed: see `lariat host show`".into()))
    }

    pub(crate) async fn built(self, app: &App, from: IpAddr) -> Result<()> {
        if self.build.progress.outcome == Some(Outcome::Built) && self.is_writer() {
            return Ok(());
        }
        let (mut tx, mut attempt) = self.lock(app).await?;
        let is_writer = attempt.is_writer();
        let Self { host, build, credential, .. } = &mut attempt;
        // It has done without its answer file.
        if !is_writer {
            admit(app, &mut tx, host, build, credential, from).await?;
        }
        advance(app, &mut tx, Actor::Machine, host, build, &Input::Installed(credential.attempt))
            .await?;
        Ok(tx.commit().await?)
    }

    pub(crate) async fn failed(self, app: &App, log: &str) -> Result<()> {
        let (mut tx, Self { host, mut build, credential, token }) = self.lock(app).await?;
        if build.progress.outcome == Some(Outcome::Failed) {
            return Ok(());
        }
        // Installers log the URLs that they fetch.
        let log = text::tail(&log.replace(&token, Secret::MASK), LOG_LINES);
        let failed = Input::Failed {
            attempt: Some(credential.attempt),
            cause: "the installer reported that it failed".into(),
            remedy: "see its log or the machine's console for why, then provision again".into(),
            log: Some(log).filter(|log| !log.is_empty()),
        };
        advance(app, &mut tx, Actor::Machine, &host, &mut build, &failed).await?;
        Ok(tx.commit().await?)
    }

    fn is_writer(&self) -> bool {
        self.build.progress.writer == Some(self.credential.attempt)
    }
}

/// Gives the attempt leave to write. The host must be locked.
pub(super) async fn admit(
    app: &App,
    tx: &mut Tx,
    host: &HostRow,
    build: &mut BuildRow,
    credential: &Credential,
    from: IpAddr,
) -> Result<()> {
    if advance(app, tx, Actor::Machine, host, build, &Input::AskedLeave(credential.attempt)).await?
    {
        // Nobody will say which disk it wrote, and the one on record may now hold data, unless the
        // answer file was told to write that one.
        let follows = build.terms.image.answer.as_ref().is_some_and(|it| it.contains("host.disk"));
        let has_selector = tx.catalog().await?.effective(&host.declared.spec).disk.is_some();
        let disk = host.record.disk.clone().filter(|_| follows && !has_selector);
        let bmc_guid = build.terms.bmc_guid.clone().or(host.record.bmc_guid.clone());
        tx.set_record(host.id, &Record { disk, bmc_guid, ..host.record.clone() }).await?;
        tx.remember_installed(&host.declared.spec.macs).await?;
        tx.put_credential_on_disk(credential).await?;
        tx.forget_stage(host.id).await?;
        timeline::record(app, tx, Actor::Server, host.id, Event::InstallerAdmitted { from })
            .await?;
    }
    Ok(())
}
