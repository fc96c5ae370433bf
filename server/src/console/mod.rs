//! Serial consoles.

use crate::App;

#[derive(Default)]
pub(crate) struct Hub {}

/// Runs for as long as the server does.
pub(crate) async fn run(_: App) {
    std::future::pending().await
}
