//! How changes are reaching the fleet: Git sync, the rollouts and the quorums, and each rollout's page.

use askama::Template;
use axum::{
    Router,
    extract::Path,
    response::Response,
    routing::{get, post},
};
use lariat_model::{
    quorum::Quorum,
    rollout::{Command, Options, ParticipantView, Purpose, RolloutView, State, Turn},
    sync::{self, SyncView, short},
    text,
};
use lariat_server::{App, quorum, rollouts};
use serde::Deserialize;

use crate::{
    format::{Count, Message, Moment},
    page::{self, Named, Result, Trouble},
    visitor::{Posted, Visitor},
};

const MOST_ROLLOUTS: u16 = 50;
const MOST_HOSTS: usize = 200;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/rollouts", get(list))
        .route("/rollouts/{id}", get(detail))
        .route("/rollouts/{id}/{command}", post(steer))
        .route("/fragments/rollouts", get(list_fragment))
        .route("/fragments/rollouts/{id}", get(detail_fragment))
}

#[derive(Template)]
#[template(path = "rollouts/page.html")]
struct Page<'a, T: Template + std::fmt::Display> {
    visitor: &'a Visitor,
    title: String,
    live: T,
}

#[derive(Template)]
#[template(path = "rollouts/list.html")]
struct List<'a> {
    visitor: &'a Visitor,
    sync: Option<SyncView>,
    rollouts: Vec<RolloutView>,
    quorums: Vec<Quorum>,
}

impl<'a> List<'a> {
    async fn load(visitor: &'a Visitor) -> Result<Self> {
        let (app, operator) = (&visitor.app, visitor.operator());
        let mut rollouts = rollouts::before(app, operator, i64::MAX, MOST_ROLLOUTS).await?;
        rollouts.sort_by_key(|view| {
            (view.rollout.state != State::Failed, !view.rollout.state.is_open())
        });
        if !visitor.sees_site() {
            return Ok(Self { visitor, sync: None, rollouts, quorums: Vec::new() });
        }
        let sync = lariat_server::sync::status(app, operator).await?;
        Ok(Self { visitor, sync, rollouts, quorums: quorum::all(app, operator).await? })
    }

    fn is_busy(&self) -> bool {
        self.sync.as_ref().is_some_and(|sync| sync.looking) || self.rollouts.iter().any(is_moving)
    }
}

async fn list(visitor: Visitor) -> Result<Response> {
    let live = List::load(&visitor).await?;
    Ok(visitor.show(&Page { visitor: &visitor, title: "Rollouts".into(), live }))
}

async fn list_fragment(visitor: Visitor) -> Result<Response> {
    Ok(page::render(&List::load(&visitor).await?))
}

#[derive(Template)]
#[template(path = "rollouts/detail.html")]
struct Detail<'a> {
    visitor: &'a Visitor,
    view: RolloutView,
}

impl<'a> Detail<'a> {
    async fn load(visitor: &'a Visitor, id: i64) -> Result<Self> {
        Ok(Self { visitor, view: rollouts::one(&visitor.app, visitor.operator(), id).await? })
    }

    /// Trouble first.
    fn hosts(&self) -> Vec<&ParticipantView> {
        let mut hosts: Vec<_> = self.view.hosts.iter().collect();
        hosts.sort_by_key(|host| host.progress.state);
        hosts.truncate(MOST_HOSTS);
        hosts
    }

    /// Each step's label, and its class as for the steps of a build.
    fn steps(&self) -> Vec<(String, &'static str)> {
        let rollout = &self.view.rollout;
        let steps = self.view.stages.iter().enumerate().map(|(at, stage)| {
            let standing = match rollout.state {
                state if at < rollout.stage || state == State::Done => "done",
                _ if at > rollout.stage => "pending",
                State::Running => "current",
                State::Failed => "failed",
                State::Paused => "pending",
                _ => "cancelled",
            };
            let pause = stage.pause.map(|pause| format!(", pause {pause}")).unwrap_or_default();
            (text::count(stage.hosts, "host") + &pause, standing)
        });
        steps.collect()
    }
}

async fn detail(visitor: Visitor, Named(id): Named<i64>) -> Result<Response> {
    let live = Detail::load(&visitor, id).await?;
    Ok(visitor.show(&Page { visitor: &visitor, title: format!("Rollout {id}"), live }))
}

async fn detail_fragment(visitor: Visitor, Named(id): Named<i64>) -> Result<Response> {
    Ok(page::render(&Detail::load(&visitor, id).await?))
}

#[derive(Deserialize)]
struct Steering {
    #[serde(default)]
    skip: bool,
}

async fn steer(
    Path((id, command)): Path<(String, String)>,
    Posted(visitor, Steering { skip }): Posted<Steering>,
) -> Result<Response> {
    let (id, command): (i64, Command) =
        id.parse().ok().zip(command.parse().ok()).ok_or_else(Trouble::not_found)?;
    let options = Options { skip, ..Options::default() };
    let view = rollouts::steer(&visitor.app, visitor.operator(), id, command, options).await;
    let done = match command {
        Command::Pause => "Paused",
        Command::Resume => "Resumed",
        Command::Abort => "Aborted",
    };
    Ok(visitor.report(&format!("/rollouts/{id}"), view.map(|_| format!("{done} rollout {id}."))))
}

fn is_moving(view: &RolloutView) -> bool {
    matches!(view.rollout.state, State::Running | State::Aborting)
}
