//! Does the work that the database says is waiting: builds' steps, pulls, renderings, rollouts,
//! Git sync and webhooks.

use std::{collections::HashMap, time::Duration};

use tokio::{
    task::{AbortHandle, JoinSet},
    time::MissedTickBehavior,
};

use crate::{
    App, Result, artifacts, directory, housekeeping, images,
    provision::{outages, queue},
    roles, rollouts, sync, webhooks,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// With so many jobs under way, new work waits for [`LEAST_PAUSE`], or each build would cost a look.
const BUSY: usize = 16;
const LEAST_PAUSE: Duration = Duration::from_millis(100);

#[derive(PartialEq, Eq, Hash)]
enum Job {
    Artifacts,
    Build(i64),
    Pull(String),
    Render,
    Rollouts,
    Sync,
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
    fn reap(&mut self, app: &App) {
        while let Some(ended) = self.tasks.try_join_next() {
            match ended {
                Ok(Ok(())) => {}
                // The store tells of an outage, once a minute.
                Ok(Err(_)) if app.store.outages.present().is_some() => {}
                Ok(Err(error)) => tracing::warn!(%error, "a job will be tried again"),
                Err(error) => tracing::error!(%error, "a job crashed"),
            }
        }
        self.running.retain(|_, task| !task.is_finished());
    }
}

pub(crate) async fn run(app: App) {
    tokio::join!(
        work(&app),
        outages::watch(app.clone()),
        directory::keep_fresh(&app),
        housekeeping::run(&app)
    );
}

async fn work(app: &App) {
    let mut jobs = Jobs::default();
    let mut ticks = tokio::time::interval(LOOK_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            () = app.work_waiting.notified() => {}
        }
        // Before looking, so that no job is started again from what was true while it ran.
        jobs.reap(app);
        // The database's trouble has been logged, and the next look tries again.
        look(app, &mut jobs).await;
        if jobs.running.len() >= BUSY {
            tokio::time::sleep(LEAST_PAUSE).await;
        }
    }
}

/// With a full disk some of these fail, and the others go on.
async fn look(app: &App, jobs: &mut Jobs) {
    for build in queue::look(app).await.unwrap_or_default() {
        jobs.start(Job::Build(build), queue::serve(app.clone(), build));
    }
    for upstream in images::pending_pulls(app).await.unwrap_or_default() {
        let (app, job) = (app.clone(), Job::Pull(upstream.to_string()));
        jobs.start(job, async move { images::run_pull(&app, &upstream).await });
    }
    jobs.start(Job::Artifacts, artifacts::mirror_what_is_due(app.clone()));
    jobs.start(Job::Render, roles::keep_up(app.clone()));
    jobs.start(Job::Rollouts, rollouts::drive(app.clone()));
    jobs.start(Job::Sync, sync::look_if_due(app.clone()));
    jobs.start(Job::Webhooks, webhooks::deliver(app.clone()));
    _ = app.upkeep.spread_news(app).await;
}
