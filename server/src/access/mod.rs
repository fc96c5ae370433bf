//! Who is asking, and whether they may. Only this module makes an [`Operator`], and every operation
//! that needs permission takes one and asks it, so a door can forget neither.

pub mod oidc;
mod passwords;
mod sessions;
pub mod tokens;
pub mod users;

use std::time::Duration;

use jiff::SignedDuration;
use lariat_model::{
    Digest, HostName, Name,
    access::{Access, Level, Me},
    hash::sha256,
    lifecycle::HostState,
};
pub use passwords::{change_password, sign_in_with_password};
pub(crate) use sessions::new_link;
pub use sessions::{
    SESSION_LIFE, Session, session, sign_in_with_link, sign_in_with_token, sign_out,
};

use crate::{
    App, Error, Result,
    app::{host_named, lock_host_named},
    pki::ClientCertificate,
    store::{Holder, HostId, HostRow, Pass, Tx, Write},
    timeline::Actor,
};

/// Someone who has signed in, at any level.
#[derive(Debug, Clone)]
pub struct Operator {
    holder: Holder,
    proof: Proof,
}

/// The hash of what was presented.
#[derive(Debug, Clone, Copy)]
enum Proof {
    Token(Digest),
    Session(Digest),
}

impl Operator {
    pub fn name(&self) -> &str {
        &self.holder.name
    }

    pub fn access(&self) -> &Access {
        &self.holder.access
    }

    pub(crate) fn me(&self) -> Me {
        Me { name: self.name().into(), access: self.access().clone() }
    }

    fn unless(&self, is_allowed: bool, needed: impl FnOnce() -> String) -> Result<()> {
        let refusal = || {
            format!(
                "this needs {}, and {} is {}: ask an admin",
                needed(),
                self.name(),
                self.access()
            )
        };
        if is_allowed { Ok(()) } else { Err(Error::Forbidden(refusal())) }
    }

    /// For some group at least.
    pub fn needs(&self, level: Level) -> Result<()> {
        self.unless(self.access().level >= level, || format!("the level {level}"))
    }

    pub fn needs_site(&self, level: Level) -> Result<()> {
        self.unless(self.access().is_sitewide(level), || {
            format!("the level {level} for the whole site")
        })
    }

    pub(crate) fn needs_group(&self, level: Level, group: &Name) -> Result<()> {
        self.needs(level)?;
        self.unless(self.access().reaches(group), || format!("access to group {group}"))
    }

    pub(crate) fn needs_host(&self, level: Level, host: &HostRow) -> Result<()> {
        self.needs_machine(level, host.state(), &host.declared.spec.group)
    }

    /// A discovered machine is in no group yet.
    pub(crate) fn needs_machine(&self, level: Level, state: HostState, group: &Name) -> Result<()> {
        match state {
            HostState::Discovered => self.needs_site(level),
            _ => self.needs_group(level, group),
        }
    }

    pub(crate) async fn host(&self, level: Level, tx: &mut Tx, name: &HostName) -> Result<HostRow> {
        self.needs(level)?;
        let host = host_named(tx, name).await?;
        self.needs_host(level, &host).map(|()| host)
    }

    /// As [`Self::host`], for a transaction that will change it.
    pub(crate) async fn lock_host(&self, tx: &mut Tx, name: &HostName) -> Result<HostRow> {
        self.needs(Level::Operator)?;
        let host = lock_host_named(tx, name).await?;
        self.needs_host(Level::Operator, &host).map(|()| host)
    }

    /// Waits until it may no longer operate the host, by a change on any server.
    pub(crate) async fn lapse(self, app: App, host: HostId) {
        let is_allowed = async || {
            let mut tx = app.store.read().await?;
            let holder = match self.proof {
                Proof::Token(hash) => {
                    tx.holder_of_token(hash).await?.filter(|it| !is_expired(&app, it))
                }
                Proof::Session(hash) => tx.holder_of_pass(Pass::Session, hash, app.now()).await?,
            };
            let now = holder.map(|holder| Self { holder, proof: self.proof });
            // A host that is deleted ends its console by itself, with a better reason.
            let host = tx.host(host).await?;
            Result::<_>::Ok(now.is_some_and(|it| {
                host.is_none_or(|host| it.needs_host(Level::Operator, &host).is_ok())
            }))
        };
        while !matches!(is_allowed().await, Ok(false)) {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }
}

/// Who may upload facts and reports, and ask the node classifier.
pub(crate) enum Tool {
    Operator(Operator),
    /// It may do nothing else.
    Client(Name),
}

impl Tool {
    pub(crate) fn needs_host(&self, level: Level, host: &HostRow) -> Result<()> {
        match self {
            Self::Operator(operator) => operator.needs_host(level, host),
            Self::Client(_) => Ok(()),
        }
    }

    pub(crate) fn actor(&self) -> Actor<'_> {
        match self {
            Self::Operator(operator) => Actor::Operator(operator),
            Self::Client(name) => Actor::Client(name),
        }
    }
}

/// An agent's certificate is from the same CA, and is no client's.
pub(crate) async fn by_certificate(app: &App, certificate: ClientCertificate) -> Result<Tool> {
    let client = app.store.read().await?.client_by_key(certificate.key_hash).await?;
    let client = client.filter(|_| app.now() <= certificate.expires_at);
    client.map(|client| Tool::Client(client.name)).ok_or_else(|| {
        Error::Unauthenticated(
            "the certificate is expired, revoked or no client's: `lariat client issue` makes one"
                .into(),
        )
    })
}

fn is_expired(app: &App, holder: &Holder) -> bool {
    holder.expires_at.is_some_and(|end| end <= app.now())
}

pub(crate) async fn by_token(app: &App, token: &str) -> Result<Operator> {
    let hash = sha256(token.trim());
    let holder = app.store.read().await?.holder_of_token(hash).await?.ok_or_else(|| {
        let remedy =
            "make one on your account's page, or use admin.token from the server's data folder";
        Error::Unauthenticated(format!("the token is not valid: {remedy}"))
    })?;
    if is_expired(app, &holder) {
        return Err(Error::Unauthenticated(format!(
            "token {} has expired: make another",
            holder.name
        )));
    }
    let is_news = holder.used_at.is_none_or(|at| app.now() > at + SignedDuration::from_hours(1));
    if let Some(id) = holder.token.filter(|_| is_news && holder.expires_at.is_some()) {
        app.journal.post(Write::TokenUsed(id, app.now()));
    }
    Ok(Operator { holder, proof: Proof::Token(hash) })
}

/// A group that is misspelt would give no access, and say nothing.
async fn check_groups(tx: &mut Tx, access: &Access) -> Result<()> {
    let Some(groups) = &access.groups else { return Ok(()) };
    let known = tx.catalog().await?.groups;
    match groups.iter().find(|group| !known.contains_key(group)) {
        Some(group) => Err(Error::Invalid(format!("`groups`: there is no group named {group}"))),
        None if groups.is_empty() => {
            Err(Error::Invalid("`groups` is empty: leave it out for the whole site".into()))
        }
        None => Ok(()),
    }
}
