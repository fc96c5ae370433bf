//! One look at the repository: fetch, compare, and apply if that is allowed.

use std::path::PathBuf;

use jiff::SignedDuration;
use lariat_files::{Loaded, Reach};
use lariat_model::{
    api::{Action, Applied},
    event::Event,
    inventory::Kind,
    plan::{Source, Terms},
    sync::{Commit, Settings, State, SyncEvent},
    text,
};

use super::{git, open};
use crate::{
    App, Error, Result, images,
    inventory::{self, Edit},
    store::{StoredSync, Tx},
    timeline::{self, Actor},
};

const EVERY: SignedDuration = SignedDuration::from_mins(5);
/// After a failure. It doubles with each, up to [`EVERY`].
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(5);
const MOST_DIFFERENCES: usize = 1_000;
const LONGEST_ERROR: usize = 16 << 10;

pub(crate) async fn look_if_due(app: App) -> Result<()> {
    let due = async || {
        let sync = app.store.read().await?.sync().await?;
        let is_due = |it: &StoredSync| {
            let is_time = it.status.next_check.is_none_or(|at| at <= app.now());
            it.status.state != State::Paused && (it.asked != it.answered || is_time)
        };
        Result::<_>::Ok(sync.filter(is_due))
    };
    if due().await?.is_none() {
        return Ok(());
    }
    let Some(claim) = app.store.claim("git sync").await? else { return Ok(()) };
    // Another server may have looked just before the claim.
    let work = async {
        match due().await? {
            Some(began) => Look { app: &app, began, commit: None }.run().await,
            None => Ok(()),
        }
    };
    claim.hold(work).await?
}

struct Look<'a> {
    app: &'a App,
    began: StoredSync,
    commit: Option<Commit>,
}

impl Look<'_> {
    async fn run(mut self) -> Result<()> {
        let error = match self.try_to_sync().await {
            Ok(()) => return Ok(()),
            Err(error) => text::block(&error.to_string(), LONGEST_ERROR),
        };
        let Some((mut tx, mut sync)) = self.lock().await? else { return Ok(()) };
        let status = &mut sync.status;
        if status.state != State::Failed || status.error.as_ref() != Some(&error) {
            let event = SyncEvent::SyncFailed { error: text::line(&error, 600) };
            tracing::warn!("{event}");
            timeline::record(self.app, &mut tx, Actor::Server, None, Event::Sync(event)).await?;
        }
        (status.error, status.error_at, status.differences) =
            (Some(error), Some(self.app.now()), Vec::new());
        self.end(tx, sync, State::Failed).await
    }

    async fn try_to_sync(&mut self) -> Result<()> {
        let (app, settings) = (self.app, open(self.app, &self.began)?);
        let checkout = git::check_out(&app.data_dir.join("sync"), &settings)
            .await
            .map_err(Error::Unavailable)?;
        let commit = checkout.commit.clone();
        self.commit = Some(commit.clone());
        let is_aborted = app.store.read().await?.is_commit_aborted(&commit.id).await?;
        let loaded = match is_aborted {
            true => None,
            false => Some(self.load(&settings, checkout.root()).await?),
        };
        let Some((mut tx, mut sync)) = self.lock().await? else { return Ok(()) };
        let is_aborted = tx.is_commit_aborted(&commit.id).await?;
        let Some(loaded) = loaded.filter(|_| !is_aborted) else {
            sync.status.differences.clear();
            return self.end(tx, sync, State::Aborted).await;
        };

        let owned =
            tx.pick_hosts(|host| host.source.filter(|it| *it == Source::git())).await?.len();
        let terms = Terms { source: Some(Source::git()), prune: settings.prune };
        let applied =
            edit(app, &mut tx, &loaded, Edit::applying(loaded.inventory.clone(), terms)).await?;
        let removed = applied
            .changes
            .iter()
            .filter(|it| it.action == Action::Deleted && it.kind == Kind::Host.as_str());
        let removals: Vec<_> = removed.map(|change| change.name.clone()).collect();
        let state = match hindrance(&sync, &commit, &applied, &removals, owned) {
            None => {
                self.record_applied(&mut tx, &mut sync, commit, &applied).await?;
                sync.status.differences = applied.prunable;
                if sync.status.differences.is_empty() { State::InSync } else { State::OutOfSync }
            }
            Some(state) => {
                drop(tx);
                let Some(fresh) = self.lock().await? else { return Ok(()) };
                (tx, sync) = fresh;
                if state == State::NeedsApproval
                    && (sync.status.state, &sync.removals) != (state, &removals)
                {
                    let event = SyncEvent::SyncNeedsApproval {
                        commit: commit.id,
                        removals: removals.len(),
                    };
                    timeline::record(app, &mut tx, Actor::Server, None, Event::Sync(event)).await?;
                }
                sync.status.differences = [applied.changes, applied.prunable].concat();
                // What would be deleted is what a person must see.
                sync.status.differences.sort_by_key(|change| change.action != Action::Deleted);
                sync.removals = removals;
                state
            }
        };
        self.end(tx, sync, state).await
    }

    /// With the files of its images and artifacts in the store.
    async fn load(&self, settings: &Settings, root: PathBuf) -> Result<Loaded> {
        let reach = Reach::Within { root, variables: self.app.sync_env.clone() };
        let paths: Vec<_> = settings.paths.iter().map(PathBuf::from).collect();
        let loaded = tokio::task::spawn_blocking(move || lariat_files::load(&paths, &reach)).await;
        let loaded = loaded.map_err(|error| {
            Error::Unavailable(format!("reading the commit broke off: {error}"))
        })?;
        let loaded = loaded.map_err(|error| Error::Invalid(format!("{error:#}")))?;
        if loaded.has_mistakes() {
            if loaded.is_worth_checking() {
                let trial = Edit {
                    is_trial: true,
                    ..Edit::applying(loaded.inventory.clone(), Terms::default())
                };
                edit(self.app, &mut self.app.store.write().await?, &loaded, trial).await?;
            }
            return Err(Error::Invalid(loaded.report("")));
        }
        for file in &loaded.uploads {
            images::copy_in(self.app, file.digest, &file.path).await?;
        }
        Ok(loaded)
    }

    async fn record_applied(
        &self,
        tx: &mut Tx,
        sync: &mut StoredSync,
        commit: Commit,
        applied: &Applied,
    ) -> Result<()> {
        for &id in &applied.rollouts {
            if let Some(mut rollout) = tx.rollout(id).await? {
                (rollout.by, rollout.commit) = (Source::git().to_string(), Some(commit.id.clone()));
                tx.save_rollout(id, &rollout).await?;
            }
        }
        if !applied.changes.is_empty() || sync.status.applied.as_ref() != Some(&commit) {
            let event = SyncEvent::SyncApplied {
                commit: commit.id.clone(),
                changes: applied.changes.len(),
            };
            tracing::info!("{event}");
            timeline::record(self.app, tx, Actor::Server, None, Event::Sync(event)).await?;
            (sync.status.applied, sync.status.applied_at) = (Some(commit), Some(self.app.now()));
        }
        sync.approved = None;
        Ok(())
    }

    /// None if the settings have changed since the look began, which makes it worthless.
    async fn lock(&self) -> Result<Option<(Tx, StoredSync)>> {
        let mut tx = self.app.store.write().await?;
        tx.lock_inventory().await?;
        let sync = tx.sync().await?.filter(|sync| sync.sealed == self.began.sealed);
        Ok(sync.map(|sync| (tx, sync)))
    }

    async fn end(&self, mut tx: Tx, mut sync: StoredSync, state: State) -> Result<()> {
        let (status, now) = (&mut sync.status, self.app.now());
        let wait = match state {
            State::Failed => EVERY.min(FIRST_RETRY * 2_i32.pow(status.failures.min(10))),
            _ => EVERY,
        };
        status.failures =
            if state == State::Failed { status.failures.saturating_add(1) } else { 0 };
        (status.state, status.checked_at, status.next_check) = (state, Some(now), Some(now + wait));
        status.commit = self.commit.clone().or(status.commit.take());
        status.differences.truncate(MOST_DIFFERENCES);
        // A request that came during the look is for the next one, and a failure is tried again.
        sync.is_forced &=
            sync.asked != self.began.asked || state == State::Failed && self.commit.is_none();
        sync.answered = self.began.asked;
        tx.set_sync(Some(&sync)).await?;
        tx.commit().await?;
        self.app.announce_work();
        Ok(())
    }
}

/// A refusal is given its files and lines.
async fn edit(app: &App, tx: &mut Tx, loaded: &Loaded, edit: Edit) -> Result<Applied> {
    inventory::edit_in(app, tx, Actor::Git, edit).await.map_err(|error| match error {
        Error::Invalid(lines) | Error::Conflict(lines) => Error::Invalid(loaded.report(&lines)),
        other => other,
    })
}

/// Why an edit that has been tried may not be committed. `owned` is how many hosts are Git's.
fn hindrance(
    sync: &StoredSync,
    commit: &Commit,
    applied: &Applied,
    removals: &[String],
    owned: usize,
) -> Option<State> {
    let is_new = sync.status.applied.as_ref() != Some(commit);
    let is_many = removals.len() > sync.settings.max_removals
        || removals.len() > 1 && removals.len() > owned / 2;
    let is_approved = (sync.approved.as_ref()).is_some_and(|(id, hosts)| {
        *id == commit.id && removals.iter().all(|host| hosts.contains(host))
    });
    if applied.changes.is_empty() {
        None
    } else if is_many && !is_approved {
        Some(State::NeedsApproval)
    } else {
        (!is_new && !sync.settings.self_heal && !sync.is_forced).then_some(State::OutOfSync)
    }
}
