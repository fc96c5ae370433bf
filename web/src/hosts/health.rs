//! health.

use axum::Router;
use lariat_model::api::HostView;
use lariat_server::App;

use crate::{page::Result, visitor::Visitor};

/// What `hosts/health.html` shows on the host page.
pub(super) struct Panel {}

impl Panel {
    pub(super) async fn load(_: &Visitor, _: &HostView) -> Result<Self> {
        Ok(Self {})
    }
}

pub(crate) fn routes() -> Router<App> {
    Router::new()
}
