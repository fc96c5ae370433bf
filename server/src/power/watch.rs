//! Keeps the fleet's power state fresh.

use crate::App;

/// Runs for as long as the server does.
pub(crate) async fn run(_: App) {
    std::future::pending().await
}
