//! Who is asking. Only this module makes an [`Operator`], and every operation that needs
//! permission takes one, so a door that forgets to authenticate does not compile.

use jiff::SignedDuration;
use lariat_model::{Name, api::SignInLink, event::Event};

use crate::{
    App, Error, Result,
    pki::ClientCertificate,
    store::{Pass, Token, Tx},
    timeline::{self, Actor},
    vault::{random_token, sha256},
};

pub const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(12);
const LINK_LIFE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Clone)]
pub struct Operator(Token);

impl Operator {
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

/// Who may upload facts and reports, and ask the node classifier.
pub(crate) enum Tool {
    Operator(Operator),
    /// It may do nothing else.
    Client(Name),
}

impl Tool {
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

/// A signed-in browser.
pub struct Session {
    pub operator: Operator,
    /// What its forms must send back. Another site can neither read nor work it out.
    pub csrf_token: String,
}

impl Session {
    pub fn accepts_csrf_token(&self, sent: &str) -> bool {
        // Comparing hashes tells a timing attack nothing about the token.
        sha256(sent) == sha256(&self.csrf_token)
    }
}

pub(crate) async fn by_token(app: &App, token: &str) -> Result<Operator> {
    let token = app.store.read().await?.token(sha256(token.trim())).await?;
    token.map(Operator).ok_or_else(|| {
        Error::Unauthenticated(
            "the token is not valid: it is in admin.token, in the server's data folder".into(),
        )
    })
}

/// Gives the secret for the session's cookie.
pub async fn sign_in_with_token(app: &App, token: &str) -> Result<String> {
    let operator = by_token(app, token).await?;
    open_session(app, app.store.write().await?, &operator).await
}

/// Gives the secret for the session's cookie. A link works once.
pub async fn sign_in_with_link(app: &App, code: &str) -> Result<String> {
    let spent = || {
        Error::Unauthenticated(
            "that link is used or expired: `lariat sign-in` prints another".into(),
        )
    };
    let token = app.store.read().await?.token_of_pass(Pass::Link, sha256(code), app.now()).await?;
    let operator = token.map(Operator).ok_or_else(spent)?;
    let mut tx = app.store.write().await?;
    if !tx.delete_pass(sha256(code)).await? {
        return Err(spent());
    }
    open_session(app, tx, &operator).await
}

async fn open_session(app: &App, mut tx: Tx, operator: &Operator) -> Result<String> {
    let secret = random_token();
    tx.add_pass(Pass::Session, sha256(&secret), &operator.0, app.now() + SESSION_LIFE).await?;
    timeline::record(app, &mut tx, Actor::Operator(operator), None, Event::SignedIn).await?;
    tx.commit().await?;
    Ok(secret)
}

/// None if the session has ended, or never was.
pub async fn session(app: &App, secret: &str) -> Result<Option<Session>> {
    let token =
        app.store.read().await?.token_of_pass(Pass::Session, sha256(secret), app.now()).await?;
    let csrf_token = sha256(format!("csrf {secret}")).hex();
    Ok(token.map(|token| Session { operator: Operator(token), csrf_token }))
}

pub async fn sign_out(app: &App, secret: &str) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.delete_pass(sha256(secret)).await?;
    Ok(tx.commit().await?)
}

/// A link that signs a browser in, so that the token itself never stands in a URL.
pub(crate) async fn new_link(app: &App, operator: &Operator) -> Result<SignInLink> {
    let (code, expires_at) = (random_token(), app.now() + LINK_LIFE);
    let mut tx = app.store.write().await?;
    tx.add_pass(Pass::Link, sha256(&code), &operator.0, expires_at).await?;
    tx.commit().await?;
    Ok(SignInLink { path: format!("/sign-in?code={code}"), expires_at })
}
