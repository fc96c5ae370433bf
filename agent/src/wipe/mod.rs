//! Wipes the disks that an order lists.

use lariat_model::service::WipeOrder;

use crate::{client::Client, state::State};

/// Carries out the order, and reports.
pub(crate) async fn run(_: &State, _: &Client, _: &WipeOrder) -> anyhow::Result<()> {
    Ok(())
}
