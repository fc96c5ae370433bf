//! Browsers' sessions, and the links that open one.

use jiff::SignedDuration;
use lariat_model::{api::SignInLink, event::Event, hash::sha256};

use super::{Operator, Proof, by_token};
use crate::{
    App, Error, Result,
    store::{Holder, Pass, Tx},
    timeline::{self, Actor},
    vault::random_token,
};

pub const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(12);
const LINK_LIFE: SignedDuration = SignedDuration::from_hours(1);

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

/// Gives the secret for the session's cookie.
pub async fn sign_in_with_token(app: &App, token: &str) -> Result<String> {
    let operator = by_token(app, token).await?;
    open_session(app, app.store.write().await?, operator.holder).await
}

/// Gives the secret for the session's cookie. A link works once.
pub async fn sign_in_with_link(app: &App, code: &str) -> Result<String> {
    let spent = || {
        Error::Unauthenticated(
            "that link is used or expired: `lariat sign-in` prints another".into(),
        )
    };
    let holder =
        app.store.read().await?.holder_of_pass(Pass::Link, sha256(code), app.now()).await?;
    let holder = holder.ok_or_else(spent)?;
    let mut tx = app.store.write().await?;
    if !tx.delete_pass(sha256(code)).await? {
        return Err(spent());
    }
    open_session(app, tx, holder).await
}

pub(super) async fn open_session(app: &App, mut tx: Tx, holder: Holder) -> Result<String> {
    let secret = random_token();
    tx.add_pass(Pass::Session, sha256(&secret), &holder, app.now() + SESSION_LIFE).await?;
    if let Some(user) = holder.user {
        tx.set_signed_in(user, app.now()).await?;
    }
    let operator = &Operator { holder, proof: Proof::Session(sha256(&secret)) };
    timeline::record(app, &mut tx, Actor::Operator(operator), None, Event::SignedIn).await?;
    tx.commit().await?;
    Ok(secret)
}

/// None if the session has ended, or never was.
pub async fn session(app: &App, secret: &str) -> Result<Option<Session>> {
    let hash = sha256(secret);
    let holder = app.store.read().await?.holder_of_pass(Pass::Session, hash, app.now()).await?;
    let csrf_token = sha256(format!("csrf {secret}")).hex();
    Ok(holder.map(|holder| Session {
        operator: Operator { holder, proof: Proof::Session(hash) },
        csrf_token,
    }))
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
    tx.add_pass(Pass::Link, sha256(&code), &operator.holder, expires_at).await?;
    tx.commit().await?;
    Ok(SignInLink { path: format!("/sign-in?code={code}"), expires_at })
}
