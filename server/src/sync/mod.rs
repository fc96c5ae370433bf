//! Git sync: its settings, and what people ask of it. `look` does the work. See docs/git.md.

mod git;
mod look;
mod settings;

use lariat_model::{
    Secret,
    access::Level,
    event::Event,
    plan::Source,
    sync::{Decision, Settings, State, Status, SyncEvent, SyncView},
};
pub(crate) use look::look_if_due;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::{
    App, Error, Result,
    access::Operator,
    store::{StoredSync, Tx},
    timeline::{self, Actor},
    vault::Purpose,
};

/// None while no repository is followed.
pub async fn status(app: &App, operator: &Operator) -> Result<Option<SyncView>> {
    operator.needs_site(Level::Viewer)?;
    Ok(app.store.read().await?.sync().await?.map(view))
}

fn view(StoredSync { settings, status, asked, answered, .. }: StoredSync) -> SyncView {
    let looking = asked != answered && status.state != State::Paused;
    SyncView { settings, status, looking }
}

/// Only a person does this, so a push does not.
fn resume(sync: &mut StoredSync) {
    if sync.status.state == State::Paused {
        sync.status.state = State::Pending;
    }
}

pub(crate) fn not_set() -> Error {
    Error::NotFound("no repository is followed: see `lariat sync set --help`".into())
}

pub async fn configure(app: &App, operator: &Operator, mut settings: Settings) -> Result<SyncView> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let mut sync = tx.sync().await?.unwrap_or_default();
    let old = if sync.sealed.is_empty() { Settings::default() } else { open(app, &sync)? };
    settings::complete(&mut settings, old).map_err(Error::Invalid)?;
    sync.sealed = app.vault.seal(Purpose::GitLogin, &json!(settings).to_string().into());
    for (_, secret) in settings.secrets() {
        *secret = secret.take().map(|_| Secret::Masked);
    }
    let place = |it: &Settings| (it.url.clone(), it.branch.clone(), it.paths.clone());
    if place(&settings) != place(&sync.settings) {
        (sync.status, sync.approved) = (Status::default(), None);
    }
    // Pruning that has just been turned on has the present commit to catch up with.
    sync.is_forced |= settings.prune && !sync.settings.prune;
    let event =
        SyncEvent::SyncConfigured { url: settings.url.clone(), branch: settings.branch.clone() };
    sync.settings = settings;
    resume(&mut sync);
    timeline::record(app, &mut tx, Actor::Operator(operator), None, Event::Sync(event)).await?;
    ask(app, tx, sync).await
}

pub async fn stop(app: &App, operator: &Operator) -> Result<()> {
    operator.needs_site(Level::Admin)?;
    let (mut tx, _) = lock(app).await?;
    tx.set_sync(None).await?;
    tx.forget_source(&Source::git()).await?;
    timeline::record(
        app,
        &mut tx,
        Actor::Operator(operator),
        None,
        Event::Sync(SyncEvent::SyncStopped),
    )
    .await?;
    Ok(tx.commit().await?)
}

/// With `heal`, the commit is applied even if it has been before.
pub async fn look_now(app: &App, operator: &Operator, heal: bool) -> Result<SyncView> {
    operator.needs_site(if heal { Level::Admin } else { Level::Operator })?;
    let (tx, mut sync) = lock(app).await?;
    sync.is_forced |= heal;
    resume(&mut sync);
    ask(app, tx, sync).await
}

/// Allows the removals that are shown, and no others.
pub async fn approve(app: &App, operator: &Operator, decision: Decision) -> Result<SyncView> {
    operator.needs_site(Level::Admin)?;
    let (mut tx, mut sync) = lock(app).await?;
    let commit = meant(&sync, &decision)?;
    if sync.status.state != State::NeedsApproval {
        return Err(Error::Conflict("that commit is not waiting for approval".into()));
    }
    (sync.approved, sync.is_forced) = (Some((commit.clone(), sync.removals.clone())), true);
    timeline::record(
        app,
        &mut tx,
        Actor::Operator(operator),
        None,
        Event::Sync(SyncEvent::SyncApproved { commit }),
    )
    .await?;
    ask(app, tx, sync).await
}

pub async fn reject(app: &App, operator: &Operator, decision: Decision) -> Result<SyncView> {
    operator.needs_site(Level::Admin)?;
    let (mut tx, mut sync) = lock(app).await?;
    let commit = meant(&sync, &decision)?;
    if sync.status.applied.as_ref().is_some_and(|applied| applied.id == commit) {
        return Err(Error::Conflict(
            "that commit has been applied: revert it, or abort its rollout".into(),
        ));
    }
    tx.abort_commit(&commit).await?;
    if sync.status.state != State::Paused {
        sync.status.state = State::Aborted;
    }
    tx.set_sync(Some(&sync)).await?;
    timeline::record(
        app,
        &mut tx,
        Actor::Operator(operator),
        None,
        Event::Sync(SyncEvent::SyncRejected { commit }),
    )
    .await?;
    tx.commit().await?;
    Ok(view(sync))
}

/// The head's whole id, if that is the commit that was decided on.
fn meant(sync: &StoredSync, Decision { commit }: &Decision) -> Result<String> {
    let head =
        sync.status.commit.as_ref().filter(|head| commit.len() >= 7 && head.id.starts_with(commit));
    let stale =
        || Error::Stale("that is not the branch's latest commit: see `lariat sync status`".into());
    head.map(|head| head.id.clone()).ok_or_else(stale)
}

/// None unless a webhook may ask for a look.
pub(crate) async fn webhook_secret(app: &App) -> Result<Option<SecretString>> {
    let Some(sync) = app.store.read().await?.sync().await? else { return Ok(None) };
    Ok(git::plain(&open(app, &sync)?.webhook_secret).map(Into::into))
}

/// For a webhook whose signature has been checked. What it says is not read: the branch is.
pub(crate) async fn hear_of_push(app: &App) -> Result<()> {
    let (tx, sync) = lock(app).await?;
    ask(app, tx, sync).await.map(drop)
}

async fn lock(app: &App) -> Result<(Tx, StoredSync)> {
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let sync = tx.sync().await?.ok_or_else(not_set)?;
    Ok((tx, sync))
}

async fn ask(app: &App, mut tx: Tx, mut sync: StoredSync) -> Result<SyncView> {
    sync.asked += 1;
    tx.set_sync(Some(&sync)).await?;
    tx.commit().await?;
    app.work_waiting.notify_one();
    Ok(view(sync))
}

/// The settings, with their secrets.
fn open(app: &App, sync: &StoredSync) -> Result<Settings> {
    let text = app.vault.open(Purpose::GitLogin, &sync.sealed);
    let settings = text.and_then(|text| serde_json::from_str(text.expose_secret()).ok());
    settings.ok_or_else(|| {
        Error::Unavailable("secret.key does not open the settings of Git sync".into())
    })
}
