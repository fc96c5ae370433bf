//! Sets a BMC up from inside its machine, and keeps its password.

use crate::{
    App,
    store::{Catalog, Credential, HostRow},
};

/// Whether this live system, whose attempt stands, is to set the BMC up before anything else.
pub(crate) fn is_due(_: &App, _: &Catalog, _: &HostRow, _: &Credential) -> bool {
    false
}

/// Runs for as long as the server does.
pub(crate) async fn run(_: App) {
    std::future::pending().await
}
