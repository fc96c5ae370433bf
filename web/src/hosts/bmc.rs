//! The host page's panel for the BMC's login and its set-up.

use axum::{Router, response::Response, routing::post};
use lariat_model::{
    HostName,
    api::HostView,
    bmc_setup::{AccountStatus, Origin, RotateRequest, SetupState},
};
use lariat_server::{App, bmc_setup};
use serde::Deserialize;

use super::path;
use crate::{page::Named, visitor::Posted};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/hosts/{name}/bmc", post(act))
}

/// What `hosts/bmc.html` shows.
pub(super) struct Panel<'a> {
    host: &'a HostView,
    pub(super) account: Option<&'a AccountStatus>,
}

impl<'a> Panel<'a> {
    pub(super) fn new(host: &'a HostView) -> Self {
        Self { host, account: host.status.bmc_account.as_ref() }
    }

    pub(super) fn login(&self) -> String {
        let declared = self.host.declared.bmc.as_ref().and_then(|bmc| bmc.username.as_ref());
        (self.account.and_then(AccountStatus::login))
            .or_else(|| declared.map(|username| format!("{username}, as declared")))
            .unwrap_or_else(|| "none yet".into())
    }

    /// None where `bmc_setup` is off.
    pub(super) fn setup(&self) -> Option<&'static str> {
        self.host.status.effective.bmc_setup.as_ref()?;
        Some(match self.account.and_then(|account| account.setup) {
            None | Some(SetupState::Due) => "when it next runs the live system",
            Some(SetupState::Running) => "running",
            Some(SetupState::Done) => "done",
            Some(SetupState::Failed) => "failed",
        })
    }

    /// Whether people may log in as the same user.
    pub(super) fn is_shared(&self) -> bool {
        !self.account.is_some_and(|account| account.proven)
    }

    pub(super) fn has_own_password(&self) -> bool {
        let origin = self.account.and_then(|account| account.origin);
        origin.is_some_and(|origin| origin != Origin::Declared)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Setup,
    Rotate,
    Forget,
}

#[derive(Deserialize)]
struct Form {
    action: Action,
}

async fn act(Named(name): Named<HostName>, Posted(visitor, form): Posted<Form>) -> Response {
    let (app, operator) = (&visitor.app, visitor.operator());
    let message = match form.action {
        Action::Setup => bmc_setup::request(app, operator, &name).await,
        Action::Rotate => bmc_setup::rotate(app, operator, &name, RotateRequest::default()).await,
        Action::Forget => bmc_setup::forget(app, operator, &name).await,
    };
    visitor.report(&path(&name), message)
}
