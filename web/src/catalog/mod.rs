//! Pages.

use axum::Router;
use lariat_server::App;

pub(crate) fn routes() -> Router<App> {
    Router::new()
}
