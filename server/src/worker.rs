//! Does the work that the database says is waiting: builds' steps, pulls, renderings, rollouts,
//! Git sync, webhooks and trimming.

use std::{collections::HashMap, time::Duration};

use tokio::{
    task::{AbortHandle, JoinSet},
    time::{Instant, MissedTickBehavior},
};

use crate::{
    App, Result, artifacts, directory, images, inventory::census, provision::steps, roles,
    rollouts, sync, webhooks,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const TRIM_EVERY: Duration = Duration::from_secs(600);

#[derive(PartialEq, Eq, Hash)]
enum Job {
    Artifacts,
    Build(i64),
    Pull(String),
    Render,
    Rollouts,
    Sync,
    Trim,
    Webhooks,
}

/// The jobs under way in this process. To drop it ends them.
#[derive(Default)]
struct Jobs {
    tasks: JoinSet<Result<()>>,
    running: HashMap<Job, AbortHandle>,
}

impl Jobs {
    fn start(&mut self, job: Job, work: impl Future<Output = Result<()>> + Send + 'static) {
        self.running.entry(job).or_insert_with(|| self.tasks.spawn(work));
    }

    /// What failed is still waiting in the database, and is started again.
    fn reap(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            match ended {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!(%error, "a job will be tried again"),
                Err(error) => tracing::error!(%error, "a job crashed"),
            }
        }
        self.running.retain(|_, task| !task.is_finished());
    }
}

pub(crate) async fn run(app: App) {
    let (mut jobs, mut next_trim) = (Jobs::default(), Instant::now());
    let mut ticks = tokio::time::interval(LOOK_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            () = app.work_waiting.notified() => {}
        }
        // Before looking, so that no job is started again from what was true while it ran.
        jobs.reap();
        if Instant::now() >= next_trim {
            next_trim = Instant::now() + TRIM_EVERY;
            jobs.start(Job::Trim, trim(app.clone()));
        }
        // The database's trouble has been logged, and the next look tries again.
        _ = look(&app, &mut jobs).await;
    }
}

async fn look(app: &App, jobs: &mut Jobs) -> Result<()> {
    for build in steps::pending_builds(app).await? {
        let app = app.clone();
        jobs.start(Job::Build(build.id), async move { steps::take_step(&app, &build).await });
    }
    for upstream in images::pending_pulls(app).await? {
        let (app, job) = (app.clone(), Job::Pull(upstream.to_string()));
        jobs.start(job, async move { images::run_pull(&app, &upstream).await });
    }
    jobs.start(Job::Artifacts, artifacts::mirror_what_is_due(app.clone()));
    jobs.start(Job::Render, roles::keep_up(app.clone()));
    jobs.start(Job::Rollouts, rollouts::drive(app.clone()));
    jobs.start(Job::Sync, sync::look_if_due(app.clone()));
    jobs.start(Job::Webhooks, webhooks::deliver(app.clone()));
    app.upkeep.spread_news(app).await?;
    directory::refresh(app).await
}

async fn trim(app: App) -> Result<()> {
    census::keep_up(&app).await?;
    let mut tx = app.store.write().await?;
    tx.trim_host_changes().await?;
    tx.trim_strangers().await?;
    tx.trim_events(app.now()).await?;
    tx.trim_passes(app.now()).await?;
    tx.commit().await?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    tx.trim_rollouts().await?;
    tx.trim_revisions().await?;
    Ok(tx.commit().await?)
}
