//! Local users' passwords, and the limits on guessing them.

use std::net::IpAddr;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use ipnet::IpNet;
use jiff::SignedDuration;
use lariat_model::{
    access::{AccessEvent, UserName},
    event::Event,
};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;

use super::{Operator, sessions::open_session};
use crate::{
    App, Error, Result,
    store::{Attempts, Tx, UserRow},
    timeline::{self, Actor},
};

const WINDOW: SignedDuration = SignedDuration::from_mins(15);
/// The limit for a name alone is high, so that one stranger cannot lock its user out.
const MOST: Attempts = Attempts { both: 5, from_origin: 20, for_name: 100 };
/// Each hash takes 19 MiB.
static HASHING: Semaphore = Semaphore::const_new(2);

async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = HASHING.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(), drop(turn)).0).await;
    done.map_err(|_| Error::Unavailable("the password could not be hashed".into()))
}

pub(super) async fn hash(password: SecretString) -> Result<String> {
    let refused = || Error::Invalid("`password` has 12 to 256 characters".into());
    if !(12..=256).contains(&password.expose_secret().chars().count()) {
        return Err(refused());
    }
    let hashing = move || Argon2::default().hash_password(password.expose_secret().as_bytes());
    in_turn(hashing).await?.map(|hash| hash.to_string()).map_err(|_| refused())
}

/// It takes as long for a user who has none, or who does not exist.
async fn verify(password: &str, hash: Option<String>) -> Result<bool> {
    let (password, argon2) = (password.as_bytes().to_vec(), Argon2::default());
    in_turn(move || match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
        Some(hash) => argon2.verify_password(&password, &hash).is_ok(),
        None => (argon2.hash_password(&password), false).1,
    })
    .await
}

/// It ends their sessions, and any lock-out.
pub(super) async fn set(
    app: &App,
    tx: &mut Tx,
    by: &Operator,
    (id, user): (i64, &UserName),
    hash: &str,
) -> Result<()> {
    tx.set_password_hash(id, hash).await?;
    tx.delete_passes_of(id).await?;
    tx.forget_attempts(app.vault.fingerprint(user.as_str()), None).await?;
    let event = Event::Access(AccessEvent::PasswordChanged { user: user.clone() });
    timeline::record(app, tx, Actor::Operator(by), None, event).await
}

/// Gives the secret for the session's cookie.
pub async fn sign_in_with_password(
    app: &App,
    name: &str,
    password: &str,
    from: IpAddr,
) -> Result<String> {
    let (tx, user) = prove(app, name, password, from).await?;
    open_session(app, tx, user.in_person()).await
}

/// The operator's own. Gives the secret of a new session, as all others end.
pub async fn change_password(
    app: &App,
    operator: &Operator,
    (old, new): (&str, &str),
    from: IpAddr,
) -> Result<String> {
    if operator.holder.token.is_some() {
        return Err(Error::Forbidden("sign in with your password to change it".into()));
    }
    let hash = hash(new.into()).await?;
    let (mut tx, user) = prove(app, operator.name(), old, from).await?;
    set(app, &mut tx, operator, (user.id, &user.view.name), &hash).await?;
    open_session(app, tx, user.in_person()).await
}

/// Gives a transaction in which the attempt no longer counts.
async fn prove(app: &App, name: &str, password: &str, from: IpAddr) -> Result<(Tx, UserRow)> {
    let name = name.parse::<UserName>().ok();
    let key = app.vault.fingerprint(name.as_ref().map_or("", UserName::as_str));
    // One machine can have a whole IPv6 network.
    let origin = IpNet::new_assert(from, if from.is_ipv4() { 32 } else { 64 }).trunc().to_string();
    let (since, now) = (app.now() - WINDOW, app.now());
    let within_limits = async |pending: i64| {
        let Attempts { both, from_origin, for_name } =
            app.store.read().await?.attempts(key, &origin, since).await?;
        let counts =
            [(both, MOST.both), (from_origin, MOST.from_origin), (for_name, MOST.for_name)];
        match counts.iter().all(|(count, most)| count + pending <= *most) {
            true => Ok(()),
            false => Err(Error::TooMany("too many sign-ins have failed: wait 15 minutes".into())),
        }
    };
    // It is counted before it is tried, so that guesses sent at once gain nothing. One that is over
    // the limit already must not wait for the writer, or make others wait.
    within_limits(1).await?;
    let mut tx = app.store.write().await?;
    tx.add_attempt(key, &origin, (since, now)).await?;
    let user = if let Some(name) = &name { tx.user(name).await? } else { None };
    tx.commit().await?;
    within_limits(0).await?;

    let wrong = || Error::Unauthenticated("the name or the password is wrong".into());
    let is_right = verify(password, user.as_ref().and_then(|it| it.password_hash.clone())).await?;
    let (tried, mut tx) = (user.ok_or_else(wrong)?, app.store.write().await?);
    // The password may have been changed meanwhile, to shut this very caller out.
    let user =
        tx.user(&tried.view.name).await?.filter(|it| it.password_hash == tried.password_hash);
    if let Some(user) = user.filter(|_| is_right) {
        tx.forget_attempts(key, Some(&origin)).await?;
        return Ok((tx, user));
    }
    let event = Event::Access(AccessEvent::SignInRefused { user: tried.view.name, from });
    timeline::record(app, &mut tx, Actor::Server, None, event).await?;
    tx.commit().await?;
    Err(wrong())
}
