//! Sign-in by OpenID Connect: its settings, and the user that a sign-in comes to.

mod provider;

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Secret,
    access::{Access, AccessEvent, Level, Oidc, UserName},
    event::Event,
    hash::sha256,
    text,
};
use provider::{Claims, Provider};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Operator, check_groups, sessions::open_session};
use crate::{
    App, Error, Result,
    store::StoredOidc,
    timeline::{self, Actor},
    vault::{Purpose, random_token},
};

/// How long someone has at the provider.
pub const JOURNEY_LIFE: SignedDuration = SignedDuration::from_mins(10);

/// What the browser keeps meanwhile, sealed, so that any server can take it back.
#[derive(Serialize, Deserialize)]
struct Journey {
    state: String,
    nonce: String,
    verifier: String,
    next: String,
    until: Timestamp,
}

pub(crate) fn not_set() -> Error {
    Error::NotFound("OpenID Connect is not set up: see docs/access.md".into())
}

pub async fn is_set(app: &App) -> Result<bool> {
    Ok(app.store.read().await?.oidc().await?.is_some())
}

pub async fn settings(app: &App, operator: &Operator) -> Result<Option<Oidc>> {
    operator.needs_site(Level::Admin)?;
    Ok(app.store.read().await?.oidc().await?.map(|stored| stored.settings))
}

pub async fn configure(app: &App, operator: &Operator, mut settings: Oidc) -> Result<Oidc> {
    operator.needs_site(Level::Admin)?;
    for (key, url) in [("issuer", &settings.issuer), ("url", &settings.url)] {
        provider::checked_url(key, url)?;
    }
    if settings.client_id.is_empty() {
        return Err(Error::Invalid("`client_id` is empty: the provider gives it".into()));
    }
    if settings.rules.is_empty() {
        return Err(Error::Invalid("`rules` is empty, so nobody could sign in".into()));
    }
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    for rule in &settings.rules {
        check_groups(&mut tx, &Access { level: rule.level, groups: rule.groups.clone() }).await?;
    }
    // Neither the secret nor the users go on to another provider.
    let old = tx.oidc().await?.filter(|old| issuer(&old.settings) == issuer(&settings));
    if old.is_none() {
        tx.delete_external_users().await?;
    }
    let secret = Secret::plain("client_secret", settings.client_secret.take())?;
    let sealed = secret.map(|secret| app.vault.seal(Purpose::OidcSecret, &secret));
    let sealed_secret = sealed.or(old.and_then(|old| old.sealed_secret));
    settings.client_secret = sealed_secret.as_ref().map(|_| Secret::Masked);
    tx.set_oidc(Some(&StoredOidc { settings: settings.clone(), sealed_secret })).await?;
    let event = Event::Access(AccessEvent::OidcConfigured { issuer: settings.issuer.clone() });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    tx.commit().await?;
    Ok(settings)
}

/// With or without a last slash, it is the same provider.
fn issuer(settings: &Oidc) -> &str {
    settings.issuer.trim_end_matches('/')
}

/// Its users are deleted, with their tokens and sessions.
pub async fn stop(app: &App, operator: &Operator) -> Result<()> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    tx.oidc().await?.ok_or_else(not_set)?;
    tx.set_oidc(None).await?;
    tx.delete_external_users().await?;
    timeline::record(
        app,
        &mut tx,
        Actor::Operator(operator),
        None,
        Event::Access(AccessEvent::OidcStopped),
    )
    .await?;
    Ok(tx.commit().await?)
}

async fn provider(app: &App) -> Result<Provider> {
    let StoredOidc { settings, sealed_secret } =
        app.store.read().await?.oidc().await?.ok_or_else(not_set)?;
    let secret = sealed_secret.and_then(|sealed| app.vault.open(Purpose::OidcSecret, &sealed));
    Provider::discover(settings, secret).await
}

/// Gives where to send the browser, and what it must bring back in a cookie.
pub async fn begin(app: &App, next: &str) -> Result<(String, String)> {
    let [state, nonce, verifier] = [(); 3].map(|()| random_token());
    let url = provider(app).await?.authorization_url(&state, &nonce, &verifier)?;
    let journey =
        Journey { state, nonce, verifier, next: next.into(), until: app.now() + JOURNEY_LIFE };
    Ok((url, app.vault.seal(Purpose::OidcJourney, &json!(journey).to_string().into())))
}

/// Gives the secret for the session's cookie, and the page that was asked for.
pub async fn finish(app: &App, cookie: &str, state: &str, code: &str) -> Result<(String, String)> {
    let opened = app.vault.open(Purpose::OidcJourney, cookie);
    let journey = opened.and_then(|it| serde_json::from_str::<Journey>(it.expose_secret()).ok());
    let journey = journey.filter(|it| sha256(&it.state) == sha256(state) && app.now() < it.until).ok_or_else(|| {
        let why = "that sign-in did not begin in this browser at this address, or took too long: begin again";
        Error::Unauthenticated(why.into())
    })?;
    let provider = provider(app).await?;
    let claims = provider.redeem(code, &journey.verifier, &journey.nonce).await?;
    Ok((admit(app, &provider.settings, &claims).await?, journey.next))
}

/// A user is known by the provider's `sub`. The name is only a label, and takes over nobody's.
async fn admit(app: &App, settings: &Oidc, claims: &Claims) -> Result<String> {
    let claim = |name: &str| claims.get(name).and_then(Value::as_str);
    let subject = format!("{} {}", issuer(settings), json!(claim("sub")));
    let teams = match claims.get(settings.teams_claim.as_deref().unwrap_or("groups")) {
        Some(Value::Array(teams)) => teams.iter().filter_map(Value::as_str).collect(),
        one => Vec::from_iter(one.and_then(Value::as_str)),
    };
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    if tx.oidc().await?.is_none_or(|now| now.settings != *settings) {
        return Err(Error::Stale("the settings were changed meanwhile: sign in again".into()));
    }
    let known = tx.user_by_subject(&subject).await?;
    let Some(access) = settings.access_for(&teams) else {
        if let Some(user) = known {
            tx.delete_user(user.id).await?;
            let event = Event::Access(AccessEvent::UserDeleted { user: user.view.name });
            timeline::record(app, &mut tx, Actor::Server, None, event).await?;
            tx.commit().await?;
        }
        let teams =
            if teams.is_empty() { "none".into() } else { text::line(&text::list(teams), 300) };
        return Err(Error::Forbidden(format!(
            "no rule gives access to your teams ({teams}): ask an admin"
        )));
    };
    let name = match &known {
        Some(user) => user.view.name.clone(),
        None => {
            let usual = || claim("preferred_username").or(claim("email"));
            let given = settings.name_claim.as_deref().map_or_else(usual, claim);
            let nameless = || {
                Error::Forbidden(
                    "the provider gave no name: an admin can set `name_claim` or `scopes`".into(),
                )
            };
            let name: UserName = given.ok_or_else(nameless)?.parse()?;
            if tx.user(&name).await?.is_some() {
                return Err(Error::Conflict(format!(
                    "another user is named {name}: an admin can delete that one"
                )));
            }
            name
        }
    };
    tx.save_user(&name, &access, Some(subject.as_str()).filter(|_| known.is_none())).await?;
    if known.is_none_or(|user| user.view.access != access) {
        let event = Event::Access(AccessEvent::UserSaved { user: name.clone(), access });
        timeline::record(app, &mut tx, Actor::Server, None, event).await?;
    }
    let user = tx.user(&name).await?.ok_or_else(not_set)?;
    open_session(app, tx, user.in_person()).await
}
